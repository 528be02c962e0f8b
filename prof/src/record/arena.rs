//! Divides the kernel's memory among the tables and the CPUs, and clears it for a new profile.

use super::Costs;
use super::layout::*;
use super::memory::{Memory, exclusive};
use super::places::{MAX_NAME_BYTES, Places};
use crate::control::{Error, TraceMode};
use crate::dump::{BUCKET_BYTES, BuildId, Machine, NodeKind, Source};
use core::ops::Range;

/// The fewest call paths for which a CPU is worth setting up.
const MIN_RECORDS: usize = 128;
/// Twice as many slots as records keep the average walk under a quarter of a step.
const SLOTS_PER_RECORD: usize = 2;
/// Records are named by 32-bit offsets.
const MAX_CPU_BYTES: usize = 1 << 30;
/// Two cache lines, since CPUs fetch them in pairs.
const CPU_ALIGN: usize = 128;

/// What the kernel is made of.
pub struct Inventory<F, M> {
    /// Covers every function and mark. It is at most 1 GiB, and its ends are multiples of [`BUCKET_BYTES`].
    pub text: Range<u64>,
    /// The start of each function, in any order.
    pub functions: F,
    /// The address and name of each mark, in any order.
    pub marks: M,
    /// How many CPUs may record.
    pub cpus: usize,
}

/// How the next profile is recorded.
#[derive(Clone, Copy)]
pub struct Setup {
    /// What a tick is.
    pub source: Source,
    /// How many make a second.
    pub ticks_per_second: u64,
    /// What the hooks cost.
    pub costs: Costs,
    /// Whether events go to the ring.
    pub trace: Option<TraceMode>,
    /// A function, and the ticks after which a call of it freezes the ring.
    pub trigger: Option<(u32, u64)>,
}

/// Where everything lies. It follows from the header, so that a core file's claims can be checked.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    marks_at: usize,
    names_at: usize,
    cpus_at: usize,
    cpu_bytes: usize,
    pub(super) slots: usize,
    pub(super) pool_at: usize,
    pub(super) records: usize,
    unplaced_at: usize,
    places: usize,
    buckets_at: usize,
    buckets: usize,
}

impl Shape {
    /// Fails with the number of bytes needed.
    fn new(header: &Header, bytes: usize) -> Result<Self, usize> {
        let [functions, marks, names, cpus, padding, text] =
            [&header.functions, &header.marks, &header.name_bytes, &header.cpus, &header.padding, &header.text_bytes]
                .map(|count| count.get() as usize);
        let marks_at = size_of::<Header>() + functions * size_of::<Short>();
        let names_at = marks_at + marks * size_of::<Mark>();
        let cpus_at = (names_at + names).next_multiple_of(CPU_ALIGN) + padding;

        let (places, buckets) = (functions + marks, text / BUCKET_BYTES as usize);
        let for_each_record = size_of::<Record>() + SLOTS_PER_RECORD * size_of::<Short>();
        let fixed = TABLE + CPU_ALIGN + places * size_of::<Unplaced>() + buckets * size_of::<Short>();
        let least = (fixed + MIN_RECORDS * for_each_record).next_multiple_of(CPU_ALIGN);
        let cpu_bytes = (bytes.saturating_sub(cpus_at) / cpus.max(1)).min(MAX_CPU_BYTES) / CPU_ALIGN * CPU_ALIGN;
        if cpu_bytes < least {
            return Err(least.saturating_mul(cpus).saturating_add(cpus_at + CPU_ALIGN));
        }
        let records = (cpu_bytes - fixed) / for_each_record;
        // Multiplying by an odd number loses nothing, so the product's low half can serve as the key.
        let slots = records * SLOTS_PER_RECORD + 1;
        let pool_at = (TABLE + slots * size_of::<Short>()).next_multiple_of(64);
        let unplaced_at = pool_at + records * size_of::<Record>();
        let buckets_at = unplaced_at + places * size_of::<Unplaced>();
        Ok(Self {
            marks_at,
            names_at,
            cpus_at,
            cpu_bytes,
            slots,
            pool_at,
            records,
            unplaced_at,
            places,
            buckets_at,
            buckets,
        })
    }
}

/// The profiler's whole memory.
pub struct Arena<'a> {
    memory: Memory<'a>,
    ring: Memory<'a>,
    pub(super) header: &'a Header,
    pub(super) shape: Shape,
    /// The kernel's functions and marks.
    pub places: Places<'a>,
}

