//! Tells memory from devices, and numbers and names those.

use crate::api::{Handle, symbol};
use crate::private::Bus;
use crate::ring::Ring;
use crate::stream::Cost;
use std::collections::HashMap;
use std::ffi::{CStr, c_char};

/// Devices past so many share a name.
const MAX_DEVICES: usize = 4000;
/// The first version of QEMU's interface that is sure of what it calls a device. Before, so is memory whose
/// protection changes within a page, and asking for the address of that may crash QEMU.
const KNOWS_DEVICES: i32 = 2;

unsafe extern "C" {
    fn qemu_plugin_get_hwaddr(access: u32, address: u64) -> Handle;
    fn qemu_plugin_hwaddr_is_io(place: Handle) -> bool;
    fn qemu_plugin_hwaddr_phys_addr(place: Handle) -> u64;
    fn qemu_plugin_hwaddr_device_name(place: Handle) -> *const c_char;
}

/// Where an access went.
pub enum Target {
    /// Its physical address is only known if that was asked for.
    Memory(u64),
    Device(u64),
}

pub struct Devices {
    pub bus: Option<Bus>,
    version: i32,
    translate: Option<unsafe extern "C" fn(u64, *mut u64) -> bool>,
    /// QEMU has failed to place an access. It prints an error each time, so it is not asked again.
    is_blind: bool,
    /// Its answer for the last access.
    place: Handle,
    /// By whether it has ports, where it starts, and QEMU's name for it.
    numbers: HashMap<(bool, u64, Vec<u8>), u16>,
    /// The names that the observer does not have yet.
    unsent: HashMap<u16, String>,
}

impl Devices {
    pub fn new(version: i32) -> Self {
        // SAFETY: that is its type.
        let translate = unsafe { symbol(c"qemu_plugin_translate_vaddr") };
        let (bus, place, (numbers, unsent)) = (Bus::find(), std::ptr::null_mut(), Default::default());
        Self { bus, version, translate, is_blind: false, place, numbers, unsent }
    }

    /// # Safety
    /// Only the callback of this access may call it.
    #[inline(always)]
    pub unsafe fn target(&mut self, access: u32, address: u64, wants_address: bool) -> Target {
        // SAFETY: the caller promises it, and the place is good until the next is asked for.
        unsafe {
            self.place = if self.is_blind { std::ptr::null_mut() } else { qemu_plugin_get_hwaddr(access, address) };
            if !self.place.is_null() && !qemu_plugin_hwaddr_is_io(self.place) {
                Target::Memory(if wants_address { qemu_plugin_hwaddr_phys_addr(self.place) } else { 0 })
            } else if !self.place.is_null() && self.version >= KNOWS_DEVICES {
                Target::Device(qemu_plugin_hwaddr_phys_addr(self.place))
            } else {
                self.look_up(address)
            }
        }
    }

    #[cold]
    fn look_up(&mut self, address: u64) -> Target {
        self.is_blind = self.place.is_null();
        let mut told = 0;
        // SAFETY: it takes any address.
        let is_told = self.translate.is_some_and(|translate| unsafe { translate(address, &mut told) });
        let physical = is_told.then_some(told).or_else(|| self.bus.as_ref()?.physical(address)).unwrap_or(address);
        match &self.bus {
            Some(bus) if !bus.region(false, physical).is_memory => Target::Device(physical),
            _ => Target::Memory(physical),
        }
    }

    /// The number of the device at a port, or at the address that [`Self::target`] has just given.
    pub fn number(&mut self, is_port: bool, address: u64) -> u16 {
        let (start, name) = match &self.bus {
            Some(bus) => {
                let region = bus.region(is_port, address);
                bus.name(&region).map_or((u64::MAX, &b"no device"[..]), |name| (region.start, name))
            }
            None if is_port => (address, &b"a device"[..]),
            // SAFETY: with no bus, only a place that QEMU gave is a device. The name is never freed.
            None => (u64::MAX, unsafe { CStr::from_ptr(qemu_plugin_hwaddr_device_name(self.place)) }.to_bytes()),
        };
        let mut key = (is_port && start != u64::MAX, start, name.to_vec());
        if self.numbers.len() >= MAX_DEVICES && !self.numbers.contains_key(&key) {
            key = (false, u64::MAX, b"other devices".into());
        }
        let next = self.numbers.len() as u16 + 1;
        *self.numbers.entry(key).or_insert_with_key(|(is_port, start, name)| {
            let place = format!(" at {}{start:#x}", if *is_port { "port " } else { "" });
            let name = String::from_utf8_lossy(&name[..name.len().min(200)]).into_owned();
            self.unsent.insert(next, name + if *start == u64::MAX { "" } else { &place });
            next
        })
    }

    /// Sends an access of a device, by the instruction so far into the running block.
    pub fn send(&mut self, device: u16, offset: u16, ring: &mut Ring) {
        let name = if self.unsent.is_empty() { None } else { self.unsent.remove(&device) };
        match name {
            Some(name) => ring.push_record(&Cost { offset, device }.words(&name)),
            None => ring.push(Cost { offset, device }.word()),
        }
    }
}
