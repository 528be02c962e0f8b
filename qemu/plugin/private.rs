//! All that relies on symbols which are not in QEMU's plugin interface. Only a stripped build with no modules lacks them.
//!
//! | For | Without them |
//! |---|---|
//! | Turns, and which CPU runs | Several CPUs are refused |
//! | The time that `-icount` skips | That is refused, and so `--exact` |
//! | The time for which the guest has run | The host's stands in, which goes on while QEMU is paused |
//! | The guest's power-off | What runs until QEMU has ended counts, and a reset or a signal passes for a power-off |
//! | Registers, before 9.0 | QEMU is refused |
//! | Cortex-A's other stack pointers | It is refused |
//! | The guest's memory, before 9.2 | x86's traps are told by where they lead alone |
//! | What lies at an address or a port | Devices have the interface's names, and ports their numbers |

mod bus;
mod words;

pub use bus::Bus;
pub use words::Words;

use crate::api::{Array, Handle};
use crate::isa::{Isa, Number};
use crate::stream::MAX_CPUS;
use crate::symbols::private as symbol;
use crate::{link, ring};
use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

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

/// Tells which of several CPUs runs, and ends its turn.
///
/// From 10.0 on, a QEMU with one thread builds into each block the number of the CPU that translated it, and gives the
/// callbacks that number whichever CPU runs the block.
pub struct Cpus {
    current: Current,
    by_number: unsafe extern "C" fn(c_int) -> Handle,
    exit: unsafe extern "C" fn(Handle),
    /// The last that [`Self::note`] found.
    noted: Handle,
    all: Vec<Handle>,
}

impl Cpus {
    pub fn find() -> Option<Self> {
        // SAFETY: these are their types in every QEMU.
        let (by_number, exit) = unsafe { (symbol(c"qemu_get_cpu")?, symbol(c"cpu_exit")?) };
        Some(Self { current: Current::find()?, by_number, exit, noted: null_mut(), all: Vec::new() })
    }

    /// Whether another CPU runs than at the last call of [`Self::note`].
    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.current.get() != self.noted
    }

    pub fn note(&mut self) {
        self.noted = self.current.get();
    }

    /// The number of the CPU that runs, if it is below `MAX_CPUS`.
    pub fn running(&mut self) -> Option<usize> {
        let current = self.current.get();
        if !self.all.contains(&current) {
            // SAFETY: the function takes any number.
            self.all = (0..MAX_CPUS).map(|number| unsafe { (self.by_number)(number as c_int) }).collect();
        }
        self.all.iter().position(|&cpu| cpu == current)
    }

    /// Has QEMU go on with the next CPU after the running block.
    pub fn give_way(&self) {
        // SAFETY: it only sets flags, and QEMU's own helpers call it within a block.
        unsafe { (self.exit)(self.current.get()) }
    }
}

/// From 10.2 on, QEMU ends a turn when it wants to free memory, at a moment that the host decides. Short turns
/// leave no need for that, and runs would not repeat with it. Call it on the thread that runs the guest.
pub fn decline_kicks() {
    type Change = unsafe extern "C" fn(*mut Notifier);
    extern "C" fn ignore(_: Handle, _: Option<&c_int>) {}
    // SAFETY: these are their types. Ours goes to the head of this thread's list, which no other thread changes.
    unsafe {
        let add = symbol::<Change>(c"rcu_add_force_rcu_notifier");
        let Some((add, remove)) = add.zip(symbol::<Change>(c"rcu_remove_force_rcu_notifier")) else { return };
        let ours = Notifier::leaked(ignore);
        add(ours);
        while !(*ours).next.is_null() {
            remove((*ours).next);
        }
    }
}

/// The nanoseconds for which the guest has run, by the host's clock. Any thread may ask.
pub fn time_running() -> Option<u64> {
    // SAFETY: that is its type in every QEMU.
    static READ: LazyLock<Option<extern "C" fn() -> i64>> = LazyLock::new(|| unsafe { symbol(c"cpu_get_clock") });
    READ.map(|read| read().max(0) as u64)
}

/// The guest's clock under `-icount`.
pub struct Icount {
    current: Current,
    now: extern "C" fn() -> i64,
    instructions: extern "C" fn() -> i64,
    nanoseconds_for: extern "C" fn(i64) -> i64,
}

impl Icount {
    pub fn find() -> Option<Self> {
        // SAFETY: these are their types in every QEMU from 6.0 on.
        unsafe {
            Some(Self {
                current: Current::find()?,
                now: symbol(c"icount_get")?,
                instructions: symbol(c"icount_get_raw")?,
                nanoseconds_for: symbol(c"icount_to_ns")?,
            })
        }
    }

    /// The nanoseconds that no instruction accounts for.
    pub fn skipped(&self) -> u64 {
        // SAFETY: `current_cpu` is this thread's own, and is put back.
        unsafe {
            // QEMU aborts if a CPU reads this clock within a block. Others get the count at its last exit.
            let cpu = self.current.0.replace(null_mut());
            let skipped = (self.now)() - (self.nanoseconds_for)((self.instructions)());
            self.current.0.write(cpu);
            skipped.max(0) as u64
        }
    }
}

/// Tells whether the machine has been told to power off. It runs on until QEMU's main thread gets round to that.
pub struct Power(Option<extern "C" fn() -> c_int>);

static IS_OFF: AtomicBool = AtomicBool::new(false);

/// QEMU's `Notifier`.
#[repr(C)]
struct Notifier {
    notify: extern "C" fn(Handle, Option<&c_int>),
    next: *mut Self,
    previous: usize,
}

impl Notifier {
    fn leaked(notify: extern "C" fn(Handle, Option<&c_int>)) -> *mut Self {
        Box::into_raw(Box::new(Self { notify, next: null_mut(), previous: 0 }))
    }
}

impl Power {
    /// Only QEMU's main thread may.
    pub fn watch() -> Self {
        extern "C" fn on_shutdown(_: Handle, cause: Option<&c_int>) {
            IS_OFF.store(true, Ordering::Relaxed);
            // These are values of QEMU's `ShutdownCause`.
            match cause {
                Some(4) => ring::tell(link::SIGNALLED),
                Some(7) => ring::tell(link::RESET),
                Some(8) => ring::tell(link::PANICKED),
                _ => {}
            }
        }
        extern "C" fn on_state(_: Handle, is_running: bool) {
            IS_OFF.fetch_and(!is_running, Ordering::Relaxed);
        }
        // SAFETY: these are their types in every QEMU, but for arguments that ours ignore.
        Self(unsafe {
            let notify = symbol::<extern "C" fn(*mut Notifier)>(c"qemu_register_shutdown_notifier");
            let handle = symbol::<extern "C" fn(Handle, Handle) -> Handle>(c"qemu_add_vm_change_state_handler");
            notify.zip(handle).and_then(|(notify, handle)| {
                notify(Notifier::leaked(on_shutdown));
                handle(on_state as Handle, null_mut());
                symbol(c"qemu_shutdown_requested_get")
            })
        })
    }

    pub fn is_off(&self) -> bool {
        // The main thread takes the request away before it notifies anyone.
        if self.0.is_some_and(|requested| requested() != 0) {
            IS_OFF.store(true, Ordering::Relaxed);
        }
        IS_OFF.load(Ordering::Relaxed)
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
