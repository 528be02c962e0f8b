//! The kernel's static variables, which name the locks in them.

use super::demangle;

/// A data symbol as a file lists it.
pub(super) struct Static {
    pub name: String,
    pub address: u64,
    /// Zero if the file does not say.
    pub size: u64,
}

/// Data symbols in address order.
pub struct Statics(Vec<Static>);

impl Statics {
    pub(super) fn new(mut statics: Vec<Static>) -> Self {
        statics.sort_unstable_by_key(|symbol| (symbol.address, symbol.size));
        Self(statics)
    }

    /// The variable that holds a link-time address: its name, and the address's offset in it.
    pub fn at(&self, address: u64) -> Option<(String, u64)> {
        // A linker script's symbols have no size, and may lie inside a variable.
        const REACH: usize = 8;
        let before = &self.0[..self.0.partition_point(|symbol| symbol.address <= address)];
        let sized = before.iter().rev().take(REACH).find(|symbol| address - symbol.address < symbol.size);
        let symbol = sized.or(before.last().filter(|symbol| symbol.address == address))?;
        Some((demangle(&symbol.name), address - symbol.address))
    }
}
