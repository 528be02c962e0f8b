//! One question's answer as text.

use super::{Answer, Entry, Place, Question, Trail, uncapitalised};
use crate::model::answers::Answers;
use crate::model::{RowId, View};
use crate::reports::Options;
use crate::reports::labels::{short_name, steps};
use crate::reports::table::{fit, pad, paragraph};
use crate::reports::text::head;
use crate::reports::units::counted;
use crate::symbols::printable;
use anyhow::Result;
use std::io::{self, Write};

/// So many are listed of the functions that ran in one time with interrupts off.
const MOST_RAN: usize = 8;

/// Writes the answer, or what it would take to have one.
pub fn write(out: &mut dyn Write, question: Question, view: &View, options: &Options) -> Result<()> {
    write_from(out, question, view, &Answers::gather(view, options.per_thread), options)
}

/// The same, from answers that the caller has sorted or sifted.
pub(in crate::reports) fn write_from(
    out: &mut dyn Write,
    question: Question,
    view: &View,
    answers: &Answers,
    options: &Options,
) -> Result<()> {
    let Answer { form, entries, remark } = question.answer(view, answers);
    head::write(out, view, options)?;
    writeln!(out)?;
    let entries = match entries {
        Ok(entries) => entries,
        Err(missing) => {
            return Ok(paragraph(out, "", &format!("{}: not known. {missing}", form.title), options.width)?);
        }
    };
    let (shown, left_out) = options.cut(&entries);
    let is_shown = |&at: &usize| form.columns[at].is_shown(shown.iter().map(|entry| entry.cells[at]));
    let columns: Vec<_> = (0..form.columns.len()).filter(is_shown).collect();
    let is_time = |at: usize| form.columns[at].measure.is_time();
    let times =
        shown.iter().flat_map(|entry| columns.iter().filter(|&&at| is_time(at)).filter_map(|&at| entry.cells[at]));
    let unit = view.model.clock.unit_for(times.map(|ticks| ticks as f64));
    let has_times = columns.iter().any(|&at| is_time(at));
    writeln!(out, "{}{}.", form.title, if has_times { format!(", in {}", unit.name) } else { String::new() })?;
    if !options.brief {
        paragraph(out, "", form.legend, options.width.or(Some(usize::MAX)))?;
    }
    remark.iter().try_for_each(|remark| paragraph(out, "Note:    ", remark, options.width))?;
    if entries.is_empty() {
        return Ok(());
    }

    let figures = |entry: &Entry| -> Vec<String> {
        let show = |at: usize, value: u64| if is_time(at) { unit.show(value as i64) } else { value.to_string() };
        columns.iter().map(|&at| show(at, entry.cells[at].unwrap_or(0))).collect()
    };
    let heads = columns.iter().map(|&at| uncapitalised(form.columns[at].title)).collect();
    let lines: Vec<Vec<String>> = std::iter::once(heads).chain(shown.iter().map(figures)).collect();
    let widths: Vec<_> =
        (0..columns.len()).map(|at| lines.iter().map(|line| line[at].len()).fold(0, usize::max)).collect();
    let lead = |line: &[String]| {
        let mut text = String::new();
        line.iter().zip(&widths).for_each(|(cell, width)| pad(&mut text, cell, width + 2));
        text[1..].to_owned() + "  "
    };
    writeln!(out, "\n{}{}", lead(&lines[0]), uncapitalised(form.name.1))?;
    let page = Page { view, answers, width: options.width };
    for (entry, line) in shown.iter().zip(&lines[1..]) {
        let mut trails = entry.trails.iter();
        let path = entry.name.is_none().then(|| trails.next()).flatten().into_iter().flat_map(|it| page.steps(it));
        page.line(out, lead(line), entry.heading().into_iter().chain(path))?;
        for trail in trails {
            let lead = format!("      {} ", uncapitalised(&printable(&trail.title)));
            match &trail.place {
                Place::Function(None) => {}
                Place::Nowhere => writeln!(out, "{}", lead.trim_end())?,
                Place::Ran(ran) => {
                    let part = |&(row, ticks): &(RowId, u64)| {
                        format!("{} {}", short_name(&view.model.rows[row]), unit.show(ticks as i64))
                    };
                    let rest = (ran.len() > MOST_RAN).then(|| format!("and {} more", ran.len() - MOST_RAN));
                    let parts: Vec<_> = ran.iter().take(MOST_RAN).map(part).chain(rest).collect();
                    paragraph(out, &lead, &parts.join(", "), options.width)?;
                }
                _ => page.line(out, lead, page.steps(trail))?,
            }
        }
    }
    if !left_out.is_empty() {
        writeln!(out, "({}; see --top)", counted(left_out.len(), "more row"))?;
    }
    Ok(())
}

struct Page<'a> {
    view: &'a View<'a>,
    answers: &'a Answers,
    width: Option<usize>,
}

impl Page<'_> {
    /// A path's further lines start no further right than this.
    const MAX_INDENT: usize = 40;

    fn steps(&self, trail: &Trail) -> Vec<String> {
        let rows = trail.place.rows(self.answers);
        steps(&rows, trail.place.omitted(self.answers), |row| short_name(&self.view.model.rows[row]))
    }

    /// Writes `steps` after `lead`, and goes on to further lines where the width asks for it.
    fn line(&self, out: &mut dyn Write, lead: String, steps: impl IntoIterator<Item = String>) -> io::Result<()> {
        let (indent, mut line) = (lead.len().min(Self::MAX_INDENT), lead);
        for (index, step) in steps.into_iter().enumerate() {
            if index > 0 && self.width.is_some_and(|width| line.len() + " > ".len() + step.len() > width) {
                writeln!(out, "{line}")?;
                line = " ".repeat(indent);
            }
            line += if index > 0 { " > " } else { "" };
            line += &fit(&step, self.width.map(|width| width.saturating_sub(line.len())));
        }
        writeln!(out, "{line}")
    }
}
