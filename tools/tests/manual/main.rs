//! Keeps the manual true. With `UPDATE_MANUAL=1`, the flags and the transcripts are rewritten in place of failing.

#[path = "../support/mod.rs"]
mod support;

mod flags;
mod references;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};
use support::root;

/// The README, the changelog and the pages under `docs/`.
fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))).collect()
}

fn read(page: &Path) -> String {
    fs::read_to_string(page).unwrap_or_else(|error| panic!("{}: {error}", page.display()))
}

/// Fails unless the page is `truth`.
#[track_caller]
fn hold_to(page: &Path, truth: &str) {
    let written = read(page);
    if written == truth {
        return;
    } else if std::env::var_os("UPDATE_MANUAL").is_some() {
        return fs::write(page, truth).unwrap();
    }
    let same = written.lines().zip(truth.lines()).take_while(|(written, truth)| written == truth).count();
    let [written, truth] =
        [&*written, truth].map(|text| text.lines().skip(same).take(8).collect::<Vec<_>>().join("\n"));
    panic!(
        "{}:{} has\n{written}\n\nin place of\n{truth}\n\nRun `UPDATE_MANUAL=1 cargo test --test manual`, and read the changes.",
        page.display(),
        same + 1
    );
}
