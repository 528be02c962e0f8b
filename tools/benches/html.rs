//! How quickly the HTML report answers in Chromium, with a thousand call paths, with a million, and on a boot of Linux.

#[path = "../tests/visual/kernels.rs"]
mod kernels;
#[path = "../tests/visual/made.rs"]
mod made;
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| assert!(command.current_dir(&scratch).status().unwrap().success());
    let mut untraced = kernels::forest(1_000_000, 4);
    untraced.untraced();
    let kernels = [("1k", kernels::forest(1_000, 4)), ("1M", untraced), ("1M-traced", kernels::forest(1_000_000, 4))];
    let pages = kernels.map(|(name, made)| {
        made.save(scratch.path(), name);
        let files = ["html", "nm", "out"].map(|ending| format!("{name}.{ending}"));
        run(support::tool("gprof4").args(["--format", "html", "-o"]).args(files));
        format!("{name}.html")
    });
    let linux = support::debian_linux("amd64");
    let (kernel, boot) = (linux.join("vmlinux"), linux.join("boot"));
    support::succeed(support::tool("guprof").current_dir(&scratch).arg("observe").arg(&kernel).arg("--").arg(boot));
    run(support::tool("gprof4").args(["--format", "html", "-o", "Linux.html"]).arg(kernel));
    run(Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/web/test/bench.js"))
        .args(pages)
        .arg("Linux.html"));
}
