//! Terminal logs, and the frames in them.

#![no_main]

use guprof_tools::sources::kgmon::Log;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = guprof_fuzz::with_frames(input);
    let log = Log::read(&text[..]).unwrap();
    for dump in [None, Some(1), Some(2)].into_iter().filter_map(|number| log.dump(number).ok()) {
        assert!(dump.len() < text.len());
    }
});
