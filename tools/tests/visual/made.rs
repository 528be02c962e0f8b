//! Profiles of made-up kernels, in which every number is known.

#![allow(dead_code, reason = "the benchmark uses a part")]

use guprof::dump::*;
use guprof::profile::{Cpu, Profile, Trace};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const TEXT: u64 = 0x10_0000;
const DATA: u64 = 0x4000_0000;
const FUNCTION_BYTES: u64 = 16;

/// What the hooks add to the clock at each event.
pub const HOOK: u64 = 10;

/// A kernel that is told what to do, one CPU after another.
#[derive(Default)]
pub struct Made {
    pub cpus: Vec<Cpu>,
    /// The flags that the header is to have.
    pub header: Header,
    pub repeats: Vec<Profile>,
    addresses: BTreeMap<String, u64>,
    /// The names of threads and locks. Each has an address, and a symbol unless it is given by name.
    statics: Vec<String>,
    given: BTreeMap<u64, String>,
    /// The running thread's number, and its name's key.
    thread: (u32, u64),
    /// When each thread was woken, in ticks of work.
    woken: HashMap<u32, u64>,
    marks: BTreeMap<u64, String>,
    paths: HashMap<(Option<u32>, u64, u64), u32>,
    stack: Vec<u32>,
    /// Ticks since the last event.
    spent: i64,
}

impl Made {
    /// Adds a CPU that runs `body`.
    pub fn cpu(&mut self, body: impl FnOnce(&mut Self)) -> &mut Self {
        let window = TraceWindow { started_at: 0, lost_before: 0, lost_after: 0, frozen: Frozen::No, thread: 0 };
        let totals = Totals { cpu: self.cpus.len() as u32, ..Totals::default() };
        self.cpus.push(Cpu { totals, trace: Some(Trace { window, events: Vec::new() }), ..Cpu::default() });
        self.paths.clear();
        self.thread = (0, 0);
        self.stack.clear();
        self.stack = vec![self.node(NodeKind::Top, 0)];
        self.emit(EventKind::Start);
        body(self);
        self.emit(EventKind::Stop);
        self
    }

    /// A call that runs for `ticks` and then does `body`.
    pub fn call(&mut self, name: &str, ticks: i64, body: impl FnOnce(&mut Self)) {
        self.enter(name, ticks);
        body(self);
        self.leave();
    }

    pub fn leaf(&mut self, name: &str, ticks: i64) {
        self.call(name, ticks, |_| {});
    }

    pub fn enter(&mut self, name: &str, ticks: i64) {
        let next = TEXT + FUNCTION_BYTES * self.addresses.len() as u64;
        let pc = *self.addresses.entry(name.into()).or_insert(next);
        self.open(NodeKind::Call, pc, ticks);
    }

    pub fn leave(&mut self) {
        let node = self.stack.pop();
        self.emit(EventKind::Return(node));
    }

    /// A call that spends its `ticks` in a marked region.
    pub fn marked(&mut self, function: &str, mark: &str, ticks: i64) {
        self.enter(function, 0);
        let pc = self.addresses[function] + 1;
        self.marks.insert(pc, mark.into());
        self.open(NodeKind::Mark, pc, ticks);
        self.leave();
        self.stack.pop();
    }

    /// An interrupt or idle time, with `ticks` of its own.
    pub fn root(&mut self, kind: NodeKind, vector: u64, ticks: i64, body: impl FnOnce(&mut Self)) {
        self.emit(EventKind::Charge(self.stack.last().copied()));
        self.current().totals.interrupts += u64::from(kind == NodeKind::Interrupt);
        self.open(kind, vector, ticks);
        body(self);
        self.leave();
    }

    /// Switches to a thread that does `body`, and back. The thread before is off the CPU meanwhile.
    pub fn thread(&mut self, number: u32, name: &str, body: impl FnOnce(&mut Self)) {
        let (key, left_at) = (self.named(name), self.worked());
        let before = self.switch((number, key));
        let root = self.node(NodeKind::Thread, key);
        let stack = std::mem::replace(&mut self.stack, vec![root]);
        body(self);
        self.switch(before);
        self.stack = stack;
        let now = self.worked();
        if before.1 != 0 {
            self.total(SpanKind::OffCpu, 0, now - left_at);
        }
        if let Some(woken_at) = self.woken.remove(&before.0) {
            self.total(SpanKind::Runnable, 0, now - woken_at);
        }
    }

    pub fn wake(&mut self, number: u32) {
        self.emit(EventKind::Charge(self.stack.last().copied()));
        self.emit(EventKind::Wake(number));
        let now = self.worked();
        self.woken.insert(number, now);
    }

    /// Says that `count` threads like the running one began here, and that this is their deepest call.
    pub fn deepest(&mut self, count: u64, stack_bytes: u64) {
        let thread = Thread { name: self.thread.1, count, stack_bytes, deepest: self.stack.last().copied() };
        self.current().threads.push(thread);
    }

    /// A span around `body`. The longest on its path ends in the running function.
    pub fn span(&mut self, kind: SpanKind, lock: u64, body: impl FnOnce(&mut Self)) {
        let (number, start) = (self.total(kind, lock, 0), self.worked());
        self.emit(EventKind::Charge(self.stack.last().copied()));
        self.emit(EventKind::Begin(Some(number)));
        body(self);
        self.emit(EventKind::Charge(self.stack.last().copied()));
        self.emit(EventKind::End(Some(number)));
        let ticks = self.worked() - start;
        let cpu = self.current();
        let span = &mut cpu.spans[number as usize];
        let node = cpu.nodes[span.node.unwrap() as usize];
        (span.total, span.max, span.ended_at) = (ticks, ticks, if node.kind.is_root() { 0 } else { node.pc });
    }

