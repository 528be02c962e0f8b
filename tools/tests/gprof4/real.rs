//! Profiles of the reference kernel: stored ones, and one that is recorded here.

use crate::made::{assert_says, flat_lines};
use crate::support::{Level, Report, Scratch, kernel, root, succeed, tool};

/// gprof4 on `stored/`, which holds a listing of the kernel's functions that ran, and two of its profiles.
fn stored(line: &str) -> String {
    let folder = root().join("tools/tests/gprof4/stored");
    succeed(tool("gprof4").current_dir(folder).arg("kernel.nm").args(line.split(' ')))
}

#[test]
fn a_stored_exact_profile_has_the_workloads_proportions() {
    let report = Report::parse(&stored("--format json exact.out"));
    report.assert_conserved();
    assert_eq!(["a", "b", "c"].map(|name| report.row(name).inclusive / 30_000), [610, 530, 26]);
    assert_eq!(["cheap_caller", "costly_caller"].map(|name| report.row(name).inclusive / 300_000), [1, 99]);
    assert_eq!(report.row("marked:rare").calls, 25);
    assert_eq!(stored("--format tree -w 80 exact.out"), include_str!("stored/exact.tree"));
}

#[test]
fn a_stored_profile_of_four_cpus_adds_up_cpu_by_cpu() {
    let all = Report::parse(&stored("--format json threads.out"));
    let each = [0, 1, 2, 3].map(|cpu| Report::parse(&stored(&format!("--format json -c {cpu} threads.out"))));
    each.iter().for_each(Report::assert_conserved);
    assert_eq!(each.iter().map(|report| report.elapsed).sum::<i64>(), all.elapsed);
    assert_eq!(each.iter().flat_map(|report| report.named("fib")).map(|row| row.calls).sum::<u64>(), 8 * 21_891);
    assert_says(&stored("-b threads.out"), &["summed over 4 CPUs", "8+175120", "syscall entry", "emulator's"]);
}

mod long {
    use super::*;

    #[test]
    fn gnu_gprof_drops_no_rust_function_and_the_suggested_filter_works() {
        let (scratch, kernel) = (Scratch::new(), kernel(Level::High));
        let gprof4 = |flags: &[&str]| succeed(scratch.tool("gprof4").arg(kernel).args(flags));
        scratch.record(Level::High, "run_test all", &["--exact"]);
        let ours = scratch.report(Level::High, &["--no-demangle"]);
        gprof4(&["--format", "gnu", "-o", "export"]);
        let mut gprof = std::process::Command::new("gprof");
        let theirs = succeed(gprof.args(["-bp", "--no-demangle"]).arg(kernel).arg(scratch.path("export")));
        let lines = flat_lines(&theirs);
        let functions = ours.json["functions"].as_array().unwrap().iter().filter(|row| row["kind"] == "function");
        assert!(functions.clone().count() > 100);
        for row in functions.filter(|row| row["calls"] != 0 && row["aliases"][0].is_null()) {
            let line =
                lines.iter().find(|line| row["name"] == line[line.len() - 1]).unwrap_or_else(|| panic!("no {row}"));
            let calls = row["calls"].as_u64().unwrap() - row["recursive_calls"].as_u64().unwrap();
            assert_eq!((line[2].parse().ok(), line[3].parse().ok()), (row["self"].as_f64(), Some(calls)), "{row}");
        }

        let report = gprof4(&["-bp"]);
        let command = report.lines().last().unwrap();
        assert!(command.len() <= 100, "{command}");
        let skips: Vec<&str> = command.split(" --skip ").skip(1).map(|name| name.trim_matches('\'')).collect();
        let flags: Vec<&str> = skips.iter().flat_map(|&name| ["--skip", name]).chain(["--exact"]).collect();
        scratch.record(Level::High, "run_test all", &flags);
        let filtered = scratch.report(Level::High, &[]);
        assert!(skips.len() > 1 && filtered.rows.len() + skips.len() <= ours.rows.len(), "{skips:?}");
        assert!(filtered.overhead < ours.overhead * 9 / 10, "{} of {}", filtered.overhead, ours.overhead);
    }
}
