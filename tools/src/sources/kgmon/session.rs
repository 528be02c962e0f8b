//! A conversation with one kernel: pause, dump, reset, filter, then set the state.

use super::channel::{Channel, DEAF_CONSOLE, Limits};
use super::fetch::fetch;
use super::memory::Shortcut;
use super::recording::{Filter, Recording};
use super::shell::Run;
use super::target::{Kernel, Output};
use super::{Address, note};
use anyhow::{Context, Result, bail, ensure};
use guprof::control::Identity;
use guprof::kgmon::flags::Flags;
use guprof::wire::{Ask, Numbers, PATIENCE_MS, Reply};
use guprof::{Clock, Options, TraceMode};
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// How often a step is tried when the hold is lost in the middle of it.
const TRIES: usize = 4;

/// The kernel gave up waiting for this host, and went on recording.
#[derive(Debug)]
pub(crate) struct LostHold;

impl fmt::Display for LostHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the kernel stopped waiting for kgmon; check the line, and that no other kgmon uses it. {DEAF_CONSOLE}"
        )
    }
}

/// What to do to a profiler.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub dump: Option<&'a Output<'a>>,
    pub reset: bool,
    pub filter: Option<Filter>,
    pub start: Option<Options>,
    pub halt: bool,
}

/// An open line to a kernel.
pub struct Session<'a> {
    pub(crate) channel: Channel<'a>,
    /// A quicker way than the line to take the dump.
    pub(crate) shortcut: Option<Shortcut>,
}

impl<'a> Session<'a> {
    /// Opens the line, and sends nothing yet.
    pub fn open(address: &Address, limits: Limits) -> Result<Self> {
        Self::open_at(address, Address::DEFAULT_BAUD, limits)
    }

    pub(crate) fn open_at(address: &Address, baud: u32, limits: Limits) -> Result<Self> {
        Ok(Self { channel: Channel::open(address, baud, limits)?, shortcut: None })
    }

    /// Has `watcher` called about ten times a second. An error from it ends the wait.
    pub fn watch(&mut self, watcher: impl FnMut() -> Result<()> + 'a) {
        self.channel.watcher = Box::new(watcher);
    }

    /// Which kernel this is, and how it records.
    pub fn status(&mut self) -> Result<(Identity, Option<Options>)> {
        match self.channel.ask(Ask::Status)? {
            Reply::Status(identity, running) => Ok((identity, running)),
            _ => bail!(LostHold),
        }
    }

    /// Halts the profiler and takes its dump, and leaves it held.
    pub(crate) fn halt_and_dump(&mut self) -> Result<Vec<u8>> {
        self.again_if_lost(|session| {
            session.hold(Ask::Hold { check: None, reset: false, halt: true })?;
            session.take_dump()
        })
    }

    /// Resets the profiler and records `line`, whose output goes to `out`.
    ///
    /// The start, the line and the halt are one line to the kernel's shell, and nothing is sent while it runs. If the
    /// shell takes no such line, the profiler is left running after `line`.
    pub fn record(&mut self, how: &Recording, low: bool, kernel: &Path, line: &str, out: &mut dyn Write) -> Result<()> {
        let options = self.prepare(how, low, kernel)?;
        self.release(None)?;

        let line = line.trim().trim_end_matches(';');
        let mut run = Run::new(&mut self.channel, out);
        run.recording = Some(options);
        run.may_refuse_list = true;
        let ran = run.line(&format!("kgmon {}; {line}; kgmon -h", typed_flags(options)));
        if !run.has_refused_list {
            return ran;
        }
        note(format_args!(
            "this shell does not split a line at `;`, so the start, the line and the halt go one by one"
        ));
        self.start(how, low, kernel)?;
        self.run(line, out)
    }

    /// Resets the profiler and starts it.
    pub fn start(&mut self, how: &Recording, low: bool, kernel: &Path) -> Result<()> {
        let options = self.prepare(how, low, kernel)?;
        self.release(Some(options)).map(drop)
    }

    /// Runs `line` in the kernel's shell. Its output goes to `out`.
    pub fn run(&mut self, line: &str, out: &mut dyn Write) -> Result<()> {
        Run::new(&mut self.channel, out).line(line.trim())
    }