impl<'a> Arena<'a> {
    /// Lays the memory out for a kernel. It need not be zeroed.
    pub fn create<'n>(
        memory: &'a mut [u64],
        ring: &'a mut [u64],
        kernel: Inventory<impl Iterator<Item = u64> + Clone, impl Iterator<Item = (u64, &'n [u8])> + Clone>,
    ) -> Result<Self, Error> {
        let marks = kernel.marks.map(|(pc, name)| (pc, &name[..name.len().min(MAX_NAME_BYTES)]));
        let offset = |pc: u64| (pc - kernel.text.start) as u32;
        let (function_count, mark_count) = (kernel.functions.clone().count(), marks.clone().count());
        let ring_share = size_of_val(ring) / size_of::<TraceEntry>() / kernel.cpus.max(1);

        let mut draft = [0; size_of::<Header>() / 8];
        let header: &Header = Memory::new(&mut draft).get(0).expect("it has a header's size");
        header.magic.set(u64::from_le_bytes(MAGIC));
        header.text_start.set(kernel.text.start);
        header.text_bytes.set(offset(kernel.text.end));
        header.functions.set(function_count as u32);
        header.marks.set(mark_count as u32);
        header.name_bytes.set(marks.clone().map(|(_, name)| name.len() as u32).sum());
        header.cpus.set(kernel.cpus.max(1).try_into().unwrap_or(u32::MAX));
        // Half-way between multiples of `CPU_ALIGN`, a block's address never has a low half of zero, which means "off".
        header.padding.set(((CPU_ALIGN / 2).wrapping_sub(memory.as_ptr().addr()) % CPU_ALIGN) as u32);
        header.ring_entries.set(if ring_share < 16 { 0 } else { 1 << ring_share.ilog2() });
        let shape = Shape::new(header, size_of_val(memory)).map_err(Error::TooLittleMemory)?;

        const FITS: &str = "the shape fits the memory";
        memory.fill(0);
        memory[..draft.len()].copy_from_slice(&draft);
        let table = exclusive::<Short>(memory, size_of::<Header>(), function_count).expect(FITS);
        table.iter().zip(kernel.functions).for_each(|(entry, start)| entry.set(offset(start)));
        crate::sort::by_key(table, Short::get);
        let mut name_at = 0;
        for (index, (pc, name)) in marks.enumerate() {
            let mark = &exclusive::<Mark>(memory, shape.marks_at, mark_count).expect(FITS)[index];
            mark.pc.set(offset(pc));
            mark.name.set(name_at as u32);
            mark.name_len.set(name.len() as u32);
            exclusive(memory, shape.names_at + name_at, name.len()).expect(FITS).copy_from_slice(name);
            name_at += name.len();
        }
        crate::sort::by_key(exclusive::<Mark>(memory, shape.marks_at, mark_count).expect(FITS), |mark| mark.pc.get());
        Ok(Self::open(memory, ring).expect(FITS))
    }

    /// Takes memory that was laid out before. `None` if its header claims more than is there.
    pub(super) fn open(memory: &'a mut [u64], ring: &'a mut [u64]) -> Option<Self> {
        let (memory, ring) = (Memory::new(memory), Memory::new(ring));
        let header: &Header = memory.get(0)?;
        let shape = Shape::new(header, memory.bytes()).ok()?;
        let entries = usize::try_from(header.ring_entries.get()).ok()?;
        ring.slice::<TraceEntry>(0, entries.checked_mul(header.cpus.get() as usize)?)?;
        memory.part(shape.cpus_at, shape.cpu_bytes)?;
        let places = Places {
            text_start: header.text_start.get(),
            text_bytes: header.text_bytes.get(),
            functions: memory.slice(size_of::<Header>(), header.functions.get() as usize)?,
            marks: memory.slice(shape.marks_at, header.marks.get() as usize)?,
            names: memory.slice(shape.names_at, header.name_bytes.get() as usize)?,
        };
        Some(Self { memory, ring, header, shape, places })
    }

    /// Says which kernel this is, and what it runs on.
    pub fn describe(&self, build: BuildId, anchor: u64, machine: Machine) {
        let (len, words) = match build {
            BuildId::Gnu { bytes, len } => {
                (len, core::array::from_fn(|i| u64::from_le_bytes(core::array::from_fn(|j| bytes[8 * i + j]))))
            }
            BuildId::Text { start, len, crc } => (0, [start, len.into(), crc.into(), 0]),
        };
        self.header.build_len.set(len.into());
        self.header.build.iter().zip(words).for_each(|(cell, word)| cell.set(word));
        self.header.anchor.set(anchor);
        self.header.machine.set(machine.code() as u32);
    }

