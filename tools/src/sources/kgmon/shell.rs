//! Runs a line in a kernel's shell, of which kgmon knows only that it passes `kgmon` lines on.
//!
//! Whatever is sent while the line runs lands in the user's profile. So the end is told by the prompt, which the
//! line's echo gives away. Only where that fails is a request sent, which the shell answers once it is free.

use super::Log;
use super::channel::{Channel, Heard, is_dialogue, plain_text};
use anyhow::{Result, bail, ensure};
use guprof::Options;
use guprof::kgmon::flags::report;
use guprof::wire::{self, Ask};
use std::io::Write;
use std::time::{Duration, Instant};

const MAX_LINE_BYTES: usize = 4096;
/// How often a line is typed before its damaged echo counts as a failure.
const TRIES: usize = 6;
/// How long a prompt may take to come, and the silence that ends one.
const PROMPT_PATIENCE: Duration = Duration::from_secs(1);
const PROMPT_PAUSE: Duration = Duration::from_millis(20);
/// After this silence, an unfinished line may be a damaged prompt, and a panic's dump was the kernel's last word.
const LONG_SILENCE: Duration = Duration::from_secs(2);

pub(crate) struct Run<'a, 'watcher> {
    channel: &'a mut Channel<'watcher>,
    out: &'a mut dyn Write,
    /// The recording that the line starts and halts, until it has halted. Meanwhile nothing at all is sent.
    pub recording: Option<Options>,
    /// The line is a list that starts with `kgmon`, and nothing has come of it yet.
    pub may_refuse_list: bool,
    /// The shell passed all of it to `kgmon`, which then did nothing.
    pub has_refused_list: bool,
    /// Any dump that the kernel printed.
    pub log: Log,
    prompt: Option<String>,
    /// The first line that tells of a failure.
    complaint: Option<String>,
    /// The first line that tells of a panic.
    pub panic: Option<String>,
}

impl<'a, 'watcher> Run<'a, 'watcher> {
    pub fn new(channel: &'a mut Channel<'watcher>, out: &'a mut dyn Write) -> Self {
        Self {
            channel,
            out,
            recording: None,
            may_refuse_list: false,
            has_refused_list: false,
            log: Log::default(),
            prompt: None,
            complaint: None,
            panic: None,
        }
    }

    /// Types `line`, shows its output, and waits for its end. The kernel must have answered a request just before.
    pub fn line(&mut self, line: &str) -> Result<()> {
        check(line)?;
        if self.channel.echoes {
            self.prompt = Some(self.type_checked(line)?).filter(|prompt| !prompt.trim().is_empty());
            self.enter()?;
        } else {
            self.channel.write(format!("{line}\r").as_bytes())?;
        }
        match (self.follow(), &self.panic, &self.complaint) {
            (Err(_), Some(message), _) => bail!("the kernel panicked: {message}"),
            (Ok(()), _, Some(complaint)) => bail!("the line failed in the kernel: {complaint}"),
            (ended, ..) => ended,
        }
    }

    /// Types `line` without ending it, until its echo is right, and returns the prompt that stands before that.
    ///
    /// The line has no checksum, and one wrong bit could make it another command.
    fn type_checked(&mut self, line: &str) -> Result<String> {
        for attempt in 0..TRIES {
            self.await_prompt(attempt as u32)?;
            self.channel.write(line.as_bytes())?;
            let (start, mut quiet_since) = (Instant::now(), Instant::now());
            while quiet_since.elapsed() < 3 * self.channel.wait() && start.elapsed() < self.channel.limits.answer {
                if self.channel.receive(self.channel.wait())? {
                    quiet_since = Instant::now();
                }
                while self.channel.waiting_line().is_some() {}
                if let Some(prompt) = plain_text(&self.channel.partial).strip_suffix(line) {
                    return Ok(prompt.into());
                }
            }
            // This erases the line, and waits until the shell has caught up.
            self.channel.write(&[wire::ERASE_LINE, b'\r'])?;
            self.channel.ask(Ask::Status)?;
        }
        bail!("the kernel's shell did not echo the line as typed, so it was not run; it may be too long for the shell")
    }

    /// A tty that echoes from its interrupt handler would put a late prompt into the echo. So the line is typed once
    /// the prompt has come and paused, or seems not to come. Each attempt is twice as patient.
    fn await_prompt(&mut self, attempt: u32) -> Result<()> {
        let (start, pause) = (Instant::now(), PROMPT_PAUSE * 2u32.pow(attempt));
        let patience = (PROMPT_PATIENCE * 2u32.pow(attempt)).min(self.channel.limits.answer);
        let mut quiet_since = start;
        while start.elapsed() < patience
            && (self.channel.partial.trim_ascii().is_empty() || quiet_since.elapsed() < pause)
        {
            if self.channel.receive(pause)? {
                quiet_since = Instant::now();
            }
            while self.channel.waiting_line().is_some() {}
        }
        Ok(())
    }

