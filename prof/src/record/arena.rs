//! Divides the kernel's memory among the tables and the CPUs, and clears it for a new profile.

use super::layout::*;
use super::memory::{Memory, exclusive};
use super::places::{INDEX_BYTES, MAX_NAME_BYTES, Places};
use super::totals::store_name;
use super::{Cpu, Part};
use crate::control::{Error, TraceMode};
use crate::dump::{BUCKET_BYTES, BuildId, Frozen, Machine, Source};
use core::ops::Range;

/// The fewest call paths for which a CPU is worth setting up.
const MIN_NODES: usize = 128;
/// Twice as many slots as nodes keep the average walk under a quarter of a step.
const SLOTS_PER_NODE: usize = 2;
const BYTES_PER_NODE: usize = size_of::<Node>() + SLOTS_PER_NODE * size_of::<Short>();
/// Nodes are named by 32-bit offsets.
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
#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// What a tick is.
    pub source: Source,
    /// How many make a second.
    pub ticks_per_second: u64,
    /// The clock's readings are fenced.
    pub precise: bool,
    /// Spans are recorded too.
    pub spans: bool,
    /// Whether events go to the ring.
    pub trace: Option<TraceMode>,
    /// A function, and the ticks after which a call of it freezes the ring.
    pub trigger: Option<(u32, u64)>,
}

/// Where everything lies. It follows from the header, so that a core file's claims can be checked.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    index_at: usize,
    marks_at: usize,
    flags_at: usize,
    names_at: usize,
    cpus_at: usize,
    pub(super) cpu_bytes: usize,
    pub(super) slots: usize,
    pub(super) pool_at: usize,
    pub(super) nodes: usize,
    pub(super) unplaced_at: usize,
    pub(super) doubts_at: usize,
    pub(super) buckets_at: usize,
    pub(super) buckets: usize,
}

