//! Chooses the version of the plugin interface to declare, which QEMU reads before it says which ones it has.

use crate::api::{Handle, symbol};
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicI32, Ordering};

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: AtomicI32 = AtomicI32::new(1);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = choose;

/// What the builds on the way to 11.1 call themselves.
const FIRST_WITH_7: [u32; 3] = [11, 0, 50];

/// The C library's `Dl_info`.
#[repr(C)]
struct Whereabouts {
    file: *const c_char,
    rest: [usize; 3],
}

unsafe extern "C" {
    safe fn dladdr(address: Handle, found: &mut Whereabouts) -> c_int;
}

extern "C" fn choose() {
    // SAFETY: any symbol's address is a `Handle`.
    let find = |name| unsafe { symbol::<Handle>(name) };
    let version = match (find(c"qemu_plugin_scoreboard_new"), find(c"qemu_plugin_set_pc")) {
        (None, _) => 1,
        // Versions 6 and 7 export the same names, and neither loads a plugin that is made for the other.
        (_, Some(function)) if release(function).is_none_or(|release| release[..] >= FIRST_WITH_7[..]) => 7,
        _ => 2,
    };
    VERSION.store(version, Ordering::Relaxed);
}

/// The numbers in the banner of the program that has this function.
fn release(function: Handle) -> Option<Vec<u32>> {
    const BANNER: &[u8] = b"QEMU emulator version ";
    let mut found = Whereabouts { file: c"".as_ptr(), rest: [0; 3] };
    dladdr(function, &mut found);
    // SAFETY: it is our string, or one that lives as long as the program.
    let file = unsafe { CStr::from_ptr(found.file) }.to_string_lossy();
    // A program that was found on PATH has only its bare name there.
    let program = std::fs::read(if file.contains('/') { &file } else { "/proc/self/exe" }).ok()?;
    let start = program.windows(BANNER.len()).position(|text| text[0] == BANNER[0] && text == BANNER)?;
    let numbers = program[start + BANNER.len()..].split(|byte| !byte.is_ascii_digit()).take(3);
    numbers.map(|digits| str::from_utf8(digits).ok()?.parse().ok()).collect()
}
