//! What kernels do that the small one under QEMU does not.

use crate::script::*;
use guprof_qemu::stream::{CLOCK, CPU, CUT, SLEEP};

#[test]
fn a_jump_back_to_a_functions_first_byte_is_no_call() {
    let mut script = Script::new("main f");
    script.call("main", "f").jump("f", "f").jump("f", "f").jump("f", "f");
    script.expect(&[("main", 1, 1), ("main f", 1, 3)], 0);
}

#[test]
fn a_cold_part_gives_the_path_back_to_its_function() {
    let mut script = Script::new("main f f.cold g");
    script.call("main", "f").jump("f", "f.cold+8").jump("f.cold+8", "f+20").call("f+20", "g");
    script.ret("g").ret("f+25").run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 3), ("main f >f.cold", 0, 1), ("main f g", 1, 1)], 0);
}

#[test]
fn a_block_that_runs_into_the_next_function_is_shared_even_when_it_is_cut_short() {
    let mut script = Script::new("main next handler");
    for unbegun in [1, 3] {
        script.jump("main", "main+253").run("main+253", &[LOAD, NOP, LOAD, NOP]).send(CUT, unbegun);
        script.trap().run("handler", &[JMP_RAX]);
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
    script.call("main", "f").call("f", "f+6").call("f+6", "f+12").run("f+12", &[&[0x48, 0x83, 0xc4, 16], RET]);
    script.run("main+5", &[NOP]).expect(&[("main", 1, 2), ("main f", 1, 4)], 0);
}

#[test]
fn an_iret_that_only_serialises_does_not_end_the_trap() {
    let mut script = Script::new("main handler");
    script.run("main", &[NOP]).trap().run("handler", &[NOP, IRET]).stack(0x9000 - 40).iret("handler+3");
    script.run("main+1", &[NOP]).expect(&[("main", 1, 2), ("trap", 1, 0), ("trap handler", 1, 3)], 0);
}

#[test]
fn the_first_trap_through_an_entry_is_seen_even_just_after_a_return() {
    let mut script = Script::new("main f handler");
    script.call("main", "f").ret("f").trap().iret("handler").run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 1), ("trap", 1, 0), ("trap handler", 1, 1)], 0);
}

#[test]
fn a_trap_just_after_a_call_through_a_register_is_not_the_callee() {
    let mut script = Script::new("main f handler");
    for _ in 0..2 {
        script.run("main", &[CALL_RAX]).trap().iret("handler").ret("f").jump("main+2", "main");
    }
    script.expect(&[("main", 1, 4), ("main f", 2, 2), ("trap", 2, 0), ("trap handler", 2, 2)], 0);
}

#[test]
fn a_fault_that_is_sent_to_a_fixup_keeps_its_callers() {
    let mut script = Script::new("main copy handler");
    script.call("main", "copy").run("copy", &[LOAD, NOP]).send(CUT, 1).trap().iret("handler");
    script.ret("copy+40").run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main copy", 1, 2), ("trap", 1, 0), ("trap handler", 1, 1)], 0);
}

#[test]
fn a_call_that_a_breakpoints_handler_makes_is_no_thread() {
    let mut script = Script::new("main f handler");
    script.run("main", &[&[0xcc]]).trap().call("handler", "f").ret("f").iret_to("handler+5", 0x9000 - 8);
    script.ret("f").run("main+5", &[NOP]);
    let paths = [("main", 1, 2), ("main f", 1, 1), ("trap", 1, 0), ("trap handler", 1, 2), ("trap handler f", 1, 1)];
    script.expect(&paths, 0);
}

#[test]
fn a_fault_on_the_first_instruction_of_user_mode_is_no_thread() {
    let mut script = Script::new("main page_fault");
    script.iret_to("main", 0x7f_0000).trap().stack(0x9000 - 40).run("page_fault", &[&[0xfc], NOP]);
    script.iret_to("page_fault+2", 0x7f_0000).run_user(0x40_0000, &[NOP]);
    script.expect(&[("main", 1, 1), ("trap", 1, 0), ("trap page_fault", 1, 3), ("user", 0, 1)], 0);
}

#[test]
fn a_longjmp_through_a_register_goes_back_to_its_function() {
    let mut script = Script::new("main f g longjmp");
    script.call("main", "f").call("f", "g").call("g", "longjmp");
    script.run("longjmp", &[SET_STACK, JMP_RAX]).stack(0x9000 - 8).ret("f+30").run("main+5", &[NOP]);
    script.expect(&[("main", 1, 2), ("main f", 1, 2), ("main f g", 1, 1), ("main f g longjmp", 1, 2)], 0);
}

#[test]
fn a_return_to_nowhere_is_counted_and_keeps_the_self_counts() {
    let mut script = Script::new("main f g h");
    // It returns to after a call in `g`, on a stack that no frame is on.
    script.call("main", "g").jump("g", "g+4").call("g+4", "h").ret("h").ret("g+9").call("main+5", "f");
    script.call("f", "h").ret("h").run("f+5", &[SET_STACK, RET]).stack(0x5_0000).ret("g+9");
    let report = script.report();
    assert_eq!((report.paths()["~g"], report.lost_paths()), ((0, 1), 1));
}

