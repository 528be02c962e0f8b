//! What the flags ask for, in the terms of the model and the writers.

use super::arguments::Arguments;
use super::format::Format;
use crate::model::Reading;
use crate::model::{Grouping, Model, Naming, RowId, Selection};
use crate::reports::text::{Listing, Sections};
use crate::reports::{Options, Sort, tree};
use anyhow::{Result, bail, ensure};

/// The tree's threshold, in percent, unless the user gives one.
const THRESHOLD: f64 = 0.5;

impl Arguments {
    /// Finds a flag that would have no effect on the chosen output.
    pub(super) fn misplaced(&self) -> Option<String> {
        let is = |formats: &[Format]| formats.contains(&self.format);
        let (is_text, is_list) = (is(&[Format::Text]) && !self.diff, is(&[Format::Text, Format::Json]));
        let specs = [&self.flat_profile, &self.no_flat_profile, &self.graph, &self.no_graph];
        let names_any = specs.into_iter().chain([&self.keep, &self.hide]).flatten().any(|name| !name.is_empty());
        let (is_latency, is_answer) = (is(&[Format::Latency]), self.format.question().is_some());
        let graphs = [&self.graph, &self.no_graph, &self.keep, &self.hide].iter().any(|names| !names.is_empty());
        let is_coverage = is(&[Format::Coverage, Format::Lcov]) || self.fail_under.is_some();
        let narrows = self.cpu.is_some() || self.thread.is_some() || self.focus.len() + self.exclude.len() > 0;
        let faults = [
            (
                is_coverage && narrows,
                "coverage is of the whole profile; choose its files with --files, or observe less with --from and --until",
            ),
            (
                self.files.len() + self.no_files.len() > 0 && !is_coverage && !is(&[Format::Json]),
                "--files and --no-files need --format coverage, lcov or json, or --fail-under",
            ),
            (
                names_any && !is_text && (graphs || !is_latency),
                "-e, -f and a name after -p, -P, -q or -Q are for the text report; use -E or -F",
            ),
            (
                self.inlined && is(&[Format::Gnu, Format::Chrome, Format::Replay, Format::Latency]),
                "this format knows only compiled functions, so leave out --inlined",
            ),
            (is(&[Format::Markdown]) && !self.diff, "--format markdown is for a comparison; give --diff"),
            (self.bottom_up && !is(&[Format::Tree]), "--bottom-up needs --format tree"),
            (self.depth.is_some() && !is(&[Format::Tree, Format::Replay]), "--depth needs --format tree or replay"),
            (self.slowest.is_some() && !is(&[Format::Replay]), "--slowest needs --format replay"),
            (self.wall && !is_latency && self.slowest.is_none(), "--wall needs --format latency, or --slowest"),
            (self.off_cpu && !is(&[Format::Svg]), "--off-cpu needs --format svg; --format waits lists the same"),
            (self.sort.is_for_latency() && !is_latency, "that --sort needs --format latency"),
            (
                self.sort == Sort::PerCall && is_latency,
                "sort latencies by count, total, min, median, p99, max, wall or name",
            ),
            (self.top.is_some() && is(&[Format::Svg, Format::Html, Format::Replay]), "this format takes no --top"),
            (
                self.threshold.is_some() && !is(&[Format::Tree]),
                "--threshold needs --format tree; use --top to shorten a list",
            ),
            (
                self.sort != Sort::Own
                    && !is_list
                    && !is_latency
                    && (self.sort, self.format) != (Sort::Name, Format::Coverage),
                "--sort needs --format text, json or latency; coverage can be sorted by name",
            ),
            (self.lines && !is_list && !is(&[Format::Source]), "--lines needs --format text or json"),
            (self.top.is_some() && self.format.is_export(), "an export holds every row, so it takes no --top"),
            (
                self.per_cpu && !is_list && !is_answer && !is(&[Format::Tree]),
                "--per-cpu needs --format text, tree or json; use --cpu N",
            ),
            (
                self.per_thread && !is(&[Format::Threads, Format::Waits, Format::Stacks, Format::Json]),
                "--per-thread needs --format threads, waits, stacks or json; use --thread NUMBER",
            ),
            (
                self.group != Grouping::Function && is(&[Format::Gnu]),
                "GNU gprof knows only functions, so leave out --group",
            ),
            (
                self.diff && !matches!(self.profiles.len(), 2 | 3),
                "--diff takes KERNEL OLD_PROFILE NEW_PROFILE, or OLD_KERNEL OLD_PROFILE NEW_KERNEL NEW_PROFILE",
            ),
        ];
        faults.into_iter().find(|fault| fault.0).map(|fault| fault.1.into())
    }

