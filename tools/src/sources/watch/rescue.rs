//! What is left of a kernel that died while it was recorded: where it was, its last words, and its profile.

use super::{Fate, Watch};
use crate::sources::kgmon;
use crate::symbols::{Executable, printable};
use anyhow::Result;
use guprof::profile::Profile;
use std::path::Path;

/// Saves what it can beside `output`, and returns the whole story.
pub fn post_mortem(fate: &Fate, watch: &mut Watch, executable: &Executable, kernel: &Path, output: &Path) -> String {
    let (rescued, dump) = (output.with_added_extension("rescued"), last_dump(watch, kernel));
    // A kernel that never answered kgmon tells only in its dump where it was loaded.
    watch.slide = watch.slide.or_else(|| {
        let header = Profile::decode(dump.as_ref().ok()?).ok()?.header;
        Some(executable.place(header.build, header.anchor).ok()?.slide)
    });
    // After a panic, the CPUs are only in its handler.
    let places = if matches!(fate, Fate::Panicked(_)) { String::new() } else { places(watch, executable) };
    let saved = dump.and_then(|dump| kgmon::save(&rescued, &dump, Some(kernel)));
    let (kernel, rescued) = (kernel.display(), rescued.display());
    let profile = match saved {
        Ok(()) => format!("The profile up to then is rescued; read it with `gprof4 {kernel} {rescued}`."),
        Err(lack) => format!("No profile could be rescued: {lack:#}."),
    };
    format!("{fate}{places}{}\n{profile}", watch.console.last_lines())
}

/// A dump printed at a panic ends with the panic. Any other is older than what memory holds.
fn last_dump(watch: &mut Watch, kernel: &Path) -> Result<Vec<u8>> {
    let has_data = |dump: &Vec<u8>| Profile::decode(dump).is_ok_and(|profile| profile.header.starts > 0);
    match watch.printed_dump().and_then(Result::ok).filter(has_data) {
        Some(printed) if watch.console.dumped_after_panic => Ok(printed),
        printed => watch.dump_from_memory(kernel).or_else(|lack| printed.ok_or(lack)),
    }
}

/// A line for each CPU, each starting with a line end.
fn places(watch: &mut Watch, executable: &Executable) -> String {
    let pcs = watch.vm.registers().map(|registers| registers.pcs()).unwrap_or_default();
    let place = |(cpu, pc): (usize, &u64)| {
        let function = watch.slide.and_then(|slide| executable.symbols.function_at(pc.wrapping_sub(slide)));
        let name = function.map(|function| format!(", in {}", printable(&function.name)));
        format!("\nCPU {cpu} was at {pc:#x}{}.", name.unwrap_or_default())
    };
    pcs.iter().enumerate().map(place).collect()
}
