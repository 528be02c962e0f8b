//! The reports on threads, waits, interrupts, locks, stacks and the durations that the observer kept.
//!
//! Each is worded once, as an [`Answer`]: a table whose entries have figures and call paths. The text, the JSON, the
//! HTML page and the comparison of two runs all read that.

pub mod diff;
pub mod json;
mod questions;
pub mod text;

use crate::model::answers::{Answers, Moment, PathId, Paths, Tally};
use crate::model::{RowId, ThreadName};
use std::borrow::Cow;

/// What can be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Whose time is it?
    Threads,
    /// Why is it waiting?
    Waits,
    /// How long are interrupts off?
    InterruptsOff,
    /// Which lock?
    Locks,
    /// How deep is the stack?
    Stacks,
    /// What was the worst case?
    Latency,
}

/// What a column counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Count,
    /// A time that adds up over the entries.
    Total,
    /// A time that does not.
    Longest,
    Bytes,
}

pub(super) struct Column {
    /// Its key in JSON.
    pub key: &'static str,
    pub title: &'static str,
    pub measure: Measure,
    /// People are shown it only if an entry has more than zero there.
    pub is_rare: bool,
}

/// The words of one question.
pub(super) struct Form {
    /// Its name after `--format`.
    pub id: &'static str,
    pub title: &'static str,
    /// The key and the heading of the entries' names. Where those are `path`, an entry's first trail names it.
    pub name: (&'static str, &'static str),
    pub columns: &'static [Column],
    /// The column that the entries are sorted by.
    pub order: usize,
    /// The keys of the trails that come as lists.
    pub lists: &'static [&'static str],
    pub legend: &'static str,
}

/// A call path that belongs to an entry.
pub(super) struct Trail {
    /// Its key in JSON.
    pub key: &'static str,
    pub title: String,
    pub place: Place,
}

pub(super) enum Place {
    Path(PathId),
    /// A function with no path, if it is known.
    Function(Option<RowId>),
    /// One of a list of paths, with the count, total and greatest of its times.
    Ranked(PathId, Tally),
    /// The path of one call.
    Call(PathId, Moment),
    /// Functions with their self times.
    Ran(Vec<(RowId, u64)>),
    /// There is none, and the title says why.
    Nowhere,
}

#[derive(Default)]
pub(super) struct Entry {
    pub name: Option<String>,
    /// Whose it is, if each thread has entries of its own.
    pub thread: Option<ThreadName>,
    /// One for each column. It is `None` if the profile cannot tell.
    pub cells: Vec<Option<u64>>,
    pub trails: Vec<Trail>,
}

/// One question's table.
pub(super) struct Answer {
    pub form: &'static Form,
    /// The entries, or what it would take to have any.
    pub entries: Result<Vec<Entry>, &'static str>,
    /// What a reader must know to trust the figures.
    pub remark: Option<Cow<'static, str>>,
}

impl Question {
    /// Those that need not be asked before the run, in the order in which reports list them.
    pub const ALL: [Self; 5] = [Self::Threads, Self::Waits, Self::InterruptsOff, Self::Locks, Self::Stacks];

    /// Its key in JSON.
    pub fn key(self) -> String {
        self.form().key()
    }
}

impl Form {
    /// Its key in JSON.
    pub fn key(&self) -> String {
        self.id.replace('-', "_")
    }
}

/// A title as it stands in a text table or a sentence.
fn uncapitalised(title: &str) -> String {
    title[..1].to_lowercase() + &title[1..]
}

impl Column {
    /// Whether people are shown a column with these cells.
    pub fn is_shown(&self, cells: impl Iterator<Item = Option<u64>> + Clone) -> bool {
        cells.clone().all(|cell| cell.is_some()) && (!self.is_rare || cells.flatten().any(|cell| cell > 0))
    }
}

impl Entry {
    /// What stands before its path or in place of one: its thread, or else its name.
    pub fn heading(&self) -> Option<String> {
        self.thread.as_ref().map(ToString::to_string).or_else(|| self.name.clone())
    }
}

impl Measure {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Total | Self::Longest)
    }
}

impl Place {
    /// Its rows, outermost first.
    pub fn rows(&self, answers: &Answers) -> Vec<RowId> {
        match *self {
            Self::Path(path) | Self::Ranked(path, _) | Self::Call(path, _) => answers.paths.rows(path),
            Self::Function(row) => row.into_iter().collect(),
            Self::Ran(ref ran) => ran.iter().map(|ran| ran.0).collect(),
            Self::Nowhere => Vec::new(),
        }
    }

    /// How many outer calls [`Self::rows`] leaves out.
    pub fn omitted(&self, answers: &Answers) -> usize {
        match *self {
            Self::Path(path) | Self::Ranked(path, _) | Self::Call(path, _) => {
                answers.paths.depth(path).saturating_sub(Paths::MAX_ROWS)
            }
            _ => 0,
        }
    }
}
