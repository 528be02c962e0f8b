//! Names and colours for the reports that are drawn.

use crate::model::{Model, Row, RowKind, View};
use crate::symbols::{module_path, printable, shorten};
use std::path::Path;

/// What a thread does from its wake-up until it runs.
pub(super) const RUNNABLE_NAME: &str = "<waiting for a CPU>";

/// The kernel's file name, which heads a picture.
pub(super) fn title(view: &View) -> String {
    let name = &view.model.executable.name;
    printable(&Path::new(name).file_name().map_or(name.into(), |file| file.to_string_lossy())).into()
}

/// A name for where there is little room: `<a::T<u8> as b::Trait>::f` is `a::T::f`.
pub(super) fn short_name(row: &Row) -> String {
    let plain = if row.kind == RowKind::Function { crate::symbols::plain_path(&row.name) } else { String::new() };
    let is_rust = plain.contains("::");
    printable(&shorten(if is_rust { &plain } else { &row.name }, 120)).into()
}

/// What a row's image is called, if the profile has several.
pub(super) fn image_of<'m>(model: &'m Model, row: &Row) -> &'m str {
    row.image.filter(|_| model.has_several_images()).map_or("", |image| model.executable.image(image).label())
}

/// What picks a row's colour: the kernel's crate or outermost namespace, or else an image. It is empty if there is none.
pub(super) fn crate_of(model: &Model, row: &Row) -> String {
    let image = || image_of(model, row).into();
    match row.kind {
        RowKind::Function if row.image > Some(0) => image(),
        RowKind::Function => module_path(&row.name).into_iter().next().unwrap_or_else(image),
        RowKind::Group => row.name.split("::").next().unwrap_or_default().into(),
        RowKind::Mark(function) => crate_of(model, &model.rows[function]),
        RowKind::Idle | RowKind::User | RowKind::Interrupt(_) | RowKind::Other => String::new(),
    }
}

/// Text that stays text in XML, both between tags and in a quoted attribute.
pub(super) fn escaped(text: &str) -> String {
    let markup = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
    // XML has no way to write these two.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    markup.iter().fold(text, |text, (special, entity)| text.replace(special, entity))
}

/// A path as a list to read, with a recursion written once. `omitted` outer calls are not in it.
pub(super) fn steps<T: Copy + PartialEq>(path: &[T], omitted: usize, name: impl Fn(T) -> String) -> Vec<String> {
    let runs = path.chunk_by(|a, b| a == b);
    let steps =
        runs.map(|run| if run.len() > 1 { format!("{} ({} deep)", name(run[0]), run.len()) } else { name(run[0]) });
    (omitted > 0).then(|| format!("({omitted} more)")).into_iter().chain(steps).collect()
}
