//! Release 0.1.0 beside today's: its examples with our library, and its library with our tools.

use crate::kernels::{CLANG, GCC, cargo_build, make, released, rust_example, unpack_release};
use crate::support::{Booted, Report, Scratch, fail, succeed};
use guprof_qemu::Machine;
use std::fs::File;
use std::path::Path;

const FIB_20_CALLS: u64 = 21_891;

fn recorded(scratch: &Scratch, kernel: &Path) -> Report {
    succeed(scratch.recorder(kernel).arg("--exact"));
    let report = scratch.report_on(kernel, &[]);
    report.assert_conserved();
    report
}

/// The released C example, as `make SERVE=1` built it with the released library, once it has done its work.
fn serving(scratch: &Scratch) -> Booted {
    let mut packed = flate2::read::GzDecoder::new(File::open(released("serving-kernel.gz")).unwrap());
    std::io::copy(&mut packed, &mut File::create(scratch.path("kernel")).unwrap()).unwrap();
    let mut machine = Machine::new(scratch.path("kernel"));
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

mod long {
    use super::*;

    #[test]
    fn the_released_c_example_works_with_todays_library() {
        for compiler in [GCC, CLANG] {
            let scratch = Scratch::new();
            unpack_release(scratch.folder(), "examples/c");
            let report = recorded(&scratch, &make(&scratch, compiler));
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
    fn a_released_kernels_memory_is_refused_with_both_layouts_and_the_remedy() {
        let scratch = Scratch::new();
        let mut booted = serving(&scratch);
        let core = booted.vm.dump_memory().unwrap();
        let refusal = fail(scratch.tool("kgmon").args(["-p", "-M"]).arg(core).arg("-N").arg(&booted.kernel));
        assert!(["layout 1", "layout 3", "rebuild the kernel"].iter().all(|part| refusal.contains(part)), "{refusal}");
        assert!(!scratch.path("gmon.out").exists());
    }
}
