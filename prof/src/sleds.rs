//! The tables in which compilers, and guprof's macros, list their sleds.
//!
//! A kernel reads them in its memory, and the host in the kernel's file.

/// The event at a function's entry.
pub const CALL: u32 = 0;
/// The event at a return.
pub const RETURN: u32 = 1;
/// The event at a jump to another function. gcc's own table lists returns so too.
pub const JUMP: u32 = 2;
/// The event before an announced wait.
pub const IDLE: u32 = 5;
/// The event after it.
pub const WAKE: u32 = 6;
/// From this event on, a recording may leave the sled a nop.
pub const FIRST_OPTIONAL: u32 = 15;

/// How far apart a kernel's sleds may be.
pub const MAX_TEXT_BYTES: u64 = 1 << 30;

/// A table, which the linker gathers in one section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// LLVM's. A row has the distances to the sled and to its function, the event, and padding to 32 bytes.
    Xray,
    /// Ours. A row has four 32-bit fields: the distance to the sled, the event, and a mark's name by distance and
    /// length. An entry, return or jump that a compiler made has a length of 1. So has any event after a mark in
    /// number, with the code that handles it in place of the name.
    Own,
    /// The addresses of gcc's entry sleds.
    GccEntries,
    /// The addresses of gcc's other sleds.
    GccExits,
}

/// What a sled looks like while profiling is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// LLVM's entry and tail sled: a short jump over 9 bytes.
    Jump,
    /// LLVM's return sled: `ret`, then 10 spare bytes.
    Return,
    /// A 5-byte nop.
    Nop,
}

impl Shape {
    /// The bytes that run.
    pub fn idle_code(self) -> &'static [u8] {
        match self {
            Self::Jump => &[0xeb, 0x09],
            Self::Return => &[0xc3],
            Self::Nop => &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        }
    }

    /// Whether `code` starts with those bytes. `starts_with` would bring `memcmp` into a kernel.
    #[inline(never)]
    pub fn is_idle(self, code: &[u8]) -> bool {
        self.idle_code().iter().enumerate().all(|(at, byte)| code.get(at) == Some(byte))
    }

    /// The whole sled's length.
    pub fn bytes(self) -> u64 {
        if self == Self::Nop { 5 } else { 11 }
    }
}

/// What a table says of one sled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The sled's address.
    pub at: u64,
    /// The address of its function where the table tells, or else `at`.
    pub function: u64,
    /// How it looks.
    pub shape: Shape,
    /// The number of what it announces.
    pub event: u32,
    /// A compiler made it, so the flags are dead there unless a conditional jump follows.
    pub compiled: bool,
    /// The address and length of a mark's name.
    pub name: (u64, u32),
}

impl Table {
    /// Every table.
    pub const ALL: [Self; 4] = [Self::Xray, Self::Own, Self::GccEntries, Self::GccExits];

    /// The name of its section.
    pub fn section(self) -> &'static str {
        ["xray_instr_map", "guprof_sleds", "__mcount_loc", "__return_loc"][self as usize]
    }

    /// The length of a row.
    pub fn row_bytes(self) -> usize {
        [32, 16, 8, 8][self as usize]
    }

    /// Reads the rows of a whole section, which lies at `address`.
    pub fn rows(self, address: u64, bytes: &[u8]) -> impl Iterator<Item = Row> {
        let rows = bytes.chunks(self.row_bytes()).enumerate();
        rows.filter_map(move |(index, row)| self.row(address.wrapping_add((index * self.row_bytes()) as u64), row))
    }

    /// Reads the row that starts `bytes`, at `address`. `None` if it is cut short, or is for one of XRay's other uses.
    pub fn row(self, address: u64, bytes: &[u8]) -> Option<Row> {
        let long = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let far = |at: usize| Some(address.wrapping_add(at as u64).wrapping_add(long(at)?));
        let near = |at: usize| Some(address.wrapping_add(at as u64).wrapping_add(long(at)? as i32 as u64));
        let nop = |at, event| Row { at, function: at, shape: Shape::Nop, event, compiled: true, name: (0, 0) };
        Some(match self {
            Self::Xray => {
                let event = Some(u32::from(*bytes.get(16)?)).filter(|&event| event <= JUMP)?;
                let shape = if event == RETURN { Shape::Return } else { Shape::Jump };
                Row { function: far(8)?, shape, ..nop(far(0)?, event) }
            }
            Self::Own => {
                let [event, length] = [long(0)?, long(8)?].map(|pair| (pair >> 32) as u32);
                Row { compiled: event <= JUMP && length == 1, name: (near(8)?, length), ..nop(near(0)?, event) }
            }
            Self::GccEntries => nop(long(0)?, CALL),
            Self::GccExits => nop(long(0)?, JUMP),
        })
    }
}
