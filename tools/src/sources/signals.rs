//! Puts off Ctrl-C and SIGTERM until QEMU and its sockets are gone, so that whoever waits for us finds nothing left.

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From here on, the caller must call [`check`] often.
pub fn put_off() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        flag::register_usize(signal, CAUGHT.clone(), signal as usize).context("cannot catch signals")?;
    }
    // A file that grows past its limit is then an error, after which a profile can go elsewhere.
    flag::register(SIGXFSZ, Arc::default()).context("cannot catch signals")?;
    Ok(())
}

/// Fails once a signal has come.
pub fn check() -> Result<()> {
    ensure!(CAUGHT.load(Ordering::Relaxed) == 0, "interrupted");
    Ok(())
}

/// Whether the signal that came was Ctrl-C, with which users end a guest on purpose.
pub fn is_ctrl_c() -> bool {
    CAUGHT.load(Ordering::Relaxed) == SIGINT as usize
}

/// What came, if anything did.
pub fn name() -> Option<&'static str> {
    if is_ctrl_c() { Some("Ctrl-C") } else { low_level::signal_name(CAUGHT.load(Ordering::Relaxed) as i32) }
}

/// Dies of the signal that came, if one did: a shell ends its loop only for a child that died so.
pub fn obey() {
    if let signal @ 1.. = CAUGHT.load(Ordering::Relaxed) {
        _ = low_level::emulate_default_handler(signal as i32);
    }
}