impl Shape {
    /// Fails with the number of bytes needed.
    fn new(header: &Header, bytes: usize) -> Result<Self, usize> {
        let [functions, marks, names, cpus, padding, text] =
            [&header.functions, &header.marks, &header.name_bytes, &header.cpus, &header.padding, &header.text_bytes]
                .map(|count| count.get() as usize);
        let index_at = size_of::<Header>() + functions * size_of::<Short>();
        let marks_at = index_at + text.div_ceil(INDEX_BYTES) * size_of::<Short>();
        let flags_at = marks_at + marks * size_of::<Mark>();
        let names_at = flags_at + functions;
        let cpus_at = (names_at + names).next_multiple_of(CPU_ALIGN) + padding;

        let (places, buckets) = (functions + marks, text / BUCKET_BYTES as usize);
        let fixed = TABLE + CPU_ALIGN + places * size_of::<Unplaced>() + (functions + buckets) * size_of::<Short>();
        let least = (fixed + MIN_NODES * BYTES_PER_NODE).next_multiple_of(CPU_ALIGN);
        let cpu_bytes = (bytes.saturating_sub(cpus_at) / cpus.max(1)).min(MAX_CPU_BYTES) / CPU_ALIGN * CPU_ALIGN;
        if cpu_bytes < least {
            return Err(least.saturating_mul(cpus).saturating_add(cpus_at + CPU_ALIGN));
        }
        let nodes = (cpu_bytes - fixed) / BYTES_PER_NODE;
        let slots = nodes * SLOTS_PER_NODE + 1;
        let pool_at = (TABLE + slots * size_of::<Short>()).next_multiple_of(64);
        let unplaced_at = pool_at + nodes * size_of::<Node>();
        let doubts_at = unplaced_at + places * size_of::<Unplaced>();
        let buckets_at = doubts_at + functions * size_of::<Short>();
        Ok(Self {
            index_at,
            marks_at,
            flags_at,
            names_at,
            cpus_at,
            cpu_bytes,
            slots,
            pool_at,
            nodes,
            unplaced_at,
            doubts_at,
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
    ///
    /// # Safety
    ///
    /// The recorder trusts the offsets in this memory, as the hooks do. So nothing else changes them, and every node
    /// and `top` that it is given is one that it or a hook made.
    #[allow(unsafe_code, reason = "it holds no unsafe operation, only the promise that `Part` relies on")]
    pub unsafe fn create<'n>(
        memory: &'a mut [u64],
        ring: &'a mut [u64],
        kernel: Inventory<impl Iterator<Item = u64> + Clone, impl Iterator<Item = (u64, &'n [u8])> + Clone>,
    ) -> Result<Self, Error> {
        Self::format(memory, ring, kernel)?;
        Self::checked(memory, ring).inspect(Self::complete).ok_or(Error::TooLittleMemory(0))
    }

    /// The first of the three steps of [`Self::create`]. A small stack has room for one at a time.
    pub fn format<'n>(
        memory: &mut [u64],
        ring: &[u64],
        kernel: Inventory<impl Iterator<Item = u64> + Clone, impl Iterator<Item = (u64, &'n [u8])> + Clone>,
    ) -> Result<(), Error> {
        let marks = kernel.marks.map(|(pc, name)| (pc, &name[..name.len().min(MAX_NAME_BYTES)]));
        let offset = |pc: u64| (pc - kernel.text.start) as u32;
        let (function_count, mark_count) = (kernel.functions.clone().count(), marks.clone().count());
        let ring_share = size_of_val(ring) / size_of::<TraceEntry>() / kernel.cpus.max(1);

        let mut draft = [0; size_of::<Header>() / 8];
        let header: &Header = Memory::new(&mut draft).get(0).ok_or(Error::TooLittleMemory(0))?;
        header.magic.set(u64::from_le_bytes(MAGIC));
        header.text_start.set(kernel.text.start);
        header.text_bytes.set(offset(kernel.text.end));
        header.functions.set(function_count as u32);
        header.marks.set(mark_count as u32);
        header.name_bytes.set(marks.clone().map(|(_, name)| name.len() as u32).sum());
        header.cpus.set(kernel.cpus.max(1).try_into().unwrap_or(u32::MAX));
        header.expected_cpus.set(header.cpus.get());
        // Half-way between multiples of `CPU_ALIGN`, a block's address never has a low half of zero, which means "off".
        header.padding.set(((CPU_ALIGN / 2).wrapping_sub(memory.as_ptr().addr()) % CPU_ALIGN) as u32);
        header.ring_entries.set(if ring_share < 16 { 0 } else { 1 << ring_share.ilog2() });
        let shape = Shape::new(header, size_of_val(memory)).map_err(Error::TooLittleMemory)?;

        memory.fill(0);
        memory.iter_mut().zip(draft).for_each(|(word, drafted)| *word = drafted);
        let table = exclusive::<Short>(memory, size_of::<Header>(), function_count);
        table.iter().zip(kernel.functions).for_each(|(entry, start)| entry.set(offset(start)));
        crate::sort::by_key(table, Short::get);
        let mut name_at = 0;
        for (index, (pc, name)) in marks.enumerate() {
            if let Some(mark) = exclusive::<Mark>(memory, shape.marks_at, mark_count).get(index) {
                mark.pc.set(offset(pc));
                mark.name.set(name_at as u32);
                mark.name_len.set(name.len() as u32);
            }
            let bytes = exclusive::<u8>(memory, shape.names_at + name_at, name.len());
            bytes.iter_mut().zip(name).for_each(|(byte, named)| *byte = *named);
            name_at += name.len();
        }
        crate::sort::by_key(exclusive::<Mark>(memory, shape.marks_at, mark_count), |mark| mark.pc.get());
        Ok(())
    }

    /// The second step, which takes memory that was laid out before. `None` if its header claims more than is there.
    ///
    /// # Safety
    ///
    /// See [`Self::create`]. [`Self::complete`] is called next.
    #[allow(unsafe_code, reason = "likewise")]
    #[inline(always)]
    pub unsafe fn formatted(memory: &'a mut [u64], ring: &'a mut [u64]) -> Option<Self> {
        Self::checked(memory, ring)
    }

    /// The last step. Whatever the memory says of its own layout gives way to what was checked.
    pub fn complete(&self) {
        self.cpus().for_each(|cpu| cpu.tree().lay_out(&self.shape));
        self.places.fill_index();
    }

    /// Takes a copy of the memory, which may be damaged. Only here, on the host, is each offset checked when it is used.
    #[cfg(feature = "alloc")]
    pub(super) fn open(memory: &'a mut [u64], ring: &'a mut [u64]) -> Option<Self> {
        Self::checked(memory, ring).inspect(Self::complete)
    }

    #[inline(never)]
    fn checked(memory: &'a mut [u64], ring: &'a mut [u64]) -> Option<Self> {
        let (memory, ring) = (Memory::new(memory), Memory::new(ring));
        let header: &Header = memory.get(0)?;
        let shape = Shape::new(header, memory.bytes()).ok()?;
        let entries = usize::try_from(header.ring_entries.get()).ok()?;
        ring.slice::<TraceEntry>(0, entries.checked_mul(header.cpus.get() as usize)?)?;
        memory.within(shape.cpus_at, shape.cpu_bytes)?;
        let places = Places {
            text_start: header.text_start.get(),
            text_bytes: header.text_bytes.get(),
            functions: memory.slice(size_of::<Header>(), header.functions.get() as usize)?,
            index: memory.slice(shape.index_at, (shape.marks_at - shape.index_at) / size_of::<Short>())?,
            flags: memory.slice(shape.flags_at, header.functions.get() as usize)?,
            marks: memory.slice(shape.marks_at, header.marks.get() as usize)?,
            names: memory.slice(shape.names_at, header.name_bytes.get() as usize)?,
        };
        Some(Self { memory, ring, header, shape, places })
    }

    /// Says which kernel this is, and what it runs on.
    pub fn describe(&self, build: BuildId, anchor: u64, machine: Machine) {
        let (len, words) = match build {
            BuildId::Gnu { bytes, len } => {
                (len, core::array::from_fn(|word| u64::from_le_bytes(core::array::from_fn(|at| bytes[8 * word + at]))))
            }
            BuildId::Text { start, len, crc } => (0, [start, len.into(), crc.into(), 0]),
        };
        self.header.build_len.set(len.into());
        self.header.build.iter().zip(words).for_each(|(cell, word)| cell.set(word));
        self.header.anchor.set(anchor);
        self.header.machine.set(machine.code() as u8);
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

    /// Says how many CPUs the kernel will attach, if that is fewer than there is memory for.
    pub fn expect_cpus(&self, count: usize) {
        self.header.expected_cpus.set(count.try_into().unwrap_or(u32::MAX));
    }

    /// A CPU's share of the trace ring.
    pub(super) fn ring_of(&self, number: usize) -> Memory<'a> {
        let bytes = self.header.ring_entries.get() as usize * size_of::<TraceEntry>();
        self.ring.within(number.wrapping_mul(bytes), bytes).unwrap_or(Memory::new(&mut []))
    }

    /// One CPU's part.
    #[inline(never)]
    pub fn cpu(&self, number: usize) -> Option<Cpu<'_>> {
        if number >= self.header.cpus.get() as usize {
            return None;
        }
        let part =
            Part::new(self.memory.within(self.shape.cpus_at + number * self.shape.cpu_bytes, self.shape.cpu_bytes)?)?;
        Some(Cpu { arena: self, part, block: part.block() })
    }

    /// The CPU whose part of this memory that is.
    #[inline(always)]
    pub fn cpu_of(&'a self, part: Part<'a>) -> Cpu<'a> {
        Cpu { arena: self, part, block: part.block() }
    }

    /// Every CPU's part, attached or not.
    pub fn cpus(&self) -> impl Iterator<Item = Cpu<'_>> {
        (0..).map_while(|number| self.cpu(number))
    }

