//! Runs each `console` block. A page's commands share one folder, and a line `...` stands for any lines.

use crate::support::{Level, Scratch, kernel, root, succeed, tool};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

/// This page builds on a repository, and has a test of its own.
const TESTED_ELSEWHERE: &str = "in-ci.md";

/// Gives the folder what the page's commands name: the reference kernel, or the example for RISC-V.
fn furnish(scratch: &Scratch, page: &str) {
    if page.contains("\n$ guprof record kernel ") {
        symlink(kernel(Level::High), scratch.path("kernel")).unwrap();
    }
    for name in ["Makefile", "kernel.c", "kernel.ld"] {
        fs::copy(root().join("examples/riscv").join(name), scratch.path(name)).unwrap();
    }
}

/// What a terminal would show, whatever the exit status.
fn output(scratch: &Scratch, line: &str) -> String {
    let tools = Path::new(tool("guprof").get_program()).parent().unwrap().display().to_string();
    let mut shell = Command::new("timeout");
    shell
        .args(["120", "sh", "-c", &format!("{{ {line}\n}} 2>&1; true")])
        .current_dir(scratch.folder())
        .stdin(Stdio::null());
    shell.env("PATH", format!("{tools}:{}", std::env::var("PATH").unwrap())).env("XDG_RUNTIME_DIR", scratch.folder());
    succeed(shell.env_remove("MAKEFLAGS").env_remove("MAKELEVEL"))
}

/// A line without its figures, by which it is known when they have changed.
fn outline(line: &str) -> String {
    line.chars().filter(|letter| letter.is_alphabetic()).collect()
}

/// The part of `real` that `shown` stands for, or all of it if there is no such part.
fn excerpt(shown: &[&str], real: &str) -> String {
    let all: Vec<_> = real.lines().map(str::trim_end).collect();
    let pieces: Vec<_> = shown.split(|&line| line == "...").collect();
    let (mut rest, mut kept) = (&all[..], Vec::new());
    for (index, piece) in pieces.iter().enumerate() {
        let fits = |&at: &usize| {
            let is_placed = (index > 0 || at == 0) && (index + 1 < pieces.len() || at + piece.len() == rest.len());
            let found = rest.get(at..at + piece.len()).filter(|_| is_placed);
            found.is_some_and(|lines| lines.iter().zip(*piece).all(|(real, shown)| outline(real) == outline(shown)))
        };
        let Some(at) = (0..=rest.len()).find(fits) else {
            kept.clone_from(&all);
            break;
        };
        kept.extend((index > 0).then_some("...").iter().chain(&rest[at..at + piece.len()]));
        rest = &rest[at + piece.len()..];
    }
    kept.iter().map(|line| format!("{line}\n")).collect()
}

/// The page as its commands would have it.
fn retaken(page: &str) -> String {
    let scratch = Scratch::new();
    furnish(&scratch, page);
    let retake = |block: &str| {
        let Some(session) = block.strip_prefix("console") else { return block.into() };
        let steps = session.split("\n$ ").skip(1).map(|step| {
            let lines: Vec<_> = step.lines().collect();
            format!("$ {}\n{}", lines[0], excerpt(&lines[1..], &output(&scratch, lines[0])))
        });
        format!("console\n{}", steps.collect::<String>())
    };
    let parts = page.split("```").enumerate().map(|(at, part)| if at % 2 == 1 { retake(part) } else { part.into() });
    parts.collect::<Vec<String>>().join("```")
}

#[test]
fn every_transcript_is_what_its_commands_print() {
    let mut pages = crate::pages();
    pages.retain(|page| !page.ends_with(TESTED_ELSEWHERE) && crate::read(page).contains("```console"));
    assert!(pages.len() >= 4, "{pages:?}");
    pages.iter().for_each(|page| crate::hold_to(page, &retaken(&crate::read(page))));
}

#[test]
fn an_excerpt_takes_the_real_figures_and_leaves_out_only_what_the_page_does() {
    let real = "head\na 12\nb 34\ntail\n";
    assert_eq!(excerpt(&["...", "a 1", "b 3", "..."], real), "...\na 12\nb 34\n...\n");
    assert_eq!(excerpt(&["head", "...", "tail"], real), "head\n...\ntail\n");
    for shown in [&["a 12", "..."][..], &["...", "b 34"], &["...", "c 34", "..."], &[]] {
        assert_eq!(excerpt(shown, real), real);
    }
}
