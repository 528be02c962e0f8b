//! Every layout of gmon.out, at both pointer widths and with a counter type given or not.

#![no_main]

use guprof_tools::files::{Counter, Data, Gmon, Hints};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for (pointer_bytes, counter) in [(8, None), (4, None), (8, Some(Counter::I64)), (4, Some(Counter::U8))] {
        if let Ok(gmon) = Gmon::parse(input, Hints { counter, ..Hints::new(pointer_bytes) }) {
            guprof_fuzz::report(Data::Gmon(gmon));
        }
    }
});