    pub(super) fn reading(&self) -> Reading {
        Reading { counter: self.counter, rate: self.rate, ignore_companion: self.no_companion }
    }

    pub(super) fn naming(&self) -> Naming {
        Naming {
            fold_labels: self.fold_labels,
            fold_locals: self.no_static,
            mangled: self.no_demangle,
            grouping: self.group,
            with: self.with.clone(),
        }
    }

    /// How the writers list rows.
    pub fn options(&self) -> Options {
        let terminal = || terminal_size::terminal_size_of(std::io::stdout()).filter(|_| self.output.is_none());
        Options {
            top: self.top,
            sort: self.sort,
            unused: self.unused,
            width: self.width.or_else(|| terminal().map(|(width, _)| width.0.into())).filter(|&width| width > 0),
            brief: self.brief,
            lines: self.lines,
            full_paths: self.print_path,
            per_cpu: self.per_cpu,
            per_thread: self.per_thread,
            wall: self.wall,
            files: self.files.clone(),
            no_files: self.no_files.clone(),
        }
    }

    pub(super) fn shape(&self) -> tree::Shape {
        tree::Shape { bottom_up: self.bottom_up, threshold: self.threshold.unwrap_or(THRESHOLD), depth: self.depth }
    }

    /// The part of the profile that counts. A name or CPU that the profile lacks is an error.
    pub fn selection(&self, model: &Model) -> Result<Selection> {
        let cpus = model.cpus();
        if self.cpu.is_some() || self.per_cpu {
            ensure!(
                model.profile().is_some(),
                "{} has no companion file, so its CPUs cannot be told apart",
                model.name()
            );
        }
        ensure!(
            !self.per_thread || model.has_single_threads(),
            "{} knows threads only by name; for --per-thread, record it with this release's `guprof observe`",
            model.name()
        );
        if let Some(cpu) = self.cpu.filter(|cpu| !cpus.contains(cpu)) {
            bail!("{} has no CPU {cpu}; its CPUs are {cpus:?}", model.name());
        }
        let cut = self
            .delete_arcs
            .as_chunks()
            .0
            .iter()
            .map(|[from, to]| Ok((model.rows_named(from)?, model.rows_named(to)?)));
        let (only, without) = (rows(model, &self.focus)?, rows(model, &self.exclude)?);
        let (threads, thread_id) =
            self.thread.as_ref().map(|name| model.threads_named(name)).transpose()?.unwrap_or_default();
        Ok(Selection { cpu: self.cpu, threads, thread_id, cut: cut.collect::<Result<_>>()?, only, without })
    }

    /// The rows whose source is shown.
    pub(super) fn annotated(&self, model: &Model) -> Result<Listing> {
        Ok(Listing { only: rows(model, &self.annotated_source)?, without: Vec::new() })
    }

    /// As in GNU gprof, asking for one listing, even without some of its rows, turns the other off.
    pub(super) fn sections(&self, model: &Model) -> Result<Sections> {
        let is_asked =
            |with: &[String], without: &[String]| !with.is_empty() || without.iter().any(|name| !name.is_empty());
        let asks_flat = is_asked(&self.flat_profile, &self.no_flat_profile);
        let asks_graph = is_asked(&self.graph, &self.no_graph);
        let has_flat = (asks_flat || !asks_graph) && !self.omit_flat && !self.no_flat_profile.contains(&String::new());
        let has_graph = (asks_graph || !asks_flat) && !self.omit_graph && !self.no_graph.contains(&String::new());
        let flat = Listing { only: rows(model, &self.flat_profile)?, without: rows(model, &self.no_flat_profile)? };
        let graph = Listing {
            only: rows(model, self.graph.iter().chain(&self.keep))?,
            without: rows(model, self.no_graph.iter().chain(&self.hide))?,
        };
        Ok(Sections { flat: has_flat.then_some(flat), graph: has_graph.then_some(graph) })
    }
}

/// The rows of all these names. A flag that was given with no name has an empty one.
fn rows<'a>(model: &Model, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<RowId>> {
    let found = names.into_iter().filter(|name| !name.is_empty()).map(|name| model.rows_named(name));
    Ok(found.collect::<Result<Vec<_>>>()?.concat())
}
