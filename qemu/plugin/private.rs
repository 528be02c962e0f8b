//! All that relies on symbols which are not in QEMU's plugin interface. A QEMU that is built with modules, as the
//! distributions' are, exports all of its functions.
//!
//! | For | Without them |
//! |---|---|
//! | The guest's clock | The host's stands in |
//! | Which CPU runs, from 9.1 on | Several CPUs are refused |
//! | Registers, before 9.0 | QEMU is refused |
//! | The guest's memory, before 9.2 | x86's traps are told by where they lead alone |
//! | What lies at an address or a port | Devices have the interface's names, and ports their numbers |

mod bus;

pub use bus::Bus;

use crate::api::{Array, Handle, symbol};
use crate::isa::{Isa, Number};
use crate::stream::MAX_CPUS;
use std::ffi::{CStr, c_char, c_int, c_uint};

/// QEMU's `current_cpu`. Make and use it only on the thread that runs the guest.
#[derive(Clone, Copy)]
struct Current(*mut Handle);

impl Current {
    fn find() -> Option<Self> {
        // SAFETY: that is its type in every QEMU.
        unsafe { symbol(c"current_cpu").map(Self) }
    }

    #[inline(always)]
    fn get(self) -> Handle {
        // SAFETY: the variable is this thread's.
        unsafe { *self.0 }
    }
}

/// Tells which of several CPUs runs.
///
/// From 9.1 on, a QEMU with one thread builds into each block the number of the CPU that translated it, and gives the
/// callbacks that number whichever CPU runs the block.
pub struct Cpus {
    current: Current,
    by_number: unsafe extern "C" fn(c_int) -> Handle,
    /// The last that was asked about.
    known: (Handle, c_uint),
}

impl Cpus {
    pub fn find() -> Option<Self> {
        // SAFETY: that is its type in every QEMU.
        let by_number = unsafe { symbol(c"qemu_get_cpu")? };
        Some(Self { current: Current::find()?, by_number, known: (std::ptr::null_mut(), 0) })
    }

    /// Whether another CPU runs than at the last call of [`Self::number`].
    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.current.get() != self.known.0
    }

    /// The number of the CPU that runs. It is `MAX_CPUS` for a CPU past those.
    pub fn running(&self) -> c_uint {
        // SAFETY: the function takes any number.
        let is_current = |&number: &usize| unsafe { (self.by_number)(number as c_int) } == self.current.get();
        (0..MAX_CPUS).find(is_current).unwrap_or(MAX_CPUS) as c_uint
    }

    /// The same, and remembers it.
    pub fn number(&mut self) -> c_uint {
        if self.has_changed() {
            self.known = (self.current.get(), self.running());
        }
        self.known.1
    }
}

/// The guest's clock.
pub struct GuestClock {
    read: unsafe extern "C" fn(c_int) -> i64,
    uses_icount: *const c_int,
    instructions: unsafe extern "C" fn() -> i64,
    nanoseconds_for: unsafe extern "C" fn(i64) -> i64,
}

impl GuestClock {
    pub fn find() -> Option<Self> {
        Current::find()?;
        // SAFETY: these are their types in every QEMU from 6.0 on.
        unsafe {
            Some(Self {
                read: symbol(c"qemu_clock_get_ns")?,
                uses_icount: symbol(c"use_icount")?,
                instructions: symbol(c"icount_get_raw")?,
                nanoseconds_for: symbol(c"icount_to_ns")?,
            })
        }
    }

    pub fn counts_instructions(&self) -> bool {
        // SAFETY: QEMU sets the variable before any CPU runs.
        unsafe { *self.uses_icount != 0 }
    }

    /// Nanoseconds. Under `-icount`, an instruction counts as one whatever the shift.
    pub fn now(&self) -> u64 {
        const VIRTUAL: c_int = 1;
        // SAFETY: any thread may call these functions. `current_cpu` is this thread's own, and is put back.
        let now = unsafe {
            match self.counts_instructions().then(Current::find).flatten() {
                None => (self.read)(VIRTUAL),
                Some(Current(current)) => {
                    // QEMU aborts if a CPU reads this clock within a block. Others get the count at its last exit.
                    let cpu = current.replace(std::ptr::null_mut());
                    let (now, instructions) = ((self.read)(VIRTUAL), (self.instructions)());
                    current.write(cpu);
                    now - (self.nanoseconds_for)(instructions) + instructions
                }
            }
        };
        now.max(0) as u64
    }
}

/// Reads the guest's virtual memory, as a debugger does.
pub struct Memory(Current, unsafe extern "C" fn(Handle, u64, *mut u8, usize, bool) -> c_int);

impl Memory {
    pub fn find() -> Option<Self> {
        // SAFETY: that is its type from 7.0 on.
        Some(Self(Current::find()?, unsafe { symbol(c"cpu_memory_rw_debug")? }))
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        // SAFETY: it takes any address, and writes only what it is given.
        unsafe { (self.1)(self.0.get(), address, into.as_mut_ptr(), into.len(), false) == 0 }
    }
}

