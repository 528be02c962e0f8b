//! Finds the sleds, in the tables that LLVM, gcc and this crate's macros leave in the kernel.

use super::forgotten;
use super::hooks::Event;
use core::arch::global_asm;
pub(super) use guprof::sleds::Shape;
use guprof::sleds::{self, Table};

const _: () = assert!(Event::Call as u32 == sleds::CALL && Event::Return as u32 == sleds::RETURN);
const _: () = assert!(Event::Jump as u32 == sleds::JUMP && Event::Ready as u32 == sleds::FIRST_OPTIONAL);
const _: () = assert!(Event::Idle as u32 == sleds::IDLE && Event::Wake as u32 == sleds::WAKE);

#[derive(Clone, Copy)]
pub(super) struct Sled {
    pub(super) at: u64,
    /// Where the function starts that an entry sled opens. An `endbr64` and padding may come before the sled.
    pub(super) function: u64,
    pub(super) shape: Shape,
    pub(super) event: Event,
    /// A compiler made it, so the flags are dead there unless a conditional jump follows.
    pub(super) compiled: bool,
    /// The address and length of a mark's name, or the address of a later event's handler and 1.
    name: (u64, u32),
}

impl Sled {
    pub(super) fn end(&self) -> u64 {
        self.at + self.shape.bytes()
    }

    /// The code for its event, if that is linked only on demand.
    pub(super) fn handler(&self) -> Option<usize> {
        (self.event as u8 > Event::Mark as u8).then_some(self.name.0 as usize)
    }

    /// False for a row from the header of an earlier release, which names no handler.
    pub(super) fn is_whole(&self) -> bool {
        self.handler().is_none() || self.name.1 == 1
    }

    /// What it holds now.
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: a table says that the sled is in the text, which the kernel has not given up.
        unsafe { core::slice::from_raw_parts(self.at as *const u8, self.shape.bytes() as usize) }
    }
}

/// # Safety
///
/// The bytes are readable.
#[inline]
pub(super) unsafe fn read<const N: usize>(at: u64) -> [u8; N] {
    // SAFETY: the caller's promise.
    unsafe { (at as *const [u8; N]).read() }
}

/// Where a table is. Either `end` or `bytes` is zero, and all are for a table that does not exist.
#[repr(C)]
struct Bounds {
    start: u64,
    end: u64,
    bytes: u64,
}

// In the order of `Table::ALL`. The C library has another definition, for GNU ld.
global_asm!(
    ".pushsection .data.guprof_tables, \"aw\"",
    ".balign 8",
    ".weak guprof_tables",
    ".hidden guprof_tables",
    "guprof_tables:",
    ".irp name, xray_instr_map, guprof_sleds, __mcount_loc, __return_loc",
    ".weak __start_\\name, __stop_\\name",
    ".quad __start_\\name, __stop_\\name, 0",
    ".endr",
    ".popsection",
);

unsafe extern "C" {
    #[allow(non_upper_case_globals)]
    safe static guprof_tables: [Bounds; Table::ALL.len()];
}

/// A place in the tables.
#[derive(Clone)]
pub(super) struct Sleds {
    table: usize,
    offset: u64,
}

/// Every sled in the text that the kernel still has. LLVM's come function by function, each entry before its exits.
pub(super) fn all() -> Sleds {
    Sleds { table: 0, offset: 0 }
}

impl Iterator for Sleds {
    type Item = Sled;

    #[inline(never)]
    fn next(&mut self) -> Option<Sled> {
        loop {
            let (table, bounds) = (*Table::ALL.get(self.table)?, &guprof_tables[self.table]);
            let address = bounds.start + self.offset;
            self.offset += table.row_bytes() as u64;
            if bounds.start + self.offset > bounds.end.max(bounds.start + bounds.bytes) {
                *self = Self { table: self.table + 1, offset: 0 };
                continue;
            }
            // SAFETY: the linker gathered the table here, and nothing writes to it.
            let bytes = unsafe { core::slice::from_raw_parts(address as *const u8, table.row_bytes()) };
            if let Some(sled) = table.row(address, bytes).filter(|row| !forgotten::contains(row.at)).and_then(complete)
            {
                return Some(sled);
            }
        }
    }
}

/// Reads from the code what gcc's tables and ours do not say.
fn complete(row: sleds::Row) -> Option<Sled> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    let sleds::Row { at, mut function, shape, compiled, name, .. } = row;
    let mut event = Event::from_code(row.event)?;
    // SAFETY: the sled is in the text. An instruction follows it, of which `rep` is only a part, and the bytes before
    // it are on its page.
    unsafe {
        match (shape, event) {
            (Shape::Nop, Event::Call) if at % 4096 >= 4 && read(at - 4) == ENDBR64 => function -= 4,
            (Shape::Nop, Event::Jump) if read(at + 5) == [0xc3] || read(at + 5) == [0xf3, 0xc3] => {
                event = Event::Return
            }
            _ => {}
        }
    }
    Some(Sled { at, function, shape, event, compiled, name })
}

/// The address and name of every mark.
pub(super) fn marks() -> impl Iterator<Item = (u64, &'static [u8])> + Clone {
    all().filter(|sled| sled.event == Event::Mark).map(|Sled { at, name: (name, length), .. }| {
        // SAFETY: `mark!` points the row at a static of this length.
        (at, unsafe { core::slice::from_raw_parts(name as *const u8, length as usize) })
    })
}
