//! Sends a `COST` for each tick of a unit other than instructions. A run that counts those has none of these callbacks.

use crate::api::{self, Handle};
use crate::cache::Lines;
use crate::devices::{Devices, Target};
use crate::isa::{Access, Flow, Port, USER};
use crate::stream::{self, Cache, Cost, Declaration, PAGE_BYTES, Plan, Unit};
use crate::tap::{self, Tap};
use std::ffi::{c_int, c_uint};
use std::ops::Range;

/// QEMU 7.2 mixes up the callbacks that want only one of the two.
const LOADS_AND_STORES: c_int = 3;
/// The first version of QEMU's interface whose registers are up to date in the middle of a block.
const SYNCS_REGISTERS: i32 = 2;

// A callback's data has its block's number from bit 32 up, a port from bit 16, these, and the instruction's offset.
const REPEATS: u64 = 1 << 15;
const IS_USERS: u64 = 1 << 14;
/// In place of a port it has the register that holds one.
const IN_REGISTER: u64 = 1 << 13;
const OFFSET: u64 = PAGE_BYTES as u64 - 1;

unsafe extern "C" {
    safe fn qemu_plugin_mem_is_store(access: u32) -> bool;
    safe fn qemu_plugin_mem_size_shift(access: u32) -> c_uint;
}

struct Meter {
    cache: Cache,
    /// By CPU.
    caches: Vec<Lines>,
    devices: Devices,
    /// The last that was counted: the instruction's offset, the address if it repeats, and the ring's position after.
    last: (u16, u64, usize),
    port: Option<PortAccess>,
}

/// An `in` or `out` that has begun. It counts once the CPU has allowed it.
struct PortAccess {
    data: u64,
    /// If it could be told beforehand.
    device: Option<u16>,
    cpu: Handle,
}

static mut CHOICE: (Unit, Option<Cache>) = (Unit::Instructions, None);
static mut METER: Option<Meter> = None;

/// # Safety
/// No callback may have been registered yet.
pub unsafe fn choose(unit: Unit, cache: Cache) {
    // SAFETY: the caller promises it.
    unsafe { CHOICE = (unit, Some(cache)) };
}

/// # Safety
/// As for [`tap::get`].
#[inline(always)]
unsafe fn get() -> &'static mut Option<Meter> {
    let meter = &raw mut METER;
    // SAFETY: the caller promises it.
    unsafe { &mut *meter }
}

/// Puts the unit's callbacks on a block, before it gets any other.
///
/// # Safety
/// QEMU must be translating the block, which has these instructions.
pub unsafe fn watch(tap: &Tap, block: Handle, instructions: &[Handle], code: &Declaration, plan: &Plan, number: u32) {
    // SAFETY: this is a callback of the guest's thread.
    let ((unit, Some(cache)), meter) = (unsafe { (CHOICE, get()) }) else { return };
    if unit == Unit::Instructions {
        return;
    }
    let meter = meter.get_or_insert_with(|| {
        let devices = Devices::new(tap.api.version);
        Meter { cache, caches: Vec::new(), devices, last: (0, 0, 0), port: None }
    });
    let (mut follows_port, mut next_line) = (false, 0);
    // SAFETY: the caller promises it.
    unsafe {
        if unit == Unit::DeviceAccesses && tap.isa.has_ports() {
            api::qemu_plugin_register_vcpu_tb_exec_cb(block, on_block_after_port, api::READS_REGISTERS, 0);
        }
        for ((pc, bytes), &at) in code.instructions().zip(instructions) {
            let repeats = plan.flow == Flow::Repeat && pc.wrapping_add(bytes.len() as u64) == code.end();
            let (offset, access) = (pc.wrapping_sub(code.pc) & OFFSET, tap.isa.access(bytes, code.context.mode));
            let port = match access {
                Access::Port(port) | Access::PortAndMemory(port) => match port {
                    Port::Fixed(port) => u64::from(port) << 16,
                    Port::InRegister(place) => u64::from(place) << 16 | IN_REGISTER,
                },
                _ => 0,
            };
            let is_users = code.context.privilege == USER;
            let flags = if repeats { REPEATS } else { 0 } | if is_users { IS_USERS } else { 0 };
            let data = u64::from(number) << 32 | port | flags | offset;
            let on_memory =
                |callback, flags| api::qemu_plugin_register_vcpu_mem_cb(at, callback, flags, LOADS_AND_STORES, data);
            if std::mem::take(&mut follows_port) {
                api::qemu_plugin_register_vcpu_insn_exec_cb(at, on_passing_port, api::NO_REGISTERS, 0);
            }
            match (unit, access) {
                (Unit::Instructions, _) | (Unit::Loads, Access::OnlyStores) => {}
                (Unit::Loads, _) => on_memory(on_plain::<false>, api::NO_REGISTERS),
                (Unit::Stores, _) => on_memory(on_plain::<true>, api::NO_REGISTERS),
                (Unit::DataMisses, _) => on_memory(on_data, api::NO_REGISTERS),
                (Unit::CodeMisses, _) => {
                    let Range { start, end } = meter.lines(api::qemu_plugin_insn_haddr(at), bytes.len());
                    // The line of the instruction before is sure to be there.
                    let start = start + u64::from(std::mem::replace(&mut next_line, end) == start + 1);
                    if start < end {
                        let data = start << 16 | (end - start) << 12 | offset;
                        api::qemu_plugin_register_vcpu_insn_exec_cb(at, on_fetch, api::NO_REGISTERS, data);
                    }
                }
                (Unit::DeviceAccesses, Access::Port(_)) => {
                    api::qemu_plugin_register_vcpu_insn_exec_cb(at, on_port, api::READS_REGISTERS, data);
                    follows_port = true;
                }
                (Unit::DeviceAccesses, Access::PortAndMemory(_)) => on_memory(on_port_string, api::READS_REGISTERS),
                (Unit::DeviceAccesses, _) => on_memory(on_device, api::NO_REGISTERS),
            }
        }
    }
}

