//! Release 0.1.0 beside today's: its examples with our library, and its library with our tools.

use crate::kernels::{C_LIBRARY, CLANG, GCC, c_library, cargo_build, kept, make, rust_example, unpack_release};
use crate::support::{Booted, Report, Scratch, fail, succeed};
use guprof::profile::Profile;
use guprof_qemu::Machine;
use guprof_tools::sources::kgmon::{from_core, from_log};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const FIB_20_CALLS: u64 = 21_891;

static RELEASED_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    unpack_release(&kept("release"), &[]);
    c_library(&kept("release"), "released-capi")
});

fn c_example(scratch: &Scratch, library: &Path, settings: &[&str]) -> PathBuf {
    unpack_release(scratch.folder(), &["examples/c"]);
    make(scratch, library, settings)
}

fn recorded(scratch: &Scratch, kernel: &Path) -> Report {
    succeed(scratch.recorder(kernel).arg("--exact"));
    let report = scratch.report_on(kernel, &[]);
    report.assert_conserved();
    report
}

/// The released C example with the released library, once it has done its work and serves kgmon.
fn serving(scratch: &Scratch) -> Booted {
    let mut machine = Machine::new(c_example(scratch, &RELEASED_LIBRARY, &["SERVE=1"]));
    machine.extra = vec!["-m".into(), "16".into()];
    let mut booted = Booted::machine(&machine);
    booted.read_until("@E");
    booted
}

fn kgmon(booted: &Booted, scratch: &Scratch, flags: &str) -> std::process::Command {
    let mut kgmon = booted.kgmon(scratch);
    kgmon.args(flags.split(' ')).arg("-N").arg(&booted.kernel);
    kgmon
}

fn rescued(booted: &mut Booted, scratch: &Scratch) -> Vec<u8> {
    std::fs::copy(booted.vm.dump_memory().unwrap(), scratch.path("core")).unwrap();
    from_core(&scratch.path("core"), &booted.kernel).unwrap()
}

mod long {
    use super::*;

    #[test]
    fn the_released_c_example_works_with_todays_library() {
        for compiler in [GCC, CLANG] {
            let scratch = Scratch::new();
            let report = recorded(&scratch, &c_example(&scratch, &C_LIBRARY, compiler));
            assert_eq!(["fib", "look_up:miss"].map(|name| report.row(name).calls), [FIB_20_CALLS, 10]);
        }
    }

    #[test]
    fn the_released_rust_example_works_with_todays_library() {
        let kernel = cargo_build(&rust_example("released"), &["--release"]);
        assert_eq!(recorded(&Scratch::new(), &kernel).row("fib").calls, FIB_20_CALLS);
    }

    #[test]
    fn todays_kgmon_serves_a_released_kernel_which_refuses_new_options() {
        let scratch = Scratch::new();
        let booted = serving(&scratch);
        succeed(&mut kgmon(&booted, &scratch, "-p"));
        assert_eq!(scratch.report_on(&booted.kernel, &[]).row("fib").calls, FIB_20_CALLS);
        for flags in ["-rB --precise", "-rB --spans"] {
            assert!(fail(&mut kgmon(&booted, &scratch, flags)).contains("release"), "{flags}");
        }
        assert!(fail(&mut kgmon(&booted, &scratch, "-b")).contains("another mode"));
    }

    #[test]
    fn a_released_kernels_memory_gives_the_very_dump_that_it_sends() {
        let scratch = Scratch::new();
        let mut booted = serving(&scratch);
        for start in ["", "-rB --trace", "-rB --stop-when-full --skip run_fib", "-rb"] {
            if !start.is_empty() {
                succeed(&mut kgmon(&booted, &scratch, start));
            }
            succeed(&mut kgmon(&booted, &scratch, "-hp"));
            let sent = from_log(&booted.vm.log(guprof_qemu::Com::Two), None).unwrap();
            assert!(sent.len() > 100 && rescued(&mut booted, &scratch) == sent, "{start}");
            booted.vm.resume().unwrap();
        }
    }

    #[test]
    fn a_released_kernel_that_still_records_is_rescued() {
        let scratch = Scratch::new();
        let mut booted = serving(&scratch);
        succeed(&mut kgmon(&booted, &scratch, "-B"));
        assert!(Profile::decode(&rescued(&mut booted, &scratch)).unwrap().header.rescued);
        succeed(scratch.tool("kgmon").args(["-p", "-M", "core", "-N"]).arg(&booted.kernel));
        let report = scratch.report_on(&booted.kernel, &[]);
        assert!(report.row("fib").calls > FIB_20_CALLS && report.row("look_up").calls == 100);
    }
}
