//! One observed QEMU, from its plugin's first word to its end.

use super::claim::Claim;
use super::contents::Holds;
use super::dialogue::Cue;
use super::follower::{Follower, Reading};
use super::kgmon::Port;
use super::{Fit, Observed, Plan, explain};
use crate::files::facts;
use crate::files::store::Stamp;
use crate::sources::signals;
use crate::symbols::printable;
use anyhow::{Error, Result, bail, ensure};
use guprof::dump::{Address, Doubt, DoubtKind};
use guprof::profile::Profile;
use guprof_qemu::launch::{Ending, Hello, Ring, Tap, VERSIONS};
use guprof_qemu::observer::Sighting;
use guprof_qemu::stream::MAX_CPUS;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;
use std::time::Instant;

pub(super) struct Guest<'a> {
    plan: &'a Plan,
    claim: Claim,
    ring: Ring,
    port: Port,
    follower: Follower,
    cpus: usize,
    /// The thread that asks QEMU for its release.
    release: Option<JoinHandle<Option<String>>>,
    began: Option<Instant>,
    /// When the end that was asked for came.
    arrived: Option<Instant>,
    /// Why we ended QEMU before that.
    interruption: Option<String>,
    was_ended: bool,
    /// The output file, as it was when kgmon last had us forget what it had dumped.
    dumped: Option<Stamp>,
    /// Why the observer stopped following.
    failure: Option<Error>,
}

