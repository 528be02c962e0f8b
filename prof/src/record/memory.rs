//! Typed views of a block of words. This is the recorder's only `unsafe` code.

use super::layout::{Block, Frame, Header, Mark, Node, Total, TraceEntry, Unplaced};
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

macro_rules! cells {
    ($($name:ident, $atomic:ty, $value:ty;)*) => {$(
        /// A number that hooks, NMIs and other CPUs may look at.
        #[repr(transparent)]
        pub struct $name($atomic);

        #[allow(missing_docs, dead_code)]
        impl $name {
            pub const fn zero() -> Self {
                Self(<$atomic>::new(0))
            }

            #[inline(always)]
            pub fn get(&self) -> $value {
                self.0.load(Acquire)
            }

            /// Reads a number that no other CPU is changing. The compiler can fold this into the instruction that uses it.
            #[inline(always)]
            pub(super) fn peek(&self) -> $value {
                // SAFETY: it is one aligned load, so an NMI comes wholly before it or after.
                unsafe { self.0.as_ptr().read() }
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

            /// Stores `value`, and returns what was here.
            #[inline(always)]
            pub fn swap(&self, value: $value) -> $value {
                self.0.swap(value, AcqRel)
            }

            /// Stores `value` if it is greater.
            #[inline(always)]
            pub fn raise(&self, value: $value) {
                self.0.fetch_max(value, AcqRel);
            }

            /// Sets or clears these bits.
            #[inline(always)]
            pub fn flag(&self, bits: $value, on: bool) {
                _ = if on { self.0.fetch_or(bits, AcqRel) } else { self.0.fetch_and(!bits, AcqRel) };
            }

            /// Stores `value` if this is zero, and otherwise returns what is here.
            #[inline(always)]
            pub fn claim(&self, value: $value) -> Result<(), $value> {
                self.0.compare_exchange(0, value, AcqRel, Acquire).map(drop)
            }
        }
    )*};
}

cells! {
    Long, AtomicU64, u64;
    Short, AtomicU32, u32;
    Half, AtomicU16, u16;
    Byte, AtomicU8, u8;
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
plain!(u8, Byte, Short, Long, Header, Mark, Block, Node, Frame, Total, Unplaced, TraceEntry);

/// Shared memory. The recorder views each byte as one type only, and never writes those that it views as `u8`.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    start: NonNull<Long>,
    bytes: usize,
    words: PhantomData<&'a [Long]>,
}

// SAFETY: it is a `&[Long]` in all but name.
unsafe impl Send for Memory<'_> {}
// SAFETY: likewise.
unsafe impl Sync for Memory<'_> {}

impl<'a> Memory<'a> {
    pub(super) fn new(words: &'a mut [u64]) -> Self {
        Self { bytes: size_of_val(words), start: NonNull::from(words).cast(), words: PhantomData }
    }

    pub(super) fn bytes(self) -> usize {
        self.bytes
    }

    /// Where this lies in the address space, for the hooks.
    pub(super) fn address(self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    pub(super) fn within(self, offset: usize, bytes: usize) -> Option<Self> {
        fits::<Long>(self.bytes, offset, bytes / 8).then(|| Self {
            // SAFETY: the offset is inside the words.
            start: unsafe { self.start.byte_add(offset) },
            bytes: bytes / 8 * 8,
            ..self
        })
    }

    #[inline(always)]
    pub(super) fn get<T: Plain>(self, offset: usize) -> Option<&'a T> {
        self.slice(offset, 1)?.first()
    }

    #[inline(always)]
    pub(super) fn slice<T: Plain>(self, offset: usize, count: usize) -> Option<&'a [T]> {
        if !fits::<T>(self.bytes, offset, count) {
            return None;
        }
        // SAFETY: the range is inside the words and aligned, and `T` is plain.
        Some(unsafe { core::slice::from_raw_parts(self.start.as_ptr().byte_add(offset).cast(), count) })
    }
}

/// One CPU's part of the memory, which starts with its block.
///
/// In a kernel it trusts the offsets that it is given, as the hooks do. There, only an `unsafe` function makes one, and
/// [`super::Arena::create`] has the promise. The host opens memory that nobody vouches for, so it checks every offset.
#[derive(Clone, Copy)]
pub struct Part<'a>(&'a Block);

impl<'a> Part<'a> {
    #[inline(always)]
    pub(super) fn new(memory: Memory<'a>) -> Option<Self> {
        memory.address();
        memory.get(0).map(Self)
    }

    /// # Safety
    ///
    /// `address` is a live arena's [`super::Cpu::address`].
    #[inline(always)]
    pub unsafe fn trusted(address: u64) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { &*core::ptr::with_exposed_provenance(address as usize) })
    }

    /// What the hooks work on.
    #[inline(always)]
    pub fn block(self) -> &'a Block {
        self.0
    }

    #[inline(always)]
    pub(super) fn address(self) -> u64 {
        core::ptr::from_ref(self.0).addr() as u64
    }

    /// What lies at an offset that the recorder made.
    #[inline(always)]
    pub(super) fn at<T: Plain>(self, offset: usize) -> &'a T {
        &self.slice(offset, 1)[0]
    }

    /// Likewise for several.
    #[inline(always)]
    pub(super) fn slice<T: Plain>(self, offset: usize, count: usize) -> &'a [T] {
        #[cfg(feature = "alloc")]
        assert!(fits::<T>(self.0.pool.part_bytes.get() as usize, offset, count), "an offset is outside the part");
        let start = core::ptr::with_exposed_provenance::<T>(self.address() as usize + offset);
        // SAFETY: by that check or that promise, the range is aligned and inside the part, whose address `new` exposed.
        // `T` is plain.
        unsafe {
            core::hint::assert_unchecked(!start.is_null());
            core::slice::from_raw_parts(start, count)
        }
    }
}

/// A view for filling a table in, before the memory is shared. It is empty if it would not fit.
pub(super) fn exclusive<T: Plain>(words: &mut [u64], offset: usize, count: usize) -> &mut [T] {
    if !fits::<T>(size_of_val(words), offset, count) {
        return &mut [];
    }
    // SAFETY: the range is inside the words and aligned, `T` is plain, and the borrow is handed on.
    unsafe { core::slice::from_raw_parts_mut(words.as_mut_ptr().byte_add(offset).cast(), count) }
}

#[inline(always)]
fn fits<T>(bytes: usize, offset: usize, count: usize) -> bool {
    let end = count.checked_mul(size_of::<T>()).and_then(|len| len.checked_add(offset));
    offset % align_of::<T>() == 0 && end.is_some_and(|end| end <= bytes)
}
