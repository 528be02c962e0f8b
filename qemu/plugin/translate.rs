//! Declares each block as QEMU translates it, and puts on it the callbacks that its [`Plan`] asks for.

use crate::api::{self, Handle};
use crate::doze::SLEEPS_IN_WFE;
use crate::isa::{Flow, Habit, USER};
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
    pub instructions: u16,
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

    pub fn pc(&self, block: u32) -> u64 {
        self.outlines.get(block as usize).map_or(0, |outline| outline.pc)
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
    if instructions.is_empty() {
        return;
    } else if tap.registers.is_none() {
        tap.prepare();
    }
    let Some((mut context, registers)) = tap.registers.as_mut().and_then(|it| Some((tap.isa.context(it)?, it))) else {
        ring::abort(NO_REGISTERS)
    };
    let (isa, prelude) = (tap.isa, tap.isa.prelude(pc, &mut context.mode, registers));
    let mut declaration = Declaration { pc: pc - prelude.len() as u64, context, ..Declaration::default() };
    let mut room = [0; LONGEST];
    if !prelude.is_empty() {
        declaration.push(prelude);
    }
    for &instruction in &instructions {
        // SAFETY: as above.
        let bytes = unsafe { tap.api.bytes(instruction, &mut room) };
        // Near the end of a page, QEMU 7.2 looks ahead in Thumb code and lists those bytes too.
        declaration.push(isa.length(bytes, context.mode).and_then(|length| bytes.get(..length)).unwrap_or(bytes));
    }
    if !prelude.is_empty() {
        instructions.insert(0, instructions[0]);
    }
    let plan = Plan::new(tap.isa, &declaration);
    let instructions = &instructions[..plan.passed.len()];
    declaration.truncate(instructions.len());
    // SAFETY: as above.
    let number = unsafe { declare(tap, &mut declaration, instructions[0], prelude.len(), &plan) };
    let habits = || declaration.instructions().map(|(_, bytes)| isa.habit(bytes, context.mode));
    let leads_back = matches!(plan.flow, Flow::Branch(to) | Flow::Jump(Some(to)) if to < declaration.end());
    let spins = tap.turns.as_mut().filter(|_| leads_back && habits().all(|habit| habit != Habit::Stores));
    let is_loop = spins.map(|turns| turns.note_loop(number)).is_some();

    let mut wanted = plan.vectors.map_or(0, |register| u64::from(register) << wants::VECTORS_SHIFT);
    for (is_wanted, what) in [
        (plan.hides_mask, wants::MASK),
        (plan.hides_stack, wants::STACK),
        (plan.switches_stack, wants::SPACE),
        (plan.flow == Flow::TrapReturn, wants::ALL),
        (matches!(plan.flow, Flow::Gate(_)), wants::ALL | wants::GATE),
        (plan.flow == Flow::Gate(true), wants::FRAME),
        (plan.may_end_trap, wants::LEFT),
        (may_begin_a_handler(tap, pc, context.mode), wants::ENTRY),
    ] {
        wanted |= if is_wanted { what } else { 0 };
    }
    tap.tell_all_next();
    let (is_several, last) = (tap.turns.is_some(), instructions[instructions.len() - 1]);
    let on_block = match wanted {
        _ if plan.flow == Flow::Repeat && instructions.len() == 1 => tap::on_repeating_block,
        0 if is_loop => tap::on_block_of_several::<true>,
        0 if is_several => tap::on_block_of_several::<false>,
        0 => tap::on_block,
        _ => tap::on_unusual_block,
    };
    wanted |= if is_loop { wants::LOOP } else { 0 };
    let length = if is_several { (instructions.len() as u64) << tap::LENGTH_SHIFT } else { 0 };
    let run = length | u64::from(number) << 32 | wanted | plan.at_risk << tap::AT_RISK_SHIFT | stream::RUN;
    // SAFETY: as above.
    unsafe {
        crate::meter::watch(tap, block, instructions, &declaration, &plan, number);
        // Any block may follow one that hides something.
        api::qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, api::READS_REGISTERS, run);
        let mut left = plan.at_risk;
        for (&passed, &at) in plan.passed.iter().zip(instructions).filter(|(passed, _)| **passed > 0) {
            left -= passed;
            tap.api.lower(at, passed, left);
        }
        let before =
            |at, callback, data| api::qemu_plugin_register_vcpu_insn_exec_cb(at, callback, api::READS_REGISTERS, data);
        plan.detour.into_iter().for_each(|index| before(instructions[index], tap::on_detour, 0));
        for at in plan.savers.iter().map(|&index| instructions[index]) {
            api::qemu_plugin_register_vcpu_mem_cb(at, tap::on_saving, api::NO_REGISTERS, api::STORES, 0);
        }
        let dozes = tap.api.version < SLEEPS_IN_WFE;
        if dozes && let Some(index) = habits().position(|habit| habit == Habit::Signals) {
            before(instructions[index], tap::on_event, 0);
        }
        match plan.flow {
            Flow::Halt if dozes && habits().last() == Some(Habit::Pauses) => before(last, tap::on_doze, 0),
            Flow::Halt => before(last, tap::on_halt, 0),
            Flow::Gate(_) if habits().last() == Some(Habit::CallsFirmware) => before(last, tap::on_halt, 1),
            Flow::Gate(false) if context.privilege == USER && tap.api.version >= 2 => before(last, tap::on_gate, 0),
            Flow::Repeat if instructions.len() > 1 => {
                let mut alone = Declaration { context, ..Declaration::default() };
                declaration.instructions().last().into_iter().for_each(|(pc, bytes)| {
                    alone.pc = pc;
                    alone.push(bytes);
                });
                before(last, tap::on_repeat, declare(tap, &mut alone, last, 0, &plan).into());
            }
            _ => {}
        }
        if is_several && let Some(index) = habits().position(|habit| habit == Habit::Pauses) {
            before(instructions[index], tap::on_pause, 0);
        }
    }
}

/// Returns the block's number, which the observer then knows.
///
/// # Safety
/// QEMU must be translating `head`, which lies `offset` bytes into the block and in the same page as its start.
unsafe fn declare(tap: &mut Tap, block: &mut Declaration, head: Handle, offset: usize, plan: &Plan) -> u32 {
    // SAFETY: the caller promises it.
    let page = unsafe {
        let host = api::qemu_plugin_insn_haddr(head);
        tap.blocks.pages.place(block, if host.is_null() { host } else { host.sub(offset) })
    };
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
        let (through, instructions) = (plan.through, block.lengths.len() as u16);
        blocks.outlines.push(Outline { pc: block.pc, next: block.end() as u32, jump, through, instructions });
        blocks.pages.send(block.slot, &mut tap.ring);
        words[0] |= u64::from(number) << 32;
        tap.ring.push_record(&words);
    }
    number
}

/// The registers are looked at each time that such a block runs. Even a QEMU that announces traps leaves out a
/// guest's exit to an x86 hypervisor.
fn may_begin_a_handler(tap: &mut Tap, pc: u64, mode: u8) -> bool {
    let is_needed = !tap.api.announces_traps;
    if let Some(is_vector) = tap.registers.as_mut().and_then(|registers| tap.isa.is_vector(pc, mode, registers)) {
        return is_vector && is_needed;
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
    !is_expected && !is_indirect || is_needed && tap.registers.as_mut().is_some_and(is_shown)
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