    /// Which build this is.
    pub fn build(&self) -> BuildId {
        let words = self.header.build.each_ref().map(Long::get);
        match self.header.build_len.get() as usize {
            0 => BuildId::Text { start: words[0], len: words[1] as u32, crc: words[2] as u32 },
            len => BuildId::gnu(&words.map(u64::to_le_bytes).as_flattened()[..len.min(32)]),
        }
    }

    /// Whether the kernel gave a ring of any use.
    pub fn has_ring(&self) -> bool {
        self.header.ring_entries.get() != 0
    }

    /// One CPU's part.
    #[inline]
    pub fn cpu(&self, number: usize) -> Option<Cpu<'_>> {
        if number >= self.header.cpus.get() as usize {
            return None;
        }
        let memory = self.memory.part(self.shape.cpus_at + number * self.shape.cpu_bytes, self.shape.cpu_bytes)?;
        Some(Cpu { arena: self, memory, block: memory.get(0)?, number })
    }

    /// Every CPU's part, attached or not.
    pub fn cpus(&self) -> impl Iterator<Item = Cpu<'_>> {
        (0..).map_while(|number| self.cpu(number))
    }

    /// Clears the profile, and prepares for one recorded this way. No CPU may be recording.
    pub fn reset(&self, setup: &Setup) {
        let header = self.header;
        header.source.set(setup.source.code() as u32);
        header.ticks_per_second.set(setup.ticks_per_second);
        header.tracing.set(setup.trace.is_some().into());
        header.watched.set(setup.trigger.map_or(0, |(function, _)| function + 1));
        header.longest_normal_call.set(setup.trigger.map_or(0, |(_, ticks)| ticks));
        header.starts.set(0);
        header.rescued.set(0);
        header.intruded.set(0);
        self.set_costs(&setup.costs);
        self.places.marks.iter().for_each(|mark| mark.ran.set(0));
        self.cpus().for_each(|cpu| cpu.clear(setup.trace));
    }

    /// Counts a start, before any CPU makes it. Paths that threads saved earlier are stale from here on.
    pub fn count_start(&self) {
        self.header.starts.add(1);
        self.header.generation.add(1);
    }

    #[inline]
    pub(super) fn is_sampling(&self) -> bool {
        u64::from(self.header.source.get()) == Source::Samples.code()
    }
}

/// One CPU's part of the memory.
#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pub(super) arena: &'a Arena<'a>,
    pub(super) memory: Memory<'a>,
    pub(super) number: usize,
    /// What the hooks work on.
    pub block: &'a Block,
}

impl<'a> Cpu<'a> {
    /// What the hooks must find in the CPU's word. Its low half is never zero.
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    #[inline]
    pub(super) fn table(&self) -> &'a [Short] {
        self.memory.slice(TABLE, self.arena.shape.slots).unwrap_or_default()
    }

    pub(super) fn unplaced(&self) -> &'a [Unplaced] {
        self.memory.slice(self.arena.shape.unplaced_at, self.arena.shape.places).unwrap_or_default()
    }

    pub(super) fn buckets(&self) -> &'a [Short] {
        self.memory.slice(self.arena.shape.buckets_at, self.arena.shape.buckets).unwrap_or_default()
    }

    pub(super) fn ring(&self) -> Memory<'a> {
        let bytes = self.arena.header.ring_entries.get() as usize * size_of::<TraceEntry>();
        self.arena.ring.part(self.number * bytes, bytes).expect("`open` checked the ring's size")
    }

    fn clear(&self, trace: Option<TraceMode>) {
        let block = self.block;
        for id in self.records() {
            let record = self.record(id);
            self.table()[record.slot.get() as usize].set(NONE);
            record.kind.set(0);
            for word in [&record.salt, &record.jump_salt, &record.before, &record.own, &record.calls, &record.returns] {
                word.set(0);
            }
        }
        self.unplaced().iter().flat_map(|lost| [&lost.calls, &lost.ticks]).for_each(|word| word.set(0));
        self.buckets().iter().for_each(|bucket| bucket.set(0));
        let c = &block.counters;
        let losses = [&c.resyncs, &c.too_deep, &c.clock_steps, &c.unwrapped_interrupts, &c.dropped_interrupts];
        let others = [&c.dropped_samples, &c.elapsed, &c.overhead, &c.interrupts, &c.switches];
        losses.into_iter().chain(others).for_each(|counter| counter.set(0));
        block.number.set(self.number as u32);
        block.records.set(0);
        block.top.set(BUSY.into());
        // A frame that sends calls to the slow path yields a key of zero, which must not match an empty slot.
        self.record(NONE).key.set(1);
        block.arc_salt.set(self.record(self.root(NodeKind::Top, 0)).salt.get());
        self.clear_ring(trace);
    }
}
