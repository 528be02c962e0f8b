//! Makes a dump of version 1 from the profiler's memory in a kernel that was built with release 0.1.0.
//!
//! Both layouts are frozen, so their numbers stand here and nothing is shared with today's recorder. No value in the
//! memory is trusted: whatever lies outside it reads as zero, and the dump is checked like any other.
//!
//! ```text
//! memory: header | functions | marks | mark names | CPU 0 | CPU 1 | ...
//! a CPU:  block | hash table | records | calls and ticks without a path, for each place | sample buckets
//! ```

use anyhow::{Context, Result};

/// How such memory begins.
pub const MAGIC: [u8; 8] = *b"guprof\x00\x01";

const HEADER_BYTES: u64 = 200;
const BLOCK_BYTES: u64 = 10_232;
const RECORD_BYTES: u64 = 96;
/// Of a mark, a place's calls and ticks, an entry of the ring, and the text that one bucket covers.
const ROW_BYTES: u64 = 16;

const SAMPLING: u64 = 3;
const CALL: u64 = 5;
const TAIL_CALL: u64 = 6;
const ARC: u64 = 10;

#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn after(self, offset: u64) -> Self {
        Self(self.0.get(offset as usize..).unwrap_or_default())
    }

    fn first(self, len: u64) -> &'a [u8] {
        &self.0[..self.0.len().min(len as usize)]
    }

    fn short(self, offset: u64) -> u64 {
        self.after(offset).0.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes).into())
    }

    fn long(self, offset: u64) -> u64 {
        self.after(offset).0.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

/// The dump so far, and the values that its next differences are taken from.
#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    pc: u64,
    site: u64,
    at: u64,
}

impl Writer {
    fn put(&mut self, numbers: &[u64]) {
        for &(mut number) in numbers {
            while number >= 0x80 {
                self.bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.bytes.push(number as u8);
        }
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put(&[bytes.len() as u64]);
        self.bytes.extend(bytes);
    }

    /// Writes an item's tag, if it has not been written, then an address, then its other fields.
    fn put_at(&mut self, tag: &[u64], pc: u64, fields: &[u64]) {
        let step = signed(pc.wrapping_sub(std::mem::replace(&mut self.pc, pc)));
        self.put(&[tag, &[step], fields].concat());
    }
}

fn signed(value: u64) -> u64 {
    value << 1 ^ ((value as i64) >> 63) as u64
}

/// The header, and where it says that everything else is.
struct Memory<'a> {
    all: Bytes<'a>,
    functions: u64,
    marks: u64,
    /// In a CPU's part, the offset and count of the records.
    pool_at: u64,
    room: u64,
}

/// The dump that the kernel would have written, had it halted the profiler.
pub fn dump(memory: &[u8], ring: &[u8]) -> Result<Vec<u8>> {
    let all = Bytes(memory);
    let [text_bytes, functions, marks, name_bytes, cpus, padding] = [16, 20, 24, 28, 32, 36].map(|at| all.short(at));
    let names_at = HEADER_BYTES + 4 * functions + ROW_BYTES * marks;
    let cpus_at = (names_at + name_bytes).next_multiple_of(128) + padding;
    let cpu_bytes = (all.after(cpus_at).0.len() as u64 / cpus.max(1)).min(1 << 30) / 128 * 128;
    let fixed = BLOCK_BYTES + 128 + ROW_BYTES * (functions + marks) + text_bytes / ROW_BYTES * 4;
    let ring_bytes = all.long(40).saturating_mul(ROW_BYTES);
    let room = (cpu_bytes.checked_sub(fixed).map(|free| free / (RECORD_BYTES + 8)))
        .filter(|&room| room >= 128 && ring_bytes.saturating_mul(cpus) <= ring.len() as u64)
        .context("the profiler's memory is smaller than it claims")?;
    let pool_at = (BLOCK_BYTES + 4 * (2 * room + 1)).next_multiple_of(64);
    let memory = Memory { all, functions, marks, pool_at, room };

    let block = |number| all.after(cpus_at + number * cpu_bytes);
    let attached = || (0..cpus).filter(|&number| block(number).short(620) != 0);
    let is_rescued = all.short(156) != 0 || (0..cpus).any(|number| block(number).short(624) != 0);
    let flags = [is_rescued, all.long(160) != 0, attached().count() as u64 != cpus];

    let mut out = Writer::default();
    memory.header(&mut out, flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag)));
    memory.filter_and_marks(&mut out, all.after(names_at).first(name_bytes));
    for number in attached() {
        let cpu = Cpu { memory: &memory, block: block(number) };
        cpu.profile(&mut out, number, is_rescued);
        if all.short(100) != 0 {
            cpu.trace(&mut out, Bytes(Bytes(ring).after(number * ring_bytes).first(ring_bytes)));
        }
    }
    out.put(&[0]);
    Ok(out.bytes)
}

