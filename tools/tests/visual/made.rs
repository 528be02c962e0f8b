//! Profiles of made-up kernels, in which every number is known.

#![allow(dead_code, reason = "the benchmark uses a part")]

use guprof::dump::*;
use guprof::profile::{Cpu, Profile, Trace};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const TEXT: u64 = 0x10_0000;
const FUNCTION_BYTES: u64 = 16;

/// What the hooks add to the clock at each event.
pub const HOOK: u64 = 10;

/// A kernel that is told what to do, one CPU after another.
#[derive(Default)]
pub struct Made {
    pub cpus: Vec<Cpu>,
    addresses: BTreeMap<String, u64>,
    marks: BTreeMap<u64, String>,
    paths: HashMap<(Option<u32>, u64), u32>,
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
        let anchor = format!("{:016x} D {ANCHOR_SYMBOL}\n", 1);
        std::fs::write(folder.join(format!("{name}.nm")), symbols.chain([anchor]).collect::<String>()).unwrap();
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
            ..Header::default()
        };
        let profile = Profile { header, marks: self.marks.clone(), cpus: self.cpus.clone(), ..Profile::default() };
        guprof_tools::files::store::save(&folder.join(format!("{name}.out")), &profile.encode(), 0).unwrap();
    }

    fn current(&mut self) -> &mut Cpu {
        self.cpus.last_mut().unwrap()
    }

    fn node(&mut self, kind: NodeKind, pc: u64) -> u32 {
        let parent = self.stack.last().copied().filter(|_| !kind.is_root());
        let nodes = &mut self.cpus.last_mut().unwrap().nodes;
        *self.paths.entry((parent, pc << 8 | kind as u64)).or_insert_with(|| {
            nodes.push(Node { kind, parent, folded_into: None, pc, site: 0, calls: 0, ticks: 0 });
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

/// A server on two CPUs. Of 200 calls of `parse`, the 151st takes 5,000 ticks and the others from 100 to 109.
pub fn server() -> Made {
    let mut made = Made::default();
    made.cpu(|cpu| {
        cpu.call("app::serve", 50, |cpu| {
            for request in 0..200 {
                cpu.call("app::handle", 20, |cpu| {
                    cpu.leaf("json::parse", if request == 150 { 5000 } else { 100 + request % 10 });
                    cpu.call("net::send", 30, |cpu| {
                        if request % 50 == 0 {
                            cpu.root(NodeKind::Interrupt, 32, 5, |cpu| cpu.leaf("app::tick", 400));
                        }
                    });
                });
            }
        });
    });
    made.cpu(|cpu| {
        cpu.call("app::flush", 1000, |cpu| cpu.leaf("net::send", 3000));
        cpu.root(NodeKind::Idle, 0, 8000, |_| {});
    });
    made
}

/// Exactly `nodes` call paths of 20,000 functions, up to 40 deep, each run once.
pub fn forest(nodes: usize) -> Made {
    let (mut made, mut random) = (Made::default(), fastrand::Rng::with_seed(1));
    made.cpu(|cpu| {
        while cpu.current().nodes.len() < nodes {
            let depth = cpu.stack.len();
            if depth > 1 && random.usize(..60) < 18 + depth || depth > 40 {
                cpu.leave();
            } else {
                let function = random.usize(..20_000);
                cpu.enter(
                    &format!("crate{}::module{}::function{function}", function % 12, function % 97),
                    random.i64(1..500),
                );
            }
        }
        (1..cpu.stack.len()).for_each(|_| cpu.leave());
    });
    made
}
