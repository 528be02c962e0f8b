//! Requests and their replies, over a line that others write to and that may damage any byte.

use super::port::{Address, Port};
use crate::symbols::printable;
use anyhow::{Result, anyhow, bail, ensure};
use guprof::wire::{self, Ask, Id, Piece, Reply, Request};
use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

/// How often the watcher is called.
const TICK: Duration = Duration::from_millis(100);
/// The first wait for a reply. It doubles with each silence, up to a limit well inside the kernel's patience.
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_millis(wire::PATIENCE_MS / 4);
/// The pause before asking a busy kernel again. A kernel drops a silent holder after some such knocks.
const KNOCK: Duration = Duration::from_millis(400);
/// A longer line is cut into several.
const MAX_LINE: usize = 1 << 16;
/// A kernel that holds its profiler for us does nothing but answer, so there is no use in waiting longer than this.
const HELD_PATIENCE: Duration = Duration::from_secs(30);
/// Why a kernel that answers through its shell may hear nothing once it holds the profiler.
pub(crate) const DEAF_CONSOLE: &str = "While it holds the profiler, kgmon in the kernel reads the console itself. If an \
    interrupt handler takes the UART's bytes, have the console's `read` take them from that handler's buffer, with \
    interrupts on";
const RECENT_LINES: usize = 8;

/// How long to wait for a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For any answer.
    pub answer: Duration,
    /// For the end of a line in its shell.
    pub run: Duration,
}

/// What a line from the kernel means for the request that is out.
pub(crate) enum Heard {
    Reply(Reply<String>),
    Piece(Piece),
    /// The request was damaged on its way.
    Garbled,
}

/// The line was closed or has failed.
#[derive(Debug)]
pub(crate) struct LineLost(String);

impl fmt::Display for LineLost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) type Watcher<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

pub(crate) struct Channel<'a> {
    port: Port,
    address: Address,
    /// The speed of the kernel's port, as far as we were told. That of a guest which guprof has started has no limit.
    pub baud: Option<u32>,
    pub limits: Limits,
    pub watcher: Watcher<'a>,
    watched: Instant,
    id: Id,
    /// The latest request, as text.
    request: String,
    /// Whether the kernel's shell has been seen to echo.
    pub echoes: bool,
    /// Whether the kernel holds its profiler for us, and so reads our requests itself.
    pub is_held: bool,
    /// Whether something may have been typed at the kernel that no line end has followed.
    unsettled: bool,
    silences: u32,
    lines: VecDeque<Vec<u8>>,
    /// What has come since the last line end.
    pub partial: Vec<u8>,
    heard: VecDeque<Heard>,
    /// The last lines that are no part of the dialogue, for error messages.
    recent: VecDeque<String>,
}

