//! Small C kernels whose right numbers follow from their source.

use crate::kernels::{Run, take_dump};
use crate::support::{Report, succeed};
use guprof::dump::DoubtKind;
use guprof::profile::Profile;
use guprof_tools::sources::kgmon::from_log;

fn run(name: &str, compiler: &str, defines: &str) -> Run {
    Run::new(name, &[&format!("CC={compiler}"), &format!("OPTIMISE=-O2 {defines}")], 1, &[])
}

/// The rows that a kind of doubt names.
fn doubted<'a>(report: &'a Report, cause: &str) -> Vec<&'a str> {
    let doubts = report.json["doubts"].as_array().unwrap().iter().filter(|doubt| doubt["cause"] == cause);
    let functions = report.json["functions"].as_array().unwrap();
    let name =
        |row: &serde_json::Value| functions.iter().find(|it| it["id"] == row["id"]).unwrap()["name"].as_str().unwrap();
    let mut names: Vec<_> = doubts.flat_map(|doubt| doubt["rows"].as_array().unwrap()).map(name).collect();
    names.sort_unstable();
    names
}

mod long {
    use super::*;

    const SENDERS: [&str; 3] = ["send_few", "send_many", "send_all:second"];

    #[test]
    fn a_narrow_counter_wraps_and_the_hooks_cost_nothing_of_it() {
        let report = run("counter.c", "gcc", "-DON_COUNTER=1 -DWIDTH=8").report();
        report.assert_conserved();
        assert_eq!(SENDERS.map(|name| report.row(name).own), [300, 20_000, 100]);
        assert_eq!((report.elapsed, report.overhead, &report.json["clock"]), (20_400, 0, &"packets".into()));
    }

    #[test]
    fn the_hooks_cost_is_taken_out_of_a_counter_that_they_move() {
        for compiler in ["gcc", "clang-14"] {
            let [counted, exact] = [1, 0].map(|on| run("counter.c", compiler, &format!("-DON_COUNTER={on}")).report());
            counted.assert_conserved();
            assert!(counted.overhead > exact.overhead && exact.row("send_many").own >= 100 * 400);
            assert_eq!(
                SENDERS.map(|name| counted.row(name).own),
                SENDERS.map(|name| exact.row(name).own),
                "{compiler}"
            );
        }
    }

    #[test]
    fn a_halt_is_idle_time_unless_a_loop_or_unhooked_code_leads_to_it() {
        for (compiler, options) in [("gcc", "0"), ("clang-14", ".trace=true")] {
            let run = run("halts.c", compiler, &format!("-DOPTIONS={options}"));
            let report = run.report();
            report.assert_conserved();
            let own = |name| report.row(name).own;
            // A tick comes every 200,000 instructions.
            assert!(
                own("plain_wait") < 100 && (400_000..400_100).contains(&own("work_then_wait")),
                "{:#?}",
                report.rows
            );
            assert!((19 * 195_000..21 * 200_000).contains(&own("idle")) && report.row("idle").calls == 21);
            assert!(["loop_into_halt", "call_into_halt"].iter().all(|name| own(name) > 19 * 195_000));
            assert!(own("never_halts") > 200_000);
            assert_eq!(doubted(&report, "unannounced-halt"), ["call_into_halt", "loop_into_halt"]);
            if options != "0" {
                let traced = report.json["trace"]["functions"].as_array().unwrap();
                let idle = traced.iter().find(|row| row["name"] == "idle").unwrap();
                assert_eq!((&idle["self"], &report.json["trace"]["contradictions"]), (&own("idle").into(), &0.into()));
            }

            // Without the kernel's file, kgmon leaves it to gprof4.
            succeed(run.scratch.tool("kgmon").args(["-p", "-M", "log"]));
            assert_eq!(run.scratch.report_on(&run.kernel, &[]).rows, report.rows);
        }
    }

    #[test]
    fn a_sample_right_after_a_halt_is_idle_time() {
        let report = run("halts.c", "gcc", "-DOPTIONS=.rate=5000").report();
        report.assert_conserved();
        // Only the two that fall in `work_then_wait`'s loop, and the two in `never_halts`, are work.
        assert!(
            (60..=62).contains(&report.row("idle").own) && report.row("never_halts").own == 2,
            "{:#?}",
            report.rows
        );
        assert!(doubted(&report, "unannounced-halt").is_empty());
    }

    #[test]
    fn a_full_pool_names_a_size_that_is_enough_and_not_twice_too_much() {
        let enough = |bytes: u64| {
            let run = run("paths.c", "gcc", &format!("-DMEMORY={bytes}"));
            succeed(&mut take_dump(&run.scratch, &run.kernel, &run.printed));
            let profile = Profile::decode(&from_log(&run.scratch.path("log"), None).unwrap()).unwrap();
            let named = profile.doubts.iter().find(|(doubt, _)| doubt.kind == DoubtKind::FullPool);
            assert_eq!(named.is_some(), !profile.cpus[0].unplaced.is_empty());
            named.map(|(doubt, _)| doubt.bound)
        };
        // The paths take 104 bytes each.
        let (least, named) = (104 << 14, enough(128 << 10).unwrap());
        assert!((least..2 * least).contains(&named), "{named}");
        assert_eq!(enough(named), None);
    }

    #[test]
    fn a_tick_anywhere_in_a_trap_gates_stub_leaves_user_modes_time_to_user_mode() {
        let [calm, ticking] = [0, 1].map(|ticking| run("trap_gate.c", "gcc", &format!("-DTICKING={ticking}")).report());
        ticking.assert_conserved();
        assert!(ticking.row("interrupt 32").calls > 690 && calm.row("user").own > 699 * 4000);
        let is_ticks = |name: &str| ["on_tick", "interrupt 32"].contains(&name);
        let times = |report: &Report| -> std::collections::BTreeMap<_, _> {
            report.rows.iter().filter(|row| !is_ticks(&row.name)).map(|row| (row.name.clone(), row.own)).collect()
        };
        assert_eq!(times(&ticking), times(&calm));
    }
}
