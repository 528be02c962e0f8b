//! Observes the same command several times.

use super::{Observed, Outcome, Plan};
use crate::sources::{signals, tell};
use anyhow::Result;

impl Plan {
    /// The first run's profile, with the others as its repeats. A run that goes wrong is the last, and is left out.
    pub fn repeat(&self, times: u32) -> Result<Outcome> {
        let mut first = self.run()?;
        let Outcome { observed: Ok(Observed { profile, doubt: None }), status } = &mut first else { return Ok(first) };
        for number in 2..=times {
            let next = signals::check().and_then(|()| self.run()).and_then(|next| {
                signals::check()?;
                anyhow::ensure!(next.status == *status, "the command ended otherwise than at first");
                let Observed { profile: next, doubt } = next.observed?;
                anyhow::ensure!(next.header.build == profile.header.build, "the command built another kernel");
                doubt.map_or(Ok(next), Err)
            });
            match next {
                Ok(next) => profile.repeats.push(next),
                Err(error) => {
                    tell(format_args!("warning: run {number} of {times} is left out, and is the last: {error:#}"));
                    break;
                }
            }
        }
        Ok(first)
    }
}
