//! The allocator. Threads and interrupt handlers may use it, NMI handlers may not.

use crate::cpu;
use crate::lock::Lock;
use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use talc::TalcCell;
use talc::source::Manual;

struct Heap {
    talc: TalcCell<Manual>,
    used: usize,
}

#[global_allocator]
static HEAP: Lock<Heap> = Lock::new(Heap { talc: TalcCell::new(Manual), used: 0 });

/// Takes `memory`, which nothing else uses.
pub fn init(memory: Range<usize>) {
    // SAFETY: `main` passes the RAM that neither the kernel's image nor the profiler has.
    unsafe { HEAP.lock().talc.claim(memory.start as *mut u8, memory.len()) }.expect("too little RAM for a heap");
}

/// The bytes that are allocated now.
pub fn used() -> usize {
    HEAP.lock().used
}

// SAFETY: every request goes to talc unchanged, under the lock.
unsafe impl GlobalAlloc for Lock<Heap> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut heap = self.lock();
        // SAFETY: the caller's promise is passed on.
        let block = unsafe { heap.talc.alloc(layout) };
        let bytes = if block.is_null() { 0 } else { layout.size() };
        heap.used += bytes;
        cpu::this().allocated.update(|allocated| allocated + bytes as u64);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let mut heap = self.lock();
        heap.used -= layout.size();
        // SAFETY: the caller's promise is passed on.
        unsafe { heap.talc.dealloc(block, layout) }
    }
}
