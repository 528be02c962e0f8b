//! The modelled caches give the answers that follow from their shape, and Cachegrind's.

use crate::lab::{COMPILE, Lab, MACHINES, RISCV64, X86_64, below};
use crate::support::succeed;

const WALKS: [&str; 5] = ["small_cold", "small_again", "large_again", "column_of_8", "column_of_9"];

#[test]
fn walks_miss_as_the_shape_of_the_data_cache_says() {
    for machine in &MACHINES {
        let (lab, ret) = (Lab::new(machine, "kernel.c"), machine.returns);
        let report = lab.observe("--count data-misses");
        assert_eq!(WALKS.map(|walk| below(&report, walk, "reads")), [256, 0, 1024 + ret, 8, 90], "{}", machine.name);
        assert_eq!(below(&report, "large_cold", "writes"), 1024 + ret, "{}", machine.name);
        assert_eq!(report.row("polls").own, 0, "{}: a device is not cached", machine.name);
        if machine.name != "aarch64" {
            let walks = ["across_lines", "in_those_lines"].map(|walk| below(&report, walk, "reads"));
            assert_eq!(walks, [20, 0], "{}: one access has one miss at most", machine.name);
        }
        if ret == 1 {
            assert_eq!(["at_home", "at_alias"].map(|walk| below(&report, walk, "reads")), [32, 0], "{}", machine.name);
        }
        let head = succeed(&mut lab.gprof4("-b -p"));
        assert!(head.contains("modelled in a cache of 32 KiB, 8 ways and lines of 64 bytes"), "{head}");

        let report = lab.observe("--count data-misses --cache 131072,16,128");
        assert_eq!(WALKS.map(|walk| below(&report, walk, "reads")), [128, 0, 0, 8, 9], "{}", machine.name);
    }
}

#[test]
fn code_misses_when_it_is_first_run_or_does_not_fit() {
    for machine in &MACHINES {
        let lab = Lab::new(machine, "kernel.c");
        for (cache, misses) in [("32768,8,64", [3 * 1024, 128]), ("131072,4,32", [2048, 256])] {
            let report = lab.observe(&format!("--count code-misses --cache {cache}"));
            assert_eq!(["long_code", "short_code"].map(|name| report.row(name).own), misses, "{}", machine.name);
        }
    }
}

#[test]
fn a_page_that_is_protected_in_part_is_still_memory() {
    let lab = Lab::new(&RISCV64, "kernel.c");
    assert_eq!(below(&lab.observe("--count data-misses"), "special", "reads"), 5);
}

#[test]
fn each_cpu_has_its_own_cache() {
    let lab = Lab::new(&RISCV64, "-DTWO_CPUS kernel.c");
    lab.observe_with(&["--count", "data-misses"], "-smp 2");
    assert_eq!(lab.report(&["--cpu", "1"]).row("reads").own, 256);
}

#[test]
fn the_same_routine_agrees_with_cachegrind() {
    let lab = Lab::new(&X86_64, "-DROUTINE kernel.c routine.c");
    let flags = "--target=x86_64-none-elf -mno-red-zone -mno-sse -DPROGRAM";
    lab.shell(&format!("{COMPILE} {flags} routine.c -o program.o && ld.lld-14 -o program program.o"));
    let caches = "--I1=4096,2,64 --D1=32768,8,64 --LL=1048576,16,64";
    lab.shell(&format!("valgrind -q --tool=cachegrind --cache-sim=yes {caches} --cachegrind-out-file=truth ./program"));
    let truth = std::fs::read_to_string(lab.scratch.path("truth")).unwrap();
    let words = |key| truth.lines().find_map(|line| line.strip_prefix(key)).unwrap().split_whitespace();
    let event =
        |name| words("events:").zip(words("summary:")).find(|it| it.0 == name).unwrap().1.parse::<i64>().unwrap();
    for (unit, theirs) in [
        ("data-misses", event("D1mr") + event("D1mw")),
        ("code-misses --cache 4096,2,64", event("I1mr")),
        ("loads", event("Dr")),
    ] {
        let ours = lab.observe(&format!("--count {unit}")).row("routine").own;
        println!("{unit}: {ours} here, and {theirs} by Cachegrind");
        assert!(theirs > 10_000 && ours.abs_diff(theirs) * 50 <= theirs as u64, "{unit}: {ours}, not {theirs}");
    }
}
