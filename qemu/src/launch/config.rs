//! The files of `-readconfig`, whose sections are flags by another spelling.

use super::arguments::{Argument, Arguments, Properties};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// The sections that the observer may have to change.
const CHANGED: [&str; 4] = ["machine", "accel", "icount", "rtc"];

/// Each section as a flag, with its text. A pipe is left to QEMU, since it can be read only once.
fn sections(path: &Path) -> Option<Vec<(Argument, String)>> {
    let text = path.is_file().then(|| fs::read_to_string(path).ok())??;
    let mut sections: Vec<(&str, Properties, String)> = Vec::new();
    for line in text.lines() {
        if let Some(head) = line.strip_prefix('[') {
            sections.push((head.split([' ', ']']).next()?, Properties::default(), String::new()));
        }
        let Some((_, properties, text)) = sections.last_mut() else { continue };
        *text += &format!("{line}\n");
        if let Some((key, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) {
            properties.0.push(format!("{}={}", key.trim(), value.split('"').nth(1)?).into());
        }
    }
    Some(
        sections
            .into_iter()
            .map(|(group, properties, text)| (Argument::new(group, properties.joined()), text))
            .collect(),
    )
}

fn sections_of(argument: &Argument, folder: &Path) -> Option<Vec<(Argument, String)>> {
    sections(&folder.join(argument.value.as_ref().filter(|_| argument.name() == "readconfig")?))
}

impl Arguments {
    /// With the sections of its files as flags, which is for reading and not for running. QEMU starts in `folder`.
    pub(super) fn configured(&self, folder: &Path) -> Self {
        let flags = |argument: &Argument| match sections_of(argument, folder) {
            Some(sections) => sections.into_iter().map(|(flag, _)| flag).collect(),
            None => vec![argument.clone()],
        };
        Self(self.0.iter().flat_map(flags).collect())
    }

    /// The same machine, with every setting that may be changed as a flag. The rest of a file goes to `scratch`.
    pub(super) fn lifted(self, scratch: &Path) -> io::Result<Self> {
        let mut all = Vec::new();
        for mut argument in self.0 {
            let sections = sections_of(&argument, Path::new("")).unwrap_or_default();
            let (changed, rest): (Vec<_>, _) = sections.into_iter().partition(|(it, _)| CHANGED.contains(&it.name()));
            if !changed.is_empty() {
                let (mut copy, path) = tempfile::Builder::new().suffix(".cfg").tempfile_in(scratch)?.keep()?;
                rest.iter().try_for_each(|(_, text)| copy.write_all(text.as_bytes()))?;
                argument.value = Some(path.into());
            }
            all.push(argument);
            all.extend(changed.into_iter().map(|(flag, _)| flag));
        }
        Ok(Self(all))
    }
}
