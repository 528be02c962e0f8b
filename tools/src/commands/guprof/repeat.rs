//! `--repeat`, which `record` and `observe` share.

use crate::files::facts;
use crate::model::{self, Model, Naming, Reading, RowSpread, Spread};
use crate::sources::{repeats, tell};
use crate::symbols::{Executable, printable};
use anyhow::{Result, bail};
use clap::{Args, value_parser};
use guprof::dump::DoubtKind;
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
    /// Calls `run` as often as was asked for, and joins its profiles. They get the command's flags as facts.
    pub fn record(&self, mut run: impl FnMut() -> Result<Profile>) -> Result<Profile> {
        let mut profile = repeats::record(self.runs, |number| {
            self.announce(number);
            run()
        })?;
        super::flags::note(&mut profile);
        Ok(profile)
    }

    /// Says that a run begins, if there are several.
    pub fn announce(&self, number: u32) {
        if self.runs > 1 {
            tell(format_args!("run {number} of {}", self.runs));
        }
    }

    /// Says how far the runs of a saved profile differ, and in which rows. Fails if it lacks some.
    pub fn tell_spread(&self, kernel: &Path, profile: &Path) -> Result<()> {
        if self.runs > 1 {
            let executable = Executable::open(kernel)?;
            let recording = model::open(&executable, &[profile.into()], Reading::default())?;
            let model = Model::new(executable, recording, &Naming::default())?;
            if let Some(why) = model.profile().and_then(|runs| facts::detail(runs, DoubtKind::CutShort)) {
                bail!("{why}\nThe runs before it are saved as {}, which is marked as cut short", profile.display());
            }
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
