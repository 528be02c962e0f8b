//! Declares each block as QEMU translates it, and puts on it the callbacks that its [`Plan`] asks for.

use crate::api::{self, Handle};
use crate::isa::Flow;
use crate::link::{NO_REGISTERS, OVERFLOW};
use crate::pages::Pages;
use crate::registers::Registers;
use crate::ring;
use crate::stream::{self, Declaration, MAX_BLOCKS, Plan};
use crate::tap::{self, Tap, wants};
use std::collections::HashMap;

/// With more than this many, numbers start again when QEMU next drops its blocks. A guest that makes code without
/// end then needs no memory without end.
const KEPT_NUMBERS: usize = 1 << 19;
/// No instruction set has longer instructions, in bytes.
const LONGEST: usize = 16;

/// Where a block begins, and the low bits of where it may lead: next, and by a jump.
#[derive(Clone, Copy)]
pub struct Outline {
    pub pc: u64,
    next: u32,
    /// `None` if that depends on a register.
    jump: Option<u32>,
    pub through: Option<u8>,
}

/// The blocks that have been declared.
pub struct Blocks {
    /// By their bytes and their page's. QEMU translates the same code again and again.
    numbers: HashMap<Box<[u64]>, u32>,
    pub outlines: Vec<Outline>,
    pages: Pages,
}

impl Blocks {
    pub fn new() -> Self {
        Self { numbers: HashMap::new(), outlines: Vec::new(), pages: Pages::new() }
    }
}

pub extern "C" fn on_translation(first: Handle, second: Handle) {
    // SAFETY: this is a callback of the guest's thread.
    let tap = unsafe { tap::claim() };
    tap.settle();
    let block = if tap.api.version >= 7 { first } else { second };
    // SAFETY: QEMU is translating this block, which has that many instructions.
    let (pc, mut instructions): (_, Vec<Handle>) = unsafe {
        let all = (0..api::qemu_plugin_tb_n_insns(block)).map(|index| api::qemu_plugin_tb_get_insn(block, index));
        (api::qemu_plugin_tb_vaddr(block), all.collect())
    };
    let Some(&head) = instructions.first() else { return };
    if tap.registers.is_none() {
        tap.registers = Registers::find(tap.isa);
    }
    let Some((mut context, registers)) = tap.registers.as_mut().and_then(|it| Some((tap.isa.context(it)?, it))) else {
        ring::abort(NO_REGISTERS)
    };
    let prelude = tap.isa.prelude(pc, &mut context.mode, registers);
    let mut declaration = Declaration { pc: pc - prelude.len() as u64, context, ..Declaration::default() };
    let mut room = [0; LONGEST];
    // SAFETY: as above.
    let page = unsafe {
        if !prelude.is_empty() {
            declaration.push(prelude);
        }
        for &instruction in &instructions {
            // Near the end of a page, QEMU 7.2 looks ahead in Thumb code and lists those bytes too.
            let bytes = tap.api.bytes(instruction, &mut room);
            declaration
                .push(tap.isa.length(bytes, context.mode).and_then(|length| bytes.get(..length)).unwrap_or(bytes));
        }
        let host = api::qemu_plugin_insn_haddr(head);
        tap.blocks.pages.place(&mut declaration, if host.is_null() { host } else { host.sub(prelude.len()) })
    };
    if !prelude.is_empty() {
        instructions.insert(0, head);
    }
    let plan = Plan::new(tap.isa, &declaration);
    let number = declare(tap, &declaration, page, &plan);

    let mut wanted = plan.vectors.map_or(0, |register| u64::from(register) << wants::VECTORS_SHIFT);
    for (is_wanted, what) in [
        (plan.halts, wants::CLOCK),
        (plan.hides_mask, wants::MASK),
        (plan.hides_stack, wants::STACK),
        (plan.switches_stack, wants::SPACE),
        (plan.flow == Flow::TrapReturn, wants::ALL),
        (matches!(plan.flow, Flow::Gate(_)), wants::ALL | wants::GATE),
        (plan.flow == Flow::Gate(true), wants::FRAME),
        (plan.may_end_trap, wants::LEFT),
        (!tap.api.announces_traps && may_begin_a_handler(tap, pc, context.mode), wants::ENTRY),
    ] {
        wanted |= if is_wanted { what } else { 0 };
    }
    tap.tell_all_next();
    let on_block = match wanted {
        0 if tap.shares_numbers => tap::on_shared_block,
        0 => tap::on_block,
        _ => tap::on_unusual_block,
    };
    // To find its place on a scoreboard, such a QEMU multiplies the CPU's number in a constant that the whole block
    // shares. Unless that number is 0, the block then writes anywhere.
    let may_add_in_line = !tap.shares_numbers || tap.cpus.as_ref().is_some_and(|cpus| cpus.running() == 0);
    let run = u64::from(number) << 32 | wanted | plan.at_risk << tap::AT_RISK_SHIFT | stream::RUN;
    // SAFETY: as above.
    unsafe {
        crate::meter::watch(tap, block, &instructions, &declaration, &plan, number);
        // Any block may follow one that hides something.
        api::qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, api::READS_REGISTERS, run);
        for &index in &plan.savers {
            api::qemu_plugin_register_vcpu_mem_cb(
                instructions[index],
                tap::on_saving,
                api::NO_REGISTERS,
                api::STORES,
                0,
            );
        }
        if let Some(index) = plan.detour {
            api::qemu_plugin_register_vcpu_insn_exec_cb(instructions[index], tap::on_detour, api::READS_REGISTERS, 0);
        }
        for (&passed, &at) in plan.passed.iter().zip(&instructions).filter(|(passed, _)| **passed > 0) {
            match may_add_in_line {
                true => tap.api.subtract(at, passed),
                false => api::qemu_plugin_register_vcpu_insn_exec_cb(at, tap::on_passing, api::NO_REGISTERS, passed),
            }
        }
    }
}

