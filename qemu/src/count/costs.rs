//! The ticks of a unit other than instructions. Each comes in a word of its own, and moves its CPU's clock on by one.
//! Instructions and sleeps then take no time, so that spans, latencies and the trace are in that unit too.

use super::Counter;
use super::cpu::{Cpu, Running};
use super::spots::SpotId;
use crate::code::BlockId;
use crate::stream::Unit;
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// What one CPU has recorded.
#[derive(Default)]
pub(crate) struct Costs {
    /// By a spot, and how far into its block the instruction lies.
    ticks: HashMap<u64, u64>,
    /// By the plugin's number.
    devices: BTreeMap<u16, u64>,
}

impl Costs {
    #[inline(always)]
    pub fn add(&mut self, spot: SpotId, offset: u16) {
        *self.ticks.entry(u64::from(spot) << 16 | u64::from(offset)).or_default() += 1;
    }

    /// Each spot, offset and sum, in an order that repeats.
    pub(super) fn all(&self) -> Vec<(SpotId, u16, u64)> {
        let mut all: Vec<_> = self.ticks.iter().map(|(&key, &sum)| ((key >> 16) as SpotId, key as u16, sum)).collect();
        all.sort_unstable();
        all
    }
}

impl Counter {
    pub fn counts_instructions(&self) -> bool {
        self.unit == Unit::Instructions
    }

    /// The present CPU begins so many instructions, or has not begun them after all.
    pub fn pass(&mut self, instructions: i64) {
        let count = if self.counts_instructions() { &mut self.cpu.now } else { &mut self.cpu.untimed };
        *count = count.wrapping_add_signed(instructions);
    }

    /// Counts a tick of the instruction at this address of its file, which the present CPU is running or has just run.
    pub fn add_cost(&mut self, pc: u64, device: u16) {
        let Cpu { running, stack, record, interrupts, now, block_costs, .. } = &mut self.cpu;
        *now += 1;
        if self.is_recording && device != 0 {
            *record.costs.devices.entry(device).or_default() += 1;
        }
        let spot = match *running {
            Running::Spot(spot) => spot,
            Running::Nothing if stack.exit.is_on_path() => stack.exit.place.spot,
            _ => return,
        };
        let block = &self.blocks[self.spots[spot].block()];
        let offset = pc.wrapping_sub(block.shape.pc) as u16;
        if *running != Running::Nothing && block.parts.iter().any(|part| part.mask.is_some()) {
            block_costs.push(offset);
        }
        if self.is_recording {
            record.costs.add(spot, offset);
            interrupts.log.extend(interrupts.span.map(|_| spot));
        }
    }

    /// The ticks of the block that has just ended, after one of its instructions that masks or unmasks interrupts.
    pub(super) fn ticks_after(&self, block: BlockId, index: usize) -> u64 {
        let (until, after) = self.blocks[block].parts.split_at(index + 1);
        if self.counts_instructions() {
            return after.len() as u64;
        }
        let end = until.iter().map(|part| u16::from(part.length)).sum();
        self.cpu.block_costs.iter().filter(|&&offset| offset >= end).count() as u64
    }

    pub(super) fn export_devices(&self) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for (device, count) in self.cpus().flat_map(|cpu| &cpu.record.costs.devices) {
            *sums.entry(self.devices.get(device).cloned().unwrap_or_default()).or_default() += count;
        }
        sums
    }
}
