//! The few functions of QEMU that the plugin calls, in each version of their interface.
//!
//! | Version | From QEMU | What changed for us |
//! |---|---|---|
//! | 1 | 6.0 | |
//! | 2 | 9.0 | An inline add goes to a scoreboard, with a place for each CPU. Registers can be read |
//! | 3 | 9.1 | An instruction's bytes are copied out. There is an inline store |
//! | 4 | 9.2 | From 10.0 on, a block has the number of the CPU that translated it built in |
//! | 5 | 10.2 | Traps are announced, though 10.1 has the same version |
//! | 7 | 11.1 | Callbacks lose the plugin's id. No older plugin is loaded |

use crate::stream::MAX_CPUS;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// Something of QEMU's that the plugin only hands back.
pub type Handle = *mut c_void;
pub type BlockCallback = extern "C" fn(cpu: c_uint, data: u64);
pub type AccessCallback = extern "C" fn(cpu: c_uint, kind: u32, address: u64, data: u64);

pub const STORES: c_int = 2;
pub const NO_REGISTERS: c_int = 0;
pub const READS_REGISTERS: c_int = 1;
const INTERRUPT: c_int = 1;
pub const EXCEPTION: c_int = 2;
const ANNOUNCER: &CStr = c"qemu_plugin_register_vcpu_discon_cb";
const ADD: c_int = 0;
const STORE: c_int = 1;

/// QEMU's description of itself.
#[repr(C)]
pub struct Info {
    pub target: *const c_char,
    _oldest_version: c_int,
    pub version: c_int,
    _is_system: bool,
    pub cpus: c_int,
    /// With those that may be plugged in later.
    pub possible_cpus: c_int,
}

/// The public part of GLib's arrays.
#[repr(C)]
pub struct Array {
    pub data: *mut u8,
    pub length: c_uint,
}

impl Array {
    /// The number that `fill` appends to an array of bytes.
    ///
    /// # Safety
    /// The array must be the caller's alone.
    pub unsafe fn number(array: *mut Self, fill: impl FnOnce()) -> Option<u64> {
        // SAFETY: the caller promises it, and it holds `length` bytes.
        unsafe {
            (*array).length = 0;
            fill();
            match (*array).length {
                4 => Some(u32::from_le_bytes((*array).data.cast::<[u8; 4]>().read()).into()),
                8 => Some(u64::from_le_bytes((*array).data.cast::<[u8; 8]>().read())),
                _ => None,
            }
        }
    }
}

/// One word of each CPU's place on a scoreboard.
#[repr(C)]
struct Score {
    board: Handle,
    offset: usize,
}

// Every version has these. A callback of ours ignores the arguments that differ, and version 7 takes one more.
unsafe extern "C" {
    fn dlsym(library: Handle, name: *const c_char) -> Handle;
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(id: u64, callback: extern "C" fn(Handle, Handle), data: usize);
    pub fn qemu_plugin_register_vcpu_init_cb(id: u64, callback: extern "C" fn(), data: usize);
    pub fn qemu_plugin_register_flush_cb(id: u64, callback: extern "C" fn(), data: usize);
    pub fn qemu_plugin_register_atexit_cb(id: u64, callback: extern "C" fn(), data: usize);
    pub fn qemu_plugin_register_vcpu_tb_exec_cb(block: Handle, callback: BlockCallback, flags: c_int, data: u64);
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(at: Handle, callback: BlockCallback, flags: c_int, data: u64);
    pub fn qemu_plugin_register_vcpu_mem_cb(
        at: Handle,
        callback: AccessCallback,
        flags: c_int,
        kinds: c_int,
        data: u64,
    );
    pub fn qemu_plugin_tb_vaddr(block: Handle) -> u64;
    pub fn qemu_plugin_tb_n_insns(block: Handle) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: Handle, index: usize) -> Handle;
    fn qemu_plugin_insn_size(instruction: Handle) -> usize;
    fn qemu_plugin_insn_data(instruction: Handle, copy: *mut u8, room: usize) -> usize;
    pub fn qemu_plugin_insn_haddr(instruction: Handle) -> *const u8;
}

/// Looks up a symbol that only some QEMUs have.
///
/// # Safety
/// `T` must be the type of a pointer to it.
pub unsafe fn symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: a null library means the whole process, and the caller vouches for the type.
    unsafe {
        let found = dlsym(std::ptr::null_mut(), name.as_ptr());
        (!found.is_null()).then(|| std::mem::transmute_copy(&found))
    }
}

/// Where the counter of [`crate::stream::Plan`] lives. One block runs at a time, so the CPUs' places may overlap.
#[repr(C, align(128))]
struct Counters([u8; MAX_CPUS + size_of::<u64>()]);

