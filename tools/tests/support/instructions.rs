//! Ground truth: what each function ran, by QEMU's own log of every instruction.
//!
//! Of guprof it knows only where the sleds are, and where recording starts, pauses for the slow path, and stops.

use super::{Report, Scratch, succeed};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// The doors of the slow path are 16 bytes apart.
const START_DOOR: u64 = 13 * 16;
const STOP_DOOR: u64 = 11 * 16;
/// What a call of the library runs between these two is overhead.
const CONTROL_DOOR: u64 = 9 * 16;
const CONTROL_RETURN_DOOR: u64 = 14 * 16;
/// The gate calls through a pointer.
const SLOW_CALL_BYTES: u64 = 6;
/// QEMU tries every range of its filter at every instruction, so small gaps between them are logged too.
const SMALLEST_GAP: u64 = 1024;
/// The events of the two stub macros, whose sleds have a second nop.
const STUB_EVENTS: [u32; 2] = [7, 12];
/// The events whose sleds stay nops without `--spans`. Those run as the kernel's own instructions.
const SPAN_EVENTS: Range<u32> = 16..21;

/// What one function did between the last start and the halt.
#[derive(Clone, Debug, Default)]
pub struct Ran {
    pub name: String,
    end: u64,
    /// It has an entry sled.
    pub hooked: bool,
    pub calls: u64,
    /// Sleds aside.
    pub instructions: i64,
}

/// Every function but the profiler's own, by address.
pub struct Truth(pub BTreeMap<u64, Ran>);

struct Image {
    functions: BTreeMap<u64, Ran>,
    entries: HashSet<u64>,
    sleds: HashSet<u64>,
    doors: u64,
    /// The gate's call of the slow path, whose own calls are overhead.
    slow_call: u64,
}

impl Image {
    fn read(kernel: &Path, has_spans: bool) -> Self {
        let bytes = std::fs::read(kernel).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let rows = |section: &str, size: usize| {
            let (at, data) = elf.section_by_name(section).map_or((0, &[][..]), |s| (s.address(), s.data().unwrap()));
            (at..).step_by(size).zip(data.chunks_exact(size))
        };
        let long = |row: &[u8]| u64::from_le_bytes(*row.first_chunk().unwrap());
        let short = |row: &[u8]| u32::from_le_bytes(*row.first_chunk().unwrap());
        let mut sleds: Vec<(u64, bool)> = Vec::new();
        sleds.extend(rows("xray_instr_map", 32).map(|(at, row)| (at.wrapping_add(long(row)), row[16] == 0)));
        sleds.extend(rows("__mcount_loc", 8).map(|(_, row)| (long(row), true)));
        sleds.extend(rows("__return_loc", 8).map(|(_, row)| (long(row), false)));
        for (at, row) in rows("guprof_sleds", 16) {
            let (sled, event) = (at.wrapping_add_signed((short(row) as i32).into()), short(&row[4..]));
            sleds.extend((has_spans || !SPAN_EVENTS.contains(&event)).then_some((sled, event == 0)));
            sleds.extend(STUB_EVENTS.contains(&event).then_some((sled + 5, false)));
        }
        let entries: HashSet<u64> = sleds.iter().filter(|sled| sled.1).map(|sled| sled.0).collect();

        let mut functions = BTreeMap::new();
        for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
            let (name, start) = (format!("{:#}", rustc_demangle::demangle(symbol.name().unwrap())), symbol.address());
            if !["guprof::", "guprof_x86::"].iter().any(|own| name.contains(own)) && !is_own_symbol(&name) {
                let hooked = entries.contains(&start) || entries.contains(&(start + 4));
                functions.insert(start, Ran { name, end: start + symbol.size(), hooked, ..Ran::default() });
            }
        }
        let [doors, gate] = ["guprof_doors", "guprof_gate"].map(|name| elf.symbol_by_name(name).expect(name).address());
        let code = elf.sections().find_map(|section| section.data_range(gate, 128).unwrap()).unwrap();
        // It follows `or rdx, rax`.
        let slow_call = gate + 3 + code.windows(4).position(|code| code == [0x48, 0x09, 0xc2, 0xff]).unwrap() as u64;
        Self { functions, entries, sleds: sleds.into_iter().map(|sled| sled.0).collect(), doors, slow_call }
    }

    /// The ranges for `-dfilter`. Without the hooks and the profiler's own code, the log is a tenth as long.
    fn filter(&self) -> String {
        let doors = [STOP_DOOR, START_DOOR, CONTROL_DOOR, CONTROL_RETURN_DOOR].map(|door| self.doors + door);
        let mut ranges = Vec::<Range<u64>>::new();
        for (&start, function) in &self.functions {
            match ranges.last_mut() {
                Some(last) if start < last.end + SMALLEST_GAP => last.end = function.end,
                _ => ranges.push(start..function.end),
            }
        }
        ranges.extend(doors.into_iter().chain([self.slow_call, self.slow_call + SLOW_CALL_BYTES]).map(|pc| pc..pc + 1));
        ranges.iter().map(|range| format!("{:#x}..{:#x}", range.start, range.end - 1)).collect::<Vec<_>>().join(",")
    }

    fn count(mut self, log: impl BufRead) -> Truth {
        let (mut runs, mut recording) = (BTreeMap::<u64, u64>::new(), false);
        let (mut in_slow_path, mut in_library) = (0, false);
        executed(log, |pc| {
            if pc == self.doors + START_DOOR {
                (runs, recording, in_library) = (BTreeMap::new(), true, false);
            } else if pc == self.doors + STOP_DOOR {
                recording = false;
            } else if pc == self.doors + CONTROL_DOOR || pc == self.doors + CONTROL_RETURN_DOOR {
                in_library = pc == self.doors + CONTROL_DOOR;
            } else if pc == self.slow_call {
                in_slow_path += 1;
            } else if pc == self.slow_call + SLOW_CALL_BYTES {
                in_slow_path -= 1;
            } else if recording && in_slow_path == 0 && !in_library {
                *runs.entry(pc).or_default() += 1;
            }
        });
        for (pc, times) in runs {
            if let Some((_, function)) = self.functions.range_mut(..=pc).next_back().filter(|found| pc < found.1.end) {
                function.calls += if self.entries.contains(&pc) { times } else { 0 };
                function.instructions += if self.sleds.contains(&pc) { 0 } else { times as i64 };
            }
        }
        Truth(self.functions)
    }
}

