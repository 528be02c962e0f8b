//! Checks of a kernel's ELF file.

use super::Checks;
use super::Finding::{self, Fine, Note};
use super::sleds::Sleds;
use crate::sources::image::{Image, NO_WAY_TO_BOOT};
use crate::symbols::Executable;
use anyhow::Result;
use guprof::dump::BuildId;
use std::path::Path;

pub fn checks(path: &Path) -> Checks {
    let image = match Image::read(path) {
        Ok(image) => image,
        Err(lack) => return vec![("kernel", Err(lack))],
    };
    let booting = match image.qemu_can_load() {
        true => Fine("QEMU can load it".into()),
        false => Note(format!("it {NO_WAY_TO_BOOT}")),
    };
    let mut checks = vec![
        ("kernel", Ok(Fine(path.display().to_string()))),
        ("booting", image.require_whole_load().map(|()| booting)),
    ];
    let executable = match Executable::open(path) {
        Ok(executable) => executable,
        Err(lack) => return checks.into_iter().chain([("symbols", Err(lack))]).collect(),
    };
    checks.extend([
        ("symbols", Ok(Fine(format!("{} functions", executable.symbols.functions().count())))),
        ("lines", lines(&executable)),
        ("build id", Ok(build_id(&executable))),
        ("profiler", image.require_profiler().map(|()| Fine("linked in".into()))),
    ]);
    match image.require_sleds().and_then(|()| Sleds::of(&image, &executable)) {
        Ok(sleds) => checks.extend([("sleds", sleds.soundness()), ("alignment", Ok(sleds.alignment()))]),
        Err(lack) => checks.push(("sleds", Err(lack))),
    }
    checks
}

fn lines(executable: &Executable) -> Result<Finding> {
    Ok(match executable.lines()?.is_empty() {
        true => Note("none, so reports have no source lines; set debug = \"line-tables-only\", or add -g".into()),
        false => Fine("reports can show source lines".into()),
    })
}

fn build_id(executable: &Executable) -> Finding {
    Fine(match executable.build_id() {
        Some(id) => BuildId::gnu(id).to_string(),
        None => "none, so a checksum of the text names the build".into(),
    })
}
