//! One run of the user's command, with all the QEMUs that it starts.

use super::claim::Claim;
use super::contents::Holds;
use super::dialogue::{Cue, Dialogue};
use super::guest::Guest;
use super::{Fit, Observed, Outcome, Plan, absent, terminal};
use crate::sources::build::toolchain;
use crate::sources::{signals, tell};
use anyhow::{Error, Result, anyhow};
use guprof_qemu::launch::{self, Arrival, Hello, Launch, Tap, Ticket};
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeMap;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How long after the command's end a QEMU that it left in the background may still call.
const STRAGGLER: Duration = Duration::from_secs(2);
/// How long an interrupted command has to end, once its QEMU has.
const GRACE: Duration = Duration::from_secs(5);
/// How long a QEMU that may run some other kernel is left to end by itself, after the end that was asked for.
const FORBEARANCE: Duration = Duration::from_secs(10);

struct Run<'a> {
    plan: &'a Plan,
    take: &'a mut dyn FnMut(Observed),
    tap: Tap,
    child: Child,
    /// The command is QEMU itself.
    is_qemu: bool,
    dialogue: Option<Dialogue<'a>>,
    started: Instant,
    /// How the command ended.
    status: Option<ExitStatus>,
    /// When it did, or when a QEMU was last started.
    stirred: Instant,
    /// Why we are ending everything.
    interruption: Option<String>,
    /// The QEMUs whose plugins have yet to call.
    expected: BTreeMap<Ticket, Claim>,
    guests: Vec<Guest<'a>>,
    /// Something was recorded, and something that fits the kernel.
    has_recorded: bool,
    has_fitted: bool,
    /// A guest came to the end that was asked for.
    has_arrived: bool,
    /// Why a QEMU that runs the kernel gave no profile.
    failure: Option<Error>,
    /// Why some other QEMU gave none.
    excuse: Option<Error>,
}

impl Plan {
    /// Runs the command to its end, and hands each profile to `take`. Signals must have been put off.
    pub fn run(&self, take: &mut dyn FnMut(Observed)) -> Result<Outcome> {
        if let Some(cache) = toolchain::cache().filter(|cache| launch::has_lasting_plugin(cache)) {
            // A launcher may load that copy, so it has to be this release's.
            launch::lasting_arguments(&cache, false).map_err(|error| anyhow!("cannot write in {cache:?}: {error}"))?;
        }
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let claim = Launch::of_command(program, arguments).map(|launch| Claim::of_command(self, launch)).transpose()?;
        claim.iter().for_each(announce);
        let mut tap = Tap::new(self.is_exact)?;
        let (mut command, ticket) = tap.command(program, arguments)?;
        if self.script.is_some() {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        }
        let terminal = terminal::Settings::save();
        let mut child = command.spawn().map_err(|error| absent::cannot_run(program, &error))?;
        let mut run = Run {
            plan: self,
            take,
            tap,
            dialogue: self.script.as_ref().and_then(|script| Dialogue::new(script, &mut child)),
            child,
            is_qemu: claim.is_some(),
            started: Instant::now(),
            status: None,
            stirred: Instant::now(),
            interruption: None,
            expected: ticket.zip(claim).into_iter().collect(),
            guests: Vec::new(),
            has_recorded: false,
            has_fitted: false,
            has_arrived: false,
            failure: None,
            excuse: None,
        };
        while run.step() {}
        let outcome = run.finish();
        terminal.restore();
        Ok(outcome)
    }
}

fn announce(claim: &Claim) {
    if let Some(accelerator) = claim.launch.as_ref().and_then(|launch| launch.arguments.other_accelerator()) {
        tell(format_args!("{accelerator} is turned off for this run, since only QEMU's emulator can be observed"));
    }
    if let Holds::OtherBuild(detail) = &claim.holds {
        tell(format_args!("warning: this is another build than {} ({detail})", claim.kernel.display()));
    }
}

