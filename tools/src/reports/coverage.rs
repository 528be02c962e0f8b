//! What ran and what never did, by source file: as a table, for lcov's tools, and in JSON.

use super::source_text::locate;
use super::table::{Table, paragraph};
use super::text::head;
use super::units::counted;
use super::{Options, Sort};
use crate::model::coverage::{Coverage, File, Gap, Share};
use crate::model::{Model, View};
use crate::symbols::{Lines, demangle_all, printable};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use wildmatch::WildMatch;

/// Where Rust's own library is, and the crates that cargo has fetched.
const DEPENDENCIES: [&str; 5] = ["/rustc/", "/rust/deps/", "/rustlib/src/", "/registry/src/", "/git/checkouts/"];

/// The coverage of the files that count.
pub struct Chosen<'a> {
    pub(super) coverage: Coverage<'a>,
    /// The lines, the functions and the directions of branches.
    pub totals: [Share; 3],
    left_out: usize,
}

impl<'a> Chosen<'a> {
    /// It is an error if no line is left.
    pub fn new(model: &'a Model, lines: &'a Lines, options: &Options) -> Result<Self> {
        let mut coverage = model.coverage(lines, true)?;
        let patterns = |all: &[String]| all.iter().map(|it| WildMatch::new(&format!("*{it}*"))).collect::<Vec<_>>();
        let (only, without, all) = (patterns(&options.files), patterns(&options.no_files), coverage.files.len());
        coverage.files.retain(|path, _| {
            let is_own = only.is_empty() && !DEPENDENCIES.iter().any(|folder| path.contains(folder));
            (is_own || only.iter().any(|it| it.matches(path))) && !without.iter().any(|it| it.matches(path))
        });
        let add = |sum: [Share; 3], more: [Share; 3]| std::array::from_fn(|kind| sum[kind] + more[kind]);
        let totals = coverage.files.values().map(File::shares).fold(Default::default(), add);
        ensure!(
            totals[0].of > 0,
            "no line is left of the {} of {}; `--format coverage --files '*'` lists them",
            counted(all, "source file"),
            model.executable.name
        );
        Ok(Self { left_out: all - coverage.files.len(), coverage, totals })
    }

    /// Each function's name, demangled, if names are wanted.
    pub(super) fn names(&self, are_wanted: bool) -> HashMap<&str, String> {
        let linked = || self.coverage.files.values().filter(|_| are_wanted).flat_map(|it| it.functions.keys().copied());
        linked().zip(demangle_all(linked())).collect()
    }

    /// What the figures leave out.
    pub(super) fn notes(&self) -> Vec<String> {
        let Share { ran, of } = Share::of(self.coverage.without_lines.iter().copied());
        let files = format!("Left out: {}; --files '*' has all.", counted(self.left_out, "source file"));
        let bare = format!("Left out: {} with no lines, of which {ran} ran.", counted(of, "function"));
        [(self.left_out, files), (of, bare)].into_iter().filter(|note| note.0 > 0).map(|note| note.1).collect()
    }

    pub(super) fn warning(&self) -> Option<String> {
        let inferred = Some(self.coverage.inferred).filter(|&count| count > 0)?;
        Some(format!("The profile lacks the directions of {inferred} of the branches that ran, so those are inferred."))
    }

    /// Writes a table, in which the file with the most lines that never ran comes first.
    pub fn text(&self, out: &mut dyn Write, view: &View, options: &Options) -> Result<()> {
        head::write(out, view, options)?;
        head::remarks(out, self.warning().as_slice(), &self.notes(), options)?;
        let mut files: Vec<_> = self.coverage.files.iter().map(|(&path, file)| (path, file, file.shares())).collect();
        if options.sort != Sort::Name {
            files.sort_by_key(|(.., [lines, ..])| Reverse(lines.of - lines.ran));
        }
        let folder = if options.full_paths { "" } else { self.common_folder() };
        let place = if folder.is_empty() { String::new() } else { format!(" of {}", printable(folder)) };
        writeln!(out, "\nCoverage{place}:\n")?;
        let headings = ["lines", "functions", "branches"].map(|kind| [(kind, "ran"), ("", "of"), ("", "%")]);
        let mut table = Table::<9>::new(std::array::from_fn(|column| headings.as_flattened()[column]), "file");
        let cells = |shares: [Share; 3]| {
            let cells = shares.map(|share| [share.ran.to_string(), share.of.to_string(), percent(share)]);
            std::array::from_fn(|column| cells.as_flattened()[column].clone())
        };
        let ((shown, rest), names) = (options.cut(&files), self.names(options.unused));
        for (path, file, shares) in shown {
            table.push(cells(*shares), "  ", &path[folder.len()..]);
            let unused = file.functions.iter().filter(|(_, (_, calls))| options.unused && *calls == 0);
            let mut unused: Vec<_> = unused.map(|(name, (line, _))| (line, name)).collect();
            unused.sort();
            for (line, name) in unused {
                table.push(Default::default(), format!("    never ran, line {line}: "), &names[name]);
            }
        }
        if !rest.is_empty() {
            table.push(Default::default(), "  ", format!("<{}>", counted(rest.len(), "more file")));
        }
        table.push(cells(self.totals), "  ", "<all>");
        table.write(out, options.width)?;
        if !options.brief {
            writeln!(out)?;
            let words = "Only code that is in the binary counts, and a conditional branch counts once for each \
                         direction. -z names the functions that never ran, and -A marks the lines.";
            paragraph(out, "", words, options.width)?;
        }
        Ok(())
    }

