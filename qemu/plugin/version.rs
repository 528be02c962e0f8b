//! Chooses the version of the plugin interface to declare, which QEMU reads before it says which ones it has.

use crate::api::{Handle, symbol};
use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: AtomicI32 = AtomicI32::new(1);
static IS_TRIAL: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = choose;

const STANDARD_ERROR: c_int = 2;
const REFUSED: c_int = 1;
const CLONE: c_long = if cfg!(target_arch = "x86_64") { 56 } else { 220 };
const SIGCHLD: usize = 17;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn close(file: c_int) -> c_int;
    safe fn waitpid(process: c_int, status: &mut c_int, options: c_int) -> c_int;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

extern "C" fn choose() {
    // SAFETY: any symbol's address is a `Handle`.
    let has = |name| unsafe { symbol::<Handle>(name) }.is_some();
    let version = match (has(c"qemu_plugin_scoreboard_new"), has(c"qemu_plugin_set_pc")) {
        (false, _) => 1,
        // Versions 6 and 7 export the same names, and neither loads a plugin that is made for the other.
        (_, true) if would_load_this() => 7,
        _ => 2,
    };
    VERSION.store(version, Ordering::Relaxed);
}

/// Lets a copy of QEMU go on with the version that is about to be stored. That copy returns true, and ends as soon
/// as it has accepted or refused it.
fn would_load_this() -> bool {
    extern "C" fn refuse() {
        _exit(REFUSED)
    }
    let mut status = 0;
    // `fork` would give the copy's thread another id, and it would then wait for the loader's locks, which it holds.
    // SAFETY: the copy has only this thread, which takes no lock of another's on its way to `_exit`.
    match unsafe { syscall(CLONE, SIGCHLD, 0usize, 0usize, 0usize, 0usize) } as c_int {
        0 => {
            IS_TRIAL.store(true, Ordering::Relaxed);
            // This comes before QEMU's own handlers, which would remove the original's files.
            atexit(refuse);
            // SAFETY: QEMU's complaint is all that the copy would write there.
            unsafe { close(STANDARD_ERROR) };
        }
        ..0 => {}
        copy => _ = waitpid(copy, &mut status, 0),
    }
    status != REFUSED << 8
}

/// QEMU has accepted the version.
pub fn end_trial() {
    if IS_TRIAL.load(Ordering::Relaxed) {
        _exit(0)
    }
}
