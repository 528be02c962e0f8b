//! Kernels that do what real ones do behind the profiler's back. Each needs the C library built.

use crate::kernels::{CLANG, GCC, Run, take_dump};
use crate::support::fail;

mod long {
    use super::*;

    #[test]
    fn text_that_has_become_data_is_never_written_to() {
        for compiler in [GCC, CLANG] {
            let report = Run::new("reused_text.c", compiler, 1, &[]).report();
            assert_eq!(["early_leaf", "step"].map(|name| report.row(name).calls), [2, 7]);
        }
    }

    #[test]
    fn text_that_was_given_up_is_not_even_read() {
        for linker in ["LD=ld", "LD=ld.lld-14"] {
            let linker = format!("{linker} --section-start=startup=0x1ff000");
            let run = Run::new("unmapped_text.c", &[&linker], 1, &[]);
            assert_eq!(["early", "step"].map(|name| run.report().row(name).calls), [1, 1]);
            run.assert_said("more than 16 separate ranges");
        }
    }

    #[test]
    fn a_detached_cpu_holds_up_no_start_and_keeps_its_data() {
        let report = Run::new("offline_cpu.c", GCC, 2, &[]).report();
        report.assert_conserved();
        assert_eq!(report.row("step").calls, 2);
    }

    #[test]
    fn cpus_that_the_kernel_found_it_lacks_cause_no_warning() {
        for (found, warns) in [(1, false), (2, true)] {
            let report = Run::new("polling.c", &[&format!("OPTIMISE=-O2 -DCPUS={found}")], 1, &[]).report();
            assert_eq!(report.json["warnings"].to_string().contains("attached"), warns, "{}", report.json["warnings"]);
        }
    }

    #[test]
    fn serve_and_its_console_are_overhead_and_never_work() {
        let report = Run::new("polling.c", &["OPTIMISE=-O2 -DCPUS=1"], 1, &[]).report();
        report.assert_conserved();
        assert!(report.named("read_slowly").is_empty() && report.overhead > 100 * 20_000, "{}", report.overhead);
        let work: i64 = report.rows.iter().map(|row| row.own).sum();
        assert!(report.row("step").calls == 100 && work < 100 * 60, "{work}");
    }

    #[test]
    fn an_nmi_with_no_stub_waits_until_the_patching_is_over() {
        Run::new("unwrapped_nmi.c", GCC, 2, &[]);
    }

    #[test]
    fn a_rescue_leaves_the_profiler_with_the_cpu_that_holds_it() {
        let run = Run::new("contested_rescue.c", GCC, 2, &[]);
        run.assert_said("another kgmon is at work");
        assert_eq!(run.report().row("step").calls, 1);
    }

    #[test]
    fn the_8254_keeps_time_after_the_kernel_has_used_channel_2() {
        let seconds = Run::new("speaker.c", GCC, 1, &[]).report().row("ten_milliseconds").own as f64 / 1_193_182.0;
        assert!((0.0199..0.0201).contains(&seconds), "{seconds}");
    }

    #[test]
    fn a_trigger_is_refused_where_nothing_tells_the_rate() {
        let run = Run::new("no_8254.c", &["OPTIMISE=-O2 -DTSC_HZ=0"], 1, &["-machine", "pit=off"]);
        run.assert_said("8254 does not count");
        run.assert_said("call guprof_set_tsc_hz");
    }

    #[test]
    fn a_stated_rate_serves_a_machine_without_an_8254() {
        let run = Run::new("no_8254.c", &["OPTIMISE=-O2 -DTSC_HZ=1234000000"], 1, &["-machine", "pit=off"]);
        run.assert_said("8254 does not count; use --clock tsc\nno failure");
        assert_eq!(run.report().row("step").calls, 1);
        let dump = guprof_tools::sources::kgmon::from_log(&run.scratch.path("log"), None).unwrap();
        assert_eq!(guprof::profile::Profile::decode(&dump).unwrap().header.ticks_per_second, 1_234_000_000);
    }

    #[test]
    fn the_host_words_a_failure_that_the_kernel_ignored() {
        let run = Run::new("little_memory.c", GCC, 1, &[]);
        assert!(!run.printed.contains("memory"), "{}", run.printed);
        let complaint = fail(&mut take_dump(&run.scratch, &run.kernel, &run.printed));
        assert!(complaint.contains("too little memory; give guprof_init at least"), "{complaint}");
    }
}