    /// Clears the profile, and prepares for one recorded this way. No CPU may be recording.
    pub fn reset(&self, setup: &Setup) {
        let header = self.header;
        self.set_source(setup.source);
        header.ticks_per_second.set(setup.ticks_per_second);
        header.precise.set(setup.precise.into());
        header.spans.set(setup.spans.into());
        header.watched.set(setup.trigger.map_or(0, |(function, _)| function + 1));
        header.longest_normal_call.set(setup.trigger.map_or(0, |(_, ticks)| ticks));
        header.starts.set(0);
        header.resets.add(1);
        header.rescued.set(0);
        header.seized.set(0);
        header.intruded.set(0);
        self.places.functions().for_each(|function| self.places.set_abandoned(function, false));
        self.places.marks.iter().for_each(|mark| mark.ran.set(0));
        self.cpus().enumerate().for_each(|(number, cpu)| cpu.clear(number, setup.trace));
    }

    /// Counts a start, before any CPU makes it. Paths that threads saved earlier are stale from here on.
    pub fn count_start(&self) {
        self.header.seized.set(0);
        self.header.starts.add(1);
        self.header.generation.add(1);
    }

    /// Says how far below the stack pointer at a function's entry the hooks read theirs.
    pub fn set_hook_stack_bytes(&self, bytes: u8) {
        self.header.hook_stack_bytes.set(bytes);
    }

