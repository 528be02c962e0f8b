//! What kernels do that the small one under QEMU does not.

use crate::script::*;
use guprof_qemu::stream::{CLOCK, CPU, CUT, LOADED, PUSHED, SLEEP};

#[test]
fn a_jump_back_to_a_functions_first_byte_is_no_call() {
    let mut script = Script::new("main f");
    script.call("main", "f", 0x9000).jump("f", "f").jump("f", "f").jump("f", "f");
    script.expect(&[("main", 1, 1), ("main f", 1, 3)], 0);
}

#[test]
fn a_cold_part_gives_the_path_back_to_its_function() {
    let mut script = Script::new("main f f.cold g");
    script.call("main", "f", 0x9000).jump("f", "f.cold+8").jump("f.cold+8", "f+20").call("f+20", "g", 0x8ff0);
    script.ret("g", 0x8ff0).ret("f+25", 0x9000).run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 3), ("main f >f.cold", 0, 1), ("main f g", 1, 1)], 0);
}

#[test]
fn a_block_that_runs_into_the_next_function_is_shared_even_when_it_is_cut_short() {
    let mut script = Script::new("main next handler");
    for unbegun in [1, 3] {
        script.jump("main", "main+253").run("main+253", &[LOAD, NOP, LOAD, NOP]).send(CUT, unbegun);
        script.run("handler", &[JMP_RAX]);
    }
    let report = script.report();
    let functions = report.functions(&report.profile.cpus[0]);
    assert_eq!((functions["main"].1, functions["next"]), (2 + 2 + 1, (1, 1)));
}

#[test]
fn an_instruction_that_qemu_starts_again_counts_once() {
    let mut script = Script::new("main");
    script.run("main", &[NOP, LOAD, NOP]).send(CUT, 1).run("main+1", &[LOAD]).run("main+3", &[NOP]);
    script.expect(&[("main", 1, 3)], 0);
}

#[test]
fn calls_that_fill_the_return_predictor_are_no_frames() {
    let mut script = Script::new("main f");
    script.call("main", "f", 0x9000).call("f", "f+6", 0x8ff8).call("f+6", "f+12", 0x8ff0).ret("f+12", 0x9000);
    script.run("main+5", &[NOP]).expect(&[("main", 1, 2), ("main f", 1, 3)], 0);
}

#[test]
fn an_iret_that_only_serialises_does_not_end_the_trap() {
    let mut script = Script::new("main handler");
    script.run("main", &[NOP]).run("handler", &[PUSH, IRET]).send(LOADED, 0x8f00).iret("handler+3", 0x8fd0);
    script.run("main+1", &[NOP]).expect(&[("main", 1, 2), ("trap", 1, 0), ("trap handler", 1, 3)], 0);
}

#[test]
fn the_first_trap_through_an_entry_is_seen_even_just_after_a_return() {
    let mut script = Script::new("main f handler");
    script.call("main", "f", 0x9000).ret("f", 0x9000).iret("handler", 0x8fd0).run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 1), ("trap", 1, 0), ("trap handler", 1, 1)], 0);
}

#[test]
fn a_first_trap_that_passed_for_a_callee_is_counted_as_lost_and_not_mistaken_again() {
    let mut script = Script::new("main f handler");
    for _ in 0..2 {
        script.run("main", &[CALL_RAX]).send(PUSHED, 0x9000).iret("handler", 0x8fd8).ret("f", 0x9000);
        script.jump("main+2", "main");
    }
    let paths = [("main", 1, 4), ("main f", 2, 2), ("main handler", 1, 1), ("trap", 1, 0), ("trap handler", 1, 1)];
    script.expect(&paths, 1);
}

#[test]
fn a_fault_that_is_sent_to_a_fixup_keeps_its_callers() {
    let mut script = Script::new("main copy handler");
    script.call("main", "copy", 0x9000).run("copy", &[LOAD, NOP]).send(CUT, 1).iret("handler", 0x8fd0);
    script.ret("copy+40", 0x9000).run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main copy", 1, 2), ("trap", 1, 0), ("trap handler", 1, 1)], 0);
}

#[test]
fn a_call_that_a_breakpoints_handler_makes_is_no_thread() {
    let mut script = Script::new("main f handler");
    script.run("main", &[&[0xcc]]).call("handler", "f", 0x8f00).ret("f", 0x8f00).iret("handler+5", 0x8fc0);
    script.ret("f", 0x9000).run("main+5", &[NOP]);
    let paths = [("main", 1, 2), ("main f", 1, 1), ("trap", 1, 0), ("trap handler", 1, 2), ("trap handler f", 1, 1)];
    script.expect(&paths, 0);
}

