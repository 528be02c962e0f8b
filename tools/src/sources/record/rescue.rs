//! What is left of a kernel that died while it was recorded: how it began, where each CPU was, its last words, and
//! its profile.

use super::exception;
use super::watch::{Fate, Watch};
use crate::sources::kgmon::Regions;
use crate::symbols::{Executable, printable};
use anyhow::Result;
use guprof::dump::NodeKind;
use guprof::profile::Profile;
use guprof_qemu::{Memory, Trap};
use std::collections::HashMap;
use std::path::Path;

/// Of more open calls than this, those in the middle are only counted.
const SHOWN_CALLS: usize = 24;
const PAGE: u64 = 4096;

/// Hands what dump there is to `keep`, which says where it went, and returns the whole story.
pub fn post_mortem(
    fate: &Fate,
    watch: &mut Watch,
    executable: &Executable,
    kernel: &Path,
    keep: impl FnOnce(&[u8]) -> Result<String>,
) -> String {
    let regions = watch.regions(kernel);
    let open = regions.as_ref().map(|regions| guprof::record::open_calls(&regions.memory)).unwrap_or_default();
    let dump = last_dump(watch, regions);
    // A kernel that never answered kgmon tells only in its dump where it was loaded.
    let told = || {
        let header = Profile::decode(dump.as_ref().ok()?).ok()?.header;
        Some(executable.place(header.build, header.anchor).ok()?.slide)
    };
    let names = Names { executable, slide: watch.slide.or_else(told) };

    let mut story = fate.to_string();
    for (cpu, (pc, trap)) in examine(watch).into_iter().enumerate() {
        if let Some(trap) = trap {
            let (what, place) = (exception::describe(&trap), names.place(trap.pc));
            story += &format!("\nThe first exception on CPU {cpu} was {what} at {place}.");
        }
        let calls = open.iter().find(|open| open.0 as usize == cpu).map(|open| names.calls(&open.1));
        // After a panic, the CPUs are only in its handler.
        let place = (!matches!(fate, Fate::Panicked(_))).then(|| names.place(pc));
        story += &match (place, calls.filter(|calls| !calls.is_empty())) {
            (Some(place), Some(calls)) => {
                format!("\nCPU {cpu} was at {place}. Its open calls, innermost first:{calls}")
            }
            (Some(place), None) => format!("\nCPU {cpu} was at {place}."),
            (None, Some(calls)) => format!("\nThe open calls of CPU {cpu}, innermost first:{calls}"),
            (None, None) => continue,
        };
    }

    let kept = dump.and_then(|dump| keep(&dump));
    let profile = kept.unwrap_or_else(|lack| format!("No profile could be rescued: {lack:#}."));
    format!("{story}{}\n{profile}", watch.console.last_lines())
}

/// A dump printed at a panic ends with the panic. Any other is older than what memory holds.
pub fn last_dump(watch: &Watch, regions: Result<Regions>) -> Result<Vec<u8>> {
    let has_data = |dump: &Vec<u8>| Profile::decode(dump).is_ok_and(|profile| profile.header.starts > 0);
    match watch.printed_dump().and_then(Result::ok).filter(has_data) {
        Some(printed) if watch.console.dumped_after_panic => Ok(printed),
        printed => regions.and_then(|regions| regions.started_dump()).or_else(|lack| printed.ok_or(lack)),
    }
}

/// Where each CPU is, and the exception that it has not got over.
fn examine(watch: &mut Watch) -> Vec<(u64, Option<Trap>)> {
    let Ok(registers) = watch.vm.registers() else { return Vec::new() };
    let (mut memory, traps) = (Memory::open(&watch.vm.memory_socket()).ok(), watch.vm.traps());
    let examine_cpu = |(cpu, (pc, sp))| {
        let mut pages = HashMap::new();
        let word = |address: u64| {
            let read = || memory.as_mut()?.read(cpu, address - address % PAGE, PAGE).ok();
            let page: &Vec<u8> = pages.entry(address / PAGE).or_insert_with(read).as_ref()?;
            Some(u64::from_le_bytes(*page[(address % PAGE) as usize..].first_chunk()?))
        };
        (pc, traps.and_then(|traps| exception::first(traps, sp, word)))
    };
    registers.pcs().into_iter().zip(registers.stack_pointers()).enumerate().map(examine_cpu).collect()
}

struct Names<'a> {
    executable: &'a Executable,
    /// Unknown for a kernel that died before it started the profiler.
    slide: Option<u64>,
}

impl Names<'_> {
    fn function(&self, pc: u64) -> Option<String> {
        let function = self.executable.symbols.function_at(pc.wrapping_sub(self.slide.unwrap_or(0)))?;
        Some(printable(&function.name).into())
    }

    fn place(&self, pc: u64) -> String {
        let doubt = if self.slide.is_none() { " if the kernel runs where it was linked" } else { "" };
        self.function(pc).map_or(format!("{pc:#x}"), |name| format!("{pc:#x}, in {name}{doubt}"))
    }

    /// A line for each call, or for each run of a recursion, each starting with a line end.
    fn calls(&self, outermost_first: &[(NodeKind, u64)]) -> String {
        let name = |&(kind, pc): &(NodeKind, u64)| match kind {
            NodeKind::Interrupt if pc == 256 => Some("syscall".into()),
            NodeKind::Interrupt => Some(format!("interrupt {pc}")),
            NodeKind::Idle => Some("idle".into()),
            NodeKind::Mark => None,
            _ if kind.is_root() => None,
            _ => Some(self.function(pc).unwrap_or(format!("{pc:#x}"))),
        };
        let names: Vec<String> = outermost_first.iter().rev().filter_map(name).collect();
        let line = |run: &[String]| match run.len() {
            1 => format!("\n  {}", run[0]),
            times => format!("\n  {} ({times} times)", run[0]),
        };
        let mut lines: Vec<String> = names.chunk_by(|a, b| a == b).map(line).collect();
        if let Some(hidden @ 2..) = lines.len().checked_sub(SHOWN_CALLS) {
            lines.splice(SHOWN_CALLS / 2..SHOWN_CALLS / 2 + hidden, [format!("\n  ... {hidden} more")]);
        }
        lines.concat()
    }
}