    /// What a tick is.
    #[inline(always)]
    pub fn source(&self) -> Source {
        Source::from_code(self.header.source.get().into()).unwrap_or(Source::Tsc)
    }

    /// Corrects it, when calibration finds that the clock counts instructions.
    pub fn set_source(&self, source: Source) {
        self.header.source.set(source.code() as u8);
    }

    /// Whether only calls are counted, and a timer takes samples.
    #[inline(always)]
    pub fn is_sampling(&self) -> bool {
        self.header.source.peek() == Source::Samples.code() as u8
    }

    /// Whether a tick is an instruction.
    pub(super) fn counts_instructions(&self) -> bool {
        self.header.source.get() == Source::Instructions.code() as u8
    }

    /// Whether the clock is the kernel's own counter.
    #[inline(always)]
    pub fn is_on_counter(&self) -> bool {
        self.header.source.peek() == Source::Counter.code() as u8
    }

    /// Whether it is that or the 8254, so that every event takes the slow path.
    #[inline(always)]
    pub fn has_slow_clock(&self) -> bool {
        self.header.source.peek() == Source::I8254.code() as u8 || self.is_on_counter()
    }

    /// Says what the kernel's counter counts.
    pub fn name_unit(&self, name: &[u8]) {
        store_name(&self.header.unit, name.iter().copied());
    }

    /// The memory for each CPU that would have held every path, or zero if there was enough.
    #[inline(always)]
    pub(super) fn enough_bytes(&self) -> u64 {
        const ROUNDING: u64 = (64 << 10) - 1;
        let lacking = self.cpus().fold(0, |most, cpu| cpu.nodes_lacking().max(most));
        let bytes = lacking
            .wrapping_mul(BYTES_PER_NODE as u64)
            .wrapping_add((self.shape.cpus_at + self.shape.cpu_bytes) as u64);
        if lacking == 0 { 0 } else { (bytes | ROUNDING).wrapping_add(1) }
    }

    /// Whether the clock's readings are fenced.
    pub fn is_precise(&self) -> bool {
        self.header.precise.get() != 0
    }

    /// Whether locks and times with interrupts off are recorded.
    pub fn has_spans(&self) -> bool {
        self.header.spans.get() != 0
    }

    /// What the kernel runs on.
    pub fn machine(&self) -> Machine {
        Machine::from_code(self.header.machine.get().into()).unwrap_or(Machine::VariantTsc)
    }

    /// Makes every trace ring keep what it holds. Any CPU may do this, in any context.
    pub fn freeze(&self, why: Frozen) {
        self.cpus().for_each(|cpu| cpu.block.ring.freeze(why));
    }

    /// Notes that the kernel is dying, so that the calls which were open at the halt are of interest.
    pub fn note_seized(&self) {
        self.header.seized.set(1);
    }

    /// Has the dump say that a CPU wrote into another's block.
    pub fn note_intruder(&self) {
        self.header.intruded.set(1);
    }
}
