//! What the units other than instructions ask of QEMU's memory system.

use super::Current;
use crate::api::Handle;
use crate::symbols::private as symbol;
use std::ffi::{CStr, c_char, c_int};

/// Where a `MemoryRegion` says that it is RAM or ROM: after its `Object`, and one other flag.
const IS_RAM: usize = 41;

/// What lies at an address.
pub struct Region {
    handle: Handle,
    pub start: u64,
    pub is_memory: bool,
}

/// Make it on the thread that runs the guest.
pub struct Bus {
    current: Current,
    ports: Handle,
    space_of: unsafe extern "C" fn(Handle, c_int) -> Handle,
    view_of: unsafe extern "C" fn(Handle) -> Handle,
    release: unsafe extern "C" fn(Handle),
    translate: unsafe extern "C" fn(Handle, u64, *mut u64, *mut u64, bool, u64) -> Handle,
    name_of: unsafe extern "C" fn(Handle) -> *const c_char,
    offset_of: unsafe extern "C" fn(*const u8) -> u64,
    page_of: Option<unsafe extern "C" fn(Handle, u64) -> u64>,
    /// Both are there only before 9.0.
    is_locked: Option<unsafe extern "C" fn() -> bool>,
    forget_callbacks: Option<(unsafe extern "C" fn(Handle), unsafe extern "C" fn(c_int) -> Handle)>,
}

impl Bus {
    pub fn find() -> Option<Self> {
        // SAFETY: these are their types in every QEMU that has them.
        unsafe {
            Some(Self {
                current: Current::find()?,
                ports: symbol(c"address_space_io")?,
                space_of: symbol(c"cpu_get_address_space")?,
                view_of: symbol(c"address_space_get_flatview")?,
                release: symbol(c"flatview_unref")?,
                translate: symbol(c"flatview_translate")?,
                name_of: symbol(c"memory_region_name")?,
                offset_of: symbol(c"qemu_ram_addr_from_host")?,
                page_of: symbol(c"cpu_get_phys_page_debug"),
                is_locked: symbol(c"qemu_mutex_iothread_locked"),
                forget_callbacks: symbol(c"qemu_plugin_disable_mem_helpers").zip(symbol(c"qemu_get_cpu")),
            })
        }
    }

    /// What the running CPU finds at a port, or at a physical address.
    pub fn region(&self, is_port: bool, address: u64) -> Region {
        let (mut offset, mut length) = (0, 1);
        // SAFETY: every address has a region, which lives at least until the CPU leaves its block.
        unsafe {
            let view = (self.view_of)(if is_port { self.ports } else { (self.space_of)(self.current.get(), 0) });
            let handle = (self.translate)(view, address, &mut offset, &mut length, false, 0);
            (self.release)(view);
            Region { handle, start: address.wrapping_sub(offset), is_memory: *handle.cast::<u8>().add(IS_RAM) != 0 }
        }
    }

    /// QEMU's name for a region that was just found, unless no device is there.
    pub fn name(&self, region: &Region) -> Option<&[u8]> {
        // SAFETY: the region lives, and its name with it.
        let name = unsafe { (self.name_of)(region.handle).as_ref().map(|name| CStr::from_ptr(name).to_bytes()) };
        name.filter(|&name| name != b"io")
    }

    /// The physical address that a virtual one leads to on the running CPU, by its page tables.
    pub fn physical(&self, address: u64) -> Option<u64> {
        // SAFETY: it takes any address.
        let page = unsafe { self.page_of?(self.current.get(), address & !0xfff) };
        (page != u64::MAX).then_some(page | address & 0xfff)
    }

    /// How far into all of the guest's memory a byte of QEMU's lies. Unlike its address, that is the same in each run.
    pub fn offset(&self, host: *const u8) -> u64 {
        // SAFETY: it takes any address.
        unsafe { (self.offset_of)(host) }
    }

    /// Whether the CPU is on its way into a trap. QEMU 7.2 then reports the frame that it stores, as the work of
    /// whichever instruction last called a helper.
    #[inline]
    pub fn is_trapping(&self) -> bool {
        // SAFETY: it reads a flag of this thread's.
        self.is_locked.is_some_and(|is_locked| unsafe { is_locked() })
    }

    /// Has that QEMU forget those instructions, whose callbacks it frees with their blocks. No CPU may be running.
    pub fn forget_callbacks(&self) {
        let Some((forget, by_number)) = self.forget_callbacks else { return };
        // SAFETY: the one takes any number, and the other clears a field of that CPU.
        unsafe { (0..).map(|number| by_number(number)).take_while(|cpu| !cpu.is_null()).for_each(|cpu| forget(cpu)) }
    }

    pub fn running_cpu(&self) -> Handle {
        self.current.get()
    }

    /// Does something as if a CPU that has stopped still ran.
    pub fn as_cpu<T>(&self, cpu: Handle, action: impl FnOnce() -> T) -> T {
        // SAFETY: the variable is the guest's thread's, which is this one or is stopped. It is put back.
        unsafe {
            let running = self.current.0.replace(cpu);
            let result = action();
            self.current.0.write(running);
            result
        }
    }
}
