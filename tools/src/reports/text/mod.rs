//! The default report: gprof's flat profile and call graph, under a head that says what they can be trusted for.

mod entries;
mod flat;
mod graph;
pub(super) mod head;
mod links;
pub(super) mod overhead;
mod source;

use super::Options;
use crate::model::{RowId, View};
use anyhow::Result;
use std::collections::HashSet;
use std::io::Write;

/// Which rows one of the two listings has.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// If there are any, just these; in the call graph, what they call too.
    pub only: Vec<RowId>,
    /// Not these; in the call graph, nor what only they call.
    pub without: Vec<RowId>,
}

impl Listing {
    /// Tells whether a row is in a plain list.
    pub fn test(&self) -> impl Fn(RowId) -> bool {
        let [only, without] = [&self.only, &self.without].map(|rows| rows.iter().copied().collect::<HashSet<_>>());
        move |row| (only.is_empty() || only.contains(&row)) && !without.contains(&row)
    }
}

/// The listings that are asked for.
#[derive(Clone, Debug, Default)]
pub struct Sections {
    /// The flat profile.
    pub flat: Option<Listing>,
    /// The call graph.
    pub graph: Option<Listing>,
}

/// Writes the report.
pub fn write(out: &mut dyn Write, view: &View, sections: &Sections, options: &Options) -> Result<()> {
    let lines = options.lines.then(|| view.model.executable.lines()).transpose()?;
    head::write(out, view, options)?;
    if view.used().is_empty() && view.overhead == 0 && !options.unused {
        return Ok(());
    }
    let explain = |out: &mut dyn Write, text: &str| if options.brief { Ok(()) } else { write!(out, "\n{text}") };
    if let Some(listing) = &sections.flat {
        flat::write(out, view, listing, options)?;
        explain(out, include_str!("flat.txt"))?;
        if listing.only.is_empty() {
            overhead::write(out, view, options)?;
        }
    }
    if let Some(lines) = &lines {
        source::write(out, view, lines, &sections.flat.clone().unwrap_or_default(), options)?;
    }
    if let Some(listing) = &sections.graph {
        let graph = graph::Graph::new(view, listing, options);
        graph.write(out)?;
        explain(out, include_str!("graph.txt"))?;
        graph.write_index(out)?;
    }
    Ok(())
}