    /// The folder that holds every file, with its slash.
    pub(super) fn common_folder(&self) -> &str {
        let mut paths = self.coverage.files.keys();
        let (first, last) = (paths.next().copied().unwrap_or_default(), paths.next_back());
        let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
        folders.find(|folder| folder.len() > 1 && last.is_none_or(|last| last.starts_with(folder))).unwrap_or_default()
    }

    /// Writes a tracefile, whose sources are also sought in `folders`. Returns the warnings that are its own.
    pub fn lcov(&self, out: &mut dyn Write, folders: &[PathBuf]) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for (&recorded, file) in &self.coverage.files {
            let found = locate(recorded, folders).and_then(|path| std::path::absolute(path).ok());
            missing.extend(found.is_none().then_some(recorded));
            let path = found.as_ref().map(|path| path.as_os_str().as_bytes());
            out.write_all(b"TN:\nSF:")?;
            match path.filter(|path| !path.iter().any(u8::is_ascii_control)) {
                Some(path) => out.write_all(path)?,
                None => write!(out, "{}", printable(recorded))?,
            }
            writeln!(out)?;
            // A comma would end the name.
            let functions = || file.functions.iter().map(|(name, it)| (printable(name).replace(',', ";"), it));
            functions().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{name}"))?;
            functions().try_for_each(|(name, (_, calls))| writeln!(out, "FNDA:{calls},{name}"))?;
            let [lines, functions, branches] = file.shares();
            writeln!(out, "FNF:{}\nFNH:{}", functions.of, functions.ran)?;
            for (number, line) in &file.lines {
                for (block, ways) in line.branches.iter().enumerate() {
                    for (way, runs) in ways.iter().enumerate() {
                        let runs = if *ways == [0, 0] { "-".into() } else { runs.to_string() };
                        writeln!(out, "BRDA:{number},{block},{way},{runs}")?;
                    }
                }
            }
            writeln!(out, "BRF:{}\nBRH:{}", branches.of, branches.ran)?;
            file.lines.iter().try_for_each(|(number, line)| writeln!(out, "DA:{number},{}", line.runs))?;
            writeln!(out, "LF:{}\nLH:{}\nend_of_record", lines.of, lines.ran)?;
        }
        let missing = missing.first().map(|first| {
            format!(
                "genhtml will not find {}, such as {first}; give the folder with -I, or leave such files out with \
                 --no-files.",
                counted(missing.len(), "source file")
            )
        });
        Ok(missing.into_iter().chain(self.warning()).collect())
    }

    /// The key `coverage`. With `--lines`, each file has its counts too.
    pub(super) fn json(&self, options: &Options) -> Value {
        let shares = |[lines, functions, branches]: [Share; 3]| json!({"lines": lines, "functions": functions, "branches": branches});
        let names = self.names(options.lines);
        let file = |(path, file): (&&str, &File)| {
            let mut value = shares(file.shares());
            value["file"] = json!(path);
            if options.lines {
                let function = |(name, (line, calls)): (&&str, &(u32, u64))| json!({"name": names[name], "line": line, "calls": calls});
                value["by_function"] = file.functions.iter().map(function).collect();
                let lines = file.lines.iter();
                value["by_line"] =
                    lines.map(|(line, it)| json!({"line": line, "runs": it.runs, "branches": it.branches})).collect();
            }
            value
        };
        let mut value = shares(self.totals);
        value["files"] = self.coverage.files.iter().map(file).collect();
        value["files_left_out"] = json!(self.left_out);
        value["functions_without_lines"] = json!(Share::of(self.coverage.without_lines.iter().copied()));
        value["inferred_branches"] = json!(self.coverage.inferred);
        value
    }
}

/// It is rounded down, so only the whole is 100.0.
pub fn percent(Share { ran, of }: Share) -> String {
    (ran * 1000).checked_div(of).map_or(String::new(), |tenths| format!("{}.{}", tenths / 10, tenths % 10))
}

/// What stands beside a line of source.
pub(super) fn mark(gap: Option<Gap>) -> &'static str {
    match gap {
        Some(Gap::NeverRan) => "never",
        Some(Gap::OneWay) => "one way",
        None => "",
    }
}
