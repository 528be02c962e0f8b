//! `examples/rust`: higher half, read-only text, LTO, `x86-interrupt` handlers, and a profile of its own boot.

use crate::reading::{FIB_20_CALLS, paths_to};
use crate::support::{Report, Scratch, Truth, build, root, succeed, tool};
use crate::{copy_example, kept, replacing, traces_of_guprof, unchanged, warnings};
use std::fs;
use std::path::{Path, PathBuf};

const ADDED: &str = "// guprof";

/// Builds an edited copy as the program `name`, so that copies can share one build folder.
fn built(name: &str, flags: &[&str], edit: impl Fn(&str, String) -> String) -> PathBuf {
    let folder = kept("rust-examples").join(name);
    copy_example("rust", &folder, &|file, text| match file {
        "Cargo.toml" => text
            .replace("../../arch", root().join("arch").to_str().unwrap())
            .replace("[[bin]]\nname = \"hobby\"", &format!("[[bin]]\nname = {name:?}\npath = \"src/main.rs\"")),
        _ => edit(file, text),
    });
    let mut guprof = tool("cargo-guprof");
    build(guprof.current_dir(folder).env("CARGO_TARGET_DIR", kept("examples")).args(["build", "--locked"]).args(flags))
}

/// Records the boot of `kernel`, and reads the profile with the symbols of `linked`.
fn boot_profile(kernel: &Path, linked: &Path) -> Report {
    let scratch = Scratch::new();
    let printed = succeed(scratch.recorder(kernel).arg("--exact"));
    assert!(printed.contains("the text is read-only") && printed.contains("fib(20) = 6765"), "{printed}");
    let report = scratch.report_on(linked, &[]);
    report.assert_conserved();
    assert_eq!(report.row("fib").calls, FIB_20_CALLS);
    report
}

fn assert_exact(kernel: &Path) {
    let scratch = Scratch::new();
    let mut truth = Truth::record(&scratch, kernel, &[]);
    let report = scratch.report_on(kernel, &[]);
    truth.discount("::is_text_writable", 1);
    truth.discount("::sleep", report.row("idle").calls as i64);
    // Where `hlt` is a function, its row under `idle` holds the wait.
    assert!(truth.assert_matches(&report, &["::hlt"]) > 10);
    assert_eq!(report.row("fib").calls, FIB_20_CALLS);
    assert!(report.row("fib").address > Some(0xffff_ffff_8000_0000));
    assert_eq!(paths_to(&report, "page_fault"), [("interrupt 14 > page_fault".into(), 1)]);
    assert!(report.row("interrupt 32").calls >= 3 && report.row("idle").inclusive > 100_000);
    let head = succeed(scratch.tool("gprof4").args(["-bp", "--top=1"]).arg(kernel));
    assert!(head.contains(&format!(" + {} idle", report.row("idle").inclusive)), "{head}");
    assert_eq!(warnings(&report), "");
}

#[test]
fn at_most_fifteen_lines_were_added() {
    let (added, scratch) = (std::cell::Cell::new(0), Scratch::new());
    copy_example("rust", scratch.folder(), &|file, text| {
        let marked = |line: &&str| line.contains(ADDED) || line.contains("# guprof");
        assert!(text.lines().all(|line| marked(&line) || !line.contains("guprof_x86")) || file == "Cargo.lock");
        added.set(added.get() + text.lines().filter(marked).count());
        text
    });
    assert!((1..=15).contains(&added.get()), "{} lines", added.get());
}

mod long {
    use super::*;

    #[test]
    fn a_release_build_equals_the_instruction_log() {
        assert_exact(&built("release", &["--release"], unchanged));
    }

    #[test]
    fn a_debug_build_equals_the_instruction_log() {
        assert_exact(&built("debug", &[], unchanged));
    }

    #[test]
    fn handlers_with_no_stub_keep_the_counts_and_are_called_approximate() {
        let kernel = built("unwrapped", &["--release"], |file, text| match file {
            "interrupts.rs" => text.split_inclusive('\n').filter(|line| !line.contains(ADDED)).collect(),
            _ => text,
        });
        let report = boot_profile(&kernel, &kernel);
        assert_eq!((report.row("page_fault").calls, report.row("breakpoint").calls), (1, 1));
        assert!(report.row("timer").calls >= 3);
        assert!(paths_to(&report, "timer").iter().all(|(path, _)| !path.contains("boot")));
        assert!(warnings(&report).contains("approximate"));
    }

    #[test]
    fn a_kernel_that_was_moved_is_read_with_the_symbols_of_its_file() {
        // The code is position-independent, so linking it elsewhere gives what a loader that moved it would.
        let linked = built("movable", &["--release"], unchanged);
        let (scratch, original) = (Scratch::new(), fs::read(&linked).unwrap());
        fs::write(scratch.path("linked"), original).unwrap();
        let moved =
            built("movable", &["--release"], replacing("linker.ld", "0xffffffff80000000", "0xffffffffc0000000"));
        let report = boot_profile(&moved, &scratch.path("linked"));
        assert!(report.row("fib").address < Some(0xffff_ffff_c000_0000));
        assert_eq!(warnings(&report), "");
    }

    #[test]
    fn a_handler_may_be_unsafe_and_have_a_comment() {
        let spare = r#"/// It is never entered.
        #[vector(40)] #[unsafe(no_mangle)] pub unsafe extern "x86-interrupt" fn spare(_: InterruptStackFrame) {}
        #[vector(3)]"#;
        for (name, flags) in [("spare", &["--release"][..]), ("spare-off", &["--release", "--features=guprof-x86/off"])]
        {
            assert!(built(name, flags, replacing("interrupts.rs", "#[vector(3)]", spare)).is_file());
        }
    }

    #[test]
    fn the_off_feature_leaves_nothing() {
        let kernel = built("off", &["--release", "--features=guprof-x86/off"], unchanged);
        assert_eq!(traces_of_guprof(&kernel), [] as [String; 0]);
    }
}
