//! The model's doubts in words. Each says what is in doubt and what to do, and none says what is still right.

use super::answers::Question;
use super::units::{counted, decimal};
use crate::model::{Cause, Diff, Doubt, DoubtPlace, RowId, Tick, View};
use crate::symbols::{Language, plain_path, printable};

/// A line for people names this many rows, and one for scripts that many.
const FEW_NAMES: usize = 3;
const MANY_NAMES: usize = 100;

/// From this many rows that are too small to trust, a truer clock is worth its cost.
const MANY_SMALL_ROWS: usize = 5;

/// From this percentage of the work, code in no image is a warning.
const MUCH_UNKNOWN_CODE: f64 = 1.0;

/// A view's warnings, which every report must show.
pub fn of(view: &View) -> Vec<String> {
    sentences(view, FEW_NAMES, true)
}

/// The same, with more rows named, and by their whole names.
pub fn in_full(view: &View) -> Vec<String> {
    sentences(view, MANY_NAMES, true)
}

/// The facts that only help to read the numbers.
pub fn notes(view: &View) -> Vec<String> {
    sentences(view, FEW_NAMES, false)
}

/// The warnings of both runs, and the comparison's own.
pub fn of_diff(diff: &Diff) -> Vec<String> {
    of_both([of(diff.old), of(diff.new)]).into_iter().chain(no_spread(diff).map(Into::into)).collect()
}

/// The sentences of an old run and a new one, with those that both have said once.
pub fn of_both([old, new]: [Vec<String>; 2]) -> Vec<String> {
    let only_old = old.iter().filter(|warning| !new.contains(warning)).map(|warning| format!("Old profile: {warning}"));
    let of_new =
        |warning: &String| if old.contains(warning) { warning.clone() } else { format!("New profile: {warning}") };
    only_old.chain(new.iter().map(of_new)).collect()
}

/// The warning that a comparison cannot tell a change from noise, if it cannot.
pub fn no_spread(diff: &Diff) -> Option<&'static str> {
    diff.lacks_spread().then_some(match diff.new.model.clock.is_count() {
        true => "Runs on this machine differ, and there is no spread to go by; record with --repeat 5.",
        false => {
            "Times differ from run to run on this clock, and there is no spread to go by; use --exact or --repeat 5."
        }
    })
}

/// The one question that a doubt is about, if it touches nothing else. It stands in that report alone.
pub fn question(view: &View, doubt: &Doubt) -> Option<Question> {
    match doubt.cause {
        Cause::UnreadMasks(_) => Some(Question::InterruptsOff),
        // That is how the observer filed them before profiles had doubts of their own.
        Cause::DroppedSpans(_) if view.model.is_observed() && view.wall().is_none() => Some(Question::InterruptsOff),
        Cause::UnreadStacks => Some(Question::Stacks),
        _ => None,
    }
}

/// The doubts that stand in the report on this question alone.
pub fn about(view: &View, asked: Question) -> Vec<String> {
    let doubts = view.doubts.iter().filter(|doubt| question(view, doubt) == Some(asked));
    doubts.map(|doubt| brief(view, doubt)).collect()
}

/// Whether a doubt is a warning. The others are notes, are about one question, or stand in the head as the uncertainty.
pub fn is_warning(view: &View, doubt: &Doubt) -> bool {
    match doubt.cause {
        _ if question(view, doubt).is_some() => false,
        Cause::Found | Cause::Drift | Cause::HostIdle | Cause::Resets(_) | Cause::TracesDropped => false,
        Cause::UnknownCode => share(view, doubt) >= MUCH_UNKNOWN_CODE,
        // A count should need no settling.
        Cause::Moved => view.model.clock.is_count(),
        _ => true,
    }
}

fn sentences(view: &View, most_names: usize, warnings: bool) -> Vec<String> {
    let doubts =
        view.doubts.iter().filter(|doubt| is_warning(view, doubt) == warnings && question(view, doubt).is_none());
    doubts.map(|doubt| sentence(view, doubt, most_names)).collect()
}

/// One doubt, as people read it.
pub fn brief(view: &View, doubt: &Doubt) -> String {
    sentence(view, doubt, FEW_NAMES)
}

