//! Errors as C strings.

use core::ffi::c_char;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use guprof::control::Language;
use guprof_x86::Error;

/// Null, or the text of the latest error.
pub type Failure = *const c_char;

/// The last byte stays zero, so the text ends even if two CPUs fail at once.
static TEXT: [AtomicU8; 256] = [const { AtomicU8::new(0) }; 256];

#[inline(never)]
pub fn report(result: Result<(), Error>) -> Failure {
    let Err(error) = result else { return core::ptr::null() };
    let mut places = TEXT[..TEXT.len() - 1].iter();
    let mut put = |byte| places.next().into_iter().for_each(|place| place.store(byte, Relaxed));
    error.message(Language::C).spell(&mut put);
    put(0);
    TEXT.as_ptr().cast()
}
