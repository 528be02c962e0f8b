//! The observer, on small kernels under QEMU and on streams that are written here.

mod bounds;
mod hostile;
mod kernels;
mod locating;
mod machines;
mod recording;
mod report;
mod rules;
mod script;
