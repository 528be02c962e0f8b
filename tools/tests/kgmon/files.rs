//! `gmon.out` and its companion.

use crate::sample::{TEXT, assert_has, listing, load, node, profile};
use crate::support::Scratch;
use guprof::dump::{Node, NodeKind, Source};
use guprof::profile::Profile;
use guprof_tools::files::store::{self, Companion};
use guprof_tools::files::{companion, gmon};
use std::fs;

fn field(file: &[u8], at: usize, len: usize) -> i64 {
    let mut bytes = [0; 8];
    bytes[8 - len..].copy_from_slice(&file[at..at + len]);
    i64::from_le_bytes(bytes) >> (64 - 8 * len)
}

/// One function at the third bucket, called 7 times from the first, that took `ticks`.
fn one_function(ticks: i64) -> Profile {
    let mut data = profile(1, 0);
    data.cpus.truncate(1);
    data.cpus[0].nodes.push(Node { site: TEXT + 5, ..node(NodeKind::Call, Some(0), TEXT + 37, 7, ticks) });
    data
}

#[test]
fn gmon_out_has_freebsds_layout_and_the_narrowest_counters_that_fit() {
    let cases = [
        (Source::Tsc, 5, -32),
        (Source::Tsc, -5, -32),
        (Source::Tsc, 1 << 31, 32),
        (Source::Tsc, 1 << 32, -64),
        (Source::Samples, 65_535, 16),
        (Source::Samples, 65_536, -32),
    ];
    for (source, ticks, counter_type) in cases {
        let mut data = one_function(ticks);
        data.header.source = source;
        let (file, width) = (gmon::encode(&data, 0x1000), i64::unsigned_abs(counter_type) as usize / 8);
        let (low, size) = (TEXT as i64 - 0x1000, 40 + 0x400 * width);
        assert_eq!([0, 8].map(|at| field(&file, at, 8)), [low, low + 0x4000]);
        assert_eq!([16, 20, 24, 28].map(|at| field(&file, at, 4)), [size as i64, 0x51879, 1_000_000_000, counter_type]);
        assert_eq!(file[40 + 2 * width..][..width], ticks.to_le_bytes()[..width]);
        assert_eq!([0, 8, 16].map(|at| field(&file, size + at, 8)), [low + 4, low + 37, 7]);
        assert_eq!(file.len(), size + 24);
    }
}

#[test]
fn a_clock_too_fast_for_the_header_is_scaled_with_its_buckets() {
    let mut data = one_function(6_000_000_000);
    data.header.ticks_per_second = 3_000_000_000;
    let file = gmon::encode(&data, 0);
    assert_eq!((field(&file, 24, 4), field(&file, 48, 4) as u32), (1_500_000_000, 3_000_000_000));
}

#[test]
fn any_flipped_bit_or_cut_in_the_companion_is_detected() {
    let data = profile(10, 1);
    let gmon = gmon::encode(&data, 0);
    let file = companion::encode(&gmon, &data.encode());
    assert_eq!(companion::decode(&file, &gmon).unwrap(), Companion::Found(data.into()));
    for bit in 0..file.len() * 8 {
        let mut damaged = file.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_has(&companion::decode(&damaged, &gmon).unwrap_err().to_string(), "damaged");
    }
    for len in 0..file.len() {
        assert_has(&companion::decode(&file[..len], &gmon).unwrap_err().to_string(), "damaged");
    }
    assert!(companion::decode(&[&file[..], &[0]].concat(), &gmon).is_err());
}

#[test]
fn a_companion_belongs_to_one_gmon_out() {
    let scratch = Scratch::new();
    let path = scratch.path("gmon.out");
    assert_eq!(store::load_companion(&path, b"").unwrap(), Companion::Missing);
    store::save(&path, &profile(10, 2).encode(), 0).unwrap();
    assert_eq!(store::load_companion(&path, &gmon::encode(&profile(10, 3), 0)).unwrap(), Companion::Stale);

    fs::File::create(store::companion_path(&path)).unwrap().set_len(1 << 40).unwrap();
    assert_has(&format!("{:#}", store::load_companion(&path, b"").unwrap_err()), "over the limit");
}

#[test]
fn a_save_that_is_cut_off_leaves_a_whole_pair() {
    let (scratch, old, new) = (Scratch::new(), profile(10, 4), profile(10, 5));
    let path = scratch.path("gmon.out");
    store::save(&path, &old.encode(), 0).unwrap();
    let gmon = gmon::encode(&new, 0);
    fs::write(scratch.path("gmon.out.guprof.new"), companion::encode(&gmon, &new.encode())).unwrap();
    assert_eq!(load(&path), old);
    fs::write(&path, gmon).unwrap();
    assert_eq!(load(&path), new);

    store::save(&path, &old.encode(), 0).unwrap();
    assert_eq!(listing(scratch.folder()), ["gmon.out", "gmon.out.guprof"]);
}

#[test]
fn a_dump_that_claims_too_much_is_not_saved() {
    let scratch = Scratch::new();
    let mut wide = profile(2, 6);
    wide.header.text_end = u64::MAX - 15;
    for (data, message) in [(wide, "over 1 GiB"), (one_function(i64::MAX), "over 2^60")] {
        assert_has(&store::save(&scratch.path("gmon.out"), &data.encode(), 0).unwrap_err().to_string(), message);
    }
    assert_eq!(listing(scratch.folder()), [""; 0]);
}
