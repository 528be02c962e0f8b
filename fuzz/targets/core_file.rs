//! The core reader, on a sound core whose headers, notes, page tables and descriptor the input changes.

#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tools/tests/kgmon/machine.rs"]
mod machine;

use machine::{MAGIC, Machine};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;

struct Sound {
    folder: PathBuf,
    file: File,
    bytes: Vec<u8>,
    places: Vec<usize>,
}

static SOUND: LazyLock<Sound> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap().keep();
    machine::link(&folder, "guprof_memory");
    let machine = Machine::new(4, machine::PAGE, machine::scattered);
    let bytes = machine.core(&[Machine::ROOT], false);
    std::fs::write(folder.join("core"), &bytes).unwrap();
    let file = File::options().write(true).open(folder.join("core")).unwrap();

    let memory = bytes.len() - machine.memory.len();
    let descriptor = memory + machine::scattered(machine::DESCRIPTOR & !0xfff) as usize + 0xfe0;
    let entries = (memory + Machine::ROOT as usize..bytes.len()).step_by(4).filter(|&at| bytes[at..at + 4] != [0; 4]);
    let places = (0..memory).chain(descriptor..descriptor + 32).step_by(4).chain(entries).collect();
    Sound { folder, file, bytes, places }
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Sound { folder, file, bytes, places } = &*SOUND;
    let changes = || guprof_fuzz::changes(input, places);
    changes().for_each(|(at, new)| file.write_all_at(&new, at as u64).unwrap());
    let found = guprof_tools::sources::kgmon::read_regions(&folder.join("core"), &folder.join("kernel"), MAGIC);
    assert!(found.map_or(changes().count() > 0, |regions| regions.memory.starts_with(&MAGIC)));
    changes().for_each(|(at, _)| file.write_all_at(&bytes[at..at + 4], at as u64).unwrap());
});
