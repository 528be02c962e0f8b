//! The companion file, as it comes and with its checksum made right.

#![no_main]

use guprof_tools::files::{companion, store::Companion};

const GMON: &[u8] = include_bytes!("../../tools/tests/kgmon/fixtures/v1/profile.gmon");
static CRC: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = &input[..input.len().saturating_sub(8)];
    let mended = [body, &CRC.checksum(body).to_le_bytes()].concat();
    assert!(input == mended || companion::decode(input, GMON).is_err());
    if let Ok(found @ Companion::Found(_)) = &companion::decode(&mended, GMON)
        && let Companion::Found(profile) = found
    {
        assert_eq!(&companion::decode(&companion::encode(GMON, &profile.encode()), GMON).unwrap(), found);
    }
});
