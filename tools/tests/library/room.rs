//! The stack and the text that the library takes.

use crate::kernels::{GCC, boot, c_kernel, rust_kernel, source, take_dump};
use crate::support::{Scratch, succeed};
use std::path::Path;
use std::process::Command;

const STACK_BYTES: usize = 1536;
const EVENT_STACK_BYTES: usize = 1024;
/// These guard what has been reached. docs/figures.md has the sizes.
const RUST_TEXT_BYTES: usize = 70 * 1024;
const C_TEXT_BYTES: usize = 76 * 1024;

/// The kernel makes its calls and events, and the host's kgmon every kind of request.
fn assert_calls_fit(kernel: &Path, cpus: u32) {
    let (scratch, mut booted) = (Scratch::new(), boot(kernel, cpus, &[]));
    let mut printed = booted.read_until("serving");
    assert!(!printed.contains("FAILED"), "{printed}");
    for flags in ["-rB --trace --spans", "-p", "-rB --skip kernel_main", "-hp", "-rb", "-p", "-rB"] {
        succeed(booted.kgmon(&scratch).args(flags.split(' ')).arg("-N").arg(kernel));
    }
    assert!(!booted.kgmon(&scratch).arg("-b").output().unwrap().status.success(), "a refusal is to be measured");
    booted.send(b"q");
    printed += &booted.read_until("finished");

    let calls = printed.lines().filter_map(|line| line.strip_prefix("stack ")?.split_once(' '));
    let calls: Vec<(usize, _)> = calls.map(|(bytes, call)| (bytes.parse().unwrap(), call)).collect();
    println!("{calls:?}");
    assert!(calls.len() >= 30 && calls.iter().any(|&(bytes, call)| call == "serve" && bytes > 500), "{printed}");
    assert!(calls.iter().any(|&(bytes, call)| call == "event switch" && bytes > 200), "{printed}");
    let most = |call: &str| if call.starts_with("event ") { EVENT_STACK_BYTES } else { STACK_BYTES };
    assert_eq!(calls.iter().filter(|(bytes, call)| *bytes > most(call)).collect::<Vec<_>>(), [] as [&(usize, &str); 0]);
}

fn assert_is_small_and_works(kernel: &Path, most_bytes: usize) {
    let sections = succeed(Command::new("size").arg("-A").arg(kernel));
    let text = sections.lines().find_map(|line| line.strip_prefix(".text ")?.split_whitespace().next()).unwrap();
    println!("{text} bytes of text");
    let scratch = Scratch::new();
    succeed(&mut take_dump(&scratch, kernel, &boot(kernel, 1, &[]).read_until("finished")));
    assert_eq!(scratch.report_on(kernel, &[]).row("step").calls, 1);
    assert!(text.parse::<usize>().unwrap() <= most_bytes, "{text} bytes of text");
}

mod long {
    use super::*;

    #[test]
    fn c_calls_and_events_fit_their_stack() {
        assert_calls_fit(&c_kernel(&Scratch::new(), "stack.c", GCC), 2);
    }

    #[test]
    fn calls_and_events_fit_their_stack_in_a_release_build() {
        assert_calls_fit(&rust_kernel("stack-release", &source("stack.rs"), &["--release"]), 1);
    }

    #[test]
    fn calls_and_events_fit_their_stack_in_a_debug_build() {
        assert_calls_fit(&rust_kernel("stack-debug", &source("stack.rs"), &[]), 1);
    }

    #[test]
    fn a_rust_kernel_that_starts_halts_and_dumps_has_at_most_70_kib_of_text() {
        assert_is_small_and_works(&rust_kernel("smallest", &source("smallest.rs"), &["--release"]), RUST_TEXT_BYTES);
    }

    #[test]
    fn a_c_kernel_that_starts_halts_and_dumps_has_at_most_76_kib_of_text() {
        assert_is_small_and_works(&c_kernel(&Scratch::new(), "smallest.c", GCC), C_TEXT_BYTES);
    }
}
