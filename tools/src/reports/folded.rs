//! Folded stacks, as flame graph tools read them: the frames joined by `;`, a space, and the self time in ticks.

use super::stacks::{GAP, Stacks};
use crate::model::View;
use crate::symbols::printable;
use anyhow::Result;
use std::io::Write;

/// Writes the stacks, and returns what the format could not hold.
pub fn write(out: &mut dyn Write, view: &View) -> Result<Vec<String>> {
    // The format has no escape for its separator, which Rust has in every array type. Some readers take a
    // line that starts with `#` for a comment.
    let frame = |name: &str| {
        let name = printable(name).replace(';', ",");
        if name.starts_with('#') { format!("_{name}") } else { name }
    };
    let names: Vec<String> = view.model.rows.iter().map(|row| frame(&row.label())).collect();
    let stacks = Stacks::new(view.tree(), |node| node.own > 0);
    stacks.each(|node, frames| {
        let frames: Vec<&str> = frames.iter().map(|frame| frame.map_or(GAP, |row| &names[row])).collect();
        writeln!(out, "{} {}", frames.join(";"), node.own)
    })?;
    Ok(stacks.warning().into_iter().collect())
}
