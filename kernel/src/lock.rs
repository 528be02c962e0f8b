//! Mutual exclusion, against other CPUs and against this CPU's interrupt handlers. Not for NMI handlers.

use core::arch::asm;
use core::ops::{Deref, DerefMut};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use x86::bits64::rflags::{self, RFlags};

/// Keeps interrupts off until it is dropped.
pub struct InterruptsOff {
    were_on: bool,
}

impl InterruptsOff {
    #[inline(always)]
    pub fn new() -> Self {
        let were_on = rflags::read().contains(RFlags::FLAGS_IF);
        // SAFETY: masking interrupts cannot break memory safety.
        unsafe { asm!("cli", options(nostack)) };
        guprof_x86::interrupts_off!();
        Self { were_on }
    }
}

impl Drop for InterruptsOff {
    #[inline(always)]
    fn drop(&mut self) {
        if self.were_on {
            guprof_x86::interrupts_on!();
            // SAFETY: they were on before.
            unsafe { asm!("sti", options(nostack)) };
        }
    }
}

/// A spin lock that is held with interrupts off, so its holder is never pre-empted.
pub struct Lock<T>(SpinMutex<T>);

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    // Dropped in this order.
    held: SpinMutexGuard<'a, T>,
    _interrupts: InterruptsOff,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_or_first(|| ())
    }

    /// Like [`Self::lock`], but if the lock is taken, it calls `before_waiting` first.
    #[inline(always)]
    pub fn lock_or_first(&self, before_waiting: impl FnOnce()) -> Guard<'_, T> {
        let _interrupts = InterruptsOff::new();
        let held = match self.0.try_lock() {
            Some(held) => held,
            None => {
                guprof_x86::lock_wait!(self);
                before_waiting();
                self.0.lock()
            }
        };
        guprof_x86::lock_acquired!(self);
        Guard { lock: self, held, _interrupts }
    }

    /// Unlocks without a guard, and turns interrupts on.
    ///
    /// # Safety
    ///
    /// This CPU holds the lock and no other, and the guard is not used until the lock has been taken again.
    pub unsafe fn release(&self) {
        guprof_x86::lock_released!(self);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.0.force_unlock() };
        drop(InterruptsOff { were_on: true });
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        guprof_x86::lock_released!(self.lock);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}
