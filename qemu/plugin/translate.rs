//! Declares each block as QEMU translates it, and puts on it the callbacks that its [`Plan`] asks for.

use crate::api::{self, Handle};
use crate::cpus::Cpus;
use crate::link::OVERFLOW;
use crate::stream::{Declaration, MAX_BLOCKS, Plan};
use crate::tap::{self, AT_RISK_SHIFT, HALTS, WANTS_MASK, tap};
use std::collections::HashMap;

/// The number of each block, by its declaration. QEMU translates the same code again and again.
pub type Numbers = HashMap<Box<[u64]>, u32>;

/// With more than this many, numbers start again when QEMU next drops its blocks. A guest that makes code without
/// end then needs no memory without end.
const KEPT_NUMBERS: usize = 1 << 19;
/// No instruction set has longer instructions, in bytes.
const LONGEST: usize = 16;

pub extern "C" fn on_translation(first: Handle, second: Handle) {
    let tap = tap();
    tap::claim_thread(&tap.ring);
    tap.settle();
    let block = if tap.api.version >= 7 { first } else { second };
    // SAFETY: QEMU is translating this block, which has that many instructions.
    let (pc, instructions): (_, Vec<Handle>) = unsafe {
        let all = (0..api::qemu_plugin_tb_n_insns(block)).map(|index| api::qemu_plugin_tb_get_insn(block, index));
        (api::qemu_plugin_tb_vaddr(block), all.collect())
    };
    if instructions.is_empty() {
        return;
    }
    let count = instructions.len();
    let mut declaration = Declaration { pc, lengths: Vec::with_capacity(count), bytes: Vec::with_capacity(8 * count) };
    let mut room = [0; LONGEST];
    for &instruction in &instructions {
        // SAFETY: as above.
        declaration.push(unsafe { tap.api.bytes(instruction, &mut room) });
    }

    let next = tap.numbers.len() as u32;
    let number = *tap.numbers.entry(declaration.words(0).into()).or_insert(next);
    if number >= MAX_BLOCKS {
        tap.ring.abort(OVERFLOW);
    } else if number == next {
        tap.ring.push_record(&declaration.words(number));
    }

    let plan = Plan::new(tap.isa, number, &declaration);
    let has_registers = tap.api.version >= 2;
    let owed = if plan.halts { HALTS } else { 0 } | if plan.wants_mask && has_registers { WANTS_MASK } else { 0 };
    let on_block = match owed {
        0 if tap.shares_numbers => tap::on_shared_block,
        0 => tap::on_block,
        _ => tap::on_unusual_block,
    };
    // To find its place on a scoreboard, such a QEMU multiplies the CPU's number in a constant that the whole block
    // shares. Unless that number is 0, the block then writes anywhere.
    let may_add_in_line = !tap.shares_numbers || Cpus::find().is_some_and(|mut cpus| cpus.number() == 0);
    // Any block may follow one that wants the mask.
    let flags = if has_registers { api::READS_REGISTERS } else { api::NO_REGISTERS };
    // SAFETY: as above.
    unsafe {
        api::qemu_plugin_register_vcpu_tb_exec_cb(
            block,
            on_block,
            flags,
            plan.run | plan.at_risk << AT_RISK_SHIFT | owed,
        );
        for (index, (step, &at)) in plan.steps.iter().zip(&instructions).enumerate() {
            match step.passed {
                0 => {}
                passed if may_add_in_line => tap.api.subtract(at, passed),
                passed => api::qemu_plugin_register_vcpu_insn_exec_cb(at, tap::on_passing, api::NO_REGISTERS, passed),
            }
            if let Some(watch) = step.watch {
                let on_access = if watch.skips_loads { tap::on_store } else { tap::on_access };
                let data = tap::watch_data(number, index, watch);
                api::qemu_plugin_register_vcpu_mem_cb(at, on_access, api::NO_REGISTERS, api::LOADS_AND_STORES, data);
            }
        }
    }
}

pub extern "C" fn on_flush() {
    let numbers = &mut tap().numbers;
    if numbers.len() > KEPT_NUMBERS {
        numbers.clear();
    }
}
