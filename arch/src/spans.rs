//! What a kernel announces so that a profile can say why it waited. In a build without profiling it is no code at all.

use crate::{Thread, engine};
use core::ops::Range;

/// Names a thread, or renames it. Reports add up the threads of one name. The first 32 bytes are kept.
///
/// When recording starts, the profiler does not know which thread a CPU runs, so the time until the first switch there
/// has no name. Naming the running thread again tells it at once, if the thread has been given its [`set_stack`].
#[inline(always)]
pub fn name_thread(thread: &Thread, name: &str) {
    __name_thread(thread, name.as_bytes());
}

/// For the C library, whose names need not be UTF-8.
#[doc(hidden)]
#[inline(always)]
pub fn __name_thread(thread: &Thread, name: &[u8]) {
    overhead!("name_thread", fn(thread: &Thread, name: &[u8]) { engine::name_thread(&thread.0, name) })
}

/// Says where a thread's stack lies, before the thread runs.
///
/// Its depth is then measured from the stack's top, with recursion and with the handlers that share it.
#[inline(always)]
pub fn set_stack(thread: &Thread, addresses: Range<usize>) {
    let (start, end) = (addresses.start as u64, addresses.end as u64);
    overhead!("set_stack", fn(thread: &Thread, start: u64, end: u64) { thread.0.set_stack(start..end) })
}

/// Announces that a [`Thread`] may run again, so that its wait for a CPU is shown apart from its wait for a cause.
///
/// Use it where a thread becomes runnable. For one that is pre-empted or yields, that is before its [`switch!`](crate::switch).
#[macro_export]
macro_rules! wake {
    ($thread:expr) => {{
        let _thread: &$crate::Thread = $thread;
        $crate::__span!(Ready, _thread)
    }};
}

/// Announces that interrupts are off. Use it right after `cli`, whether or not they were on.
///
/// Like the other events of spans, it is one nop unless the recording has [`Options::spans`](crate::Options::spans).
#[macro_export]
macro_rules! interrupts_off {
    () => {
        $crate::__span!(InterruptsOff)
    };
}

/// Announces that interrupts come on. Use it right before `sti`, or a `popf` that sets the flag.
///
/// Announced handlers and [`idle!`](crate::idle) need neither this nor [`interrupts_off!`].
#[macro_export]
macro_rules! interrupts_on {
    () => {
        $crate::__span!(InterruptsOn)
    };
}

/// Announces that a lock was found taken, and that the caller will wait until it has it.
///
/// It takes the arguments of the [`lock_acquired!`] that must follow, and may be repeated in a loop.
#[macro_export]
macro_rules! lock_wait {
    ($lock:expr $(, $name:expr)?) => {
        $crate::__lock!(LockWait, $lock $(, $name)?)
    };
}

/// Announces that a lock was acquired, given a reference to it.
///
/// Reports name a lock by its symbol. With a `&'static str` as a second argument, they add up the locks of that name.
///
/// ```
/// # use core::sync::atomic::{AtomicBool, Ordering::*};
/// struct Lock(AtomicBool);
///
/// impl Lock {
///     fn acquire(&self) {
///         while self.0.swap(true, Acquire) {
///             guprof_x86::lock_wait!(self);
///         }
///         guprof_x86::lock_acquired!(self);
///     }
///
///     fn release(&self) {
///         guprof_x86::lock_released!(self);
///         self.0.store(false, Release);
///     }
/// }
/// ```
#[macro_export]
macro_rules! lock_acquired {
    ($lock:expr $(, $name:expr)?) => {
        $crate::__lock!(LockAcquired, $lock $(, $name)?)
    };
}

/// Announces that a lock is about to be released, given a reference to it. Any thread may release it.
#[macro_export]
macro_rules! lock_released {
    ($lock:expr) => {{
        let _lock = ::core::ptr::from_ref($lock).cast::<()>();
        $crate::__span!(LockReleased, _lock)
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __lock {
    ($event:ident, $lock:expr) => {{
        let _lock = ::core::ptr::from_ref($lock).cast::<()>();
        $crate::__span!($event, _lock, None)
    }};
    ($event:ident, $lock:expr, $name:expr) => {{
        let (_lock, _name): (_, &'static str) = (::core::ptr::from_ref($lock).cast::<()>(), $name);
        $crate::__span!($event, _lock, Some(_name))
    }};
}

/// The sled of one of these events. Each arm fixes what the slow path finds in the registers that it reads through.
#[cfg(profiling)]
#[doc(hidden)]
#[macro_export]
#[rustfmt::skip]
macro_rules! __span {
    (Ready, $thread:ident) => {{
        let thread: &$crate::Thread = $thread;
        #[allow(unused_unsafe)]
        // SAFETY: a sled keeps every register and flag, and the slow path uses the thread only until the sled ends.
        unsafe { ::core::arch::asm!($crate::__sled!(Ready), in("rdi") thread, options(preserves_flags)) }
    }};
    (LockReleased, $lock:ident) => {{
        let lock: *const () = $lock;
        #[allow(unused_unsafe)]
        // SAFETY: a sled keeps every register and flag, and the address is only a number.
        unsafe { ::core::arch::asm!($crate::__sled!(LockReleased), in("rdi") lock, options(preserves_flags)) }
    }};
    ($event:ident) => {{
        const { assert!(matches!($crate::__event!($event), $crate::__event!(InterruptsOff) | $crate::__event!(InterruptsOn))) };
        #[allow(unused_unsafe)]
        // SAFETY: likewise.
        unsafe { ::core::arch::asm!($crate::__sled!($event), options(preserves_flags)) }
    }};
    ($event:ident, $lock:ident, $name:expr) => {{
        const { assert!(matches!($crate::__event!($event), $crate::__event!(LockWait) | $crate::__event!(LockAcquired))) };
        let (lock, name): (*const (), Option<&'static str>) = ($lock, $name);
        let (name, len) = match name { Some(name) => (name.as_ptr(), name.len()), None => (::core::ptr::null(), 0) };
        #[allow(unused_unsafe)]
        // SAFETY: likewise, and the slow path reads no more of the name than its length.
        unsafe { ::core::arch::asm!($crate::__sled!($event), in("rdi") lock, in("rsi") name, in("rdx") len, options(preserves_flags)) }
    }};
}

/// The sled of one of these events.
#[cfg(not(profiling))]
#[doc(hidden)]
#[macro_export]
macro_rules! __span {
    ($($event:tt)*) => {{}};
}