impl Run<'_> {
    /// Does what is due, and returns whether more may come.
    fn step(&mut self) -> bool {
        let mut descriptors = self.tap.descriptors();
        descriptors.extend(self.dialogue.iter().flat_map(Dialogue::descriptor));
        if !self.dialogue.as_ref().is_some_and(Dialogue::is_waiting) {
            descriptors.extend(self.guests.iter().flat_map(Guest::descriptors));
        }
        launch::wait(&descriptors);
        self.check_interruption();
        // A QEMU that ended before the next one came must be seen to have ended first.
        let arrival = self.tap.arrival();
        self.step_guests();
        arrival.into_iter().for_each(|arrival| self.greet(arrival));
        if self.status.is_none() {
            (self.status, self.stirred) = (self.child.try_wait().ok().flatten(), Instant::now());
        }
        let may_call = |status: ExitStatus| {
            let is_awaited = !self.expected.is_empty() || !self.has_recorded && self.failure.is_none();
            status.success() && !self.is_qemu && is_awaited && self.stirred.elapsed() < STRAGGLER
        };
        !self.guests.is_empty() || self.interruption.is_none() && self.status.is_none_or(may_call)
    }

    fn check_interruption(&mut self) {
        if self.interruption.is_none() {
            let timeout = self.plan.timeout.filter(|&timeout| self.started.elapsed() >= timeout);
            let timeout = timeout.map(|timeout| format!("--timeout ran out after {} s", timeout.as_secs_f64()));
            self.interruption = signals::name().map(|signal| format!("{signal} came")).or(timeout);
            // A script must not go on to its next QEMU. Ctrl-C has reached it already.
            if self.interruption.is_some() && !signals::is_ctrl_c() {
                self.signal(Signal::TERM);
            }
        }
        if let Some(why) = &self.interruption {
            self.guests.iter_mut().for_each(|guest| guest.end(Some(why)));
        }
    }

    fn step_guests(&mut self) {
        let cue = match &mut self.dialogue {
            Some(dialogue) if !self.guests.is_empty() && self.interruption.is_none() => dialogue.cue(),
            Some(dialogue) => {
                dialogue.restart();
                Cue::Run
            }
            None => Cue::Run,
        };
        let ended: Vec<_> = self.guests.extract_if(.., |guest| !guest.step(cue)).collect();
        if let (Cue::Start, Some(dialogue)) = (cue, &mut self.dialogue) {
            dialogue.type_line();
        }
        for guest in ended {
            self.has_arrived |= guest.arrived().is_some();
            let is_ours = guest.boots_the_kernel() && self.plan.observing.from.is_none();
            match guest.finish() {
                Ok(observed) => {
                    self.has_recorded = true;
                    self.has_fitted |= observed.as_ref().is_none_or(|observed| observed.fit >= Fit::Suspect);
                    observed.into_iter().for_each(&mut self.take);
                }
                Err(error) => self.lack(error, is_ours),
            }
        }
        // One that is not surely the kernel's may be a stale image, which nothing else would end.
        let has_kernel = self.has_fitted || self.guests.iter().any(Guest::is_the_kernel);
        for guest in &mut self.guests {
            let is_overdue = |arrived: Instant| !has_kernel && arrived.elapsed() >= FORBEARANCE;
            if guest.arrived().is_some_and(|arrived| self.is_qemu || guest.is_the_kernel() || is_overdue(arrived)) {
                guest.end(None);
            }
        }
    }

    fn greet(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Script(launch, script) => {
                let target = launch.target().map(String::from);
                match Claim::new(self.plan, Some(launch), target.as_deref()).inspect(announce) {
                    Ok(claim) => match self.tap.observe(script) {
                        Ok(ticket) => _ = self.expected.insert(ticket, claim),
                        Err(error) => self.lack(error.into(), true),
                    },
                    Err(why) => self.leave_alone(why),
                }
                self.stirred = Instant::now();
            }
            Arrival::Expected(hello, ticket) => {
                let claim = self.expected.remove(&ticket).expect("each ticket has its claim");
                self.admit(hello, Claim { is_rewritten: true, ..claim });
            }
            Arrival::Unexpected(hello, launch) => match Claim::new(self.plan, launch, Some(&hello.target)) {
                Ok(claim) => self.admit(hello, claim),
                Err(why) => {
                    self.leave_alone(why);
                    hello.pass();
                }
            },
        }
    }

    fn admit(&mut self, hello: Hello, claim: Claim) {
        // Of a suite whose kernels were not named, no other test is to suffer.
        let is_ours = self.is_qemu || self.plan.kernel.is_some() && !matches!(claim.holds, Holds::OtherBuild(_));
        let counts = is_ours || claim.holds == Holds::Same;
        match Guest::admit(self.plan, &self.tap, hello, claim, is_ours) {
            Ok(guest) => self.guests.push(guest),
            Err(refusal) => {
                if !is_ours {
                    tell(format_args!("this QEMU runs unobserved: {refusal:#}"));
                }
                self.lack(refusal, counts);
            }
        }
    }

    fn leave_alone(&mut self, why: Error) {
        // The remedy is for the end, when no QEMU turns out to have run the kernel.
        let cause = format!("{why:#}");
        tell(format_args!("a QEMU runs unobserved: {}", cause.split("; ").next().unwrap_or_default()));
        self.excuse.get_or_insert(why);
    }

    fn lack(&mut self, why: Error, is_ours: bool) {
        if is_ours {
            self.failure.get_or_insert(why);
        } else {
            self.excuse = Some(why);
        }
    }

    fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// Ends a command that was interrupted, and has not ended by itself.
    fn finish(mut self) -> Outcome {
        let start = Instant::now();
        self.signal(Signal::TERM);
        while self.status.is_none() && start.elapsed() < GRACE {
            self.dialogue.iter_mut().for_each(|dialogue| _ = dialogue.relay());
            launch::wait(&[]);
            self.status = self.child.try_wait().ok().flatten();
        }
        self.signal(Signal::KILL);
        self.dialogue.iter_mut().for_each(|dialogue| _ = dialogue.relay());
        // Ctrl-C may have ended the command before it reached us.
        if signals::is_ctrl_c() {
            self.interruption.get_or_insert_default();
        }

        // The guest runs ahead of us, so it is chance whether it ends itself before we do.
        let is_moot = |status: ExitStatus| self.is_qemu && self.has_arrived && status.code().is_some();
        let status = self.status.map(|status| if is_moot(status) { ExitStatus::default() } else { status });
        let status = status.filter(|_| self.interruption.is_none());
        let cut_short = self.interruption.filter(|_| !signals::is_ctrl_c());
        let unanswered = self.expected.values().next();
        let absence = || {
            let explained = absent::explain(self.plan, unanswered.and_then(|claim| claim.launch.as_ref()), status);
            cut_short.as_ref().map_or(explained, |why| anyhow!("{why}, and no QEMU had run the kernel"))
        };
        let failure = match (self.failure, self.excuse) {
            (Some(failure), _) => Some(failure),
            _ if self.has_recorded => None,
            (None, excuse) => Some(excuse.filter(|_| unanswered.is_none()).unwrap_or_else(absence)),
        };
        Outcome { failure, status, cut_short }
    }
}
