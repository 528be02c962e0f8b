//! The short, hot functions that cause most of the overhead, and the command that leaves them out.

use crate::model::View;
use crate::reports::Options;
use crate::reports::table::{Table, paragraph};
use crate::symbols::printable;
use std::io::{self, Write};

pub(super) fn write(out: &mut dyn Write, view: &View, options: &Options) -> io::Result<()> {
    let causes = view.overhead_causes();
    let (causes, _) = options.cut(&causes);
    if causes.is_empty() {
        return Ok(());
    }
    let share = |ticks: f64| format!("{:.0}", (100.0 * ticks / view.overhead as f64).min(100.0));
    let mut table = Table::new([("% of", "overhead"), ("", "calls")], "name");
    for &(row, hooks) in causes {
        table.push([share(hooks as f64), view.costs[row].calls.to_string()], "  ", &view.model.rows[row].name);
    }
    writeln!(out, "\nOverhead:\n")?;
    let total = share(causes.iter().map(|cause| cause.1 as f64).sum());
    let text = format!("These functions take less time than their hooks, and cause about {total}% of the overhead.");
    paragraph(out, "", &text, options.width)?;
    writeln!(out)?;
    table.write(out, options.width)?;

    let mut names: Vec<&str> = Vec::new();
    for name in causes.iter().map(|&(row, _)| view.model.rows[row].name.as_str()) {
        // A name that cannot be printed as it is cannot be pasted either.
        if printable(name) == name && !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nTo record without them, so that their time goes to their callers:\n")?;
    write!(out, "  kgmon -rB")?;
    let gap = if names.len() > 1 { " \\\n   " } else { "" };
    names.iter().try_for_each(|name| write!(out, "{gap} --skip '{}'", name.replace('\'', r"'\''")))?;
    writeln!(out)
}
