//! The text of the source files that debug information names.

use std::fs;
use std::path::{Path, PathBuf};

/// No source file that somebody reads is larger.
const MAX_BYTES: u64 = 16 << 20;

/// A source file's lines.
pub struct SourceText {
    /// With tabs as spaces. They may hold any other character: see [`crate::symbols::printable`].
    pub lines: Vec<String>,
    /// It was changed after the kernel was built, so its lines may have moved.
    pub is_newer: bool,
}

impl SourceText {
    /// Reads the file at `recorded`, or else one under `folders` whose path ends as much like it as any does.
    pub fn find(recorded: &str, folders: &[PathBuf], kernel: &Path) -> Option<Self> {
        let tails = recorded.match_indices('/').map(|(at, _)| &recorded[at + 1..]);
        let tails = [recorded].into_iter().chain(tails).filter(|tail| !tail.starts_with('/'));
        let elsewhere = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(tail)));
        let (path, file) = [recorded.into()].into_iter().chain(elsewhere).find_map(|path: PathBuf| {
            let file =
                fs::metadata(&path).ok().filter(|file| file.is_file() && (1..=MAX_BYTES).contains(&file.len()))?;
            Some((path, file))
        })?;
        let bytes = fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let built = fs::metadata(kernel).and_then(|kernel| kernel.modified());
        Some(Self {
            lines: text.trim_start_matches('\u{feff}').lines().map(without_tabs).collect(),
            is_newer: file.modified().is_ok_and(|changed| built.is_ok_and(|built| changed > built)),
        })
    }
}

fn without_tabs(line: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for character in line.trim_end().chars() {
        let (shown, width) = if character == '\t' { (' ', 8 - column % 8) } else { (character, 1) };
        text.extend(std::iter::repeat_n(shown, width));
        column += width;
    }
    text
}