impl Memory<'_> {
    fn address(&self, offset: u64) -> u64 {
        self.all.long(8).wrapping_add(offset)
    }

    fn mark(&self, number: u64) -> Bytes<'_> {
        self.all.after(HEADER_BYTES + 4 * self.functions + ROW_BYTES * number)
    }

    /// The address of a function or, past those, of a mark.
    fn place(&self, place: u64) -> u64 {
        self.address(match place.checked_sub(self.functions) {
            None => self.all.short(HEADER_BYTES + 4 * place) % (1 << 30),
            Some(mark) => self.mark(mark).short(0),
        })
    }

    fn header(&self, out: &mut Writer, flags: u64) {
        let all = self.all;
        out.put(&[1, 1]);
        match all.short(56) {
            0 => out.put(&[1, all.long(64), all.short(72), all.short(80)]),
            len => {
                out.put(&[0]);
                out.put_bytes(all.after(64).first(len.min(32)));
            }
        }
        let (anchor, source, rate, machine) = (all.long(48), all.short(96), all.long(104), all.short(60));
        let (call_cost, starts) = (all.long(144), all.long(176));
        out.put(&[
            anchor,
            self.address(0),
            self.address(all.short(16)),
            source,
            rate,
            machine,
            call_cost,
            starts,
            flags,
        ]);
    }

    fn filter_and_marks(&self, out: &mut Writer, names: &[u8]) {
        let is_skipped = |function: &u64| self.all.short(HEADER_BYTES + 4 * function) >> 31 == 1;
        let mut rest = 0..self.functions;
        while let Some(first) = rest.find(is_skipped) {
            let next = rest.find(|function| !is_skipped(function));
            let end = next.map_or(self.address(self.all.short(16)), |function| self.place(function));
            out.put_at(&[2], self.place(first), &[end.wrapping_sub(self.place(first))]);
        }
        for mark in (0..self.marks).map(|number| self.mark(number)).filter(|mark| mark.short(12) != 0) {
            out.put_at(&[3], self.address(mark.short(0)), &[]);
            out.put_bytes(Bytes(names).after(mark.short(4)).first(mark.short(8).min(256)));
        }
    }
}

struct Cpu<'a> {
    memory: &'a Memory<'a>,
    block: Bytes<'a>,
}