/// One doubt, with as many rows named as a script gets.
pub fn text(view: &View, doubt: &Doubt) -> String {
    sentence(view, doubt, MANY_NAMES)
}

fn sentence(view: &View, doubt: &Doubt, most_names: usize) -> String {
    let (model, clock, kernel) = (view.model, &view.model.clock, &view.model.executable.name);
    let rows: Vec<RowId> = doubt.rows.iter().flatten().map(|row| row.0).collect();
    let names = |rows: &[RowId]| names(view, rows, most_names);
    let chosen = |rows: &[RowId]| match rows.first().and_then(|&row| model.rows[row].image) {
        Some(image) if rows.len() > 1 && model.has_several_images() && rows == model.rows_of_image(image) => {
            printable(model.executable.image(image).label()).into()
        }
        _ => names(rows),
    };
    let at_most = clock.show(doubt.at_most.unwrap_or(0));
    let times = |count: &u64| counted(count, "time");
    let stake = || format!("{at_most}, {}% of the work", decimal(share(view, doubt)));
    let at = |word: &str| places(&doubt.places, word, most_names);
    let api =
        |rust: &'static str, c: &'static str| if model.executable.language() == Language::Rust { rust } else { c };
    let cpus = || api("Config::cpus", "guprof_config.cpus");
    let stubs = || api("interrupt_handlers! or interrupt_enter!", "guprof_interrupt_enter");
    match &doubt.cause {
        Cause::MissingDebugFiles(paths) => format!(
            "What was inlined is unknown in {}, such as that of {}, which is gone or of another build; put the .dwo \
             files, or their .dwp, beside the executable.",
            counted(paths.len(), "compiled file"),
            paths[0]
        ),
        Cause::StaleCompanion(path) => {
            format!("The companion {path} is stale, and is ignored; copy both files together.")
        }
        Cause::NoCompanion => {
            "There is no companion file, so the build, idle time, overhead and losses are unknown.".into()
        }
        Cause::UncheckedBuild(build) => {
            format!("{kernel} cannot be checked against build id {build}; if it is another build, every name is wrong.")
        }
        Cause::Strays(count) => {
            format!("{count} of the addresses called have no symbol in {kernel}; give the same build, unstripped.")
        }
        Cause::Uncovered => format!("{at_most} fell at addresses that no symbol covers: see <unknown>."),
        Cause::UnknownItems(count) => {
            format!("{} of a later release could not be read; use a newer gprof4.", counted(count, "item"))
        }
        Cause::MixedFilters => "The summed profiles had different filters, so some counts cover only some runs.".into(),
        Cause::TracesDropped => "A trace belongs to one run, so the sum has none.".into(),
        Cause::Empty if view.selection.narrows() => "Nothing ran in the part of the profile that was chosen.".into(),
        Cause::Empty => "Nothing was recorded. Start profiling, run the work, then dump.".into(),
        Cause::NoTime => "No time was recorded, only calls. The run may be shorter than one tick.".into(),
        Cause::NoRate => "The clock's rate is zero or not stated, so times are in ticks.".into(),
        Cause::Inconsistent { sum, elapsed } => {
            format!("The rows add up to {sum} ticks, but {elapsed} elapsed, so some times are wrong; record again.")
        }
        Cause::Sampled => {
            "Self times are estimates: n samples are good to about √n, and miss code with interrupts off.".into()
        }
        Cause::Estimated => "Inclusive times and call paths are estimates, shared out by call count.".into(),
        Cause::ArcsCut => "Some arcs were deleted with -k, and their calls are not counted.".into(),
        Cause::Focused => format!("Only the time in and below {} counts (-F).", chosen(&view.selection.only)),
        Cause::Excluded => format!("The time in and below {} is left out (-E).", chosen(&view.selection.without)),
        Cause::Intruded => {
            format!("The profiler was set up for one CPU and another ran, so no number is sure; set {}.", cpus())
        }
        Cause::Unattached => format!(
            "More CPUs were set up than were attached, so work may be missing; call {} on each.",
            api("attach_cpu", "guprof_attach_cpu")
        ),
        Cause::Emulated if clock.tick == Tick::Tsc => {
            "Times are the emulator's and not a CPU's; use --exact, or a real machine.".into()
        }
        Cause::Emulated => {
            "Times are the emulator's and not a CPU's; use --exact with kgmon -B, or a real machine.".into()
        }
        Cause::SharedCounter => {
            "Under --exact all CPUs share one counter, so times are too long; use one CPU, or guprof observe.".into()
        }
        Cause::VariantTsc => {
            "This CPU's TSC is not invariant, so times may be off; fix its speed, or use --clock 8254.".into()
        }
        Cause::Rescued => {
            "This profile was rescued while recording, so what followed each CPU's last event is missing.".into()
        }
        Cause::Filtered(count) => format!(
            "A filter was on, and skipped {}, whose calls are not counted{}.",
            counted(count, "function"),
            if model.is_measured() { " and whose time is their callers'" } else { "" }
        ),
        Cause::NoInterrupts => {
            format!("The kernel announced no interrupts, so any are in the rows they hit; use {}.", stubs())
        }
        Cause::UnannouncedHalt => format!(
            "The self time of {}, marked ?, may be a halted CPU's; put the hlt in {}.",
            names(&rows),
            api("idle!", "GUPROF_IDLE")
        ),
        Cause::PoolFull(calls) => {
            let is_share = model.is_measured() && !view.selection.narrows();
            let share =
                doubt.at_most.filter(|_| is_share).map(|ticks| format!(" ({:.2}% of the work)", view.percent(ticks)));
            let time = doubt
                .at_most
                .filter(|&ticks| ticks > 0)
                .map_or(String::new(), |_| format!(" and {at_most}{}", share.unwrap_or_default()));
            let remedy = match model.pool_needed() {
                _ if model.is_observed() => "observe a shorter run".into(),
                Some(bytes) => format!("the pool needs more memory: give {} KiB for each CPU", bytes.div_ceil(1024)),
                None => "the pool needs more memory".into(),
            };
            let calls = if *calls == 0 && time.is_empty() { "Some calls".into() } else { counted(calls, "call") };
            format!("{calls}{time} lost their path; {remedy}.")
        }
        Cause::Resynchronised(count) if doubt.at_most.is_some() => format!(
            "The observer lost the path {}{}: at most {}, may be on a wrong path; observe with --explain to see why.",
            times(count),
            at("in"),
            stake()
        ),
        Cause::Resynchronised(count) if model.is_observed() => {
            format!("The observer lost the path {}, so some callers and inclusive times may be wrong.", times(count))
        }
        Cause::Resynchronised(count) => format!(
            "The stack was resynchronised {}, so {} may be wrong; use {}.",
            times(count),
            if view.has_unbounded_resyncs() { "self and inclusive times" } else { "inclusive times" },
            api("switch!", "GUPROF_SWITCH")
        ),
        Cause::Unsure => format!("The self time of {}, marked ?, may be off by up to {at_most}.", names(&rows)),
        Cause::Callerless => {
            format!("Code with no hooks lost its caller, so any self time may be too low by up to {at_most}; hook it.")
        }
        Cause::TooDeep(count) => format!(
            "The stack was too deep, and callers were forgotten, {}. Their inclusive times are too low.",
            times(count)
        ),
        Cause::ClockSteps(count) => {
            format!("The clock stepped backwards {}, so times are too short; try another --clock.", times(count))
        }
        Cause::UnwrappedInterrupts(count) => {
            format!("A handler with no stub ran {}, so times are approximate; use {}.", times(count), stubs())
        }
        Cause::DroppedInterrupts(count) => {
            format!("{} could not be recorded, so some calls are missing.", counted(count, "NMI"))
        }
        Cause::DroppedSamples(count) => {
            format!("{} fell outside the text or in a full bucket: see `dropped samples`.", counted(count, "sample"))
        }
        Cause::DroppedSpans(count) | Cause::UnreadMasks(count) if question(view, doubt).is_some() => format!(
            "This QEMU hid whether interrupts were on {}{}, so the longest time with them off may be missing; observe \
             with QEMU 10.0 or later.",
            times(count),
            doubt.at_most.map_or(String::new(), |_| format!(", for {at_most}"))
        ),
        Cause::DroppedSpans(count) | Cause::UnreadMasks(count) => {
            format!(
                "A table of threads, waits and locks was full {}, so their totals are too low; give the profiler more memory.",
                times(count)
            )
        }
        Cause::TooSmall(ticks) => {
            let is_unfenced = clock.tick == Tick::Tsc && model.profile().is_some_and(|profile| !profile.header.precise);
            let remedy = if is_unfenced && rows.len() >= MANY_SMALL_ROWS { "; record with --precise" } else { "" };
            let (rows, least) = (counted(rows.len(), "row"), clock.show(*ticks));
            format!("In {rows}, marked ~, self time is too small to trust, under {least} a call{remedy}.")
        }
        Cause::Moved => format!("{at_most} had to be moved so that no time is below zero, among {}.", names(&rows)),
        Cause::Drift => format!("The hooks' cost drifted during the run, which may move up to {at_most}."),
        Cause::Found => "A function that was already running when recording began has no call for that time.".into(),
        Cause::CutShort => format!("The run was cut short{}, so some of its work is missing.", at("")),
        Cause::GuessedImage(count) => format!(
            "{} fitted several images alike{}: at most {}, may be another image's.",
            counted(count, "block"),
            at("and went to"),
            stake()
        ),
        Cause::UnknownCode => format!(
            "Code in no image ran at the kernel's privilege{}, for {}; give its file with --with.",
            at("from"),
            stake()
        ),
        Cause::OtherBuild(count) => format!(
            "The code that ran may be another build{}{}; rebuild what QEMU boots, or give that build.",
            at("than"),
            if *count > 0 {
                format!(": it differs in {}, with {}", counted(count, "block"), stake())
            } else {
                String::new()
            }
        ),
        Cause::MissingCpus(count) => {
            format!("The profile lacks {} of the machine{}, and so any work there.", counted(count, "CPU"), at(""))
        }
        Cause::UnreadStacks => {
            "These are lower bounds, as this QEMU hid the stack pointer; observe with QEMU 10.0 or later.".into()
        }
        Cause::HostIdle => format!("{at_most} of the idle time is by the host's clock, and differs from run to run."),
        Cause::Resets(count) => format!("The machine was reset {}, and the profile covers every boot.", times(count)),
        Cause::RunsDiffer(runs) => {
            format!("The {runs} runs differ in {}, by up to {at_most}; this is the first.", names(&rows))
        }
    }
}

