//! Follows the emulator's log of interrupts, exceptions and resets, which tells how a guest came to die.

use rustix::fs::{FallocateFlags, fallocate};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

/// Enough for a handler that faults again and again until it has used a stack of 2 MiB.
const KEPT: usize = 1 << 16;

const DOUBLE_FAULT: u8 = 8;
const NOT_PRESENT: u8 = 11;
const PROTECTION: u8 = 13;
const FIRST_INTERRUPT: u8 = 32;

/// An interrupt or exception that a CPU took, or tried to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trap {
    /// Its vector.
    pub vector: u8,
    /// The CPU raised it, and neither a device nor an `int` instruction did.
    pub is_exception: bool,
    /// Zero where the vector has none.
    pub error_code: u64,
    /// Where it befell.
    pub pc: u64,
    /// The code segment there.
    pub cs: u64,
    /// The stack pointer there.
    pub sp: u64,
    /// For a page fault, the address that could not be reached.
    pub address: Option<u64>,
}

impl Trap {
    /// Reads `5: v=0e e=0002 i=0 cpl=0 IP=0008:00105d2b pc=00105d2b SP=0010:0016ef00 CR2=00000008`.
    fn parse(line: &str, is_from_device: bool) -> Option<Self> {
        let fields = || line.split_whitespace().filter_map(|field| field.split_once('='));
        let text = |name| fields().find(|field| field.0 == name).map(|field| field.1);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let vector = hex(text("v")?)? as u8;
        Some(Self {
            vector,
            is_exception: vector < FIRST_INTERRUPT && vector != 2 && text("i")? == "0" && !is_from_device,
            error_code: hex(text("e")?)?,
            pc: hex(text("pc")?)?,
            cs: hex(text("IP")?.split_once(':')?.0)?,
            sp: hex(text("SP")?.split_once(':')?.1)?,
            address: text("CR2").and_then(hex),
        })
    }

    /// Whether the CPU raised this because it could not enter the handler of `earlier`.
    pub fn arose_in_delivering(&self, earlier: &Self) -> bool {
        const NAMES_THE_IDT: u64 = 2;
        let is_bad_gate = matches!(self.vector, NOT_PRESENT | PROTECTION) && self.error_code & 3 == NAMES_THE_IDT;
        let is_new = earlier.is_exception && earlier.vector != self.vector;
        (self.pc, self.sp) == (earlier.pc, earlier.sp)
            && self.is_exception
            && (self.vector == DOUBLE_FAULT || is_bad_gate || is_new)
    }
}

/// What the log has told so far.
pub struct Traps {
    log: BufReader<File>,
    line: Vec<u8>,
    is_from_device: bool,
    /// The latest of all CPUs, oldest first.
    pub latest: VecDeque<Trap>,
    /// Whether a CPU gave up.
    pub triple_faulted: bool,
    /// CR3 at the latest trap.
    pub page_table: Option<u64>,
}

impl Traps {
    /// Creates the file that QEMU is to log to.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let log = BufReader::new(File::options().read(true).write(true).create_new(true).open(path)?);
        let latest = VecDeque::new();
        Ok(Self { log, line: Vec::new(), is_from_device: false, latest, triple_faulted: false, page_table: None })
    }

    /// Takes in what has been logged, and frees its room on the disk: each trap takes over a kilobyte.
    pub(crate) fn catch_up(&mut self) {
        let end = self.log.get_ref().metadata().map_or(0, |file| file.len());
        let mut at = self.log.stream_position().unwrap_or(end);
        while at < end
            && let Ok(len @ 1..) = self.log.read_until(b'\n', &mut self.line)
        {
            at += len as u64;
            if self.line.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.take(&String::from_utf8_lossy(&line));
                self.line = line;
                self.line.clear();
            }
        }
        _ = fallocate(self.log.get_ref(), FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, at);
    }

    fn take(&mut self, line: &str) {
        if self.triple_faulted {
            // Other CPUs run on for a moment.
        } else if line.starts_with("Triple fault") {
            self.triple_faulted = true;
        } else if line.starts_with("Servicing hardware") {
            self.is_from_device = true;
        } else if line.starts_with("check_exception") {
            // In real mode, an interrupt has no line of its own to end it.
            self.is_from_device = false;
        } else if line.starts_with("CR0=") {
            let cr3 =
                line.split_whitespace().find_map(|field| u64::from_str_radix(field.strip_prefix("CR3=")?, 16).ok());
            self.page_table = cr3.filter(|&root| root != 0).or(self.page_table);
        } else if line.contains(": v=") {
            self.latest.extend(Trap::parse(line, std::mem::take(&mut self.is_from_device)));
            self.latest.drain(..self.latest.len().saturating_sub(KEPT));
        }
    }
}