static mut COUNTERS: Counters = Counters([0; _]);

/// The counter, at a place that need not be aligned. Translated code uses it only between callbacks.
#[derive(Clone, Copy)]
pub struct Counter(*mut u64);

impl Counter {
    /// That of a block whose callback got this number. Before version 2, all have that of 0.
    #[inline(always)]
    pub fn of(cpu: c_uint) -> Self {
        Self((&raw mut COUNTERS).wrapping_byte_add(cpu as usize % MAX_CPUS).cast())
    }

    #[inline(always)]
    pub fn get(self) -> u64 {
        // SAFETY: it lies within the static.
        unsafe { self.0.read_unaligned() }
    }

    #[inline(always)]
    pub fn set(self, value: u64) {
        // SAFETY: likewise.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// How translated code gets at the counter.
#[derive(Clone, Copy)]
enum Inline {
    Shared(unsafe extern "C" fn(Handle, c_int, *mut u64, u64)),
    /// The scoreboard has one byte for each CPU. With more, QEMU 10.0 multiplies the CPU's number in a constant that
    /// the whole block shares, and the block then writes anywhere.
    PerCpu(Handle, unsafe extern "C" fn(Handle, c_int, Score, u64), unsafe extern "C" fn(Handle, c_uint) -> *mut u8),
}

/// What differs between the versions.
pub struct Api {
    pub version: c_int,
    pub announces_traps: bool,
    inline: Inline,
}

impl Api {
    pub fn find(version: c_int) -> Option<Self> {
        // SAFETY: these are the functions' types in each version that has them.
        let inline = unsafe {
            if version == 1 {
                Inline::Shared(symbol(c"qemu_plugin_register_vcpu_insn_exec_inline")?)
            } else {
                let new: unsafe extern "C" fn(usize) -> Handle = symbol(c"qemu_plugin_scoreboard_new")?;
                let add = symbol(c"qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu")?;
                Inline::PerCpu(new(1), add, symbol(c"qemu_plugin_scoreboard_find")?)
            }
        };
        // SAFETY: any symbol's address is a `Handle`.
        let announces_traps = unsafe { symbol::<Handle>(ANNOUNCER) }.is_some();
        Some(Self { version, announces_traps, inline })
    }

    /// Has the counter lowered by `amount` to `left` before an instruction runs.
    ///
    /// # Safety
    /// QEMU must be translating the instruction.
    pub unsafe fn lower(&self, instruction: Handle, amount: u64, left: u64) {
        let (operation, value) = if self.version >= 3 { (STORE, left) } else { (ADD, amount.wrapping_neg()) };
        let counter = Counter::of(0).0;
        // SAFETY: the caller promises it. The offset leads from the scoreboard, which is too small, to our counters.
        // QEMU drops all blocks when it moves a scoreboard.
        unsafe {
            match self.inline {
                Inline::Shared(register) => register(instruction, operation, counter, value),
                Inline::PerCpu(board, register, find) => {
                    let offset = counter.expose_provenance().wrapping_sub(find(board, 0).addr());
                    register(instruction, operation, Score { board, offset }, value);
                }
            }
        }
    }

    /// An instruction's bytes.
    ///
    /// # Safety
    /// QEMU must be translating the instruction.
    pub unsafe fn bytes<'a>(&self, instruction: Handle, room: &'a mut [u8]) -> &'a [u8] {
        // SAFETY: the caller promises it. Before version 3 the function takes one argument, and returns an address.
        unsafe {
            let length = qemu_plugin_insn_size(instruction).min(room.len());
            let result = qemu_plugin_insn_data(instruction, room.as_mut_ptr(), length);
            if self.version < 3 && length > 0 {
                room.as_mut_ptr().copy_from(std::ptr::with_exposed_provenance(result), length);
            }
            &room[..length]
        }
    }

    /// Has a callback called at each trap, by a QEMU that can: the first from version 7 on, and else the second.
    pub fn announce_traps(
        &self,
        id: u64,
        plain: extern "C" fn(c_uint, c_int),
        with_id: extern "C" fn(u64, c_uint, c_int),
    ) {
        let callback = if self.version >= 7 { plain as Handle } else { with_id as Handle };
        // SAFETY: that is its type, but that before version 7 it lacks the last argument.
        unsafe {
            if let Some(register) = symbol::<unsafe extern "C" fn(u64, c_int, Handle, usize)>(ANNOUNCER) {
                register(id, INTERRUPT | EXCEPTION, callback, 0);
            }
        }
    }
}
