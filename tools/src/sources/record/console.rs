//! Follows QEMU's logs of both serial ports, for panics, printed dumps and a kernel's last words.

use crate::sources::kgmon::{is_dialogue, is_panic, plain_text};
use anyhow::{Context, Result};
use guprof::wire::{self, Kind};
use guprof_qemu::{Com, Vm};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write, stdout};
use std::time::{Duration, Instant};

/// How long a kernel may pause in its last words.
pub const LAST_WORDS: Duration = Duration::from_secs(2);
const LAST_LINES: usize = 12;
const SHOWN_COLUMNS: usize = 240;
/// A longer line is cut into several.
const MAX_LINE_BYTES: usize = 4096;

pub struct Console {
    ports: [Port; 2],
    /// Whether COM1 is copied to our standard output.
    is_shown: bool,
    /// The first line that tells of a panic.
    pub panic: Option<String>,
    /// Whether a printed dump came to its end after the panic.
    pub dumped_after_panic: bool,
    /// When the kernel last sent anything.
    pub heard: Instant,
}

struct Port {
    com: Com,
    log: BufReader<File>,
    partial: Vec<u8>,
    last: VecDeque<String>,
    has_dumped: bool,
    /// The kernel printed why its profiler did not start.
    has_failed: bool,
}

impl Console {
    pub fn open(vm: &Vm, is_shown: bool) -> Result<Self> {
        let port = |com| -> Result<Port> {
            let log = File::open(vm.log(com)).context("cannot read QEMU's log of a serial port")?;
            Ok(Port {
                com,
                log: BufReader::new(log),
                partial: Vec::new(),
                last: VecDeque::new(),
                has_dumped: false,
                has_failed: false,
            })
        };
        Ok(Self {
            ports: [port(Com::One)?, port(Com::Two)?],
            is_shown,
            panic: None,
            dumped_after_panic: false,
            heard: Instant::now(),
        })
    }

    /// Takes in what has come since the last call.
    pub fn catch_up(&mut self) {
        for port in &mut self.ports {
            while port.read() {
                self.heard = Instant::now();
                if !port.partial.ends_with(b"\n") && port.partial.len() < MAX_LINE_BYTES {
                    break;
                }
                let line = std::mem::take(&mut port.partial);
                if wire::frames(&line).any(|frame| frame.kind() == Kind::End) {
                    (port.has_dumped, self.dumped_after_panic) = (true, self.panic.is_some());
                }
                port.has_failed |= wire::frames(&line).any(|frame| frame.kind() == Kind::Failure);
                let Some(text) = worth_showing(&line) else { continue };
                if self.is_shown && port.com == Com::One {
                    _ = writeln!(stdout(), "{text}");
                }
                if self.panic.is_none() && is_panic(&text) {
                    self.panic = Some(text.clone());
                }
                // While it boots, a kernel may answer each of our requests with the same complaint.
                if port.last.back() != Some(&text) {
                    port.last.push_back(text);
                    port.last.drain(..port.last.len().saturating_sub(LAST_LINES));
                }
            }
        }
    }

    /// The ports on which a printed dump has come to its end, or the kernel has said why there is none.
    pub fn dumped_on(&self) -> impl Iterator<Item = Com> {
        // A dump of what was recorded before may follow a failure.
        let is_silent = self.heard.elapsed() > LAST_WORDS;
        self.ports.iter().filter(move |port| port.has_dumped || (port.has_failed && is_silent)).map(|port| port.com)
    }

    /// A paragraph for each port that has said anything, each starting with a line end.
    pub fn last_lines(&self) -> String {
        let paragraph = |port: &Port| {
            let lines = port.last.iter().cloned().chain(worth_showing(&port.partial));
            let shown = |line: String| format!("\n  {}", line.chars().take(SHOWN_COLUMNS).collect::<String>());
            let lines: String = lines.map(shown).collect();
            if lines.is_empty() { lines } else { format!("\nThe last lines on COM{}:{lines}", port.com as u8) }
        };
        match self.ports.iter().map(paragraph).collect::<String>() {
            nothing if nothing.is_empty() => "\nIt printed nothing on COM1 or COM2.".into(),
            paragraphs => paragraphs,
        }
    }
}

impl Port {
    /// Reads to the end of a line or of the log, and says whether anything was there.
    fn read(&mut self) -> bool {
        let room = MAX_LINE_BYTES - self.partial.len();
        (&mut self.log).take(room as u64).read_until(b'\n', &mut self.partial).is_ok_and(|len| len > 0)
    }
}

fn worth_showing(line: &[u8]) -> Option<String> {
    let text = plain_text(line.trim_ascii_end());
    let is_ours = is_dialogue(&text) || text.contains(wire::DUMP_NOTICE) || ends_like_a_frame(&text);
    (!text.trim().is_empty() && !is_ours).then_some(text)
}

/// QEMU logs a byte again if a socket was too full to take it, so a frame in its log may fail its checksum.
fn ends_like_a_frame(text: &str) -> bool {
    const SHORTEST: usize = 12;
    text.rsplit_once('@').is_some_and(|(_, rest)| {
        rest.starts_with(['D', 'E', 'Q', 'R']) && rest.len() >= SHORTEST && rest.as_bytes().iter().all(wire::is_digit)
    })
}
