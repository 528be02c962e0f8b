//! The flame graphs, the HTML report and the reports made from a trace.

mod answers;
mod browser;
mod comparing;
mod kernel;
mod kernels;
#[allow(dead_code, reason = "the tests of observe use the rest")]
#[path = "../observe/lab.rs"]
mod lab;
mod made;
mod observed;
#[path = "../support/mod.rs"]
mod support;
mod text;

use made::Made;
use std::process::Command;
use support::Scratch;

/// gprof4 with `flags`, on the kernel and profile that [`made::Made::save`] wrote as `name`.
fn gprof4(scratch: &Scratch, name: &str, flags: &[&str]) -> Command {
    let mut command = scratch.tool("gprof4");
    command.args(flags).args([format!("{name}.nm"), format!("{name}.out")]);
    command
}

fn saved(made: &Made) -> Scratch {
    let scratch = Scratch::new();
    made.save(scratch.folder(), "run");
    scratch
}

fn report(made: &Made, flags: &[&str]) -> String {
    support::succeed(&mut gprof4(&saved(made), "run", flags))
}

/// The lines of a text, with one space between words.
fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Runs one file of `web/test`, which opens the reports in `scratch` in a browser.
#[track_caller]
fn in_browser(scratch: &Scratch, test: &str) {
    let web = support::root().join("tools/web");
    assert!(web.join("node_modules").is_dir(), "run `make test` or `npm ci --prefix tools/web` first");
    support::succeed(Command::new("node").arg(web.join("test").join(test)).current_dir(scratch.folder()));
}
