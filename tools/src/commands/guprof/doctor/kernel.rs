//! Checks of a kernel's ELF file.

use super::Checks;
use super::Finding::{self, Fine, Note};
use super::sleds::{self, Sled};
use crate::sources::image::{Image, NO_WAY_TO_BOOT};
use crate::symbols::Executable;
use anyhow::{Result, bail};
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
    match image.require_sleds().and_then(|()| sleds::list(&image)) {
        Ok(sleds) => {
            checks
                .extend([("sleds", soundness(&sleds, &executable)), ("alignment", Ok(alignment(&sleds, &executable)))]);
        }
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

fn soundness(sleds: &[Sled], executable: &Executable) -> Result<Finding> {
    let unsound: Vec<_> = sleds.iter().filter(|sled| !sled.is_sound).map(|sled| sled.address).collect();
    if let Some(&first) = unsound.first() {
        bail!(
            "{} of {} are not the code that their table promises, the first in {}; use `cargo guprof build`, or for \
             gcc add -mfentry -mnop-mcount -minstrument-return=nop5, and let nothing rewrite the linked code",
            unsound.len(),
            sleds.len(),
            place(first, executable)
        );
    }
    Ok(match sleds.iter().filter(|sled| sled.is_entry).count() {
        entries if entries < sleds.len() => Fine(format!("{entries} entries, {} exits", sleds.len() - entries)),
        entries => Note(format!("{entries} entries and no exits, so only kgmon -b works; -B needs --profiling high")),
    })
}

fn alignment(sleds: &[Sled], executable: &Executable) -> Finding {
    let functions =
        sleds.iter().filter(|sled| sled.is_entry).filter_map(|sled| executable.symbols.function_at(sled.address));
    let misaligned: Vec<_> = functions.map(|function| function.address).filter(|address| address % 16 != 0).collect();
    match misaligned[..] {
        [] => Fine("each function has its own buckets".into()),
        [first, ..] => Note(format!(
            "{} functions do not start on a 16-byte boundary, the first being {}, so kgmon -b will refuse; for C, \
             add -falign-functions=16 and leave out -Os",
            misaligned.len(),
            place(first, executable)
        )),
    }
}

fn place(address: u64, executable: &Executable) -> String {
    let name = executable.symbols.function_at(address).map_or("no function", |function| &function.name);
    format!("{name} at {address:#x}")
}
