//! Other people's kernels: the two examples, as they stand and with steps of the guide left out.

#[path = "../support/mod.rs"]
mod support;

mod c;
mod guide;
#[path = "../kernel/reading.rs"]
#[allow(dead_code)]
mod reading;
mod rust;

use std::fs;
use std::path::{Path, PathBuf};
use support::{Report, root};

/// A folder that outlasts the tests, so that `core` is compiled once.
fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Copies an example to `to`, and passes the name and text of each file through `edit`.
fn copy_example(name: &str, to: &Path, edit: &dyn Fn(&str, String) -> String) {
    for entry in fs::read_dir(root().join("examples").join(name)).unwrap().map(Result::unwrap) {
        let file = entry.file_name().into_string().unwrap();
        fs::create_dir_all(to).unwrap();
        if entry.path().is_file() {
            fs::write(to.join(&file), edit(&file, fs::read_to_string(entry.path()).unwrap())).unwrap();
        } else if file != "target" {
            copy_example(&format!("{name}/{file}"), &to.join(file), edit);
        }
    }
}

/// An edit that replaces `old`, which must be there, in one file.
fn replacing<'a>(name: &'a str, old: &'a str, new: &'a str) -> impl Fn(&str, String) -> String + 'a {
    move |file, text| {
        assert!(file != name || text.contains(old), "{name} has no {old:?}");
        if file == name { text.replace(old, new) } else { text }
    }
}

fn unchanged(_: &str, text: String) -> String {
    text
}

fn warnings(report: &Report) -> String {
    reading::list(&report.json["warnings"]).iter().map(|warning| warning.as_str().unwrap()).collect()
}

/// The symbols of an ELF file that are guprof's.
fn traces_of_guprof(kernel: &Path) -> Vec<String> {
    let symbols = support::succeed(std::process::Command::new("nm").arg(kernel));
    assert!(symbols.contains("fib"));
    symbols.lines().filter(|line| line.contains("guprof")).map(String::from).collect()
}
