//! How the plugin and its host talk. The plugin includes this file as source.
//!
//! The plugin connects to the socket that [`SOCKET_VARIABLE`] names and sends one line: [`HELLO`], QEMU's target, the
//! version of its plugin interface, and its number of CPUs. The host answers with one line: [`PASS`], [`STOP`], or the
//! unit, the cache and the path of the ring. From then on both send single bytes.
//!
//! The ring is a file of [`CHUNKS`] chunks, which the plugin maps and fills in turn. A chunk's first word tells how
//! many of its words are in use, itself included, and is raised after each whole record. So whenever QEMU is killed,
//! all that it ran is in the file. One more word follows the chunks: a recent reading of the clock that times halts.

use std::ops::RangeInclusive;

/// Without this variable the plugin does nothing, so a launcher may always load it.
pub const SOCKET_VARIABLE: &str = "GUPROF_OBSERVER";
/// The versions of QEMU's plugin interface that the plugin knows.
pub const VERSIONS: RangeInclusive<i32> = 1..=7;

/// The first word of the plugin's line.
pub const HELLO: &str = "plugin";
/// QEMU is to run unobserved.
pub const PASS: &str = "pass";
/// QEMU is not to run.
pub const STOP: &str = "stop";

/// A chunk fits a core's second-level cache, with room to spare.
pub const CHUNK_WORDS: usize = 1 << 15;
/// With this many, the guest runs on for some tens of milliseconds while the host is busy.
pub const CHUNKS: usize = 64;
/// The host hands chunks back this many at a time, since each time wakes a thread in QEMU.
pub const BATCH: usize = 8;

/// From the plugin: it has gone on to the next chunk.
pub const FILLED: u8 = b'f';
/// From the plugin: QEMU runs CPUs on several threads, so the plugin ends it.
pub const THREADS: u8 = b't';
/// From the plugin: QEMU holds more blocks or CPUs than the stream has numbers for, so the plugin ends it.
pub const OVERFLOW: u8 = b'o';
/// From the plugin: QEMU does not let it read registers, so the plugin ends it.
pub const NO_REGISTERS: u8 = b'n';
/// From the plugin: QEMU has several CPUs, and does not let it end their turns, so the plugin ends it.
pub const NO_TURNS: u8 = b'u';
/// From the plugin: QEMU skips idle time, and does not tell how much, so the plugin ends it.
pub const NO_CLOCK: u8 = b'c';
/// From the plugin: QEMU ends because of a signal, a reset that is not to reboot, or a panic that the guest reported.
pub const SIGNALLED: u8 = b's';
/// See [`SIGNALLED`].
pub const RESET: u8 = b'b';
/// See [`SIGNALLED`].
pub const PANICKED: u8 = b'p';
/// From the plugin: QEMU ends in good order.
pub const EXITED: u8 = b'x';
/// From the host: the oldest [`BATCH`] chunks may be filled again.
pub const FREED: u8 = b'r';
/// From the host: QEMU is to end.
pub const QUIT: u8 = b'q';
