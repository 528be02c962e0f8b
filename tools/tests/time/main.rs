//! Observed time: several CPUs, halts, interrupts that are off, and counts that are the same on every QEMU.

#[path = "../support/mod.rs"]
mod support;

mod lab;

use lab::{AARCH64, I386, Lab, MACHINES, RISCV64};
use support::Report;

const EXACT: &str = "--exact --until finish";
const MILLISECOND: i64 = 1_000_000;

fn idle(report: &Report) -> i64 {
    report.named("idle").iter().map(|row| row.own).sum()
}

fn wall(report: &Report) -> i64 {
    report.json["wall"].as_i64().unwrap()
}

#[test]
fn a_cpu_that_spins_gives_way_with_a_hint_or_without_and_exact_runs_repeat() {
    for machine in MACHINES {
        for (case, cpus, hint) in [("share", 4, ""), ("share", 4, "-DHINT=PAUSE"), ("hand_over", 2, "")] {
            let lab = Lab::new(machine, case, cpus, hint);
            let [plain, exact, again] = ["--until finish", EXACT, EXACT].map(|flags| lab.observe(flags, ""));
            for report in [&plain, &exact] {
                let spinning: i64 = ["acquire", "await"].iter().flat_map(|it| report.named(it)).map(|it| it.own).sum();
                let work = report.row("work").own;
                assert_eq!(work, if case == "share" { 300 * (4 * (2 * 2450 + 2) + 84) } else { 200 * 3001 }, "{lab}");
                assert!(spinning * 50 < work, "{lab}: {spinning} of spinning for {work} of work");
            }
            assert_eq!((&exact.rows, wall(&exact)), (&again.rows, wall(&again)), "{lab}");
        }
    }
}

#[test]
fn work_that_is_spread_over_four_cpus_takes_a_quarter_as_long_by_the_machines_clock() {
    for machine in MACHINES {
        let [one, four] =
            [1, 4].map(|cpus| Lab::new(machine, "spread", cpus, "").observe(&format!("{EXACT} --from spread"), ""));
        let (ratio, name) = (wall(&one) as f64 / wall(&four) as f64, machine.qemu);
        assert!((3.9..=4.01).contains(&ratio), "{name}: {ratio}");
        assert_eq!((one.row("work").own, four.row("work").own), (2_000_001, 2_000_004), "{name}");
        assert!(one.elapsed == wall(&one) && (3 * wall(&four)..=4 * wall(&four)).contains(&four.elapsed), "{name}");
    }
}

#[test]
fn a_halt_is_idle_time_by_any_clock() {
    let suspend = "-DSLEEP=psci(0xc4000001,0,0)";
    for (machine, cpus, sleep) in
        [(&RISCV64, 1, ""), (&RISCV64, 2, ""), (&I386, 1, ""), (&AARCH64, 1, ""), (&AARCH64, 1, suspend)]
    {
        let lab = Lab::new(machine, "nap", cpus, sleep);
        let exact = idle(&lab.observe(EXACT, "")) / cpus;
        assert!((199 * MILLISECOND..=201 * MILLISECOND).contains(&exact), "{lab}: {exact}");
        // A busy host can hold the guest up between its alarm and its halt, so only some of the time is sure.
        for qemu in ["", "-icount auto"] {
            let slept = idle(&lab.observe("--until finish", qemu));
            assert!(slept > 20 * MILLISECOND, "{lab} {qemu}: {slept}");
        }
    }
}

#[test]
fn a_halt_that_has_not_ended_is_idle_time_too() {
    let report = Lab::new(&RISCV64, "spread", 1, "").observe("--from finish --seconds 1", "");
    assert!(idle(&report) > 100 * MILLISECOND && report.elapsed - idle(&report) < 10, "{:?}", report.rows);
}

#[test]
fn interrupts_that_stay_off_are_listed_as_not_ended() {
    for machine in MACHINES {
        let lab = Lab::new(machine, "mask_until_the_end", 1, "");
        let longest = lab.observe(EXACT, "").json["interrupts_off"][0].clone();
        assert!((3_000_001..3_000_040).contains(&longest["max"].as_i64().unwrap()), "{lab}: {longest}");
        assert!(
            longest["ended_in"].is_null() && longest["path"].to_string().contains("mask_until_the_end"),
            "{longest}"
        );
    }
}

#[test]
fn interrupts_that_are_off_from_reset_are_not_laid_to_a_function_that_restores_them() {
    for machine in MACHINES {
        let lab = Lab::new(machine, "print_while_masked", 1, "");
        let report = lab.observe(EXACT, "");
        let longest = |is_print: bool| {
            let all = report.json["interrupts_off"].as_array().unwrap().iter();
            let own = all.filter(|it| it["path"].to_string().contains("\"print\"") == is_print);
            own.map(|it| it["max"].as_i64().unwrap()).max().unwrap()
        };
        assert!(
            (100_000..101_000).contains(&longest(false)) && longest(true) < 40,
            "{lab}: {}",
            report.json["interrupts_off"]
        );
        assert_eq!(report.json["warnings"], serde_json::json!([]), "{lab}");
    }
}

#[test]
fn a_trap_gate_leaves_interrupts_on() {
    let report = Lab::new(&I386, "call_through_a_trap_gate", 1, "")
        .observe(&format!("{EXACT} --from call_through_a_trap_gate"), "");
    assert_eq!(report.row("work").own, 200_001);
    let longest = &report.json["interrupts_off"][0];
    assert!(longest["max"].as_i64().unwrap() < 40, "{longest}");
}

#[test]
fn a_rep_counts_once_for_each_repetition() {
    for flags in ["--until finish", EXACT] {
        let report = Lab::new(&I386, "repeat", 1, "").observe(flags, "");
        let own = ["fill", "fill_none", "fill_more", "copy", "compare"].map(|name| report.row(name).own);
        // Each has a `ret` too, and one with nothing to repeat counts once.
        assert_eq!(own, [1_000_001, 3, 70_002, 65_538, 501 + 101 + 101], "{flags}");
    }
}

#[test]
fn nothing_counts_after_the_power_is_off() {
    let lab = Lab::new(&RISCV64, "power_off", 1, "");
    for flags in ["", "--exact", "--exact"] {
        let report = lab.observe(flags, "");
        assert_eq!(report.row("work").own, 300_001);
        assert!(report.row("power_off").own < 20, "{flags}: {:?}", report.rows);
    }
}