impl Meter {
    /// The lines that an instruction has in its first page. One that is not in memory has none.
    fn lines(&self, host: *const u8, length: usize) -> Range<u64> {
        if host.is_null() {
            return 0..0;
        }
        // No line's number has more bits than a callback's data has room for.
        let first = self.devices.bus.as_ref().map_or(host.addr() as u64, |bus| bus.offset(host)) % (1 << 49);
        let last = (first + length.max(1) as u64 - 1).min(first | OFFSET);
        first / self.cache.line as u64..last / self.cache.line as u64 + 1
    }

    #[inline(always)]
    fn misses(&mut self, cpu: usize, line: u64) -> bool {
        if cpu >= self.caches.len() {
            self.caches.resize_with(cpu.min(stream::MAX_CPUS) + 1, || Lines::new(self.cache));
        }
        self.caches.get_mut(cpu).is_some_and(|lines| lines.misses(line))
    }

    /// Whether this access is only a further part of the last that was counted. QEMUs split wide ones differently.
    #[inline(always)]
    fn is_again(&self, tap: &Tap, offset: u16, address: u64) -> bool {
        self.last == (offset, address, tap.ring.position())
    }

    /// The device at the port that a callback's data tells of.
    fn port_device(&mut self, tap: &mut Tap, data: u64, cpu: Option<Handle>) -> u16 {
        let port = (data >> 16) as u16;
        let mut read = || crate::isa::Machine::register(tap.registers.as_mut()?, port.into());
        let port = match (data & IN_REGISTER != 0, self.devices.bus.as_ref().zip(cpu)) {
            (false, _) => port,
            (true, Some((bus, cpu))) => bus.as_cpu(cpu, read).unwrap_or(0) as u16,
            (true, None) => read().unwrap_or(0) as u16,
        };
        self.devices.number(true, port.into())
    }

    fn count_port(&mut self, tap: &mut Tap) {
        let Some(PortAccess { data, device, cpu }) = self.port.take().filter(|_| !tap.is_muted) else { return };
        let device = device.unwrap_or_else(|| self.port_device(tap, data, Some(cpu)));
        self.devices.send(device, (data & OFFSET) as u16, &mut tap.ring);
    }
}

/// What a memory callback works with, and the instruction's offset in the running block; unless no instruction made
/// the access.
#[inline(always)]
fn accessing(data: u64) -> Option<(&'static mut Tap, &'static mut Meter, u16)> {
    // SAFETY: only callbacks come here, each once, and on the guest's thread.
    let (tap, meter) = unsafe { (tap::get(), get().as_mut()?) };
    if tap.is_muted || meter.devices.bus.as_ref().is_some_and(|bus| bus.is_trapping()) {
        return None;
    }
    let offset = if stream::block(data) == tap.running_block() { data } else { offset_of_retry(tap, data) };
    Some((tap, meter, (offset & OFFSET) as u16))
}

/// QEMU stops a block at an instruction that turns out to access a device, and runs that as a block of its own, which
/// has only the memory callbacks. Another CPU may have run between the two.
#[cold]
fn offset_of_retry(tap: &mut Tap, data: u64) -> u64 {
    tap.attend();
    tap.blocks.pc(stream::block(data)).wrapping_add(data).wrapping_sub(tap.blocks.pc(tap.running_block()))
}

extern "C" fn on_plain<const STORES: bool>(_: c_uint, access: u32, address: u64, data: u64) {
    if qemu_plugin_mem_is_store(access) == STORES
        && let Some((tap, meter, offset)) = accessing(data)
    {
        let address = if data & REPEATS == 0 { 0 } else { address };
        if !meter.is_again(tap, offset, address) {
            tap.ring.push(Cost { offset, device: 0 }.word());
            meter.last = (offset, address, tap.ring.position());
        }
    }
}

