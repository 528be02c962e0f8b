//! The code in `docs/c-kernels.md`, taken from the page and run. `examples/c` lends its boot and its devices.

use crate::c::LIBRARY;
use crate::reading::{assert_no_losses, paths_to};
use crate::support::{Report, Scratch, root, succeed};
use crate::warnings;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

/// The compiler, the linker, and the ending that the snippets in C get.
const TOOLCHAINS: [[&str; 3]; 4] =
    [["gcc", "ld", "c"], ["gcc", "ld", "cpp"], ["clang-14", "ld.lld-14", "c"], ["clang-14", "ld", "cpp"]];

const FIRST: &[&str] = &["first.c"];
/// Nothing calls the functions of `misses.c`, which need a real CPU.
const WHOLE: &[&str] = &["cpus.c", "idle.c", "kgmon.c", "misses.c", "syscall.S", "thread.c", "trap.S"];
const USER: &str = "shell.c";

/// Each block of code, by the file name in its first line.
fn snippets() -> BTreeMap<String, String> {
    let page = fs::read_to_string(root().join("docs/c-kernels.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let named = |(language, code): (&str, &str)| match language {
        "sh" => None,
        "make" => Some(("Makefile".into(), code.replace("path/to/capi", LIBRARY.to_str().unwrap()))),
        _ => Some((code.split([' ', ',']).nth(1).unwrap().into(), code.into())),
    };
    blocks.filter_map(named).collect()
}

/// The page's Makefile builds `files` and `rest`, with no flag that keeps the snippets from using SSE.
fn build(scratch: &Scratch, [compiler, linker, ending]: [&str; 3], files: &[&str], rest: &str) {
    let (snippets, guide, example) = (snippets(), root().join("tools/tests/examples/guide"), root().join("examples/c"));
    let write = |name: &str| {
        let file = name.replace(".c", &format!(".{ending}"));
        fs::write(scratch.path(&file), &snippets[name]).unwrap();
        file
    };
    let flags =
        format!("-O2 -ffreestanding -fno-pie -fno-stack-protector -Wall -Werror -include {}/rest.h", guide.display());

    // The rest of the kernel has its own MAX_CPUS, and user code has no sleds.
    let mut cc = Command::new(compiler);
    cc.current_dir(scratch.folder()).args([
        "-O2",
        "-ffreestanding",
        "-fno-pie",
        "-mno-red-zone",
        "-mgeneral-regs-only",
        "-c",
    ]);
    succeed(cc.arg("-I").arg(LIBRARY.join("include")).args(["entry.S", "machine.c"].map(|name| example.join(name))));
    let mut objects = vec!["entry.o".to_owned(), "machine.o".into()];
    if files == WHOLE {
        let mut cc = Command::new(compiler);
        cc.current_dir(scratch.folder()).args(flags.split(' ')).args(["-mgeneral-regs-only", "-c", "-I"]);
        succeed(cc.arg(LIBRARY.join("include")).arg(write(USER)).arg(guide.join("user_rest.c")));
        objects.extend(["shell.o".into(), "user_rest.o".into()]);
    }
    let source = fs::read_to_string(guide.join(rest)).unwrap();
    fs::write(scratch.path("rest.c"), format!("#undef MAX_CPUS\n{source}")).unwrap();
    objects.push("rest.o".into());
    objects.extend(files.iter().map(|name| format!("{}.o", write(name).split_once('.').unwrap().0)));

    let own_flags = format!("rest.o: CFLAGS += -mgeneral-regs-only -I{}\n", example.display());
    fs::write(scratch.path("Makefile"), snippets["Makefile"].clone() + &own_flags).unwrap();
    let mut make = Command::new("make");
    make.current_dir(scratch.folder()).envs([("CC", compiler), ("CXX", compiler), ("LD", linker)]);
    make.envs([("CFLAGS", &flags), ("ASFLAGS", &flags), ("CXXFLAGS", &format!("{flags} -std=c++20 -fno-exceptions"))]);
    succeed(make.env("OBJECTS", objects.join(" ")).env("LDFLAGS", format!("-T {}/kernel.ld", example.display())));
    succeed(scratch.tool("cargo-guprof").args(["doctor", "kernel"]));
}

fn record(scratch: &Scratch, flags: &[&str]) -> Report {
    succeed(scratch.recorder(&scratch.path("kernel")).args(flags));
    scratch.report_on(&scratch.path("kernel"), &[])
}

mod long {
    use super::*;

    #[test]
    fn no_snippet_is_left_out_of_these_tests() {
        let mut tested = [FIRST, WHOLE, &[USER, "Makefile"]].concat();
        tested.sort_unstable();
        assert_eq!(snippets().keys().collect::<Vec<_>>(), tested);
    }

    #[test]
    fn the_first_snippet_runs_with_sse_off() {
        for toolchain in TOOLCHAINS {
            let scratch = Scratch::new();
            build(&scratch, toolchain, FIRST, "first_rest.c");
            let report = record(&scratch, &["--exact"]);
            assert_eq!((report.row("work").calls, report.row("work").own), (1, 4), "{toolchain:?}");
        }
    }

    #[test]
    fn the_other_snippets_profile_system_calls_traps_threads_and_cpus_from_a_user_shell() {
        for toolchain in TOOLCHAINS {
            let scratch = Scratch::new();
            build(&scratch, toolchain, WHOLE, "whole_rest.c");
            let line = ["--com", "1", "--run", "work"];
            let report = record(&scratch, &[&line[..], &["--exact"]].concat());
            report.assert_conserved();
            assert_no_losses(&report);
            assert_eq!(warnings(&report), "", "{toolchain:?}");
            let calls = ["traps", "interrupt 3", "interrupt 13", "in_second_thread"].map(|name| report.row(name).calls);
            assert_eq!(calls, [10; 4], "{toolchain:?}");
            // No instruction of either stub is the trapping function's, and the one that faults never ends.
            assert_eq!(report.row("traps").own, 10 * 4, "{toolchain:?}");
            assert_eq!(paths_to(&report, "on_fault"), [("interrupt 13 > trap > on_fault".into(), 10)]);
            assert_eq!(paths_to(&report, "in_second_thread"), [("second_thread > in_second_thread".into(), 10)]);
            assert!(paths_to(&report, "traps")[0].0.starts_with("syscall entry > handle_system_call"));
            assert!((500_000..500_500).contains(&report.row("user").own) && report.row("idle").calls >= 10);

            if toolchain == TOOLCHAINS[0] {
                let report = record(&scratch, &[&line[..], &["--cpus", "2"]].concat());
                assert_eq!((report.row("traps").calls, report.json["cpus"].as_array().unwrap().len()), (10, 2));
            }
        }
    }
}
