//! `guprof observe` as its user meets it: commands, endings, refusals, kgmon, and the reports that only it can feed.

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod commands;
mod control;
mod endings;
mod in_ci;
mod lab;
mod refusals;
mod source;
mod stale;
mod suites;
