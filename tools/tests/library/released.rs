//! Release 0.1.0 beside today's: its examples with our library, and its library with our tools.

use crate::kernels::{CLANG, GCC, cargo_build, make, released, rust_example, unpack_release};
use crate::support::{Booted, Report, Scratch, fail, succeed};
use guprof::profile::Profile;
use guprof_qemu::Machine;
use guprof_tools::sources::kgmon::{from_core, from_log};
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
