//! Firmware for 32-bit Arm, held to what it says of itself and to what its source must do.

#[path = "../support/mod.rs"]
mod support;

mod board;
mod example;

use board::{A15, Board, M0, M3, M4, M33, R5, Run};

/// That of both kinds of firmware: the rounds of the first, and five times as many of the second.
const ROUNDS: u64 = 20;

fn assert_cortex_m(board: &Board) {
    let run = Run::new(board, "cortex_m.c", "");
    // A handler is a root, whether it broke into a thread or a handler, or followed one.
    run.assert_calls("IRQ 5 > on_usual", ROUNDS);
    run.assert_calls("IRQ 5 > on_usual > pend", 2 * ROUNDS);
    run.assert_calls("IRQ 6 > on_urgent", ROUNDS);
    run.assert_calls("IRQ 7 > on_late", 2 * ROUNDS);
    run.assert_calls("IRQ 7 > on_late > pend", ROUNDS);
    run.assert_calls("IRQ 4 > on_patience", 1);
    run.assert_calls("SysTick > on_tick", run.said("ticks"));
    run.assert_calls("reset > run > pend", ROUNDS + 1);

    run.assert_calls("PendSV > change_threads > next_thread", 3 * (ROUNDS + 1));
    run.assert_calls("IRQ 3 > on_change", 3 * (ROUNDS + 1));
    run.assert_calls("first > yield", ROUNDS + 1);
    run.assert_calls("first > descend > leaf", ROUNDS);
    run.assert_calls("second > descend > yield", ROUNDS);
    assert_eq!(run.column("threads", "name"), ["first", "reset", "second"]);
    ["first", "second", "<handlers>"].into_iter().for_each(|stack| run.assert_painted(stack));

    assert_eq!(run.longest_with_interrupts_off("hold_all"), Some(300));
    assert_eq!(run.longest_with_interrupts_off("hold_some"), (board.cpu != M0.cpu).then_some(200));

    // Three of the timer's periods pass in `wfe`, and the laps that a board would sleep through are no work.
    let (polls, period) = (run.report.row("poll").calls, run.report.row("on_patience").own / 5);
    assert!((ROUNDS..=ROUNDS + 12).contains(&polls), "{polls} polls");
    let dozed = Run::observed(board, "cortex_m.c", "", &["--from", "execute"]).report.row("idle").own;
    assert!((period * 28 / 10..=period * 3).contains(&dozed), "{dozed} idle, with a period of {period}");
    // Three more pass in `wfi`, or six where QEMU skips too far.
    run.assert_calls("reset > run > sleep", 3);
    assert!(run.report.row("idle").own - dozed > period * 28 / 10);
}

#[test]
fn a_cortex_m0_has_its_handlers_threads_stacks_masks_and_sleep() {
    assert_cortex_m(&M0);
}

#[test]
fn so_has_an_m3() {
    assert_cortex_m(&M3);
}

#[test]
fn so_have_an_m4_and_an_m33_with_their_floating_point_frames() {
    assert_cortex_m(&M4);
    assert_cortex_m(&M33);
}

#[test]
fn calls_between_the_two_worlds_stay_on_one_path_though_both_are_interrupted() {
    let run = Run::new(&M33, "worlds.c", "-mfloat-abi=soft");
    run.assert_calls("reset > visit > client", 2000);
    run.assert_calls("reset > visit > client > gateway > service > leaf", 10_000);
    assert_eq!(run.report.row("gateway").own, 2 * 10_000);
    assert!(run.said("ticks") > 50 && run.said("other ticks") > 50);
    run.assert_calls("SysTick > on_tick", run.said("ticks"));
    run.assert_calls("SysTick > on_other_tick", run.said("other ticks"));
    assert_eq!(run.column("threads", "count"), ["1"]);
    run.assert_painted("reset");
}

#[test]
fn cortex_a_and_r_have_their_conditional_calls_veneers_and_modes_in_both_kinds_of_code() {
    for (board, code) in [(&A15, "-marm"), (&A15, "-mthumb"), (&R5, "-marm"), (&R5, "-mthumb")] {
        let run = Run::new(board, "cortex_a.c", code);
        for (path, calls) in [("", 100), (" > odd", 50), (" > even", 50), (" > choose_again", 50)] {
            run.assert_calls(&format!("reset > run > work > choose{path}"), calls);
        }
        run.assert_calls("reset > run > work > choose > choose_again > third", 25);
        run.assert_calls("reset > run > work > choose > choose_again > last", 25);
        run.assert_calls("reset > run > work > far", 100);
        // An instruction whose condition fails counts too.
        assert_eq!((run.report.row("choose").own, run.report.row("choose_again").own), (50 * (6 + 12), 25 * (8 + 15)));
        run.assert_calls("trap to vectors+0x8 (system call) > vectors > call_stub > on_call", 100);
        run.assert_calls("trap to vectors+0x4 (undefined instruction) > vectors > undefined_stub > on_undefined", 100);
        ["reset", "<handlers>"].into_iter().for_each(|stack| run.assert_painted(stack));
        assert_eq!(run.longest_with_interrupts_off("hold_all"), Some(300));
    }
}

#[test]
fn a_qemu_that_hides_the_other_modes_registers_is_refused_for_cortex_a_and_not_for_cortex_m() {
    let hide = "sed s/vmstate_arm_cpu/vmstate_arm_xxx/ /usr/bin/qemu-system-arm >qemu-system-arm; chmod +x qemu-*";
    let [cortex_a, cortex_m] = [(A15, "cortex_a.c"), (M0, "cortex_m.c")].map(|(board, source)| {
        let (scratch, mut observe) = board.build(source, "");
        support::succeed(std::process::Command::new("sh").args(["-ec", hide]).current_dir(scratch.folder()));
        let output = observe.args(["--exact", "--"]).args(format!("./{}", board.qemu()).split(' ')).output().unwrap();
        (output.status.success(), scratch.path("gmon.out").exists(), support::text(&output.stderr))
    });
    assert!(!cortex_a.0 && !cortex_a.1 && cortex_a.2.contains("use a QEMU that was not stripped"), "{cortex_a:?}");
    assert!(cortex_m.0 && cortex_m.1, "{cortex_m:?}");
}

#[test]
fn every_report_reads_thumb_code_with_its_lines_and_inlined_functions() {
    let run = Run::observed(&M3, "cortex_m.c", "", &["--trace"]);
    let formats = "text tree source folded callgrind html chrome replay latency stacks";
    for format in formats.split(' ') {
        assert!(run.gprof4(&["--format", format]).contains("on_urgent"), "{format}");
    }
    for format in ["gnu", "pprof", "svg", "threads", "waits", "interrupts-off"] {
        run.gprof4(&["--format", format, "-o", "report"]);
    }
    let source = run.gprof4(&["-Aon_tick"]);
    let line = source.lines().find(|line| line.contains("ticks++")).expect("the handler's line");
    assert!(line.split_whitespace().any(|word| word == run.report.row("on_tick").own.to_string()), "{source}");
    // Each of its nine uses sets two registers, of which one takes two instructions at most, and traps.
    let inlined = support::Report::parse(&run.gprof4(&["--format", "json", "--inlined"]));
    assert!((9..=36).contains(&inlined.row("host").own), "{:?}", inlined.row("host"));
    inlined.assert_conserved();
}
