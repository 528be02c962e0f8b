//! A call chain 100,000 deep, and a reader that stops early.

use crate::made::{Kernel, STRIDE, TEXT, TOP, assert_says};
use crate::support::text;
use std::io::Read;
use std::process::Stdio;

fn chain(depth: u64) -> Kernel {
    let kernel = Kernel::listed((0..depth).map(|index| format!("f{index}")).collect());
    let mut run = kernel.run();
    (0..depth).fold(TOP, |parent, index| run.call_at(parent, TEXT + index * STRIDE, 1, 1));
    run.save("gmon.out");
    kernel
}

mod long {
    use super::*;

    #[test]
    fn no_format_overflows_the_stack_or_grows_with_the_square_of_the_depth() {
        let kernel = chain(100_000);
        for flags in ["", "--no-companion"] {
            let top = kernel.json(&format!("--top 1 --sort inclusive {flags}"));
            assert_eq!(top.row("f0").inclusive, 100_000);
        }
        let cases = [
            ("-e f50000", "f49999"),
            ("--format tree --threshold 0", "[99999] f99999"),
            ("--format tree --no-companion -F f1", "[90000] f90001"),
            ("--format tree --bottom-up --threshold 0", "cut short"),
            ("--format callgrind", "f99999"),
            ("--format folded", "f31;<frames left out>;f99968"),
            ("--diff gmon.out gmon.out", "No row's"),
        ];
        for (flags, part) in cases {
            let report = kernel.text(flags);
            assert!(report.contains(part) && report.len() < 200 << 20, "{flags}");
        }
        assert_says(&text(&kernel.command("kernel --format pprof").output().unwrap().stderr), &["lost their middle"]);
    }
}

#[test]
fn a_closed_pipe_ends_the_report_quietly() {
    let kernel = chain(5000);
    for format in ["text", "json", "tree"] {
        let mut command = kernel.command(&format!("kernel --format {format}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
    }
}
