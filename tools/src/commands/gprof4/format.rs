//! The values of `--format`, and the writer of each.

use super::arguments::Arguments;
use crate::model::{Diff, Selection, View};
use crate::reports;
use crate::reports::answers::Question;
use crate::reports::diff::Verdict;
use anyhow::{Result, bail};
use std::io::Write;

/// What gprof4 writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// gprof's flat profile and call graph
    #[default]
    Text,
    /// The call hierarchy, indented
    Tree,
    /// The source, with what each line cost
    Source,
    /// How many of each file's lines, functions and branches ran, in a profile from `guprof observe`
    Coverage,
    /// The count of each of those, for genhtml and coverage services
    Lcov,
    /// Every number, in ticks, for scripts
    Json,
    /// With --diff, a comment for a pull request
    Markdown,
    /// A gmon.out for unmodified GNU gprof
    Gnu,
    /// Folded stacks, for flame graph tools
    Folded,
    /// For `go tool pprof`
    Pprof,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// A flame graph
    Svg,
    /// One page for a browser: flame graph, table, callers and callees, timeline and latencies
    Html,
    /// A trace as Trace Event JSON, for Perfetto and speedscope
    Chrome,
    /// A trace as indented calls, with their durations
    Replay,
    /// From a trace or `observe --latency`, each function's min, median, p99 and max, and its slowest call
    Latency,
    /// Time on and off the CPU, by thread name
    Threads,
    /// Time off the CPU, by the path that blocked
    Waits,
    /// How long interrupts were off, by the path that turned them off
    InterruptsOff,
    /// Each lock's acquisitions, waits and hold times, and their worst paths
    Locks,
    /// The most stack that each thread used, and where
    Stacks,
}

impl Format {
    /// The question that it answers, if it is one of those five.
    pub(super) fn question(self) -> Option<Question> {
        Some(match self {
            Self::Threads => Question::Threads,
            Self::Waits => Question::Waits,
            Self::InterruptsOff => Question::InterruptsOff,
            Self::Locks => Question::Locks,
            Self::Stacks => Question::Stacks,
            _ => return None,
        })
    }

    /// Whether another program reads it. That may never show a warning, so standard error gets them too.
    pub(super) fn is_export(self) -> bool {
        matches!(self, Self::Gnu | Self::Folded | Self::Pprof | Self::Callgrind | Self::Chrome | Self::Lcov)
    }

    /// Whether it would garble a terminal.
    pub(super) fn is_binary(self) -> bool {
        matches!(self, Self::Gnu | Self::Pprof)
    }
}

/// Writes a view that was made with `selection`. Returns the warnings that are the format's own.
pub(super) fn write(
    out: &mut dyn Write,
    view: &View,
    selection: &Selection,
    arguments: &Arguments,
) -> Result<Vec<String>> {
    let options = arguments.options();
    match arguments.format {
        Format::Text => {
            let sections = arguments.sections(view.model)?;
            each_view(out, view, selection, arguments, |out, view| {
                reports::text::write(out, view, &sections, &options)
            })?;
        }
        Format::Tree => {
            let shape = arguments.shape();
            each_view(out, view, selection, arguments, |out, view| reports::tree::write(out, view, shape, &options))?;
        }
        Format::Source => {
            let listing = arguments.annotated(view.model)?;
            reports::annotated::write(out, view, &listing, &arguments.directory_path, &options)?;
        }
        Format::Coverage | Format::Lcov => {
            let lines = view.model.executable.lines()?;
            let coverage = reports::coverage::Chosen::new(view.model, &lines, &options)?;
            if arguments.format == Format::Lcov {
                return coverage.lcov(out, &arguments.directory_path);
            }
            coverage.text(out, view, &options)?;
        }
        Format::Json => reports::json::write(out, view, selection, &options)?,
        Format::Markdown => unreachable!("it needs --diff"),
        Format::Gnu => return reports::gnu::write(out, view, arguments.output.as_deref()),
        Format::Folded => return reports::folded::write(out, view),
        Format::Pprof => return reports::pprof::write(out, view),
        Format::Callgrind => reports::callgrind::write(out, view)?,
        Format::Svg if arguments.off_cpu => reports::svg::write_off_cpu(out, view)?,
        Format::Svg => reports::svg::write(out, view)?,
        Format::Html => reports::html::write(out, view, &arguments.directory_path)?,
        Format::Chrome => return reports::chrome::write(out, view),
        Format::Replay => reports::replay::write(out, view, arguments.slowest.as_deref(), arguments.depth, &options)?,
        Format::Latency => {
            let listed = arguments.sections(view.model)?.flat.unwrap_or_default();
            reports::latency::write(out, view, listed.test(), &options)?;
        }
        Format::Threads | Format::Waits | Format::InterruptsOff | Format::Locks | Format::Stacks => {
            let question = arguments.format.question().expect("each of these has one");
            each_view(out, view, selection, arguments, |out, view| {
                reports::answers::text::write(out, question, view, &options)
            })?;
        }
    }
    Ok(Vec::new())
}

/// Writes a comparison.
pub(super) fn write_diff(
    out: &mut dyn Write,
    diff: &Diff,
    verdict: Option<&Verdict>,
    arguments: &Arguments,
) -> Result<()> {
    if let Some(question) = arguments.format.question() {
        return reports::answers::diff::write(out, question, diff, &arguments.options());
    }
    match arguments.format {
        Format::Text => reports::diff::text(out, diff, &arguments.options()),
        Format::Json => reports::diff::json(out, diff, &arguments.options()),
        Format::Markdown => reports::markdown::write(out, diff, verdict, &arguments.options()),
        Format::Svg => reports::svg::write_diff(out, diff),
        _ => bail!(
            "--diff writes --format text, json, markdown or svg, or threads, waits, interrupts-off, locks or stacks"
        ),
    }
}

/// Writes the view, or with `--per-cpu` one for each CPU.
fn each_view(
    out: &mut dyn Write,
    view: &View,
    selection: &Selection,
    arguments: &Arguments,
    write: impl Fn(&mut dyn Write, &View) -> Result<()>,
) -> Result<()> {
    if !arguments.per_cpu {
        return write(out, view);
    }
    view.model.cpus().into_iter().enumerate().try_for_each(|(index, cpu)| {
        if index > 0 {
            writeln!(out, "\n{}\n", "=".repeat(79))?;
        }
        write(out, &view.model.select(&Selection { cpu: Some(cpu), ..selection.clone() }))
    })
}
