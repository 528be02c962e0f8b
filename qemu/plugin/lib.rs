//! The plugin that QEMU loads. It writes what the guest runs to a ring in shared memory, and leaves all thinking to
//! the observer in another process.
//!
//! The build script compiles it with plain rustc, so it uses no crate. Its callbacks share one [`tap::Tap`] with no lock,
//! which holds because QEMU runs all CPUs on one thread; [`tap::claim`] ends a QEMU that does not.

#![warn(clippy::undocumented_unsafe_blocks)]

mod api;
mod cache;
mod clock;
mod devices;
mod doze;
mod handlers;
#[allow(dead_code, reason = "the observer uses the rest")]
#[path = "../src/isa/mod.rs"]
mod isa;
#[allow(dead_code, reason = "the host uses the rest")]
#[path = "../src/stream/link.rs"]
mod link;
mod meter;
mod pages;
mod private;
mod registers;
mod repeats;
mod ring;
#[allow(dead_code, reason = "the observer uses the rest")]
#[path = "../src/stream"]
mod stream {
    mod plan;
    mod unit;
    mod words;
    pub use {plan::Plan, unit::*, words::*};
}
mod symbols;
mod tap;
mod translate;
mod turns;
mod version;

use api::{Api, Info};
use isa::Isa;
use std::ffi::{CStr, c_int};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

/// QEMU calls this once, before it makes any CPU.
///
/// # Safety
/// `info` must be QEMU's description of itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qemu_plugin_install(id: u64, info: *const Info) -> c_int {
    let Some(socket) = std::env::var_os(link::SOCKET_VARIABLE) else { return 0 };
    // SAFETY: the caller promises it, and QEMU's target has a name.
    let (info, target) = unsafe { (&*info, CStr::from_ptr((*info).target).to_string_lossy()) };
    // Where the observer has gone, the guest still runs.
    if let Err(error) = UnixStream::connect(socket).and_then(|host| install(id, info, &target, host)) {
        _ = writeln!(io::stderr(), "guprof: this QEMU runs unobserved: {error}");
    }
    0
}

fn install(id: u64, info: &Info, target: &str, mut host: UnixStream) -> io::Result<()> {
    let hello = format!("{} {target} {} {}\n", link::HELLO, info.version, info.cpus);
    host.write_all(hello.as_bytes())?;
    let (mut answer, mut byte) = (Vec::new(), [0]);
    while host.read_exact(&mut byte).map(|()| byte != *b"\n")? {
        answer.extend(byte);
    }
    let ring = match str::from_utf8(&answer).map_err(io::Error::other)? {
        link::PASS => return Ok(()),
        link::STOP => std::process::exit(1),
        orders => {
            let mut words = orders.splitn(3, ' ');
            let mut next = || words.next().unwrap_or_default();
            let unit = stream::Unit::named(next()).ok_or_else(|| io::Error::other("it was told an unknown unit"))?;
            // SAFETY: the plugin has no callbacks yet.
            unsafe { meter::choose(unit, next().parse().map_err(io::Error::other)?) };
            ring::Ring::map(next(), host)?
        }
    };
    let isa = Isa::of_target(target).ok_or_else(|| io::Error::other("its instruction set is not known"))?;
    let api = Api::find(info.version).ok_or_else(|| io::Error::other("QEMU lacks a function of its own interface"))?;
    tap::install(id, api, isa, ring, info.possible_cpus as usize);
    Ok(())
}
