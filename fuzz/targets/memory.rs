//! From a core's copy of the profiler's memory to a dump. The input changes a memory that was recording.

#![no_main]

use guprof::TraceMode;
use guprof::dump::Source;
use guprof::profile::Profile;
use guprof::record::{Arena, Call, Inventory, Position, Setup, dump_image, open_calls};
use guprof_fuzz::TEXT;
use std::sync::LazyLock;

const RING_BYTES: usize = 512;

/// The memory and then the ring, and the places in them that are in use or next to one that is.
static SOUND: LazyLock<(Vec<u8>, Vec<usize>)> = LazyLock::new(|| {
    let (mut memory, mut ring) = (vec![0; 4096], vec![0; RING_BYTES / 8]);
    let functions = (0..8).map(|n| TEXT + 0x20 * n);
    let marks = [(TEXT + 0x28, &b"mark"[..])].into_iter();
    let kernel = Inventory { text: TEXT..TEXT + 0x100, functions, marks, cpus: 1 };
    // SAFETY: only the recorder writes there, and it is given only the `top` that it made.
    let arena = unsafe { Arena::create(&mut memory, &mut ring, kernel) }.unwrap();
    let trace = Some(TraceMode::KeepLatest);
    arena.reset(&Setup { source: Source::Tsc, ticks_per_second: 1000, trace, ..Setup::default() });
    arena.count_start();
    let cpu = arena.cpu(0).unwrap();
    cpu.block.attached.set(1);
    let mut recorder = cpu.start(100);
    let call = |pc, site, sp| Call { pc, site, sp, caller: Position { pc: site - 1, sp: sp + 8, unwound: false } };
    recorder.call(&call(TEXT + 0x20, TEXT + 9, 0x8000));
    recorder.mark(Position { pc: TEXT + 0x28, sp: 0x7ff0, unwound: false });
    recorder.call(&call(TEXT + 0x40, TEXT + 0x30, 0x7f00));
    recorder.call(&call(TEXT + 0x20, TEXT + 0x50, 0x7e00));
    recorder.ret(Position { pc: TEXT + 0x38, sp: 0x7e00, unwound: true }, 0);
    cpu.block.top.set(recorder.resume(0));

    let bytes: Vec<u8> = memory.iter().chain(&ring).flat_map(|word| word.to_le_bytes()).collect();
    let is_near_use = |&at: &usize| bytes[at.saturating_sub(64)..].iter().take(132).any(|&byte| byte != 0);
    let places = (0..bytes.len()).step_by(4).filter(is_near_use).collect();
    (bytes, places)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = SOUND.0.clone();
    guprof_fuzz::changes(input, &SOUND.1).for_each(|(at, new)| bytes[at..at + 4].copy_from_slice(&new));
    let (memory, ring) = bytes.split_at(bytes.len() - RING_BYTES);
    open_calls(memory);
    let profile = dump_image(memory, ring).and_then(|dump| Profile::decode(&dump));
    assert!(profile.is_ok() || bytes != SOUND.0);
});
