//! Typed, bounds-checked views of a block of words. This is the recorder's only `unsafe` code.

use super::layout::{Block, Header, Mark, Record, TraceEntry, Unplaced};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

macro_rules! cell {
    ($(#[$doc:meta])* $name:ident, $atomic:ty, $value:ty) => {
        $(#[$doc])*
        #[repr(transparent)]
        pub struct $name($atomic);

        #[allow(missing_docs)]
        impl $name {
            pub const fn zero() -> Self {
                Self(<$atomic>::new(0))
            }

            #[inline(always)]
            pub fn get(&self) -> $value {
                self.0.load(Acquire)
            }

            #[inline(always)]
            pub fn set(&self, value: $value) {
                self.0.store(value, Release);
            }

            /// Returns the value before. It wraps, so a negative number can be added.
            #[inline(always)]
            pub fn add(&self, value: $value) -> $value {
                self.0.fetch_add(value, AcqRel)
            }

            /// Stores `value` if this is zero, and otherwise returns what is here.
            #[inline(always)]
            pub fn claim(&self, value: $value) -> Result<(), $value> {
                self.0.compare_exchange(0, value, AcqRel, Acquire).map(drop)
            }
        }
    };
}

cell! {
    /// 64 bits that hooks, NMIs and other CPUs may look at.
    Long, AtomicU64, u64
}
cell! {
    /// 32 bits that hooks, NMIs and other CPUs may look at.
    Short, AtomicU32, u32
}

/// A type that may be laid over words.
///
/// # Safety
///
/// Every bit pattern is a value, and the alignment is at most 8.
pub(super) unsafe trait Plain {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: each of these is `repr(C)` and holds only integers.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, Short, Long, Header, Mark, Block, Record, Unplaced, TraceEntry);

/// Shared memory. The recorder views each byte as one type only, and never writes those that it views as `u8`.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a>(&'a [Long]);

impl<'a> Memory<'a> {
    pub(super) fn new(words: &'a mut [u64]) -> Self {
        let count = words.len();
        Self(exclusive(words, 0, count).unwrap_or_default())
    }

    pub(super) fn bytes(self) -> usize {
        size_of_val(self.0)
    }

    /// Where this lies in the address space, for the hooks.
    pub(super) fn address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    pub(super) fn part(self, offset: usize, bytes: usize) -> Option<Self> {
        self.slice(offset, bytes / 8).map(Self)
    }

    #[inline(always)]
    pub(super) fn get<T: Plain>(self, offset: usize) -> Option<&'a T> {
        self.slice(offset, 1)?.first()
    }

    #[inline(always)]
    pub(super) fn slice<T: Plain>(self, offset: usize, count: usize) -> Option<&'a [T]> {
        if !fits::<T>(self.bytes(), offset, count) {
            return None;
        }
        // SAFETY: the range is inside the words and aligned, and `T` is plain.
        Some(unsafe { core::slice::from_raw_parts(self.0.as_ptr().byte_add(offset).cast(), count) })
    }
}

/// A view for filling a table in, before the memory is shared.
pub(super) fn exclusive<T: Plain>(words: &mut [u64], offset: usize, count: usize) -> Option<&mut [T]> {
    if !fits::<T>(size_of_val(words), offset, count) {
        return None;
    }
    // SAFETY: the range is inside the words and aligned, `T` is plain, and the borrow is handed on.
    Some(unsafe { core::slice::from_raw_parts_mut(words.as_mut_ptr().byte_add(offset).cast(), count) })
}

#[inline(always)]
fn fits<T>(bytes: usize, offset: usize, count: usize) -> bool {
    offset % align_of::<T>() == 0 && offset <= bytes && count <= (bytes - offset) / size_of::<T>()
}
