//! The heap's count of bytes as the clock.

use crate::reading::{assert_no_losses, profile};
use crate::support::{Booted, Level, Scratch};

#[test]
fn an_allocation_profile_has_each_callers_bytes() {
    for flags in [&[][..], &["--exact", "--trace", "--spans"], &["--cpus", "2"]] {
        let report = profile("run_test bytes 100; run_test threads 2", &[&["--clock", "counter"], flags].concat());
        let bytes = ["small_buyer", "large_buyer", "buffer_of", "fib"].map(|name| report.row(name).inclusive);
        assert_eq!((bytes, report.overhead), ([2400, 100_000, 102_400, 0], 0), "{flags:?}");
        assert_eq!(report.json["clock"], "bytes");
        assert_no_losses(&report);
    }
}

#[test]
fn a_counter_is_refused_for_what_needs_one_clock_of_time() {
    let mut booted = Booted::start(Level::High, |machine| machine.cpus = 2);
    for (flags, remedy) in
        [("--trace", "boot one CPU"), ("--precise", "does not go"), ("--freeze-on 0x10>1ms", "takes a time")]
    {
        assert!(booted.run(&format!("kgmon -B --clock counter {flags}")).contains(remedy), "{flags}");
    }
}

#[test]
fn a_profile_by_a_slow_clock_is_rescued_with_its_own_ticks() {
    let scratch = Scratch::new();
    let mut record = scratch.recorder(crate::support::kernel(Level::High));
    crate::support::fail(record.args(["--clock", "counter", "--run", "run_test bytes 10; crash triple-fault"]));
    let report = scratch.report(Level::High, &["gmon.out.rescued"]);
    assert_eq!((report.elapsed, report.overhead), (10_240, 0));
}