    /// Ends the typed line, and takes the echo of that.
    fn enter(&mut self) -> Result<()> {
        self.channel.write(b"\r")?;
        self.channel.forget_recent();
        match self.channel.line(Instant::now() + self.channel.limits.answer)? {
            Some(_) => Ok(()),
            None => Err(self.channel.no_answer()),
        }
    }

    fn follow(&mut self) -> Result<()> {
        let (start, limits) = (Instant::now(), self.channel.limits);
        let (mut quiet_since, mut probes, mut probed) = (start, 0, start);
        while !self.take_output(probes > 0)? {
            let (quiet, wait) = (quiet_since.elapsed(), self.channel.wait());
            let in_doubt = match self.prompt {
                _ if self.recording.is_some() && self.complaint.is_none() => false,
                Some(_) => quiet > LONG_SILENCE && !self.channel.partial.is_empty(),
                None => quiet > wait,
            };
            if in_doubt && probed.elapsed() > wait * 2u32.pow(probes.min(6)) {
                if probes == 0 { self.channel.send(Ask::Status) } else { self.channel.resend() }?;
                (probes, probed) = (probes + 1, Instant::now());
            }
            let dead_after = if self.log.ends_whole() { limits.answer.min(LONG_SILENCE) } else { limits.answer };
            ensure!(self.panic.is_none() || quiet < dead_after, "the kernel is dead");
            ensure!(
                start.elapsed() < limits.run,
                "the line has not ended after {:?}, so the kernel may hang; if it is only slow, raise --run-timeout",
                limits.run
            );
            if self.channel.receive(wait)? {
                quiet_since = Instant::now();
            }
        }
        Ok(())
    }

    /// Shows what has come, and says whether the line has ended.
    fn take_output(&mut self, has_probed: bool) -> Result<bool> {
        while let Some(bytes) = self.channel.waiting_line() {
            let is_answer = self.channel.interpret(&bytes)?.iter().any(|heard| matches!(heard, Heard::Reply(_)));
            let text = plain_text(&bytes);
            if (has_probed && is_answer) || self.prompt.as_ref().is_some_and(|prompt| text.starts_with(prompt)) {
                return Ok(true);
            }
            self.log.read_line(&bytes);
            self.show(&text);
        }
        let partial = plain_text(&self.channel.partial);
        let Some((unfinished, _)) = self.prompt.as_ref().and_then(|prompt| partial.split_once(prompt)) else {
            return Ok(false);
        };
        if !unfinished.is_empty() {
            self.show(unfinished);
        }
        Ok(true)
    }

    fn show(&mut self, text: &str) {
        // The flags are right, but for the `;` that clings to the last.
        if self.may_refuse_list && text.trim_start().starts_with("kgmon: ") {
            self.may_refuse_list = false;
            self.has_refused_list = text.contains(";`") || text.contains(" takes ");
            if self.has_refused_list {
                return self.recording = None;
            }
        }
        if self.recording.is_some() && text.trim() == report(None) {
            self.recording = None;
        } else if !is_dialogue(text) && (self.recording.is_none() || text.trim() != report(self.recording)) {
            // The line goes on whether or not anybody reads its output.
            let _ = writeln!(self.out, "{text}");
        }
        if is_panic(text) {
            self.panic.get_or_insert(text.into());
        } else if is_complaint(text.trim_start()) {
            self.complaint.get_or_insert(text.into());
        }
    }
}

/// Whether a line of the kernel's tells of a panic.
pub(crate) fn is_panic(text: &str) -> bool {
    let lower = text.trim_start().to_ascii_lowercase();
    lower.starts_with("panic") || lower.contains("panicked at") || lower.contains("kernel panic")
}

fn is_complaint(text: &str) -> bool {
    let is_no_failure = ["kgmon: kernel profiling is", wire::DUMP_NOTICE, wire::DAMAGE_NOTICE];
    text.to_ascii_lowercase().starts_with("error:")
        || (text.starts_with("kgmon: ") && !is_no_failure.iter().any(|start| text.starts_with(start)))
}

/// Refuses a line that cannot be typed.
pub(crate) fn check(line: &str) -> Result<()> {
    let len = line.len();
    ensure!(!line.trim().is_empty(), "the line to run is empty");
    ensure!(len <= MAX_LINE_BYTES, "the line to run is too long: {len} bytes, of {MAX_LINE_BYTES} at most");
    ensure!(!line.contains(char::is_control), "the line to run holds a control character; separate commands with `;`");
    Ok(())
}
