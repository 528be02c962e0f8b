//! `gmon.out` and its companion.

use crate::sample::{TEXT, assert_has, listing, load, node, profile};
use crate::support::{Scratch, root, succeed};
use guprof::dump::{Event, EventKind, Frozen, Losses, Node, NodeKind, Samples, Source, TraceWindow, Unplaced};
use guprof::profile::{Profile, Trace};
use guprof_tools::files::store::{self, Companion};
use guprof_tools::files::{companion, gmon};
use std::fs;

fn field(file: &[u8], at: usize, len: usize) -> i64 {
    let mut bytes = [0; 8];
    bytes[8 - len..].copy_from_slice(&file[at..at + len]);
    i64::from_le_bytes(bytes) >> (64 - 8 * len)
}

/// One function at the third bucket, called 7 times from the first, that took `ticks`.
fn one_function(ticks: i64) -> Profile {
    let mut data = profile(1, 0);
    data.cpus.truncate(1);
    data.cpus[0].nodes.push(Node { site: TEXT + 5, ..node(NodeKind::Call, Some(0), TEXT + 37, 7, ticks) });
    data
}

#[test]
fn gmon_out_has_freebsds_layout_and_the_narrowest_counters_that_fit() {
    let cases = [
        (Source::Tsc, 5, -32),
        (Source::Tsc, -5, -32),
        (Source::Tsc, 1 << 31, 32),
        (Source::Tsc, 1 << 32, -64),
        (Source::Samples, 65_535, 16),
        (Source::Samples, 65_536, -32),
    ];
    for (source, ticks, counter_type) in cases {
        let mut data = one_function(ticks);
        data.header.source = source;
        let (file, width) = (gmon::encode(&data, 0x1000), i64::unsigned_abs(counter_type) as usize / 8);
        let (low, size) = (TEXT as i64 - 0x1000, 40 + 0x400 * width);
        assert_eq!([0, 8].map(|at| field(&file, at, 8)), [low, low + 0x4000]);
        assert_eq!([16, 20, 24, 28].map(|at| field(&file, at, 4)), [size as i64, 0x51879, 1_000_000_000, counter_type]);
        assert_eq!(file[40 + 2 * width..][..width], ticks.to_le_bytes()[..width]);
        assert_eq!([0, 8, 16].map(|at| field(&file, size + at, 8)), [low + 4, low + 37, 7]);
        assert_eq!(file.len(), size + 24);
    }
}

#[test]
fn a_clock_too_fast_for_the_header_is_scaled_with_its_buckets() {
    let mut data = one_function(6_000_000_000);
    data.header.ticks_per_second = 3_000_000_000;
    let file = gmon::encode(&data, 0);
    assert_eq!((field(&file, 24, 4), field(&file, 48, 4) as u32), (1_500_000_000, 3_000_000_000));
}

#[test]
fn any_flipped_bit_or_cut_in_the_companion_is_detected() {
    let data = profile(10, 1);
    let gmon = gmon::encode(&data, 0);
    let file = companion::encode(&gmon, &data.encode());
    assert_eq!(companion::decode(&file, &gmon).unwrap(), Companion::Found(data.into()));
    for bit in 0..file.len() * 8 {
        let mut damaged = file.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_has(&companion::decode(&damaged, &gmon).unwrap_err().to_string(), "damaged");
    }
    for len in 0..file.len() {
        assert_has(&companion::decode(&file[..len], &gmon).unwrap_err().to_string(), "damaged");
    }
    assert!(companion::decode(&[&file[..], &[0]].concat(), &gmon).is_err());
}

#[test]
fn a_companion_belongs_to_one_gmon_out() {
    let scratch = Scratch::new();
    let path = scratch.path("gmon.out");
    assert_eq!(store::load_companion(&path, b"").unwrap(), Companion::Missing);
    store::save(&path, &profile(10, 2).encode(), 0).unwrap();
    assert_eq!(store::load_companion(&path, &gmon::encode(&profile(10, 3), 0)).unwrap(), Companion::Stale);

    fs::File::create(store::companion_path(&path)).unwrap().set_len(1 << 40).unwrap();
    assert_has(&format!("{:#}", store::load_companion(&path, b"").unwrap_err()), "over the limit");
}