/// A stated doubt's bound as a percentage of the whole run's work. It is rounded up, to stay a bound.
fn share(view: &View, doubt: &Doubt) -> f64 {
    let hundredths = (10_000 * doubt.at_most.unwrap_or(0) as u128).div_ceil(view.model.whole_work().max(1) as u128);
    hundredths as f64 / 100.0
}

/// A doubt's places after `word`, each with its detail, as a part of a sentence.
fn places(places: &[DoubtPlace], word: &str, most: usize) -> String {
    let place = |DoubtPlace { name, detail, .. }: &DoubtPlace| match (name.is_empty(), detail.is_empty()) {
        (true, _) => format!("({detail})"),
        (false, true) => name.clone(),
        (false, false) => format!("{name} ({detail})"),
    };
    let word = if places.iter().all(|place| place.name.is_empty()) { String::new() } else { format!(" {word}") };
    if places.is_empty() { word } else { format!("{word} {}", list(places.iter().map(place), most)) }
}

fn list(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let rest = if names.len() > most { format!(" and {} more", names.len() - most) } else { String::new() };
    printable(&names.take(most).collect::<Vec<_>>().join(", ")).into_owned() + &rest
}

/// Rows as a list in a sentence.
fn names(view: &View, rows: &[RowId], most: usize) -> String {
    let name = |&row: &RowId| {
        let name = &view.model.rows[row].name;
        if most == MANY_NAMES || !name.contains("::") {
            return name.clone();
        }
        let path = plain_path(name);
        path.rmatch_indices("::").nth(1).map_or(&*path, |(at, _)| &path[at + 2..]).into()
    };
    list(rows.iter().map(name), most)
}