#[test]
fn threads_that_a_handler_swaps_within_one_frame_keep_their_paths() {
    let mut script = Script::new("main second wait handler swap leaf");
    // Both wait at the same instruction, and the handler always leaves from a stack of its own.
    let tick = |script: &mut Script, from, to| {
        script.run(from, &[NOP]).trap().stack(0x7_0000).call("handler", "swap").ret("swap").iret_to("handler+5", to);
    };
    tick(script.call("main", "wait"), "wait", 0x5_0000);
    tick(script.call("second", "wait"), "wait", 0x9000 - 8);
    tick(script.ret("wait+1").call("main+5", "leaf").ret("leaf"), "main+10", 0x5_0000 - 8);
    script.ret("wait+1").call("second+5", "leaf").ret("leaf");
    let report = script.report();
    assert_eq!(report.calls_of("leaf"), [("main leaf".into(), 1), ("second leaf".into(), 1)]);
    assert_eq!(report.lost_paths(), 0);
}

#[test]
fn code_that_the_kernel_calls_outside_its_file_stays_on_the_path() {
    let mut script = Script::new("main callback");
    script.run("main", &[CALL_RAX]).run_other(0x7000_0000, &[NOP, CALL_RAX]);
    script.ret("callback").run_other(0x7000_0003, &[RET]).run("main+2", &[NOP]);
    script.expect(&[("main", 1, 2), ("main ?", 1, 3), ("main ? callback", 1, 1)], 0);
}

#[test]
fn firmware_that_breaks_into_the_kernel_or_user_mode_is_a_row_of_its_own() {
    const RSM: &[u8] = &[0x0f, 0xaa];
    let mut script = Script::new("main");
    script.run_other(0xa_8010, &[JMP_RAX]).run("main", &[NOP]).run_other(0xa_8000, &[NOP, RSM]);
    script
        .iret("main+1")
        .run_user(0x40_0000, &[NOP; 5])
        .run_other(0xa_8000, &[NOP, RSM])
        .run_user(0x40_0005, &[NOP; 2]);
    script.expect(&[("before", 0, 1), ("main", 1, 2), ("firmware", 0, 4), ("user", 0, 7)], 0);
}

#[test]
fn a_halted_cpu_is_idle_while_another_runs_and_while_none_does() {
    let mut script = Script::new("main");
    script.run("main", &[HLT]).send(CPU, 1).run("main+8", &[NOP; 9]).run("main+17", &[HLT]).send(SLEEP, 5000);
    script.send(CLOCK, 6000).send(CPU, 0).run("main+1", &[NOP]);
    let elapsed: Vec<_> = script.report().profile.cpus.iter().map(|cpu| cpu.totals.elapsed).collect();
    assert_eq!(elapsed, [10 + 1000 + 1; 2]);
    assert_eq!(script.report().paths()["idle"], (2, 1009 + 1001));
}

#[test]
fn a_handler_whose_helper_returns_on_another_stack_leaves_its_thread_whole() {
    let mut script = Script::new("main f g handler save");
    script.call("main", "f").call("f", "g").run("g", &[NOP]).trap().call("handler", "save");
    script.run("save", &[SET_STACK, RET]).stack(0x5_0000).run("handler+5", &[SET_STACK]).stack(0x9000 - 56);
    script.iret("handler+8").ret("g+1").ret("f+5").run("main+5", &[NOP]);
    let traps = [("trap", 1, 0), ("trap handler", 1, 3), ("trap handler save", 1, 2)];
    script.expect(&[[("main", 1, 2), ("main f", 1, 2), ("main f g", 1, 2)], traps].concat(), 0);
    assert_eq!(script.report().threads()["main"].0, 1);
}

#[test]
fn a_scheduler_that_begins_anew_on_its_own_stack_is_one_thread() {
    let mut script = Script::new("main suspend schedule");
    for _ in 0..3 {
        script.call("main", "suspend").run("suspend", &[SET_STACK, JMP_RAX]).stack(0x5_0000);
        script.run("schedule", &[SET_STACK, RET]).stack(0x9000).jump("main+5", "main");
    }
    script.expect(&[("main", 1, 6), ("main suspend", 3, 6), ("schedule", 3, 6)], 0);
    assert_eq!(script.report().threads()["schedule"].0, 1);
}

#[test]
fn a_retpoline_passes_each_call_on_to_its_own_callee() {
    const REPLACE_RETURN: &[u8] = &[0x48, 0x89, 0x04, 0x24];
    let mut script = Script::new("main __x86_indirect_thunk f g");
    for callee in ["f", "g", "f", "f", "g", "f"] {
        script.call("main", "__x86_indirect_thunk").call("__x86_indirect_thunk", "__x86_indirect_thunk+12");
        script.run("__x86_indirect_thunk+12", &[REPLACE_RETURN, RET]).ret(callee).jump("main+5", "main");
    }
    script.expect(&[("main", 1, 12), ("main __x86_indirect_thunk", 6, 18), ("main f", 4, 4), ("main g", 2, 2)], 0);
}

#[test]
fn a_block_that_is_cut_each_time_counts_what_began_whether_or_not_a_trap_follows() {
    let mut script = Script::new("main handler");
    for is_trapped in [false, false, false, true, false] {
        script.run("main", &[LOAD, NOP]).send(CUT, 1);
        if is_trapped {
            script.trap().iret("handler");
        }
        script.jump("main+2", "main");
    }
    let report = script.report();
    assert_eq!((report.paths()["main"], report.paths().len(), report.lost_paths()), ((1, 10), 3, 0));
}
