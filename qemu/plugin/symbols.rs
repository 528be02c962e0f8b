//! Finds what is not in QEMU's plugin interface. A build with modules, as the distributions' are, exports it all. Any
//! other has it in its symbol table, unless it was stripped.

use crate::api::{self, Handle};
use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const SYMBOL_TABLE: u64 = 2;
const THREAD_LOCAL: u64 = 6;

/// The C library's `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    bias: usize,
    name: *const c_char,
    unused: [usize; 5],
    thread_locals: usize,
}

unsafe extern "C" {
    fn dl_iterate_phdr(visit: extern "C" fn(&Loaded, usize, &mut usize) -> c_int, data: &mut usize) -> c_int;
}

/// Looks up one of QEMU's own symbols. A variable that each thread has is the calling thread's.
///
/// # Safety
/// `T` must be the type of a pointer to it.
pub unsafe fn private<T: Copy>(name: &CStr) -> Option<T> {
    static TABLE: OnceLock<Option<Table>> = OnceLock::new();
    // SAFETY: any symbol's address is a `Handle`, and the caller vouches for its type.
    unsafe {
        let found = api::symbol::<Handle>(name).or_else(|| TABLE.get_or_init(Table::read).as_ref()?.address(name))?;
        Some(std::mem::transmute_copy(&found))
    }
}

/// The symbol table of the running program, which is 64-bit ELF.
struct Table {
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Table {
    fn read() -> Option<Self> {
        let file = File::open("/proc/self/exe").ok()?;
        let read = |offset: u64, bytes: u64| {
            let mut all = vec![0; bytes as usize];
            file.read_exact_at(&mut all, offset).ok().map(|()| all)
        };
        let header = read(0, 64).filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
        let sections = read(field(&header, 40, 8), field(&header, 60, 2) * SECTION_BYTES as u64)?;
        let sections = sections.as_chunks::<SECTION_BYTES>().0;
        let contents = |section: &[u8]| read(field(section, 24, 8), field(section, 32, 8));
        let symbols = sections.iter().find(|section| field(*section, 4, 4) == SYMBOL_TABLE)?;
        Some(Self { symbols: contents(symbols)?, names: contents(sections.get(field(symbols, 40, 4) as usize)?)? })
    }

    /// Its value, and its type.
    fn find(&self, name: &CStr) -> Option<(usize, u64)> {
        let has_name = |symbol: &&[u8]| {
            self.names.get(field(symbol, 0, 4) as usize..).is_some_and(|it| it.starts_with(name.to_bytes_with_nul()))
        };
        let symbol =
            self.symbols.chunks_exact(SYMBOL_BYTES).filter(|symbol| field(symbol, 6, 2) != 0).find(has_name)?;
        Some((field(symbol, 8, 8) as usize, field(symbol, 4, 1) & 0xf))
    }

    fn address(&self, name: &CStr) -> Option<Handle> {
        const LANDMARK: &CStr = c"qemu_plugin_tb_vaddr";
        let (value, kind) = self.find(name)?;
        // SAFETY: any symbol's address is a `Handle`.
        let bias = unsafe { api::symbol::<Handle>(LANDMARK)? }.addr().wrapping_sub(self.find(LANDMARK)?.0);
        let base = if kind == THREAD_LOCAL { thread_locals()? } else { bias };
        Some(std::ptr::with_exposed_provenance_mut(base.wrapping_add(value)))
    }
}

/// Where the program's own variables lie for this thread.
fn thread_locals() -> Option<usize> {
    extern "C" fn take_first(program: &Loaded, _: usize, found: &mut usize) -> c_int {
        *found = program.thread_locals;
        1
    }
    let mut found = 0;
    // SAFETY: these are its types, and the program comes first.
    unsafe { dl_iterate_phdr(take_first, &mut found) };
    (found != 0).then_some(found)
}

fn field(record: &[u8], offset: usize, bytes: usize) -> u64 {
    record[offset..offset + bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
