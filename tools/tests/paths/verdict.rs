//! Holds a kernel's profile to the kernel's own record, and to QEMU's log.

use crate::calls::{self, Call, Counts};
use crate::log;
use crate::sample::Sample;
use crate::support::Report;
use guprof::dump::DoubtKind;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// No generated kernel gives cause for these.
const WARNINGS: [DoubtKind; 5] =
    [DoubtKind::CutShort, DoubtKind::LostPath, DoubtKind::GuessedImage, DoubtKind::UnknownCode, DoubtKind::OtherBuild];
/// How many differences of each kind are shown.
const SHOWN: usize = 4;
const RETRIES: usize = 3;

#[derive(Default)]
pub struct Verdict {
    /// How many calls the kernel recorded.
    pub calls: usize,
    pub warnings: Vec<String>,
    pub faults: Vec<String>,
    /// What the warning about lost paths admits: how many steps, and how many instructions.
    lost_steps: u64,
    lost_work: u64,
}

impl Verdict {
    pub fn new(sample: &Sample, is_logged: bool) -> Self {
        let (profile, report, recorded) = (sample.observe(), sample.report(&[]), calls::recorded(sample));
        let lines: String = calls::by_path(&recorded).iter().map(|(path, calls)| format!("{path} {calls}\n")).collect();
        fs::write(sample.scratch.path("paths"), lines).unwrap();

        let mut verdict = Self { calls: recorded.len(), ..Self::default() };
        let doubts = || profile.doubts.iter().map(|(doubt, _)| doubt);
        verdict.warnings.extend(doubts().filter(|doubt| WARNINGS.contains(&doubt.kind)).map(|it| format!("{it:x?}")));
        // A bound counts only if the report warns of it.
        if let Some(warning) =
            report.json["doubts"].as_array().unwrap().iter().find(|it| it["cause"] == "resynchronised")
        {
            verdict.warnings.push(warning["text"].to_string());
            for doubt in doubts().filter(|doubt| doubt.kind == DoubtKind::LostPath) {
                verdict.lost_steps += doubt.count;
                verdict.lost_work += doubt.bound;
            }
        }
        verdict.check_paths("paths", &calls::by_path(&recorded), &calls::observed(&report));
        verdict.check_one_thread(sample, &recorded);
        verdict.check_thread_count(sample, &report);
        if is_logged {
            verdict.check_self_counts(sample, &report);
        }
        verdict
    }

    fn check_paths(&mut self, what: &str, recorded: &BTreeMap<String, u64>, observed: &BTreeMap<String, Counts>) {
        // Two lower bounds of the work on wrong paths. A call has an instruction at least.
        let (mut surplus, mut missing, mut differences) = (0, 0, Vec::new());
        for path in BTreeSet::from_iter(recorded.keys().chain(observed.keys())) {
            let (truth, seen) =
                (recorded.get(path).copied().unwrap_or(0), observed.get(path).copied().unwrap_or_default());
            let too_much = if recorded.contains_key(path) {
                seen.calls.saturating_sub(truth)
            } else {
                seen.instructions.max(seen.calls)
            };
            (surplus, missing) = (surplus + too_much, missing + truth.saturating_sub(seen.calls));
            if too_much > 0 || truth != seen.calls {
                differences.push(match recorded.contains_key(path) {
                    true => format!("{path}: {} calls, but {truth} recorded", seen.calls),
                    false => {
                        format!("{path}: {} calls and {} instructions, but not recorded", seen.calls, seen.instructions)
                    }
                });
            }
        }
        let (wrong, admitted) = (surplus.max(missing), self.lost_work);
        if wrong > admitted {
            self.add(
                &format!("{what} ({wrong} instructions or more are misplaced, and {admitted} admitted)"),
                differences,
            );
        }
    }

    /// Traps' paths do not say whose they are, so one thread of the kernel's is looked at alone.
    fn check_one_thread(&mut self, sample: &Sample, recorded: &[Call]) {
        let threads = &sample.recipe.threads;
        let Some(entry) = threads.last().and_then(|thread| thread.entry) else { return };
        let name = format!("thread_{entry}");
        let own = recorded.iter().filter(|call| call.thread > 0 && threads[call.thread - 1].entry == Some(entry));
        // One that lost its path may have lost its name.
        if !self.faults.is_empty() || self.lost_steps > 0 {
            return;
        }
        // Threads that share their first function may be named after the next.
        let (all, mut observed) = (sample.report(&["--per-thread"]), BTreeMap::<_, Counts>::new());
        let is_candidate = |named: &str| named == name || !(named.starts_with("thread_") || named.len() == 1);
        for thread in
            all.json["threads"].as_array().unwrap().iter().filter(|it| is_candidate(it["name"].as_str().unwrap()))
        {
            let paths = calls::observed(&sample.report(&["--thread", &thread["id"].to_string()]));
            for (path, counts) in paths.iter().filter(|_| paths.contains_key(&name)) {
                let sum = observed.entry(path.clone()).or_default();
                (sum.calls, sum.instructions) = (sum.calls + counts.calls, sum.instructions + counts.instructions);
            }
        }
        self.check_paths(&format!("paths of {name}"), &calls::by_path(own), &observed);
    }

    fn check_thread_count(&mut self, sample: &Sample, report: &Report) {
        let threads = report.json["threads"].as_array().into_iter().flatten();
        // The firmware has a line with no name, which only a thread that starts in unknown code may share.
        let may_lack_name = !sample.recipe.has("with") && sample.recipe.threads.iter().any(|it| it.entry.is_none());
        let threads = threads.filter(|it| may_lack_name || it["name"] != "<unnamed>");
        let counts: Vec<_> = threads.map(|it| (it["name"].as_str().unwrap(), it["count"].as_u64().unwrap())).collect();
        let (seen, truth) = (counts.iter().map(|(_, count)| count).sum::<u64>(), sample.recipe.thread_count());
        if seen.abs_diff(truth) > self.lost_steps {
            self.faults.push(format!("threads: {seen}, but {truth} ran: {counts:?}"));
        }
    }

    /// No warning excuses these.
    fn check_self_counts(&mut self, sample: &Sample, report: &Report) {
        let mut differences = log::differences(sample, report);
        // Now and then QEMU's own timer does not repeat, with no observer at all. Both runs are then made again.
        for _ in 0..RETRIES {
            if !differences.is_empty() && sample.recipe.has("timer") {
                sample.observe();
                differences = log::differences(sample, &sample.report(&[]));
            }
        }
        self.add("self counts", differences);
    }

    fn add(&mut self, what: &str, mut differences: Vec<String>) {
        if !differences.is_empty() {
            self.faults.push(format!("{what}: {} differ", differences.len()));
            // The shortest paths are nearest to the cause.
            differences.sort_by_key(|line| line.split(':').next().map(|path| path.split(' ').count()));
            self.faults.extend(differences.iter().take(SHOWN).map(|line| format!("  {line}")));
        }
    }
}