impl<'a> Guest<'a> {
    /// Reads the kernel's file while QEMU waits. A refused QEMU that `is_ours` ends before its first instruction.
    pub fn admit(plan: &'a Plan, tap: &Tap, hello: Hello, mut claim: Claim, is_ours: bool) -> Result<Self> {
        let mut prepare = || anyhow::Ok((follower(plan, &hello, &mut claim)?, Port::open(tap, &claim.kernel)?));
        let (follower, port) = match prepare() {
            Ok(prepared) => prepared,
            Err(refusal) => {
                (if is_ours { Hello::stop } else { Hello::pass })(hello);
                return Err(refusal);
            }
        };
        let (cpus, ring) = (hello.cpus, hello.accept(plan.observing.count, plan.observing.cache.unwrap_or_default())?);
        let qemu = claim.launch.as_ref().map(|launch| launch.program.clone());
        let release = qemu.map(|qemu| std::thread::spawn(move || guprof_qemu::release(Some(&qemu))));
        let (began, arrived, interruption, was_ended, dumped, failure) = Default::default();
        Ok(Self {
            plan,
            claim,
            ring,
            port,
            follower,
            cpus,
            release,
            began,
            arrived,
            interruption,
            was_ended,
            dumped,
            failure,
        })
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.ring.as_fd(), self.port.as_fd()]
    }

    /// When the end that was asked for came.
    pub fn arrived(&self) -> Option<Instant> {
        self.arrived
    }

    /// Whether QEMU was given the very build that is observed.
    pub fn boots_the_kernel(&self) -> bool {
        self.claim.holds == Holds::Same
    }

    /// Whether all that is known so far says that it runs the kernel.
    pub fn is_the_kernel(&self) -> bool {
        self.boots_the_kernel()
            || self.claim.holds == Holds::Unknown && self.follower.observer.sighting() == Sighting::Ran
    }

    /// Ends QEMU. `why` counts if the end that was asked for has not come.
    pub fn end(&mut self, why: Option<&str>) {
        if !std::mem::replace(&mut self.was_ended, true) {
            self.interruption = why.map(Into::into);
            self.ring.end_qemu();
        }
    }

    /// Catches up with the guest, answers kgmon, and returns whether QEMU still runs.
    pub fn step(&mut self, cue: Cue) -> bool {
        match cue {
            Cue::Wait => return true,
            Cue::Stop => self.arrive(),
            Cue::Start | Cue::Run => {}
        }
        // Heard first, so that all that the guest ran before kgmon spoke comes before what kgmon does.
        let request = self.port.request();
        let (observer, failure) = (&mut self.follower.observer, &mut self.failure);
        let read = self.ring.read(&mut |words| {
            if failure.is_none() {
                *failure = observer.feed(words).err().map(Error::from);
            }
        });
        let is_running = read.unwrap_or_else(|error| {
            *failure = Some(error.into());
            false
        });
        if let Some(request) = request {
            self.port.answer(&request, &mut self.follower, &mut || self.dumped = self.plan.output.stamp());
        }
        let observer = &mut self.follower.observer;
        if cue == Cue::Start {
            observer.reset();
        }
        if self.began.is_none() && observer.options().is_some() && (cue == Cue::Start || self.plan.script.is_none()) {
            self.began = Some(Instant::now());
        }
        let is_late = self.began.zip(self.plan.limit).is_some_and(|(began, limit)| began.elapsed() >= limit);
        if is_late && is_running || observer.has_arrived() {
            self.arrive();
        }
        is_running
    }

    fn arrive(&mut self) {
        // With --seconds, what QEMU runs until it has ended is recorded too: the guest may be far ahead of us.
        if self.plan.script.is_some() {
            self.follower.observer.halt();
        }
        self.arrived.get_or_insert_with(Instant::now);
    }

    /// What was recorded, unless kgmon has taken it all.
    pub fn finish(mut self) -> Result<Option<Observed>> {
        self.follower.observer.halt();
        let stale = self.check_sighting()?;
        if self.plan.observing.explain {
            explain::list_guesses(&self.follower);
        }
        let mut profile = self.follower.profile();
        match &self.plan.observing.from {
            _ if profile.header.starts > 0 => {}
            _ if self.port.was_dumped => return Ok(None),
            Some(from) if self.began.is_none() => bail!(
                "nothing was recorded, as `{}` was never called; give --from a function that runs and is not inlined",
                printable(from)
            ),
            _ => bail!("nothing was recorded since the last reset; start recording with `kgmon -B`"),
        }
        let differs = |(doubt, _): &(Doubt, String)| {
            doubt.kind == DoubtKind::OtherBuild && Address::of(doubt.place).is_some_and(|address| address.image == 0)
        };
        // A few changes to the very build that QEMU was given are the kernel's own patches.
        if self.boots_the_kernel() && self.follower.observer.sighting() == Sighting::Ran {
            profile.doubts.retain(|doubt| !differs(doubt));
        }
        let fit = match stale {
            Some(detail) => {
                facts::doubt(&mut profile, DoubtKind::OtherBuild, &detail);
                Fit::Partial(detail)
            }
            None if !self.boots_the_kernel() && profile.doubts.iter().any(differs) => Fit::Suspect,
            None => Fit::Whole,
        };
        self.note_facts(&mut profile);
        let has_arrived = self.arrived.is_some();
        Ok(Some(Observed { kernel: self.claim.kernel, profile, fit, has_arrived, dumped: self.dumped }))
    }

    /// Fails unless the kernel ran. If another build of it may have, this says how that is known.
    fn check_sighting(&mut self) -> Result<Option<String>> {
        let (kernel, observer) = (self.claim.kernel.display(), &self.follower.observer);
        let sighting = observer.sighting();
        let has_not_begun = |failure: &mut Error| {
            matches!(sighting, Sighting::NeverRan | Sighting::Replaced)
                || matches!(failure.downcast_ref(), Some(guprof_qemu::Error::SeveralThreads))
        };
        if let Some(failure) = self.failure.take_if(has_not_begun) {
            return Err(failure);
        }
        ensure!(observer.instructions() > 0, "QEMU ended before the guest's first instruction");
        Ok(match (sighting, &self.claim.holds) {
            (Sighting::NeverRan, _) => bail!(
                "none of the code of {kernel} ran, in {} instructions; give the ELF file of the kernel that QEMU \
                 boots, and check that it boots",
                observer.instructions()
            ),
            (Sighting::Replaced, _) => bail!(
                "other code ran in the place of {kernel}; give the very file that QEMU boots, or rebuild the image \
                 that holds it"
            ),
            (_, Holds::OtherBuild(detail)) => Some(detail.clone()),
            (Sighting::Differs { blocks, of }, Holds::Unknown) => {
                Some(format!("{blocks} of the {of} blocks of code that ran are unlike it"))
            }
            _ => None,
        })
    }

    fn note_facts(&mut self, profile: &mut Profile) {
        let release = self.release.take().and_then(|asking| asking.join().ok()?);
        let launch = self.claim.launch.as_ref();
        facts::note_machine(profile, release.as_deref(), self.cpus, has_exact_timers(self.plan, &self.claim));
        launch.iter().for_each(|launch| facts::note(profile, facts::BOARD, launch.arguments.board()));
        facts::note(profile, facts::BOOTS, 1);
        match self.ending() {
            Ok(end) => facts::note(profile, facts::END, end),
            Err(why) => facts::cut_short(profile, why),
        }
    }

    /// What ended a whole run, or why it is not whole.
    fn ending(&self) -> Result<String, String> {
        let Plan { observing, script, limit, .. } = self.plan;
        let (asked, has_come) = match (&observing.until, script, limit) {
            (Some(until), ..) => (format!("a call of `{}`", printable(until)), self.follower.observer.has_arrived()),
            (_, Some(script), _) => {
                let which = if self.began.is_some() { "the return of" } else { "the first sight of" };
                (format!("{which} the prompt `{}`", printable(&script.prompt)), self.arrived.is_some())
            }
            (.., Some(limit)) => (format!("the end of {} s", limit.as_secs_f64()), self.arrived.is_some()),
            _ => (String::new(), false),
        };
        let (cause, is_whole) = match (&self.interruption, self.ring.ending) {
            (Some(cause), _) => (cause.as_str(), signals::is_ctrl_c()),
            _ if self.arrived.is_some() => ("--seconds ran out", false),
            // Ctrl-C may reach QEMU first.
            (_, Ending::Signal) => ("a signal ended QEMU", signals::is_ctrl_c()),
            (_, Ending::Died) => ("QEMU was killed or crashed", false),
            (_, Ending::Panic) => ("the guest panicked", false),
            (_, Ending::Reset) => ("a reset of the machine ended QEMU", true),
            (_, Ending::Exit) => ("QEMU ended", true),
        };
        match &self.failure {
            Some(failure) => Err(format!("{failure:#}")),
            None if has_come => Ok(asked),
            None if !asked.is_empty() => Err(format!("{cause} before {asked}")),
            None if !is_whole => Err(cause.into()),
            // Some kernels end so on purpose, and the gate tells them from a triple fault by their baseline.
            None if self.ring.ending == Ending::Reset => Ok(facts::RESET.into()),
            None => Ok("the end of QEMU".into()),
        }
    }
}

