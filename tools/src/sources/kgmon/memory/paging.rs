//! Virtual addresses in a dead machine.

use super::image::{Image, Map, read_through};

const PAGING: u64 = 1 << 31;
const FIVE_LEVELS: u64 = 1 << 12;
const PRESENT: u64 = 1;
const HUGE: u64 = 1 << 7;
const FRAME: u64 = 0x000f_ffff_ffff_f000;

/// One way from virtual to physical addresses.
#[derive(Clone, Debug)]
pub(super) enum Space {
    /// Long mode's page tables.
    Paged { root: u64, levels: u32 },
    /// A file's segments.
    Mapped(Map),
}

impl Space {
    /// The space that a CPU was in, given its CR0, CR3 and CR4.
    pub fn of_cpu([cr0, cr3, cr4]: [u64; 3]) -> Option<Self> {
        (cr0 & PAGING != 0).then_some(Self::Paged { root: cr3 & FRAME, levels: 4 + u32::from(cr4 & FIVE_LEVELS != 0) })
    }

    pub fn four_levels(cr3: u64) -> Self {
        Self::Paged { root: cr3 & FRAME, levels: 4 }
    }

    /// Fills `buffer` from a virtual address, if all of it is mapped and in the image.
    pub fn read(&self, image: &Image, address: u64, buffer: &mut [u8]) -> Option<()> {
        read_through(address, buffer, |at| self.translate(image, at), |at, part| image.read(at, part))
    }

    /// The physical address, and how many bytes follow it there.
    fn translate(&self, image: &Image, address: u64) -> Option<(u64, u64)> {
        let (mut table, levels) = match *self {
            Self::Paged { root, levels } => (root, levels),
            Self::Mapped(ref map) => return map.find(address),
        };
        for level in (0..levels).rev() {
            let size = 4096u64 << (9 * level);
            let mut entry = [0; 8];
            image.read(table + address / size % 512 * 8, &mut entry)?;
            let entry = Some(u64::from_le_bytes(entry)).filter(|entry| entry & PRESENT != 0)?;
            table = entry & FRAME;
            if level == 0 || (level < 3 && entry & HUGE != 0) {
                // A huge page's entry keeps a cache bit among the low bits of its frame.
                return Some((table - table % size + address % size, size - address % size));
            }
        }
        None
    }
}
