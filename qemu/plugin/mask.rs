//! Reads from a CPU's registers whether its interrupts are on, which QEMU allows from version 2 of its interface.

use crate::api::{Handle, symbol};
use crate::stream::Isa;
use std::ffi::{CStr, c_char, c_int, c_uint};

/// The public part of GLib's arrays.
#[repr(C)]
struct Array {
    data: *mut u8,
    length: c_uint,
}

/// How a register's description begins. Later versions add to it.
#[repr(C)]
struct Description {
    handle: Handle,
    name: *const c_char,
}

pub struct Mask {
    isa: Isa,
    /// The register with the flag, and on RISC-V the privilege level, which says which flag.
    registers: Vec<Handle>,
    read: unsafe extern "C" fn(Handle, *mut Array) -> u8,
    value: *mut Array,
}

impl Mask {
    /// Call this, and [`Self::is_on`], only from a callback that may read registers.
    pub fn find(isa: Isa) -> Option<Self> {
        let names: &[&CStr] = match isa {
            Isa::X86 => &[c"eflags"],
            Isa::Aarch64 => &[c"cpsr"],
            Isa::Riscv32 | Isa::Riscv64 => &[c"mstatus", c"priv"],
        };
        // SAFETY: these are the functions' types, and the array holds `length` descriptions of `stride` bytes.
        unsafe {
            let list = symbol::<unsafe extern "C" fn() -> *mut Array>(c"qemu_plugin_get_registers")?();
            let stride = symbol::<unsafe extern "C" fn(*mut Array) -> c_uint>(c"g_array_get_element_size")?(list);
            let all = (0..(*list).length).map(|index| &*(*list).data.add((index * stride) as usize).cast());
            let all: Vec<&Description> = all.collect();
            let find = |name: &&CStr| all.iter().find(|it| CStr::from_ptr(it.name) == *name).map(|it| it.handle);
            let registers = names.iter().map(find).collect::<Option<_>>();
            symbol::<unsafe extern "C" fn(*mut Array, c_int) -> Handle>(c"g_array_free")?(list, 1);
            let value = symbol::<unsafe extern "C" fn() -> *mut Array>(c"g_byte_array_new")?();
            Some(Self { isa, registers: registers?, read: symbol(c"qemu_plugin_read_register")?, value })
        }
    }

    pub fn is_on(&self) -> Option<bool> {
        let bit = |number: u32| Some(self.low_bits(0)? >> number & 1 == 1);
        match self.isa {
            Isa::X86 => bit(9),
            Isa::Aarch64 => bit(7).map(|is_masked| !is_masked),
            Isa::Riscv32 | Isa::Riscv64 => bit(if self.low_bits(1)? == 3 { 3 } else { 1 }),
        }
    }

    fn low_bits(&self, register: usize) -> Option<u16> {
        // SAFETY: the array is ours, and QEMU appends the register's bytes to it.
        unsafe {
            (*self.value).length = 0;
            (self.read)(self.registers[register], self.value);
            ((*self.value).length >= 2).then(|| u16::from_le_bytes((*self.value).data.cast::<[u8; 2]>().read()))
        }
    }
}
