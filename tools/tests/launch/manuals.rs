//! Help, man pages and completions.

use crate::lab::{Lab, assert_has};
use crate::support::{succeed, tool};
use std::fs;
use std::process::Command;

#[test]
fn every_subcommand_has_examples() {
    for subcommand in guprof_tools::commands::guprof::command().get_subcommands() {
        let name = subcommand.get_name();
        let help = succeed(tool("cargo-guprof").args(["guprof", name, "--help"]));
        assert_has(&help, &[&format!("Usage: cargo guprof {name}"), &format!("Examples:\n  cargo guprof {name}")]);
    }
}

#[test]
fn help_is_ours_even_after_cargos_flags() {
    assert_has(&succeed(tool("cargo-guprof").args(["build", "--release", "-h"])), &["--profiling"]);
}

#[test]
fn each_tool_has_a_man_page_and_completions() {
    let lab = Lab::new();
    succeed(&mut lab.guprof("manuals", "share"));
    let read = |path: String| fs::read_to_string(lab.path(&format!("share/{path}"))).unwrap();
    let tools =
        [("cargo-guprof", "cargo-guprof-record", "exact"), ("kgmon", "kgmon", "baud"), ("gprof4", "gprof4", "format")];
    for (name, page, flag) in tools {
        assert_has(&read(format!("man/man1/{page}.1")), &[".TH", &format!("\\-\\-{flag}"), ".SH EXAMPLES\n.nf\n"]);
        assert_has(&read(format!("zsh/site-functions/_{name}")), &[&format!("#compdef {name}"), flag]);
        assert_has(&read(format!("fish/vendor_completions.d/{name}.fish")), &[&format!("-l {flag}")]);
    }
}

#[test]
fn bash_completes_a_flag_of_each_tool() {
    let lab = Lab::new();
    succeed(&mut lab.guprof("manuals", "share"));
    let script = r#". "share/bash-completion/completions/$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        [[ $(complete -p "$1") =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}""#;
    for (typed, whole) in
        [("cargo-guprof record --exa", "--exact"), ("kgmon --ba", "--baud"), ("gprof4 --form", "--format")]
    {
        let mut bash = Command::new("bash");
        assert_eq!(
            succeed(bash.current_dir(lab.folder()).args(["-c", script, "-"]).args(typed.split(' '))).trim(),
            whole
        );
    }
}