    /// Sends nothing for `time`. It goes on reading, or a kernel that prints would be held up.
    pub fn idle(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.channel.line(until)?;
        }
        Ok(())
    }

    /// Holds the profiler, reset and filtered, and returns the options to start it with.
    fn prepare(&mut self, how: &Recording, low: bool, kernel: &Path) -> Result<Options> {
        let (identity, _) = self.status()?;
        let kernel = how.needs_names().then(|| Kernel::open(kernel)).transpose()?;
        let names = kernel.as_ref().map(|kernel| kernel.names(identity)).transpose()?;
        let options = how.options(Flags { high: !low, low, ..Flags::default() }, names)?.unwrap_or_default();
        let filter = names.filter(|_| how.has_filter()).map(|names| how.filter(names, options.trigger)).transpose()?;
        // The kernel refuses bad options here, before the line has run.
        let hold = Ask::Hold { check: Some(options), reset: true, halt: true };
        self.while_held(&Plan { reset: true, filter, ..Plan::default() }, &hold)?;
        Ok(options)
    }

    /// Returns the state afterwards, as read back from the kernel.
    pub(crate) fn carry_out(&mut self, plan: &Plan<'_>) -> Result<Option<Options>> {
        let (_, before) = self.status()?;
        let changes_state = plan.start.or(before.filter(|_| !plan.halt)) != before;
        if plan.dump.is_none() && !plan.reset && plan.filter.is_none() && !changes_state {
            return Ok(before);
        }
        let mut check = plan.start;
        if let Some(options) = check.as_mut().filter(|_| plan.filter.is_some()) {
            // The new filter may hook the trigger's function, so that check must wait.
            options.trigger = None;
        }
        let hold = Ask::Hold { check, reset: plan.reset, halt: plan.halt };
        let next = self.while_held(plan, &hold).inspect_err(|_| {
            // Sent once, with no wait: a kernel that misses it resumes by itself.
            let _ = self.channel.send(Ask::Release(None));
        })?;
        self.release(next)
    }

    /// Dumps, resets and filters, and returns the state that is to follow.
    fn while_held(&mut self, plan: &Plan<'_>, hold: &Ask) -> Result<Option<Options>> {
        let resume = self.again_if_lost(|session| {
            let resume = session.hold(hold.clone())?;
            match plan.dump {
                Some(output) => {
                    let dump = session.take_dump()?;
                    session.keep_held(|| output.save(&dump))?;
                }
                None => session.clear_and_filter(plan)?,
            }
            Ok(resume)
        })?;
        if let Some(output) = plan.dump {
            // Never tried again: a reset would lose what was recorded since, and a dump might follow a reset.
            let context = || format!("{} is saved, but what was to follow may not be done", output.path.display());
            self.clear_and_filter(plan).with_context(context)?;
        }
        Ok(plan.start.or(resume))
    }

    fn again_if_lost<T>(&mut self, mut step: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 1..TRIES {
            match step(self) {
                Err(error) if error.is::<LostHold>() => note(format_args!("the kernel stopped waiting; trying again")),
                other => return other,
            }
        }
        step(self)
    }

    /// Returns the recording that the hold has paused.
    fn hold(&mut self, hold: Ask) -> Result<Option<Options>> {
        self.channel.is_held = false;
        let Reply::Status(_, resume) = self.channel.ask(hold)? else { bail!(LostHold) };
        self.channel.is_held = true;
        Ok(resume)
    }

    /// The dump of a profiler that is held.
    fn take_dump(&mut self) -> Result<Vec<u8>> {
        let shortcut = self.shortcut.clone();
        match self.keep_held(move || Ok(shortcut.and_then(|shortcut| shortcut.dump())))? {
            // A hold that has lapsed does not come back, so the memory stood still while it was read.
            Some(dump) if self.channel.ask(empty_request())? == Reply::Done => Ok(dump),
            Some(_) => bail!(LostHold),
            None => fetch(&mut self.channel),
        }
    }

    /// Does `work`, and meanwhile shows the kernel that its host is alive. A disk can be slow.
    fn keep_held<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let (sender, result) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || sender.send(work()));
            loop {
                match result.recv_timeout(Duration::from_millis(PATIENCE_MS / 10)) {
                    // A line that has failed shows at the next request.
                    Err(RecvTimeoutError::Timeout) => _ = self.channel.send(empty_request()),
                    done => return done?,
                }
            }
        })
    }

    fn clear_and_filter(&mut self, plan: &Plan<'_>) -> Result<()> {
        let requests = plan.reset.then_some(Ask::Reset).into_iter().chain(plan.filter.iter().flat_map(filter_requests));
        for request in requests {
            ensure!(self.channel.ask(request)? == Reply::Done, LostHold);
        }
        Ok(())
    }

    /// Ends the hold in state `next`.
    fn release(&mut self, next: Option<Options>) -> Result<Option<Options>> {
        for _ in 0..TRIES {
            // `NotHeld` may answer the second copy of a request whose first was carried out. The state tells.
            let reply =
                self.channel.ask(Ask::Release(next)).inspect_err(|_| _ = self.channel.send(Ask::Release(None)))?;
            self.channel.is_held = false;
            let (_, now) = self.status()?;
            if now == next || (reply == Reply::Done && now.is_some()) {
                return Ok(now);
            }
            self.hold(Ask::Hold { check: next, reset: false, halt: next.is_none() })?;
        }
        bail!("the kernel's profiler did not start; type `kgmon` with the same flags at its prompt to see why")
    }
}

/// Changes nothing, takes no time, and is done only if the profiler is held for us.
fn empty_request() -> Ask {
    Ask::Filter { start: 0, hooked: true, lengths: Numbers::default() }
}

/// Requests that set every address once, so that the filter in force is accepted over data.
fn filter_requests(filter: &Filter) -> Vec<Ask> {
    let mut requests = Vec::new();
    let (mut start, mut hooked) = (0, filter.first_hooked);
    let mut ends = filter.edges.iter().copied().chain([u64::MAX]).peekable();
    while ends.peek().is_some() {
        let (first, first_hooked, mut lengths) = (start, hooked, Numbers::default());
        while let Some(end) = ends.next_if(|end| lengths.push(&[end - start])) {
            (start, hooked) = (end, !hooked);
        }
        requests.push(Ask::Filter { start: first, hooked: first_hooked, lengths });
    }
    requests
}

/// The flags with which the kernel's own `kgmon` resets, and starts with `options`.
fn typed_flags(options: Options) -> String {
    let mut words = vec![options.rate.map_or("-rB".into(), |rate| format!("-rb --rate {rate}"))];
    words.extend((options.clock == Clock::I8254).then(|| "--clock 8254".into()));
    words.extend((options.clock == Clock::Counter).then(|| "--clock counter".into()));
    words.extend(options.precise.then(|| "--precise".into()));
    words.extend(options.spans.then(|| "--spans".into()));
    words.extend(
        options.trace.map(|mode| if mode == TraceMode::StopWhenFull { "--stop-when-full" } else { "--trace" }.into()),
    );
    words.extend(
        options.trigger.map(|trigger| format!("--freeze-on {:#x}>{}ns", trigger.function, trigger.nanoseconds)),
    );
    words.join(" ")
}
