//! The kernel's side: typed `kgmon` lines, and the host's requests.

#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tools/tests/kgmon/mock/profiler.rs"]
mod profiler;

use guprof::profile::Profile;
use guprof::{Console, kgmon, wire};
use guprof_tools::sources::kgmon::Log;
use profiler::MockProfiler;
use std::sync::LazyLock;

static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let log = Log::read(&include_bytes!("../../tools/tests/kgmon/fixtures/v1/console.log")[..]).unwrap();
    Profile::decode(&log.dump(None).unwrap()).unwrap()
});

struct Line {
    input: std::vec::IntoIter<u8>,
    profiler: MockProfiler,
}

impl Console for Line {
    fn write(&mut self, bytes: &[u8]) {
        assert!(bytes.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\r' | b'\n')), "it would steer a terminal");
    }

    fn read(&mut self) -> Option<u8> {
        let byte = self.input.next();
        self.profiler.state().skipped_ms += if byte.is_none() { wire::PATIENCE_MS } else { 0 };
        byte
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut profiler = MockProfiler::new(PROFILE.clone());
    let mut line = Line { input: guprof_fuzz::with_frames(input).into_iter(), profiler: profiler.clone() };
    let mut buffers = kgmon::Buffers::EMPTY;
    while line.input.len() > 0 {
        let arguments: Vec<u8> = line.input.by_ref().take_while(|&byte| byte != b'\n').collect();
        assert!(kgmon::command(&String::from_utf8_lossy(&arguments), &mut line, &mut profiler, &mut buffers) <= 1);
    }
});
