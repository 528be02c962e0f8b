//! Profiles of the reference kernel: stored ones, and one that is recorded here.

use crate::made::{assert_says, flat_lines};
use crate::support::{Level, Report, Scratch, Truth, kernel, root, succeed, tool};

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
    use object::{Object, ObjectSection};

    #[test]
    fn after_a_resynchronisation_no_self_time_is_further_off_than_the_warning_says() {
        let scratch = Scratch::new();
        let truth =
            Truth::record(&scratch, kernel(Level::High), &["--run", "run_test escape 5; run_test coroutines 5"]);
        let report = scratch.report(Level::High, &[]);
        let unsure = report.json["doubts"].as_array().unwrap().iter().find(|doubt| doubt["cause"] == "unsure").unwrap();
        let rows = unsure["rows"].as_array().unwrap();
        let names: Vec<&str> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
        truth.assert_matches(&report, &names);
        for (name, doubt) in names.iter().zip(rows) {
            let row = report.row(name);
            let error = row.own - truth.0[&row.address.unwrap()].instructions;
            assert!(error.abs() <= doubt["at_most"].as_i64().unwrap(), "{doubt} is off by {error}");
        }
    }

    #[test]
    fn a_real_kernel_is_warned_of_its_halt_only_once_its_idle_sleds_are_gone() {
        const IDLE_EVENTS: [u8; 2] = [5, 6];
        let (scratch, mut bytes) = (Scratch::new(), std::fs::read(kernel(Level::High)).unwrap());
        let table =
            object::File::parse(&*bytes).unwrap().section_by_name("guprof_sleds").unwrap().file_range().unwrap();
        let rows = bytes[table.0 as usize..][..table.1 as usize].chunks_mut(16);
        rows.filter(|row| IDLE_EVENTS.contains(&row[4])).for_each(|row| row[4] = u8::MAX);
        std::fs::write(scratch.path("unannounced"), bytes).unwrap();
        for (kernel, expected) in [(kernel(Level::High), 0), (&scratch.path("unannounced"), 1)] {
            succeed(scratch.recorder(kernel).args(["--exact", "--run", "run_test threads 1; run_test threads 1"]));
            let warnings = scratch.report_on(kernel, &[]).json["warnings"].to_string();
            assert_eq!(warnings.matches("may be a halted CPU's; put the hlt in idle!").count(), expected, "{warnings}");
        }
    }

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
