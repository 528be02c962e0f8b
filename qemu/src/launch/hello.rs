//! The plugin's first word, and the answers to it.

use super::{Ring, link};
use crate::Error;
use crate::error::cannot;
use crate::stream::{Cache, Unit};
use std::io::Write;
use std::os::unix::net::UnixStream;

/// A QEMU that has loaded the plugin, and waits for an answer.
pub struct Hello {
    /// What it emulates: `x86_64`, `riscv64` and so on.
    pub target: String,
    /// The version of its plugin interface, which must be among [`super::VERSIONS`].
    pub version: i32,
    /// How many CPUs it starts with.
    pub cpus: usize,
    plugin: UnixStream,
}

impl Hello {
    /// Reads the plugin's first line.
    pub(super) fn parse(line: &str, plugin: UnixStream) -> Option<Self> {
        let [link::HELLO, target, version, cpus] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(Self { target: target.into(), version: version.parse().ok()?, cpus: cpus.parse().ok()?, plugin })
    }

    /// Lets it run, observed in this unit.
    pub fn accept(self, unit: Unit, cache: Cache) -> Result<Ring, Error> {
        Ring::offer(self.plugin, unit, cache).map_err(cannot("make the ring for QEMU's plugin, in /dev/shm or TMPDIR"))
    }

    /// Lets it run unobserved.
    pub fn pass(mut self) {
        _ = writeln!(self.plugin, "{}", link::PASS);
    }

    /// Ends it.
    pub fn stop(mut self) {
        _ = writeln!(self.plugin, "{}", link::STOP);
    }
}