#[test]
fn a_save_that_is_cut_off_leaves_a_whole_pair() {
    let (scratch, old, new) = (Scratch::new(), profile(10, 4), profile(10, 5));
    let path = scratch.path("gmon.out");
    store::save(&path, &old.encode(), 0).unwrap();
    let gmon = gmon::encode(&new, 0);
    fs::write(scratch.path("gmon.out.guprof.new"), companion::encode(&gmon, &new.encode())).unwrap();
    assert_eq!(load(&path), old);
    fs::write(&path, gmon).unwrap();
    assert_eq!(load(&path), new);

    store::save(&path, &old.encode(), 0).unwrap();
    assert_eq!(listing(scratch.folder()), ["gmon.out", "gmon.out.guprof"]);
}

#[test]
fn a_dump_that_claims_too_much_is_not_saved() {
    let scratch = Scratch::new();
    let mut wide = profile(2, 6);
    wide.header.text_end = u64::MAX - 15;
    for (data, message) in [(wide, "over 1 GiB"), (one_function(i64::MAX), "over 2^60")] {
        assert_has(&store::save(&scratch.path("gmon.out"), &data.encode(), 0).unwrap_err().to_string(), message);
    }
    assert_eq!(listing(scratch.folder()), [""; 0]);
}

/// What the fixtures of version 1 hold: every kind of item, node and event.
fn version_1() -> Profile {
    use NodeKind::*;
    let mut data = profile(1, 0);
    data.header.text_end = TEXT + 0x100;
    data.skipped.push(TEXT + 0xe0..TEXT + 0xf0);
    data.marks.insert(TEXT + 0x28, "größe".into());
    let cpu = &mut data.cpus[0];
    cpu.nodes.extend([
        Node { site: TEXT + 9, ..node(Call, Some(0), TEXT + 0x20, 5_000_000_000, 700) },
        node(Mark, Some(1), TEXT + 0x28, 3, 40),
        node(TailCall, Some(1), TEXT + 0x40, 2, -1),
        Node { site: TEXT + 0x48, folded_into: Some(1), ..node(Call, Some(3), TEXT + 0x20, 6, 0) },
        node(Found, Some(0), TEXT + 0x60, 0, 11),
        node(Repeat, Some(5), TEXT + 0x40, 0, 12),
        node(Idle, None, 0, 1, 1000),
        node(User, None, 0, 2, 2000),
        node(Interrupt, None, 32, 4, 30),
        node(Unwrapped, None, 0, 1, 8),
    ]);
    cpu.unplaced.push(Unplaced { function: TEXT + 0x80, calls: 9, ticks: 90 });
    cpu.totals.losses = Losses {
        resyncs: 1,
        too_deep: 2,
        clock_steps: 3,
        unwrapped_interrupts: 4,
        dropped_interrupts: 5,
        dropped_samples: 6,
        dropped_spans: 0,
    };
    (cpu.totals.elapsed, cpu.totals.overhead, cpu.totals.interrupts, cpu.totals.switches) = (4000, 110, 4, 1);
    let kinds = {
        use EventKind::*;
        [
            Start,
            Found(Some(5)),
            Abandon(Some(5)),
            Call(Some(1)),
            Charge(None),
            Return(Some(1)),
            SwitchOut(1),
            SwitchIn(2),
            Stop,
        ]
    };
    let events =
        kinds.into_iter().zip(0..).map(|(kind, n)| Event { at: 1000 + 50 * n, spent: n as i64, kind }).collect();
    let window = TraceWindow { started_at: 900, lost_before: 7, lost_after: 8, frozen: Frozen::ByTrigger, thread: 2 };
    cpu.trace = Some(Trace { window, events });
    data.cpus[1].nodes.push(Node { site: TEXT + 0x29, ..node(Arc, None, TEXT + 0x40, 13, 0) });
    data.cpus[1].samples.push(Samples { pc: TEXT + 0x40, count: 14 });
    data
}

#[test]
fn the_files_of_version_1_open_whole() {
    let (fixtures, scratch) = (root().join("tools/tests/kgmon/fixtures/v1"), Scratch::new());
    assert_eq!(load(&fixtures.join("profile.gmon")), version_1());
    succeed(scratch.tool("kgmon").args(["-p", "-M"]).arg(fixtures.join("console.log")));
    assert_eq!(load(&scratch.path("gmon.out")), version_1());
    assert_eq!(fs::read(scratch.path("gmon.out")).unwrap(), fs::read(fixtures.join("profile.gmon")).unwrap());
}
