//! One observed QEMU, from its plugin's first word to its end.

use super::follower::Follower;
use super::kgmon::Port;
use super::{Observed, Plan};
use crate::sources::tell;
use crate::symbols::printable;
use anyhow::{Error, Result, anyhow, bail, ensure};
use guprof_qemu::launch::{Hello, Launch, Ring, SHARES_NUMBERS, Tap, VERSIONS};
use guprof_qemu::observer::Sighting;
use guprof_qemu::stream::MAX_CPUS;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

pub(super) struct Guest {
    ring: Ring,
    port: Port,
    follower: Follower,
    limit: Option<Duration>,
    began: Option<Instant>,
    was_ended: bool,
    /// Why the observer stopped following.
    failure: Option<Error>,
}

impl Guest {
    /// Reads the kernel's file while QEMU waits. A refused QEMU ends before its first instruction.
    pub fn admit(plan: &Plan, tap: &Tap, hello: Hello, launch: Option<&Launch>) -> Result<Self> {
        let prepare = || anyhow::Ok((follower(plan, &hello, launch)?, Port::open(tap, &plan.kernel)?));
        let (follower, port) = match prepare() {
            Ok(prepared) => prepared,
            Err(refusal) => {
                hello.stop();
                return Err(refusal);
            }
        };
        if plan.is_exact && !hello.has_guest_clock {
            tell("warning: this QEMU does not export its clock, so idle time is the host's and will not repeat");
        }
        let ring = hello.accept()?;
        Ok(Self { ring, port, follower, limit: plan.limit, began: None, was_ended: false, failure: None })
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.ring.as_fd(), self.port.as_fd()]
    }

    /// Whether QEMU's end was our doing.
    pub fn was_ended(&self) -> bool {
        self.was_ended
    }

    /// Catches up with the guest, answers kgmon, and returns whether QEMU still runs.
    pub fn step(&mut self, must_end: bool) -> bool {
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
            self.port.answer(&request, &mut self.follower);
        }
        let observer = &mut self.follower.observer;
        self.began = self.began.or_else(|| observer.options().map(|_| Instant::now()));
        let is_late = self.began.zip(self.limit).is_some_and(|(began, limit)| began.elapsed() >= limit);
        if (must_end || is_late || observer.has_arrived()) && !self.was_ended {
            self.ring.end_qemu();
            self.was_ended = true;
        }
        is_running
    }

    pub fn finish(mut self, plan: &Plan) -> Result<Observed> {
        let (kernel, observer) = (plan.kernel.display(), &mut self.follower.observer);
        observer.halt();
        let doubt = match (self.failure, observer.sighting()) {
            (Some(failure), Sighting::NeverRan | Sighting::Replaced) => return Err(failure),
            (Some(failure), _) => Some(failure.context("the profile stops short")),
            (None, _) if observer.instructions() == 0 => bail!("QEMU ended before the guest's first instruction"),
            (None, Sighting::NeverRan) => bail!(
                "none of the code of {kernel} ran, in {} instructions; give the ELF file of the kernel that QEMU \
                 boots, and check that it boots",
                observer.instructions()
            ),
            (None, Sighting::Replaced) => bail!(
                "other code ran in the place of {kernel}; give the very file that QEMU boots, or rebuild the image \
                 that holds it"
            ),
            (None, Sighting::Differs { blocks, of }) => Some(anyhow!(
                "{blocks} of the {of} blocks of code that ran are unlike {kernel}, so other code ran in its place and \
                 names may be wrong; give the very file that QEMU boots, or rebuild the image that holds it"
            )),
            (None, Sighting::Ran) => None,
        };
        let has_arrived = observer.has_arrived();
        let profile = self.follower.profile();
        match (profile.header.starts, &plan.observing.from, &plan.observing.until) {
            (0, Some(from), _) if self.began.is_none() => bail!(
                "nothing was recorded, as `{}` was never called; give --from a function that runs and is not inlined",
                printable(from)
            ),
            (0, ..) => bail!("nothing was recorded since the last reset; start recording with `kgmon -B`"),
            (_, _, Some(until)) if !has_arrived => {
                tell(format_args!("warning: QEMU ended before a call of `{}`", printable(until)));
            }
            _ => {}
        }
        Ok(Observed { profile, doubt })
    }
}

fn follower(plan: &Plan, hello: &Hello, launch: Option<&Launch>) -> Result<Follower> {
    ensure!(
        VERSIONS.contains(&hello.version),
        "this QEMU has version {} of the plugin interface, and guprof knows versions {} to {}; use a QEMU from 7.2 to \
         11.1, or a later guprof",
        hello.version,
        VERSIONS.start(),
        VERSIONS.end()
    );
    ensure!(hello.cpus <= MAX_CPUS, "QEMU has {} CPUs, and the observer follows {MAX_CPUS}; lower -smp", hello.cpus);
    ensure!(
        hello.cpus == 1 || hello.version < SHARES_NUMBERS || hello.has_guest_clock,
        "this QEMU cannot tell a plugin which CPU runs; give it one CPU, or use one that was configured with \
         --enable-modules, as the distributions' are"
    );
    let mut follower = Follower::new(&plan.kernel, &plan.observing, &hello.target)?;
    // Nothing is known of the devices of a QEMU that was not started by name.
    follower.is_unrepeatable = !plan.is_exact || launch.is_none_or(|it| it.arguments.has_host_timed_device());
    Ok(follower)
}