#[test]
fn a_fault_on_the_first_instruction_of_user_mode_is_no_thread() {
    let mut script = Script::new("main page_fault");
    script
        .iret("main", 0x9000)
        .run("page_fault", &[&[0xfc], NOP])
        .iret("page_fault+2", 0x9000)
        .run_other(0x40_0000, &[NOP]);
    script.expect(&[("main", 1, 1), ("trap", 1, 0), ("trap page_fault", 1, 3), ("user", 0, 1)], 0);
}

#[test]
fn a_longjmp_through_a_register_goes_back_to_its_function() {
    let mut script = Script::new("main f g longjmp");
    script.call("main", "f", 0x9000).call("f", "g", 0x8f00).call("g", "longjmp", 0x8e00);
    script.run("longjmp", &[SET_STACK, JMP_RAX]).ret("f+30", 0x9000).run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 2), ("main f g", 1, 1), ("main f g longjmp", 1, 2)], 0);
}

#[test]
fn a_return_to_nowhere_is_counted_and_keeps_the_self_counts() {
    let mut script = Script::new("main f g h");
    script.call("main", "f", 0x9000).ret("f", 0x5_0000).call("g+9", "h", 0x4_fff0).ret("h", 0x4_fff0);
    script.expect(&[("main", 1, 1), ("main f", 1, 1), ("top ~g", 0, 1), ("top ~g h", 1, 1)], 1);
}

#[test]
fn threads_that_a_handler_swaps_within_one_frame_keep_their_paths() {
    let mut script = Script::new("main second wait handler swap leaf");
    // Both wait at the same instruction, and the handler always leaves from a stack of its own.
    let tick = |script: &mut Script| {
        script.run("wait", &[NOP]).call("handler", "swap", 0x7_0000).ret("swap", 0x7_0000).iret("handler+5", 0x7_0080);
    };
    tick(script.call("main", "wait", 0x9000));
    tick(script.call("second", "wait", 0x5_0000));
    script.ret("wait+1", 0x9000).call("main+5", "leaf", 0x9000).ret("leaf", 0x9000);
    script.run("main+10", &[NOP]).call("handler", "swap", 0x7_0000).ret("swap", 0x7_0000).iret("handler+5", 0x7_0080);
    script.ret("wait+1", 0x5_0000).call("second+5", "leaf", 0x5_0000).ret("leaf", 0x5_0000);
    let report = script.report();
    assert_eq!(report.calls_of("leaf"), [("main leaf".into(), 1), ("second leaf".into(), 1)]);
    // Which of them the second tick went back to could not be told until it returned.
    assert_eq!(report.lost_paths(), 1);
}

#[test]
fn code_that_the_kernel_calls_outside_its_file_stays_on_the_path() {
    let mut script = Script::new("main callback");
    script.run("main", &[CALL_RAX]).send(PUSHED, 0x9000).run_other(0x7000_0000, &[NOP, CALL_RAX]).send(PUSHED, 0x8f00);
    script.ret("callback", 0x8f00).run_other(0x7000_0003, &[RET]).send(LOADED, 0x9000).run("main+2", &[NOP]);
    script.expect(&[("main", 1, 2), ("main ?", 1, 3), ("main ? callback", 1, 1)], 0);
}

#[test]
fn firmware_that_breaks_into_the_kernel_or_user_mode_is_a_row_of_its_own() {
    const RSM: &[u8] = &[0x0f, 0xaa];
    let mut script = Script::new("main");
    script.run("main", &[NOP]).run_other(0xa_8000, &[NOP, RSM]).iret("main+1", 0x9000).run_other(0x40_0000, &[NOP; 5]);
    script.run_other(0xa_8000, &[NOP, RSM]).run_other(0x40_0005, &[NOP; 2]);
    script.expect(&[("main", 1, 2), ("firmware", 0, 4), ("user", 0, 7)], 0);
}

#[test]
fn a_halted_cpu_is_idle_while_another_runs_and_while_none_does() {
    let mut script = Script::new("main");
    script.run("main", &[HLT]).send(CPU, 1).run("main+8", &[NOP; 9]).send(SLEEP, 5000).run("main+17", &[HLT]);
    script.send(CLOCK, 6001).send(CPU, 0).run("main+1", &[NOP]);
    let elapsed: Vec<_> = script.report().profile.cpus.iter().map(|cpu| cpu.totals.elapsed).collect();
    assert_eq!(elapsed, [2 + 10 + 1000, 10 + 1000 + 1]);
    assert_eq!(script.report().paths()["idle"], (2, 1010 + 1001));
}