/// How QEMU describes the state that it saves, from 7.0 to 8.2. Each list ends with a null.
#[repr(C)]
struct Saved {
    _rest: [u64; 9],
    fields: *const SavedField,
    parts: *const *const Saved,
}

#[repr(C)]
struct SavedField {
    name: *const c_char,
    _hint: usize,
    offset: usize,
    _rest: [u64; 10],
}

/// Finds where a [`Number::Field`] lies in a CPU. Call it only before QEMU 9.0.
pub fn find_field(number: Number) -> Number {
    /// # Safety
    /// It must be one of QEMU's descriptions.
    unsafe fn search(saved: &Saved, name: &str) -> Option<usize> {
        // SAFETY: the caller promises it, and no list is read past its end.
        unsafe {
            let fields = (0..).map_while(|index| saved.fields.as_ref().map(|_| &*saved.fields.add(index)));
            let mut fields = fields.take_while(|field| !field.name.is_null());
            let mut parts =
                (0..).map_while(|index| saved.parts.as_ref().and_then(|_| (*saved.parts.add(index)).as_ref()));
            let own = fields.find(|field| CStr::from_ptr(field.name).to_bytes() == name.as_bytes());
            own.map(|field| field.offset).or_else(|| parts.find_map(|part| search(part, name)))
        }
    }
    let (name, index, bytes) = match number {
        Number::Field(name) => (name, 0, 4),
        Number::Element(name, index) => (name, index, 8),
        _ => return number,
    };
    // SAFETY: that is its type.
    let offset = unsafe { symbol::<&Saved>(c"vmstate_arm_cpu").and_then(|saved| search(saved, name)) };
    offset.map_or(number, |offset| Number::Offset(offset + index * bytes, bytes))
}

/// Reads registers as QEMU's gdb server does.
pub struct Debugger {
    current: Current,
    read: unsafe extern "C" fn(Handle, *mut Array, c_int) -> c_int,
    riscv: Option<RiscvState>,
}

/// RISC-V's control registers are read from the state that lies within QEMU's CPU.
struct RiscvState {
    offset: usize,
    csr: unsafe extern "C" fn(Handle, c_int, *mut u64, u64, u64) -> c_int,
    privilege: unsafe extern "C" fn(Handle, bool) -> c_int,
}

impl Debugger {
    /// `value` is for its own use meanwhile.
    pub fn find(isa: Isa, value: *mut Array) -> Option<Self> {
        // SAFETY: that is its type before 9.0.
        let mut debugger = Self { current: Current::find()?, read: unsafe { symbol(isa.reader())? }, riscv: None };
        debugger.riscv = debugger.find_riscv_state(value);
        Some(debugger)
    }

    /// The state begins with the 32 registers, so it is found by putting a mark in the last for a moment.
    fn find_riscv_state(&self, value: *mut Array) -> Option<RiscvState> {
        const LAST: usize = 31;
        const MARK: [u8; 8] = *b"guprof\x01\x02";
        const LARGEST_CPU: usize = 1 << 20;
        // SAFETY: these are the types before 9.0. The guest stands still, and gets its register back. The search ends
        // at the mark, which is within the CPU.
        unsafe {
            let write: unsafe extern "C" fn(Handle, *const u8, c_int) -> c_int =
                symbol(c"riscv_cpu_gdb_write_register")?;
            let (csr, privilege) = (symbol(c"riscv_csrrw_debug")?, symbol(c"riscv_cpu_mmu_index")?);
            let (cpu, kept) = (self.current.get(), self.register(Number::Core(LAST as u16), value)?.to_le_bytes());
            let bytes = write(cpu, MARK.as_ptr(), LAST as c_int) as usize;
            let has_mark = |&at: &usize| cpu.byte_add(at).cast::<[u8; 4]>().read() == MARK[..4];
            let found = (LAST * bytes..LARGEST_CPU).step_by(4).find(has_mark);
            write(cpu, kept.as_ptr(), LAST as c_int);
            Some(RiscvState { offset: found? - LAST * bytes, csr, privilege })
        }
    }

    pub fn register(&self, number: Number, value: *mut Array) -> Option<u64> {
        let cpu = self.current.get();
        // SAFETY: the CPU stands at the start of a block, and these only read it.
        unsafe {
            match (number, &self.riscv) {
                (Number::Core(number), _) => Array::number(value, || _ = (self.read)(cpu, value, number.into())),
                (Number::Csr(number), Some(state)) => {
                    let mut value = 0;
                    ((state.csr)(cpu.byte_add(state.offset), number.into(), &mut value, 0, 0) == -1).then_some(value)
                }
                (Number::Privilege, Some(state)) => Some((state.privilege)(cpu.byte_add(state.offset), true) as u64),
                (Number::Offset(offset, 4), _) => Some(cpu.byte_add(offset).cast::<u32>().read().into()),
                (Number::Offset(offset, _), _) => Some(cpu.byte_add(offset).cast::<u64>().read()),
                _ => None,
            }
        }
    }
}
