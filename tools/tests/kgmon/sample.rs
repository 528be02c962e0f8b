//! Made-up profiles, and reading back what kgmon saved.

use crate::support::Scratch;
use guprof::dump::{BuildId, Header, Machine, Node, NodeKind, Source, Totals};
use guprof::profile::{Cpu, Profile};
use guprof_tools::files::store::{Companion, load_companion};
use std::fs;
use std::path::Path;

pub const TEXT: u64 = 0x10_0000;
pub const ANCHOR: u64 = 0x20_0000;

/// A profile of two CPUs with `nodes` call paths each. Each seed gives other numbers.
pub fn profile(nodes: u32, seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let header = Header {
        build: BuildId::gnu(b"a made-up build's id"),
        anchor: ANCHOR,
        text_start: TEXT,
        text_end: TEXT + 0x4000,
        source: Source::Tsc,
        ticks_per_second: 1_000_000_000,
        machine: Machine::Emulator,
        call_cost: 60 * 256,
        starts: 1,
        ..Header::default()
    };
    let cpus = (0..2).map(|cpu| {
        let mut tree = vec![node(NodeKind::Top, None, 0, 0, 0)];
        tree.extend((1..nodes).map(|number| Node {
            site: TEXT + random.u64(1..0x4000),
            calls: random.u64(1..100_000),
            ..node(NodeKind::Call, Some(random.u32(..number)), TEXT + random.u64(..0x4000), 0, random.i64(0..1 << 20))
        }));
        let elapsed = tree.iter().map(|node| node.ticks as u64).sum();
        Cpu { totals: Totals { cpu, elapsed, ..Totals::default() }, nodes: tree, ..Cpu::default() }
    });
    Profile { header, cpus: cpus.collect(), ..Profile::default() }
}

pub fn node(kind: NodeKind, parent: Option<u32>, pc: u64, calls: u64, ticks: i64) -> Node {
    Node { kind, parent, folded_into: None, pc, site: 0, calls, ticks }
}

/// The profile in the pair of files at `path`.
#[track_caller]
pub fn load(path: &Path) -> Profile {
    match load_companion(path, &fs::read(path).unwrap()).unwrap() {
        Companion::Found(profile) => *profile,
        other => panic!("the companion is {other:?}"),
    }
}

#[track_caller]
pub fn saved(scratch: &Scratch) -> Profile {
    load(&scratch.path("gmon.out"))
}

/// The names in a folder, sorted.
pub fn listing(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name != "guprof").collect();
    names.sort();
    names
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
