//! `examples/c`, with gcc's nops and clang's sleds.

use crate::reading::{FIB_20_CALLS, paths_to};
use crate::support::{Report, Scratch, Truth, c_library, fail, succeed, text};
use crate::{copy_example, kept, replacing, traces_of_guprof, unchanged, warnings};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const CLANG: [&str; 2] = ["CC=clang-14", "LD=ld.lld-14"];

pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    c_library(&kept("capi"));
    kept("capi")
});

fn built(scratch: &Scratch, settings: &[&str], edit: impl Fn(&str, String) -> String) -> PathBuf {
    copy_example("c", &scratch.path("c"), &edit);
    let mut make = Command::new("make");
    succeed(make.current_dir(scratch.path("c")).arg(format!("CAPI={}", LIBRARY.display())).args(settings));
    scratch.path("c/target/kernel")
}

fn profile(scratch: &Scratch, kernel: &Path, flags: &[&str]) -> Report {
    succeed(scratch.recorder(kernel).args(flags));
    scratch.report_on(kernel, &[])
}

fn assert_exact(settings: &[&str]) {
    let scratch = Scratch::new();
    let kernel = built(&scratch, settings, unchanged);
    succeed(scratch.tool("cargo-guprof").arg("doctor").arg(&kernel));
    let mut truth = Truth::record(&scratch, &kernel, &[]);
    let report = scratch.report_on(&kernel, &[]);
    truth.discount("wait_for_interrupt", report.row("idle").calls as i64);
    let call_code_with_no_sleds = ["yield", "second_thread", "kernel_main", "dump_profile", "on_timer"];
    assert!(truth.assert_matches(&report, &call_code_with_no_sleds) > 10);
    let calls =
        ["fib", "store", "odd_bits", "look_up", "look_up:miss", "count_down"].map(|name| report.row(name).calls);
    assert_eq!(calls, [FIB_20_CALLS, 150, 100, 100, 10, 1]);
    assert_eq!(report.row("odd_bits").own, 400);
    assert_eq!(report.arc("store_if_even", "store").unwrap()["calls"], 50);
    assert_eq!(paths_to(&report, "look_up"), [("second_thread > look_up".into(), 100)]);
    assert_eq!(warnings(&report), "");
}

mod long {
    use super::*;
    use guprof::dump::DoubtKind;
    use guprof_tools::files::store::{Companion, load_companion};

    #[test]
    fn gcc_equals_the_instruction_log() {
        assert_exact(&[]);
        assert_exact(&["OPTIMISE=-O0"]);
    }

    #[test]
    fn clang_equals_the_instruction_log() {
        assert_exact(&CLANG);
    }

    #[test]
    fn clangs_conditional_tail_calls_equal_the_instruction_log() {
        assert_exact(&[CLANG[0], CLANG[1], "OPTIMISE=-Os"]);
    }

    #[test]
    fn two_cpus_are_both_counted() {
        let scratch = Scratch::new();
        let report = profile(&scratch, &built(&scratch, &[], unchanged), &["--cpus", "2"]);
        report.assert_conserved();
        assert_eq!(report.row("fib").calls, 2 * FIB_20_CALLS);
    }

    #[test]
    fn a_kernel_with_no_shell_serves_kgmon() {
        let scratch = Scratch::new();
        let kernel = built(&scratch, &["SERVE=1"], unchanged);
        for mode in [&["--trace"][..], &["--low"], &["--clock", "8254"]] {
            let report = profile(&scratch, &kernel, &[&["--seconds", "1"], mode].concat());
            assert!(report.row("fib").calls > 0 && report.elapsed > 0, "{mode:?}");
            // Hooks that read a clock can cost so much more than `fib` does that its own time is lost in their noise.
            assert!(report.row("fib").own > 0 || mode != ["--low"]);
            report.assert_conserved();
        }
    }

    #[test]
    fn each_missing_step_is_told() {
        let without = |file, step, instead, flags: &[&str]| {
            let scratch = Scratch::new();
            let kernel = built(&scratch, &[], |name, text| match name {
                // A run too short for a tick gives no reason to expect interrupts.
                "work.c" if file == "entry.S" => replacing(name, "ticks + 2", "ticks + 500")(name, text),
                _ => replacing(file, step, instead)(name, text),
            });
            profile(&scratch, &kernel, flags)
        };
        let report = without("entry.S", "    guprof_interrupt_", "    // ", &["--exact"]);
        assert_eq!(report.row("fib").calls, FIB_20_CALLS);
        assert!(warnings(&report).contains("announced no interrupts"));

        let report = without("work.c", "GUPROF_SWITCH(", "(void)(from), (void)(to); //", &["--exact"]);
        assert_eq!((report.row("look_up").calls, report.row("odd_bits").own), (100, 400));
        assert!(warnings(&report).contains("resynchronised"));

        let report = without("main.c", "guprof_attach_cpu(1);", "", &["--cpus", "2"]);
        assert!(report.row("fib").calls == FIB_20_CALLS && warnings(&report).contains("than were attached"));
    }

