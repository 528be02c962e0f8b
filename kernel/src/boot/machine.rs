//! What the boot loader and ACPI say about memory, CPUs and interrupt lines.

use crate::devices::apic;
use crate::limits::MAX_CPUS;
use core::iter::successors;
use core::ops::Range;

const MULTIBOOT2_MAGIC: u32 = 0x36d7_6289;
const PVH_MAGIC: u32 = 0x336e_c578;
/// `entry.s` maps this much.
const MAPPED: usize = 4 << 30;

unsafe extern "C" {
    static kernel_end: u8;
}

pub struct Machine {
    /// The RAM that follows the kernel.
    pub free_memory: Range<usize>,
    /// The address of the I/O APIC that has the ISA lines.
    pub ioapic: usize,
    /// The I/O APIC's pin for each ISA line.
    pub pins: [u8; 16],
    apic_ids: [u8; MAX_CPUS],
    cpu_count: usize,
}

impl Machine {
    /// The APIC ids of the CPUs to use.
    pub fn cpus(&self) -> &[u8] {
        &self.apic_ids[..self.cpu_count]
    }

    /// Takes an entry of the memory map, which both loaders lay out alike: address, length, type.
    fn add_memory(&mut self, entry: usize) {
        const RAM: usize = 1;
        let region = read(entry, 8)..read(entry, 8) + read(entry + 8, 8);
        if read(entry + 16, 4) == RAM && region.contains(&self.free_memory.start) {
            self.free_memory.end = region.end.min(MAPPED);
        }
    }

    /// Follows ACPI's root pointer to the table of interrupt controllers, the MADT.
    fn add_acpi(&mut self, root_pointer: usize) {
        let end = |table| table + read(table + 4, 4);
        // From revision 2 on there may be an XSDT, with wider entries, and then there need be no RSDT.
        let xsdt = if read(root_pointer + 15, 1) >= 2 { read(root_pointer + 24, 8) } else { 0 };
        let (root, width) = if xsdt != 0 { (xsdt, 8) } else { (read(root_pointer + 16, 4), 4) };
        let mut tables = (root + 36..end(root)).step_by(width).map(|entry| read(entry, width));
        let Some(madt) = tables.find(|&table| read(table, 4) == u32::from_le_bytes(*b"APIC") as usize) else { return };
        let entries = successors(Some(madt + 44), |entry| Some(entry + read(entry + 1, 1).max(2)));
        for entry in entries.take_while(|&entry| entry < end(madt)) {
            const ENABLED: usize = 1;
            match read(entry, 1) {
                0 if read(entry + 4, 4) & ENABLED != 0 => self.add_cpu(read(entry + 3, 1) as u8),
                1 if read(entry + 8, 4) == 0 => self.ioapic = read(entry + 4, 4),
                2 => self.pins[read(entry + 3, 1) % 16] = read(entry + 4, 4) as u8,
                _ => {}
            }
        }
    }

    fn add_cpu(&mut self, apic_id: u8) {
        if self.cpu_count < MAX_CPUS && !self.cpus().contains(&apic_id) {
            self.apic_ids[self.cpu_count] = apic_id;
            self.cpu_count += 1;
        }
    }
}

/// Reads what a Multiboot2 or PVH loader left at `information`. Without ACPI, the machine is a PC with one CPU.
pub fn discover(magic: u32, information: u32) -> Machine {
    let (information, end) = (information as usize, (&raw const kernel_end).addr());
    let mut machine = Machine {
        free_memory: end..end,
        ioapic: 0xfec0_0000,
        pins: core::array::from_fn(|line| if line == 0 { 2 } else { line as u8 }),
        apic_ids: [apic::id(); _],
        cpu_count: 1,
    };
    if magic == MULTIBOOT2_MAGIC {
        let tags = successors(Some(information + 8), |tag| Some(tag + read(tag + 4, 4).next_multiple_of(8)));
        for tag in tags.take_while(|&tag| read(tag, 4) != 0) {
            match read(tag, 4) {
                6 => (tag + 16..tag + read(tag + 4, 4)).step_by(read(tag + 8, 4)).for_each(|at| machine.add_memory(at)),
                14 | 15 => machine.add_acpi(tag + 8),
                _ => {}
            }
        }
    } else {
        assert!(read(information, 4) == PVH_MAGIC as usize, "boot this kernel by PVH or Multiboot2");
        let (root_pointer, map) = (read(information + 32, 8), read(information + 40, 8));
        (0..read(information + 48, 4)).for_each(|entry| machine.add_memory(map + 24 * entry));
        if root_pointer != 0 {
            machine.add_acpi(root_pointer);
        }
    }
    assert!(!machine.free_memory.is_empty(), "there is no RAM after the kernel; give the machine at least 64 MiB");
    machine
}

/// Reads a little-endian number from the firmware's or the loader's memory.
fn read(address: usize, bytes: usize) -> usize {
    assert!(address != 0 && address < MAPPED - bytes, "the firmware has a table at {address:#x}, which is not mapped");
    let mut number = [0; 8];
    // SAFETY: the address is mapped, and nothing writes to these tables while one CPU boots.
    number[..bytes].copy_from_slice(unsafe { core::slice::from_raw_parts(address as *const u8, bytes) });
    usize::from_le_bytes(number)
}
