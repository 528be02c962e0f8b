//! The scripts behind `make`.

use crate::lab::{Lab, assert_has};
use crate::support::{Level, fail, kernel, root, succeed};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

#[test]
fn the_demo_shows_its_commands_and_leaves_a_report() {
    let lab = Lab::new();
    kernel(Level::High);
    let tools = Path::new(env!("CARGO_BIN_EXE_cargo-guprof")).parent().unwrap();
    let mut demo = Command::new(root().join("scripts/demo.sh"));
    let shown = succeed(demo.arg(tools).arg(lab.path("the results")).env("TMPDIR", lab.path("tmp")));
    let report = lab.path("the results/report.html");
    let commands = ["$ kgmon -rB\n", "$ kgmon --run 'run_test all' >run.log\n", "$ kgmon -hp\n", "$ gprof4 -u"];
    assert_has(&shown, &commands);
    assert_has(&shown, &["running (high resolution)", "Flat profile", report.to_str().unwrap()]);
    assert!(shown.lines().count() <= 40 && shown.lines().all(|line| !line.contains("Warning")), "{shown}");
    assert!(shown.trim_end().ends_with("report.html"), "{shown}");
    assert_has(&shown, &["--exact", "instructions", "shares of the work"]);
    assert_has(&fs::read_to_string(report).unwrap(), &["<html", "serde_json"]);
    lab.assert_tidy();
}

#[test]
fn the_set_up_names_what_it_cannot_install() {
    let lab = Lab::new();
    for program in ["bash", "cat"] {
        symlink(Path::new("/bin").join(program), lab.path(program)).unwrap();
    }
    let setup = || {
        let mut setup = Command::new(root().join("scripts/setup.sh"));
        setup.arg("run").env_clear().env("PATH", lab.folder());
        setup
    };
    let provide = |program| symlink("/bin/true", lab.path(program)).unwrap();
    assert_has(&fail(&mut setup()), &["install Rust"]);
    ["cargo", "cc"].into_iter().for_each(provide);
    assert!(fail(&mut setup()).ends_with("try again: qemu-system-x86\n"));
    provide("qemu-system-x86_64");
    assert_eq!(succeed(&mut setup()), "");
}