impl Cpu<'_> {
    fn used(&self) -> u64 {
        self.block.short(628).min(self.memory.room)
    }

    fn record(&self, number: u64) -> Bytes<'_> {
        self.block.after(self.memory.pool_at + number * RECORD_BYTES)
    }

    /// The number of the record at this offset in the CPU's part.
    fn number_of(&self, offset: u64) -> Option<u64> {
        let offset = offset.checked_sub(self.memory.pool_at)?;
        Some(offset / RECORD_BYTES).filter(|&number| offset % RECORD_BYTES == 0 && number < self.used())
    }

    /// What the hooks added to the caller's time at each call on this path.
    fn call_cost(&self, record: Bytes<'_>) -> u64 {
        let [entry, jump, probe] = [112, 128, 136].map(|at| self.memory.all.long(at));
        let cost = probe.wrapping_mul(record.short(84)).wrapping_add(entry);
        match record.short(80) {
            CALL => cost,
            TAIL_CALL => cost.wrapping_add(jump),
            _ => 0,
        }
    }

    /// Each record's own ticks, and the hooks' cost in all. A record holds the ticks that its caller ran before each
    /// call, and a recursive call's holds those of the record that it is folded into.
    fn settle(&self) -> (Vec<u64>, u64) {
        let (mut ticks, mut cost) = (vec![0u64; self.used() as usize], 0u64);
        for (number, record) in (0..self.used()).map(|number| (number, self.record(number))) {
            let entries = self.call_cost(record).wrapping_mul(record.long(40));
            let returns = self.memory.all.long(120).wrapping_mul(record.long(48));
            let before = (self.number_of(record.short(64)), record.long(24).wrapping_sub(entries));
            let own = (self.number_of(record.short(68)).or(Some(number)), record.long(32).wrapping_sub(returns));
            for (owner, more) in [before, own] {
                owner.into_iter().for_each(|owner| ticks[owner as usize] = ticks[owner as usize].wrapping_add(more));
            }
            cost = cost.wrapping_add(entries).wrapping_add(returns);
        }
        (ticks, cost)
    }

    fn profile(&self, out: &mut Writer, number: u64, is_rescued: bool) {
        let (memory, block, (ticks, cost)) = (self.memory, self.block, self.settle());
        let places = memory.functions + memory.marks;
        let unplaced = |place| self.record(memory.room).after(ROW_BYTES * place);
        let (mut elapsed, mut overhead) = (block.long(536), 0);
        if memory.all.short(96) != SAMPLING {
            overhead = block.long(544).wrapping_add(cost);
            if is_rescued {
                let lost = (0..places).map(|place| unplaced(place).long(8));
                elapsed = ticks.iter().copied().chain(lost).fold(overhead, u64::wrapping_add);
            }
        }
        out.put(&[4, number, elapsed, signed(overhead)]);
        out.put(&[552, 560, 568, 576, 584, 592, 600, 608].map(|counter| block.long(counter)));
        ticks.into_iter().zip(0..).for_each(|(ticks, number)| self.node(out, number, ticks));
        for place in (0..places).filter(|&place| unplaced(place).first(ROW_BYTES) != [0; 16]) {
            out.put_at(&[5], memory.place(place), &[unplaced(place).long(0), signed(unplaced(place).long(8))]);
        }
        for (bucket, count) in (0..memory.all.short(16) / ROW_BYTES).map(|at| (at, unplaced(places).short(4 * at))) {
            if count != 0 {
                out.put_at(&[6], memory.address(bucket * ROW_BYTES), &[count]);
            }
        }
    }

    fn node(&self, out: &mut Writer, number: u64, ticks: u64) {
        let record = self.record(number);
        let (kind, pc) = (record.short(80), record.short(72));
        let link =
            |at| self.number_of(record.short(at)).filter(|_| kind >= CALL).map(|other| number.wrapping_sub(other));
        let (parent, folded_into) = (link(64), link(68));
        out.put(&[32 + 2 * kind + u64::from(folded_into.is_some()), parent.unwrap_or(0)]);
        out.put(folded_into.as_slice());
        if matches!(kind, CALL | ARC) {
            let site = record.short(76).checked_sub(1).map_or(0, |site| self.memory.address(site));
            let base = if parent == Some(1) { out.pc } else { out.site };
            out.put(&[signed(site.wrapping_sub(base))]);
            out.site = site;
        }
        out.put_at(&[], if kind < CALL { pc } else { self.memory.address(pc) }, &[record.long(40), signed(ticks)]);
    }

    fn trace(&self, out: &mut Writer, ring: Bytes<'_>) {
        let [written, limit, reached] = [432, 440, 464].map(|at| self.block.long(at) / ROW_BYTES);
        let (entries, end) = (ring.0.len() as u64 / ROW_BYTES, written.min(limit));
        let start = end.max(reached).saturating_sub(entries.saturating_sub(1)).min(end);
        let frozen = self.block.short(472).max((written > end).into());
        let thread = if written == end { self.block.short(476) } else { 0 };
        out.put(&[7, self.block.long(480), start, written - end, frozen, thread]);
        let mut latest = 0;
        for entry in (start..end).map(|index| ring.after(index % entries * ROW_BYTES)) {
            let (code, operand, ticks) = (entry.short(12) & 15, entry.short(12) >> 4, entry.short(8));
            let (node, extended) = (self.number_of(operand << 4), i64::from(ticks as i32) as u64);
            let (code, operand, spent) = match code {
                0..=8 => (code, operand, extended),
                // The high part of a large charge, then the call and the return that the hooks write.
                13 => (2, operand, extended << 31),
                14 => {
                    let cost = self.call_cost(self.block.after(operand << 4));
                    (0, node.map_or(0, |node| node + 1), ticks.wrapping_sub(cost))
                }
                15 => (1, node.map_or(0, |node| node + 1), ticks.wrapping_sub(self.memory.all.long(120))),
                _ => continue,
            };
            latest = entry.long(0).max(latest);
            let step = signed(latest.wrapping_sub(std::mem::replace(&mut out.at, latest)));
            out.put(&[16 + code, operand, step, signed(spent)]);
        }
    }
}