extern "C" fn on_data(_: c_uint, access: u32, address: u64, data: u64) {
    let Some((tap, meter, offset)) = accessing(data) else { return };
    let (last, shift) = (address.wrapping_add((1 << qemu_plugin_mem_size_shift(access)) - 1), meter.cache.line.ilog2());
    let mut has_missed = false;
    for line in address >> shift..(last >> shift) + 1 {
        // SAFETY: this is the access's callback.
        if let Target::Memory(physical) = unsafe { meter.devices.target(access, address.max(line << shift), true) } {
            has_missed |= meter.misses(tap.cpu, physical >> shift);
        }
    }
    if has_missed {
        tap.ring.push(Cost { offset, device: 0 }.word());
    }
}

/// Its data has the first line from bit 16 up, how many there are from bit 12, and the instruction's offset.
extern "C" fn on_fetch(_: c_uint, data: u64) {
    // SAFETY: this is a callback of the guest's thread.
    let (tap, Some(meter)) = (unsafe { (tap::get(), get()) }) else { return };
    if !tap.is_muted && (0..data >> 12 & 0xf).filter(|index| meter.misses(tap.cpu, (data >> 16) + index)).count() > 0 {
        tap.ring.push(Cost { offset: (data & OFFSET) as u16, device: 0 }.word());
    }
}

extern "C" fn on_device(_: c_uint, access: u32, address: u64, data: u64) {
    let Some((tap, meter, offset)) = accessing(data) else { return };
    // SAFETY: this is the access's callback.
    if let Target::Device(physical) = unsafe { meter.devices.target(access, address, false) } {
        let device = meter.devices.number(false, physical);
        meter.devices.send(device, offset, &mut tap.ring);
    }
}

/// QEMU reports no access of a port. But each turn of `ins` and `outs` has one in memory, or two at one address.
extern "C" fn on_port_string(_: c_uint, access: u32, address: u64, data: u64) {
    let Some((tap, meter, offset)) = accessing(data) else { return };
    if !meter.is_again(tap, offset, address) {
        let device = meter.port_device(tap, data, None);
        meter.devices.send(device, offset, &mut tap.ring);
        // SAFETY: this is the access's callback.
        if let Target::Device(physical) = unsafe { meter.devices.target(access, address, false) } {
            let device = meter.devices.number(false, physical);
            meter.devices.send(device, offset, &mut tap.ring);
        }
        meter.last = (offset, address, tap.ring.position());
    }
}

extern "C" fn on_port(_: c_uint, data: u64) {
    // SAFETY: this is a callback of the guest's thread.
    let (tap, Some(meter)) = (unsafe { (tap::get(), get()) }) else { return };
    let is_known = data & IN_REGISTER == 0 || tap.api.version >= SYNCS_REGISTERS;
    let cpu = meter.devices.bus.as_ref().map_or(std::ptr::null_mut(), |bus| bus.running_cpu());
    meter.port = Some(PortAccess { data, device: is_known.then(|| meter.port_device(tap, data, None)), cpu });
}

extern "C" fn on_passing_port(_: c_uint, _: u64) {
    // SAFETY: this is a callback of the guest's thread.
    if let (tap, Some(meter)) = unsafe { (tap::get(), get()) } {
        meter.count_port(tap);
    }
}

extern "C" fn on_block_after_port(_: c_uint, _: u64) {
    // SAFETY: a second thread only reads that no access has begun, and is then refused by the block's own callback.
    let (tap, Some(meter @ Meter { port: Some(_), .. })) = (unsafe { (tap::get(), get()) }) else { return };
    let was_refused = |port: &mut PortAccess| {
        let pc = tap.blocks.pc(tap.running_block()).wrapping_add(port.data & OFFSET);
        let registers = tap.registers.as_mut().filter(|_| port.data & IS_USERS != 0);
        let fault = registers.and_then(|it| tap.isa.entry(0, Flow::Next, it)).filter(|entry| entry.is_synchronous);
        fault.and_then(|fault| fault.from).is_some_and(|from| (from ^ pc) & OFFSET == 0)
    };
    meter.port.take_if(was_refused);
    meter.count_port(tap);
}

/// The access that ends QEMU counts too.
///
/// # Safety
/// Only the callback for QEMU's exit may call it, before all else.
pub unsafe fn finish() {
    // SAFETY: QEMU ends on the guest's thread, or has stopped that.
    if let Some(meter @ Meter { port: Some(_), .. }) = unsafe { get() } {
        // SAFETY: likewise.
        meter.count_port(unsafe { tap::get() });
    }
}

/// # Safety
/// Only the callback for QEMU's dropping its blocks may call it.
pub unsafe fn flush() {
    // SAFETY: no CPU runs meanwhile.
    if let Some(bus) = unsafe { get() }.as_ref().and_then(|meter| meter.devices.bus.as_ref()) {
        bus.forget_callbacks();
    }
}
