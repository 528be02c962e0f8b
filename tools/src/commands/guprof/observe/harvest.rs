//! Gathers the profiles of a command's QEMUs, and of its repeats, into one for each kernel.

use crate::files::facts;
use crate::files::store::Stamp;
use crate::model;
use crate::sources::observe::{Fit, Observed, Outcome};
use crate::sources::repeats::Runs;
use crate::sources::tell;
use anyhow::{Result, anyhow, bail, ensure};
use guprof::dump::DoubtKind;
use std::mem::discriminant;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

/// All that was recorded of one build of one kernel.
pub struct Crop {
    pub kernel: PathBuf,
    pub runs: Runs,
    pub fit: Fit,
    /// See [`Observed::dumped`].
    pub dumped: Vec<Stamp>,
    boots: usize,
    has_arrived: bool,
}

/// In the order of their first boots.
#[derive(Default)]
pub struct Harvest(pub Vec<Crop>);

impl Crop {
    fn is_of(&self, other: &Self) -> bool {
        let key = |crop: &Self| (crop.runs.profile.header.build, discriminant(&crop.fit));
        self.kernel == other.kernel && key(self) == key(other)
    }

    /// Why it must not be taken for the profile that was asked for.
    pub fn check(&self) -> Result<()> {
        if let Fit::Partial(detail) = &self.fit {
            bail!(
                "another build than {} ran ({detail}), so names and counts may be wrong; give the very file that \
                 QEMU boots, or rebuild the image that holds it",
                self.kernel.display()
            );
        }
        facts::detail(&self.runs.profile, DoubtKind::CutShort)
            .map_or(Ok(()), |why| Err(anyhow!("the run was cut short: {why}")))
    }
}

impl Harvest {
    /// Adds one QEMU to the sum of its kernel.
    pub fn add(&mut self, Observed { kernel, profile, fit, has_arrived, dumped }: Observed) {
        let dumped = dumped.into_iter().collect();
        let crop = Crop { kernel, runs: Runs::new(profile), fit, dumped, boots: 1, has_arrived };
        let Some(sum) = self.0.iter_mut().find(|sum| sum.is_of(&crop)) else { return self.0.push(crop) };
        if sum.runs.profile.cpus.iter().any(|cpu| cpu.trace.is_some()) {
            tell("warning: a trace belongs to one boot, so the sum of several has none");
        }
        (sum.boots, sum.has_arrived) = (sum.boots + 1, sum.has_arrived && crop.has_arrived);
        sum.dumped.extend(crop.dumped);
        let profile = &mut sum.runs.profile;
        if let Err(error) = model::add_boot(profile, crop.runs.profile) {
            facts::cut_short(profile, format_args!("boot {} could not be added: {error:#}", sum.boots));
        }
    }

    /// Keeps the boots that fit their kernel best, and notes in each profile how the command ended.
    pub fn close(&mut self, outcome: &Outcome) {
        let best: Vec<_> = self.0.iter().map(|crop| (crop.kernel.clone(), crop.fit.clone())).collect();
        self.0.retain(|crop| {
            let is_outdone = best
                .iter()
                .any(|(kernel, fit)| *kernel == crop.kernel && *fit > crop.fit && !matches!(fit, Fit::Partial(_)));
            if is_outdone {
                tell(format_args!("what ran another build than {} is left out", crop.kernel.display()));
            }
            if !is_outdone && crop.fit == Fit::Suspect {
                let kernel = crop.kernel.display();
                tell(format_args!("warning: some code that ran is not that of {kernel}; rebuild what QEMU boots"));
            }
            !is_outdone
        });
        let killed = outcome.status.filter(|status| status.signal().is_some());
        for Crop { runs: Runs { profile, .. }, has_arrived, .. } in &mut self.0 {
            super::super::flags::note(profile);
            if facts::has_ended_by_reset(profile) {
                tell("warning: a reset of the machine ended QEMU; unless the kernel asked for it, it has crashed");
            }
            if let Some(code) = outcome.status.and_then(|status| status.code()) {
                facts::note(profile, facts::STATUS, code);
            }
            let killed = killed.filter(|_| !*has_arrived).map(|signal| format!("the command died of {signal}"));
            let lacking = outcome.failure.as_ref().map(|failure| format!("a boot is missing, as {failure:#}"));
            let why = outcome.cut_short.clone().or(killed).or(lacking);
            if let Some(why) = why.filter(|_| facts::detail(profile, DoubtKind::CutShort).is_none()) {
                facts::cut_short(profile, why);
            }
        }
    }

    /// Fails unless every profile is whole.
    pub fn check(&self) -> Result<()> {
        self.0.iter().try_for_each(Crop::check)
    }

    /// Takes another run of the same command out of `run`, unless that is unlike the first.
    pub fn repeat(&mut self, run: &mut Self) -> Result<()> {
        run.check()?;
        let is_matched = |crop: &Crop| self.0.iter().any(|first| first.is_of(crop) && first.boots == crop.boots);
        ensure!(run.0.len() == self.0.len() && run.0.iter().all(is_matched), "it booted other kernels than the first");
        for crop in run.0.drain(..) {
            self.0
                .iter_mut()
                .find(|first| first.is_of(&crop))
                .map_or(Ok(()), |first| first.runs.add(crop.runs.profile))?;
        }
        Ok(())
    }
}
