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
    /// Reads the file that [`locate`] finds.
    pub fn find(recorded: &str, folders: &[PathBuf], kernel: &Path) -> Option<Self> {
        let path = locate(recorded, folders)?;
        let file = fs::metadata(&path).ok().filter(|file| file.len() <= MAX_BYTES)?;
        let bytes = fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let built = fs::metadata(kernel).and_then(|kernel| kernel.modified());
        Some(Self {
            lines: text.trim_start_matches('\u{feff}').lines().map(without_tabs).collect(),
            is_newer: file.modified().is_ok_and(|changed| built.is_ok_and(|built| changed > built)),
        })
    }
}

/// The file at `recorded`, or else one under `folders` whose path ends as much like it as any does.
pub fn locate(recorded: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let tails = recorded.match_indices('/').map(|(at, _)| &recorded[at + 1..]);
    let tails = [recorded].into_iter().chain(tails).filter(|tail| !tail.starts_with('/'));
    let elsewhere = tails.flat_map(|tail| folders.iter().map(move |folder| (folder.clone(), tail)));
    let mut paths =
        [(PathBuf::new(), recorded)].into_iter().chain(elsewhere).filter_map(|(top, rest)| spelled(top, rest));
    paths.find(|path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0))
}

/// What `rest` names below `top`. Bytes that are not UTF-8 were lost from it, so such a name is sought in its folder.
fn spelled(top: PathBuf, rest: &str) -> Option<PathBuf> {
    Path::new(rest).iter().try_fold(top, |folder, name| {
        let name = name.to_string_lossy();
        if !name.contains(char::REPLACEMENT_CHARACTER) {
            return Some(folder.join(&*name));
        }
        let entries = fs::read_dir(Path::new(".").join(folder)).ok()?.flatten();
        let mut found = entries.filter(|entry| entry.file_name().to_string_lossy() == name);
        // Of two that read alike, either may be the wrong one.
        Some(found.next()?.path()).filter(|_| found.next().is_none())
    })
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