/// A launcher that gives QEMU the plugin itself decides on its timers too.
fn has_exact_timers(plan: &Plan, claim: &Claim) -> bool {
    plan.is_exact && claim.is_rewritten || claim.launch.as_ref().is_some_and(|it| it.arguments.has_exact_timers())
}

fn follower(plan: &Plan, hello: &Hello, claim: &mut Claim) -> Result<Follower> {
    ensure!(
        VERSIONS.contains(&hello.version),
        "this QEMU has version {} of the plugin interface, and guprof knows versions {} to {}; use a QEMU from 7.2 to \
         11.1, or a later guprof",
        hello.version,
        VERSIONS.start(),
        VERSIONS.end()
    );
    ensure!(hello.cpus <= MAX_CPUS, "QEMU has {} CPUs, and the observer follows {MAX_CPUS}; lower -smp", hello.cpus);
    let reading = claim.reading.take().unwrap_or_else(|| Reading::begin(claim.kernel.clone()));
    let mut follower = Follower::new(reading, &plan.observing, &hello.target)?;
    let has_device = claim.launch.as_ref().is_none_or(|launch| launch.arguments.has_host_timed_device());
    // Keys, kgmon and --seconds come at the host's pace.
    let is_timed_by_host =
        plan.script.is_some() || plan.observing.halted || plan.limit.is_some() && plan.observing.until.is_none();
    follower.is_unrepeatable = !plan.is_exact || !has_exact_timers(plan, claim) || has_device || is_timed_by_host;
    Ok(follower)
}