impl Channel<'_> {
    pub fn open(address: &Address, baud: u32, limits: Limits) -> Result<Self> {
        Ok(Self {
            port: Port::open(address, baud, limits.answer)?,
            address: address.clone(),
            baud: Some(baud),
            limits,
            watcher: Box::new(|| Ok(())),
            watched: Instant::now(),
            id: Id { host: RandomState::new().hash_one(std::process::id()) as u32, serial: 0 },
            request: String::new(),
            echoes: false,
            is_held: false,
            unsettled: true,
            silences: 0,
            lines: VecDeque::new(),
            partial: Vec::new(),
            heard: VecDeque::new(),
            recent: VecDeque::new(),
        })
    }

    /// Sends `ask` until it is answered. A refusal is an error.
    pub fn ask(&mut self, ask: Ask) -> Result<Reply<String>> {
        self.send(ask)?;
        let mut alive = Instant::now();
        let mut is_busy = false;
        loop {
            let heard = self.listen()?;
            is_busy |= matches!(heard, Some(Heard::Reply(Reply::Busy)));
            match heard {
                // Pieces that were asked for twice come before the reply.
                Some(Heard::Reply(Reply::Working) | Heard::Piece(_)) if !is_busy => alive = Instant::now(),
                Some(Heard::Reply(Reply::Refused(reason))) => bail!(reason),
                Some(Heard::Reply(Reply::Working) | Heard::Piece(_)) => {}
                Some(Heard::Reply(Reply::Busy)) => {
                    std::thread::sleep(KNOCK);
                    self.resend()?;
                }
                Some(Heard::Reply(reply)) => return Ok(reply),
                Some(Heard::Garbled) | None => self.resend()?,
            }
            if self.is_held && !is_busy && alive.elapsed() > HELD_PATIENCE.min(self.limits.answer) {
                return Err(self.no_answer());
            }
            if alive.elapsed() > self.limits.answer {
                return Err(if is_busy { guprof::Error::Busy.into() } else { self.no_answer() });
            }
        }
    }

    /// Sends a new request once. Replies to earlier ones no longer count.
    pub fn send(&mut self, ask: Ask) -> Result<()> {
        self.id.serial += 1;
        self.request = Request { id: self.id, ask }.frame().to_string();
        self.heard.retain(|heard| matches!(heard, Heard::Piece(_)));
        self.resend()
    }

    pub fn resend(&mut self) -> Result<()> {
        // The erasure has a line of its own, for shells that take it as a character.
        let erasure = if std::mem::take(&mut self.unsettled) { &[wire::ERASE_LINE, b'\r'][..] } else { &[] };
        self.write(&[erasure, wire::COMMAND.as_bytes(), self.request.as_bytes(), b"\r"].concat())
    }

    /// The next thing that concerns the request, or `None` once it is time to ask again.
    pub fn listen(&mut self) -> Result<Option<Heard>> {
        let until = Instant::now() + self.wait();
        while self.heard.is_empty() {
            let Some(line) = self.line(until)? else {
                (self.silences, self.unsettled) = (self.silences + 1, true);
                return Ok(None);
            };
            self.heard = self.interpret(&line)?.into();
        }
        self.silences = 0;
        Ok(self.heard.pop_front())
    }

    /// How long a request, its echo and its reply may take.
    pub fn wait(&self) -> Duration {
        let on_the_line = self.port.baud.map_or(Duration::ZERO, |baud| Duration::from_secs(3000) / baud);
        (FIRST_WAIT * 2u32.pow(self.silences.min(8))).min(LONGEST_WAIT) + on_the_line
    }

    pub fn interpret(&mut self, line: &[u8]) -> Result<Vec<Heard>> {
        let mut heard = Vec::new();
        for frame in wire::frames(line) {
            let reply = Reply::from_frame(&frame, |reason| printable(&String::from_utf8_lossy(reason)).into_owned());
            heard.extend(reply.filter(|(id, _)| *id == self.id).map(|(_, reply)| Heard::Reply(reply)));
            heard.extend(Piece::from_frame(&frame).map(Heard::Piece));
        }
        if !heard.is_empty() {
            return Ok(heard);
        }
        let text = plain_text(line);
        // A late prompt may cut into the echo, but seldom into the checksum at its end.
        self.echoes |= self.request.len() > 16 && text.contains(&self.request[self.request.len() - 8..]);
        if let Some(before) = text.rfind(&self.request).map(|at| &text[..at]) {
            // The whole request comes back after the mark, so no damage to an echo can pass for this.
            ensure!(!before.ends_with(wire::NOT_CONFIGURED), guprof::Error::NotConfigured);
        } else if text.contains(wire::DAMAGE_NOTICE) {
            heard.push(Heard::Garbled);
        } else if !is_dialogue(&text) && !text.trim().is_empty() && !self.recent.iter().any(|seen| *seen == text) {
            self.recent.push_back(text);
            self.recent.drain(..self.recent.len().saturating_sub(RECENT_LINES));
        }
        Ok(heard)
    }

    /// The next whole line, or `None` if there is none by `until`.
    pub fn line(&mut self, until: Instant) -> Result<Option<Vec<u8>>> {
        // One read is made even when the time is up: this process may have been off the CPU all along.
        let mut is_late = false;
        while self.lines.is_empty() && !is_late {
            let left = until.saturating_duration_since(Instant::now());
            is_late = left.is_zero();
            self.receive(left)?;
            if is_late && Instant::now() > until + FIRST_WAIT {
                // A kernel that prints without end must not put off the caller's next step.
                return Ok(None);
            }
        }
        Ok(self.lines.pop_front())
    }

    /// A line that has come already.
    pub fn waiting_line(&mut self) -> Option<Vec<u8>> {
        self.lines.pop_front()
    }

    /// Waits for bytes, for at most `limit`, and says whether any came.
    pub fn receive(&mut self, limit: Duration) -> Result<bool> {
        let mut buffer = [0; 4096];
        let len = match self.port.read(&mut buffer, limit.min(TICK)) {
            Ok(len) => len,
            Err(error) => return Err(self.cut(&error)),
        };
        for &byte in &buffer[..len] {
            if byte != b'\n' {
                self.partial.push(byte);
            }
            if byte == b'\n' || self.partial.len() == MAX_LINE {
                self.lines.push_back(std::mem::take(&mut self.partial));
            }
        }
        if self.watched.elapsed() >= TICK {
            self.watched = Instant::now();
            (self.watcher)()?;
        }
        Ok(len > 0)
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let start = Instant::now();
        while !bytes.is_empty() {
            match self.port.write(bytes, TICK) {
                Ok(0) if start.elapsed() > self.limits.answer => return Err(self.no_answer()),
                Ok(0) => _ = self.receive(Duration::ZERO)?,
                Ok(len) => bytes = &bytes[len..],
                Err(error) => return Err(self.cut(&error)),
            }
        }
        Ok(())
    }

    pub fn is_tty(&self) -> bool {
        self.port.baud.is_some()
    }

    /// Leaves the lines so far out of error messages.
    pub fn forget_recent(&mut self) {
        self.recent.clear();
    }

    pub fn no_answer(&self) -> anyhow::Error {
        if self.is_held {
            let (address, waited) = (&self.address, HELD_PATIENCE.min(self.limits.answer));
            return anyhow!(
                "no answer from the kernel on {address} in {waited:?}, though it had just answered; check the line. \
                 {DEAF_CONSOLE}{}",
                self.last_words()
            );
        }
        let remedy = match self.port.baud {
            Some(baud) => format!("check the cable, that the kernel's port runs at {baud} baud, and that"),
            None => "check that no other program has the port open, and that".into(),
        };
        anyhow!(
            "no answer from the kernel on {} in {:?}; {remedy} the kernel is running and passes `kgmon` lines to \
             guprof. If it is only busy, raise --timeout{}",
            self.address,
            self.limits.answer,
            self.last_words()
        )
    }

    fn cut(&mut self, error: &std::io::Error) -> anyhow::Error {
        let message = format!("lost the line to {} ({error}); has the kernel stopped?", self.address);
        let lost = anyhow!(LineLost(message + &self.last_words()));
        // The watcher may know why.
        (self.watcher)().err().unwrap_or(lost)
    }

    fn last_words(&self) -> String {
        let shown = |line: &String| format!("\n  {}", line.chars().take(200).collect::<String>());
        let lines: String = self.recent.iter().map(shown).collect();
        if lines.is_empty() { lines } else { format!("\nThe last lines that came:{lines}") }
    }
}

/// A line of the kernel's, without whatever would steer a terminal.
pub(crate) fn plain_text(line: &[u8]) -> String {
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(line)).to_string();
    text.replace('\r', "").split('\t').map(printable).collect::<Vec<_>>().join("\t")
}

/// Whether a line is one of the dialogue's, or a part of a printed dump.
pub(crate) fn is_dialogue(text: &str) -> bool {
    wire::frames(text.as_bytes()).next().is_some() || text.contains(wire::DAMAGE_NOTICE)
}
