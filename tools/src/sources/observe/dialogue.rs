//! Types one line at the guest's shell, through the command's standard streams.

use anstream::adapter::StripBytes;
use rustix::fs::{OFlags, fcntl_setfl};
use std::io::{ErrorKind, Read, Write, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

/// Output may hold the prompt's text too, so a prompt is one after which nothing comes for this long.
const SETTLED: Duration = Duration::from_millis(300);
/// If a kernel's message has followed the prompt, Enter asks for a new one after this much silence.
const BURIED: Duration = Duration::from_secs(2);

/// What to type, and when.
#[derive(Clone, Debug)]
pub struct Script {
    pub prompt: String,
    pub line: String,
}

/// What the guests are to do now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cue {
    Run,
    /// This may be the prompt. The stream has to wait, so that recording can still stop here.
    Wait,
    /// The shell is ready, and the line will be typed.
    Start,
    /// The prompt is back.
    Stop,
}

pub(super) struct Dialogue<'a> {
    script: &'a Script,
    keys: ChildStdin,
    output: Option<ChildStdout>,
    plain: StripBytes,
    /// The last of the output, without what steers a terminal.
    tail: Vec<u8>,
    heard_at: Instant,
    is_buried: bool,
    is_waiting: bool,
    has_typed: bool,
}

impl<'a> Dialogue<'a> {
    /// Takes the command's pipes.
    pub fn new(script: &'a Script, child: &mut Child) -> Option<Self> {
        let (keys, output) = (child.stdin.take()?, child.stdout.take()?);
        fcntl_setfl(&output, OFlags::NONBLOCK).ok()?;
        let (plain, tail, heard_at) = (StripBytes::new(), Vec::new(), Instant::now());
        let (is_buried, is_waiting, has_typed) = Default::default();
        Some(Self { script, keys, output: Some(output), plain, tail, heard_at, is_buried, is_waiting, has_typed })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.output.as_ref().map(AsFd::as_fd)
    }

    /// Begins again, for a new guest. What the command has printed so far is no prompt of its.
    pub fn restart(&mut self) {
        self.relay();
        self.forget();
        self.has_typed = false;
    }

    /// Passes the command's output on, and returns whether there was any.
    pub fn relay(&mut self) -> bool {
        let mut bytes = [0; 1 << 16];
        let bytes = match self.output.as_mut().map(|output| output.read(&mut bytes)) {
            Some(Ok(count @ 1..)) => &bytes[..count],
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return false,
            _ => {
                self.output = None;
                return false;
            }
        };
        _ = stdout().write_all(bytes).and_then(|()| stdout().flush());
        let prompt = self.script.prompt.as_bytes();
        self.tail.drain(..self.tail.len().saturating_sub(prompt.len() + 16));
        let old = self.tail.len().saturating_sub(prompt.len());
        self.tail.extend(self.plain.strip_next(bytes).flatten());
        self.is_buried |= memchr::memmem::find(&self.tail[old..], &[b"\n", prompt].concat()).is_some();
        self.heard_at = Instant::now();
        true
    }

    /// Listens to a guest that runs.
    pub fn cue(&mut self) -> Cue {
        let has_spoken = self.relay();
        // People leave out the space at a prompt's end.
        let spaces = self.tail.iter().rev().take_while(|&&byte| byte == b' ').count();
        let is_prompt =
            (0..=spaces).any(|cut| self.tail[..self.tail.len() - cut].ends_with(self.script.prompt.as_bytes()));
        // The guest is caught up with once more, as far as this output.
        self.is_waiting = is_prompt && !has_spoken;
        match (self.is_waiting, self.heard_at.elapsed()) {
            (true, silence) if silence < SETTLED => Cue::Wait,
            (true, _) => {
                self.forget();
                if self.has_typed { Cue::Stop } else { Cue::Start }
            }
            (false, silence) if self.is_buried && silence > BURIED => {
                self.press("");
                Cue::Run
            }
            _ => Cue::Run,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub fn type_line(&mut self) {
        self.press(&self.script.line);
        self.has_typed = true;
    }

    fn press(&mut self, keys: &str) {
        self.forget();
        // A command that has ended shows by itself.
        _ = self.keys.write_all(format!("{keys}\r").as_bytes());
    }

    fn forget(&mut self) {
        (self.tail, self.is_buried, self.is_waiting) = (Vec::new(), false, false);
    }
}
