//! The dump's decoder, and all that is made from a dump.

#![no_main]

use guprof::profile::Profile;
use guprof_tools::files::gmon;
use guprof_tools::files::{Data, Gmon, Hints};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(profile) = Profile::decode(input) else { return };
    assert_eq!(Profile::decode(&profile.encode()).as_ref(), Ok(&profile));
    // A gmon.out is as large as the text, which would only slow the search.
    if profile.header.text_end - profile.header.text_start <= 1 << 16 {
        _ = Gmon::parse(&gmon::encode(&profile, 0), Hints::new(8));
    }
    guprof_fuzz::report(Data::Dump(profile));
});