    #[test]
    fn a_cpu_that_the_profiler_was_not_told_of_is_noticed() {
        // The first CPU waits outside the slow path. While it is in there, every hook gives up, the other CPU's too.
        let waiting = r#"__asm__ volatile("cli"); second_cpu_may_work = true; while (!second_cpu_is_done) {} __asm__ volatile("sti");"#;
        let scratch = Scratch::new();
        let kernel = built(&scratch, &[], |file, text| {
            let text = replacing("main.c", ".cpus = cpus", ".cpus = 0 * cpus")(file, text);
            replacing("main.c", "second_cpu_may_work = true;", waiting)(file, text)
        });
        let output = scratch.recorder(&kernel).args(["--cpus", "2"]).output().unwrap();
        assert!(text(&output.stderr).contains("covers 1 of the machine's 2 CPUs"), "{output:?}");
        assert!(warnings(&scratch.report_on(&kernel, &[])).contains("set up for one CPU"));
        let path = scratch.path("gmon.out");
        let Ok(Companion::Found(saved)) = load_companion(&path, &std::fs::read(&path).unwrap()) else { panic!() };
        assert!(saved.doubts.iter().any(|(doubt, _)| (doubt.kind, doubt.count) == (DoubtKind::MissingCpus, 1)));
    }

    #[test]
    fn a_kernel_with_no_sleds_is_told_the_remedy() {
        let (scratch, include) = (Scratch::new(), format!("GUPROF_CFLAGS=-I{}/include", LIBRARY.display()));
        let complaint = fail(&mut scratch.recorder(&built(&scratch, &[&include], unchanged)));
        assert!(complaint.contains("no sleds"), "{complaint}");
    }

    #[test]
    fn guprof_off_leaves_nothing() {
        let scratch = Scratch::new();
        assert_eq!(traces_of_guprof(&built(&scratch, &["GUPROF=off"], unchanged)), [] as [String; 0]);
    }

    #[test]
    fn a_cpu_that_starts_during_a_recording_runs_the_hooks_harmlessly_and_then_joins() {
        let scratch = Scratch::new();
        let early = replacing("main.c", "    set_timer_rate(0);", "    set_timer_rate(0); check(guprof_start(NULL));");
        let report = profile(&scratch, &built(&scratch, &[], early), &["--cpus", "2"]);
        report.assert_conserved();
        // The second CPU calls this too, while its word is still zero.
        assert_eq!(report.named("start_interrupts").iter().map(|row| row.calls).sum::<u64>(), 0);
        assert_eq!(report.row("fib").calls, 2 * FIB_20_CALLS);
    }

    #[test]
    fn the_8254_may_wrap_many_times_with_interrupts_off() {
        let scratch = Scratch::new();
        // 300 ms under --exact, where the 8254 wraps every 55.
        let long = r#"void store(unsigned n) { if (n == 98) __asm__ volatile("cli; mov $150000000, %%ecx; 1: dec %%ecx; jnz 1b; sti" ::: "rcx");"#;
        let kernel = built(&scratch, &[], |file, text| {
            let text = replacing("work.c", "void store(unsigned n) {", long)(file, text);
            let text = replacing("work.c", "odd_bits(n) + n", "odd_bits(n) + 1000")(file, text);
            replacing("main.c", "guprof_start(NULL)", "guprof_start(&(struct guprof_options){.use_8254 = true})")(
                file, text,
            )
        });
        let report = profile(&scratch, &kernel, &["--exact"]);
        let seconds = report.row("store").own as f64 / 1_193_182.0;
        assert!((0.299..0.301).contains(&seconds), "{seconds}");
    }

    #[test]
    fn hooks_under_a_storm_of_interrupts_use_less_than_2_kib_of_stack() {
        let scratch = Scratch::new();
        let measure = r#"size_t low = 0; while (!stack[low]) low++;
        print(STACK_BYTES - 8 * low < 2048 ? "stack ok " : "stack deep "); print("work done"#;
        let kernel = built(&scratch, &[], |file, text| {
            let text = replacing("work.c", r#"print("work done"#, measure)(file, text);
            let text = replacing("work.c", "ROUNDS 100", "ROUNDS 20000")(file, text);
            replacing("machine.c", "DEFAULT_HZ 5000", "DEFAULT_HZ 99991")(file, text)
        });
        let printed = succeed(scratch.recorder(&kernel).arg("--exact"));
        assert!(printed.contains("stack ok"), "{printed}");
        assert!(scratch.report_on(&kernel, &[]).row("interrupt 32").calls > 1000);
    }
}