/// A hook, or a function of the C library.
fn is_own_symbol(name: &str) -> bool {
    name.starts_with("guprof_") && !name.contains("::")
}

/// Passes on the address of each instruction in a log. QEMU says so when it did not run the last one after all.
pub fn executed(log: impl BufRead, mut each: impl FnMut(u64)) {
    let mut last = None;
    for line in log.lines().map(Result::unwrap) {
        if line.starts_with("Trace") {
            let pc = u64::from_str_radix(line.split('/').nth(1).expect("a pc"), 16).unwrap();
            last.replace(pc).into_iter().for_each(&mut each);
        } else if line.starts_with("Stopped") || line.starts_with("cpu_io_recompile") {
            last = None;
        }
    }
    last.into_iter().for_each(each);
}

impl Truth {
    /// Runs `cargo guprof record KERNEL --exact FLAGS` with the log on. The profile is the folder's gmon.out.
    pub fn record(scratch: &Scratch, kernel: &Path, flags: &[&str]) -> Self {
        let (image, pipe) = (Image::read(kernel, flags.contains(&"--spans")), scratch.path("instructions"));
        succeed(Command::new("mkfifo").arg(&pipe));
        let help = succeed(Command::new("qemu-system-x86_64").arg("-help"));
        let stepping = if help.contains("one-insn-per-tb") { "-accel tcg,one-insn-per-tb=on" } else { "-singlestep" };
        let mut recorder = scratch.recorder(kernel);
        recorder.arg("--exact").args(flags).arg("--").args(stepping.split(' '));
        recorder.args(["-d", "exec,nochain", "-dfilter", &image.filter(), "-D"]).arg(&pipe);
        let reader =
            std::thread::spawn(move || image.count(BufReader::with_capacity(1 << 20, File::open(pipe).unwrap())));
        succeed(&mut recorder);
        reader.join().unwrap()
    }

    /// Takes instructions off a function: those that the report gives to `idle`, or that faulted and never ended.
    #[track_caller]
    pub fn discount(&mut self, name: &str, instructions: i64) {
        self.0.values_mut().find(|ran| ran.name.ends_with(name)).expect(name).instructions -= instructions;
    }

    /// Gives the instructions of a function with no sleds to its one caller.
    #[track_caller]
    pub fn hand_over(&mut self, name: &str, caller: &str) {
        self.discount(caller, -self.0.values().find(|ran| ran.name.ends_with(name)).expect(name).instructions);
    }

    /// Checks the calls and self time of every hooked function, and returns how many of them ran.
    ///
    /// A mark's time is its function's. Code with no sleds counts as its caller's, so `except` names such callers.
    #[track_caller]
    pub fn assert_matches(&self, report: &Report, except: &[&str]) -> usize {
        report.assert_conserved();
        let (mut ran, mut wrong) = (0, Vec::new());
        for (&address, truth) in self.0.iter().filter(|(_, truth)| truth.hooked) {
            let row = report.rows.iter().find(|row| row.address == Some(address));
            let marks = report.rows.iter().filter(|mark| {
                let rest = row.and_then(|row| mark.name.strip_prefix(&row.name));
                mark.address.is_none() && rest.is_some_and(|rest| rest.starts_with(':') && !rest.starts_with("::"))
            });
            let seen = row.map_or((0, 0), |row| (row.calls, row.own + marks.map(|mark| mark.own).sum::<i64>()));
            let excused = except.iter().any(|name| truth.name.ends_with(name));
            ran += usize::from(truth.instructions > 0);
            if seen.0 != truth.calls || (seen.1 != truth.instructions && !excused) {
                wrong.push(format!(
                    "{}: {seen:?}, but the log has {:?}",
                    truth.name,
                    (truth.calls, truth.instructions)
                ));
            }
        }
        assert!(wrong.is_empty(), "(calls, instructions) differ:\n{}", wrong.join("\n"));
        ran
    }
}
