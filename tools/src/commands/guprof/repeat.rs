//! `--repeat`, which `record` and `observe` share.

use crate::model::{self, Model, Naming, Reading, RowSpread, Spread};
use crate::sources::{repeats, tell};
use crate::symbols::{Executable, printable};
use anyhow::Result;
use clap::{Args, value_parser};
use guprof::profile::Profile;
use std::cmp::Reverse;
use std::path::Path;

const NAMED_ROWS: usize = 10;

#[derive(Args, Debug)]
pub struct Repeat {
    /// Record N times, and keep how far the runs differ, which gprof4's --fail-over then allows for
    #[arg(long = "repeat", value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub runs: u32,
}

impl Repeat {
    /// Calls `run` as often as was asked for, and joins its profiles.
    pub fn record(&self, mut run: impl FnMut() -> Result<Profile>) -> Result<Profile> {
        repeats::record(self.runs, |number| {
            if self.runs > 1 {
                tell(format_args!("run {number} of {}", self.runs));
            }
            run()
        })
    }

    /// Says how far the runs of a saved profile differ, and in which rows.
    pub fn tell_spread(&self, kernel: &Path, profile: &Path) -> Result<()> {
        if self.runs > 1 {
            let executable = Executable::open(kernel)?;
            let recording = model::open(&executable, &[profile.into()], Reading::default())?;
            let model = Model::new(executable, recording, &Naming::default())?;
            model.view(None).spread.into_iter().for_each(|spread| tell(describe(&model, spread)));
        }
        Ok(())
    }
}

fn describe(model: &Model, Spread { runs, work, mut rows, .. }: Spread) -> String {
    if rows.is_empty() {
        return format!("all {runs} runs have the same calls and self times");
    }
    let span = |(least, most)| format!("{} to {}", model.clock.show(least), model.clock.show(most));
    let line = |&RowSpread { row, own, calls: (fewest, most) }: &RowSpread| {
        let calls = if fewest == most { String::new() } else { format!(", in {fewest} to {most} calls") };
        format!("\n  {}: {}{calls}", printable(&model.rows[row].name), span(own))
    };
    rows.sort_by_key(|row| Reverse(row.own.1 - row.own.0));
    let lines: String = rows.iter().take(NAMED_ROWS).map(line).collect();
    let rest = match rows.len().saturating_sub(NAMED_ROWS) {
        0 => String::new(),
        rest => format!("\n  and {rest} more, which `gprof4 --format json` lists under `spread`"),
    };
    format!("the {runs} runs did {} of work. These rows differ, by self time:{lines}{rest}", span(work))
}