/// Returns the block's number, which the observer then knows.
fn declare(tap: &mut Tap, block: &Declaration, page: u64, plan: &Plan) -> u32 {
    let (blocks, mut words) = (&mut tap.blocks, block.words(0));
    // The same page may lie in another slot next time.
    let key = words.iter().enumerate().map(|(index, &word)| if index == 2 { page ^ word & 0xffff } else { word });
    let next = blocks.numbers.len() as u32;
    let number = *blocks.numbers.entry(key.collect()).or_insert(next);
    if number >= MAX_BLOCKS {
        ring::abort(OVERFLOW);
    } else if number == next {
        let jump = match plan.flow {
            Flow::Branch(to) | Flow::Jump(Some(to)) | Flow::Call(Some(to)) => Some(to as u32),
            Flow::Jump(None) | Flow::Call(None) | Flow::Return | Flow::TrapReturn => None,
            _ => Some(block.end() as u32),
        };
        blocks.outlines.push(Outline { pc: block.pc, next: block.end() as u32, jump, through: plan.through });
        blocks.pages.send(block.slot, &mut tap.ring);
        words[0] |= u64::from(number) << 32;
        tap.ring.push_record(&words);
    }
    number
}

/// Where QEMU announces no traps, the registers are looked at each time that such a block runs.
fn may_begin_a_handler(tap: &mut Tap, pc: u64, mode: u8) -> bool {
    if let Some(is_vector) = tap.registers.as_mut().and_then(|registers| tap.isa.is_vector(pc, mode, registers)) {
        return is_vector;
    }
    // Which CPU translates is not known, so the last block of each counts.
    let lasts: Vec<_> = tap.last_blocks().filter_map(|number| tap.blocks.outlines.get(number as usize)).collect();
    let follows = |last: &&Outline| {
        last.jump == Some(pc as u32) || pc as u32 == last.next || (last.pc as u32..last.next).contains(&(pc as u32))
    };
    let (is_expected, is_indirect) = (lasts.iter().any(follows), lasts.iter().any(|last| last.jump.is_none()));
    let is_shown = |registers: &mut Registers| {
        // Memory is read for that only where there is a reason to.
        registers.may_read_memory = !is_expected;
        let entry = tap.isa.entry(pc, Flow::Next, registers);
        registers.may_read_memory = true;
        entry.is_some()
    };
    !is_expected && !is_indirect || tap.registers.as_mut().is_some_and(is_shown)
}

pub extern "C" fn on_flush() {
    // SAFETY: this is that callback.
    unsafe { crate::meter::flush() };
    // SAFETY: QEMU drops its blocks while no CPU runs.
    let blocks = unsafe { &mut tap::get().blocks };
    if blocks.numbers.len() > KEPT_NUMBERS {
        blocks.numbers.clear();
        blocks.outlines.clear();
    }
}