    /// The address of a static variable of 64 bytes.
    pub fn variable(&mut self, name: &str) -> u64 {
        if !self.statics.iter().any(|known| known == name) {
            self.statics.push(name.into());
        }
        DATA + 64 * self.statics.iter().position(|known| known == name).unwrap() as u64
    }

    /// The key of a name that the kernel gave.
    pub fn named(&mut self, name: &str) -> u64 {
        let key =
            self.given.iter().find(|(_, known)| *known == name).map_or(self.given.len() as u64 + 1, |(&key, _)| key);
        self.given.insert(key, name.into());
        key
    }

    /// How many calls are open, with their root.
    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    /// Overwrites the first events of the last CPU's ring.
    pub fn wrap(&mut self, lost: usize) -> &mut Self {
        let trace = self.current().trace.as_mut().unwrap();
        trace.events.drain(..lost);
        trace.window.lost_before = lost as u64;
        self
    }

    pub fn untraced(&mut self) -> &mut Self {
        self.cpus.iter_mut().for_each(|cpu| cpu.trace = None);
        self
    }

    /// Writes `NAME.nm`, which stands for the kernel, and the profile `NAME.out`.
    pub fn save(&self, folder: &Path, name: &str) {
        let symbols = self.addresses.iter().map(|(name, pc)| format!("{pc:016x} {FUNCTION_BYTES:016x} T {name}\n"));
        let statics = self.statics.iter().zip((DATA..).step_by(64));
        let symbols = symbols.chain(statics.map(|(name, address)| format!("{address:016x} {:016x} B {name}\n", 64)));
        let anchor = format!("{:016x} D {ANCHOR_SYMBOL}\n", 1);
        std::fs::write(folder.join(format!("{name}.nm")), symbols.chain([anchor]).collect::<String>()).unwrap();
        guprof_tools::files::store::save(&folder.join(format!("{name}.out")), &self.profile().encode(), 0).unwrap();
    }

    pub fn profile(&self) -> Profile {
        let header = Header {
            build: BuildId::gnu(b"made"),
            anchor: 1,
            text_start: TEXT,
            text_end: TEXT + FUNCTION_BYTES * self.addresses.len() as u64,
            source: Source::Instructions,
            ticks_per_second: 1_000_000_000,
            machine: Machine::Emulator,
            call_cost: 2 * HOOK * 256,
            starts: 1,
            ..self.header
        };
        let (marks, names, cpus, repeats) =
            (self.marks.clone(), self.given.clone(), self.cpus.clone(), self.repeats.clone());
        Profile { header, marks, names, cpus, repeats, ..Profile::default() }
    }

    /// The ticks so far on this CPU, without the hooks'.
    fn worked(&mut self) -> u64 {
        let Totals { elapsed, overhead, .. } = self.current().totals;
        elapsed - overhead as u64 + self.spent as u64
    }

    /// Returns the thread that ran before. The first on each CPU gets a number here.
    fn switch(&mut self, next: (u32, u64)) -> (u32, u64) {
        let before = if self.thread.0 == 0 { (100 + self.current().totals.cpu, 0) } else { self.thread };
        self.emit(EventKind::Charge(self.stack.last().copied()));
        self.emit(EventKind::SwitchOut(before.0));
        self.emit(EventKind::SwitchIn(next.0));
        self.thread = next;
        before
    }

    /// Adds an item for one span on the running path, and returns its number.
    fn total(&mut self, kind: SpanKind, lock: u64, ticks: u64) -> u32 {
        let node = self.stack.last().copied();
        let spans = &mut self.current().spans;
        spans.push(Span { kind, node, lock, count: 1, total: ticks, max: ticks, ended_at: 0 });
        spans.len() as u32 - 1
    }

    fn current(&mut self) -> &mut Cpu {
        self.cpus.last_mut().unwrap()
    }

    fn node(&mut self, kind: NodeKind, pc: u64) -> u32 {
        let parent = self.stack.last().copied().filter(|_| !kind.is_root());
        let nodes = &mut self.cpus.last_mut().unwrap().nodes;
        let site = if kind.is_root() && !kind.is_top() && kind != NodeKind::Idle { self.thread.1 } else { 0 };
        *self.paths.entry((parent, pc << 8 | kind as u64, site)).or_insert_with(|| {
            nodes.push(Node { kind, parent, folded_into: None, pc, site, calls: 0, ticks: 0 });
            nodes.len() as u32 - 1
        })
    }

    fn open(&mut self, kind: NodeKind, pc: u64, ticks: i64) {
        let number = self.node(kind, pc);
        self.emit(EventKind::Call(Some(number)));
        self.stack.push(number);
        self.spent = ticks;
        let node = &mut self.current().nodes[number as usize];
        (node.calls, node.ticks) = (node.calls + 1, node.ticks + ticks);
    }

    fn emit(&mut self, kind: EventKind) {
        let spent = std::mem::take(&mut self.spent);
        let Cpu { totals, trace, .. } = self.current();
        let hook = if kind == EventKind::Start { 0 } else { HOOK };
        totals.overhead += hook as i64;
        totals.elapsed += hook.strict_add_signed(spent);
        trace.as_mut().unwrap().events.push(Event { at: totals.elapsed, spent, kind });
    }
}
