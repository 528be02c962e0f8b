//! What guprof learns from a user's files: their code, names and lines, for one image and for several.

#[path = "../support/mod.rs"]
mod support;

mod code;
mod debug;
mod levels;
mod moved;
mod several;
mod shop;
