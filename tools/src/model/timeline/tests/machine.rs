//! A random kernel that writes traces as the dump format describes them, and knows the truth about each call.

use guprof::dump::*;
use guprof::profile::{Cpu, Profile, Trace};
use std::collections::HashMap;

/// The clock's reading at the start.
pub const ORIGIN: u64 = 1000;

/// A call that returned: its `pc`, the clock at its entry and at its return, and its inclusive time.
pub type Truth = (u64, u64, u64, i64);

pub fn node(kind: NodeKind, parent: Option<u32>, pc: u64) -> Node {
    Node { kind, parent, folded_into: None, pc, site: 0, calls: 0, ticks: 0 }
}

pub fn cpu(number: u32, nodes: Vec<Node>, events: Vec<Event>) -> Cpu {
    let window = TraceWindow { started_at: ORIGIN, lost_before: 0, lost_after: 0, frozen: Frozen::No, thread: 0 };
    let totals = Totals { cpu: number, ..Totals::default() };
    Cpu { totals, nodes, trace: Some(Trace { window, events }), ..Cpu::default() }
}

pub fn profile(cpus: Vec<Cpu>) -> Profile {
    let header = Header {
        build: BuildId::gnu(b"test"),
        anchor: 0,
        text_start: 0,
        text_end: 4096,
        source: Source::Tsc,
        ticks_per_second: 1_000_000_000,
        machine: Machine::InvariantTsc,
        call_cost: 0,
        starts: 1,
        ..Header::default()
    };
    Profile { header, cpus, ..Profile::default() }
}

struct Frame {
    kind: NodeKind,
    pc: u64,
    entered: u64,
    inclusive: i64,
}

pub struct Kernel {
    pub cpus: Vec<Cpu>,
    pub returned: Vec<Truth>,
    paths: HashMap<(usize, Option<u32>, u64, u8), u32>,
    stacks: Vec<Vec<Frame>>,
    running: Vec<usize>,
    clock: u64,
}

impl Kernel {
    pub fn run(random: &mut fastrand::Rng, cpus: usize, steps: usize) -> Self {
        let mut kernel = Self {
            cpus: (0..cpus).map(|number| cpu(number as u32, vec![node(NodeKind::Top, None, 0)], Vec::new())).collect(),
            returned: Vec::new(),
            paths: HashMap::new(),
            stacks: (0..cpus + 3).map(|_| Vec::new()).collect(),
            running: (0..cpus).collect(),
            clock: ORIGIN,
        };
        (0..cpus).for_each(|cpu| kernel.emit(cpu, 0, EventKind::Start));
        (0..steps).for_each(|_| kernel.step(random.usize(..cpus), random));
        for cpu in 0..cpus {
            kernel.emit(cpu, 0, EventKind::Stop);
            kernel.cpus[cpu].trace.as_mut().unwrap().window.thread = kernel.running[cpu] as u32 + 1;
        }
        kernel
    }

    fn step(&mut self, cpu: usize, random: &mut fastrand::Rng) {
        let (thread, spent) = (self.running[cpu], random.i64(0..50));
        let top = self.stacks[thread].last().map(|frame| frame.kind);
        let in_function = top.is_some_and(|kind| !kind.is_root());
        let running = self.innermost(cpu);
        self.cpus[cpu].nodes[running as usize].ticks += spent;
        self.stacks[thread].last_mut().into_iter().for_each(|frame| frame.inclusive += spent);
        match random.u8(..20) {
            0..=8 if top.is_some() => {
                self.emit(cpu, spent, EventKind::Return(Some(running)));
                while matches!(self.pop(thread, self.clock), NodeKind::TailCall | NodeKind::Mark) {}
            }
            9 if in_function => self.call(cpu, spent, NodeKind::TailCall, random.u64(1..6)),
            10 if in_function => {
                self.emit(cpu, spent, EventKind::Charge(Some(running)));
                if top == Some(NodeKind::Mark) {
                    self.pop(thread, self.clock + 7);
                }
                self.call(cpu, 0, NodeKind::Mark, random.u64(10..13));
            }
            11 => {
                self.emit(cpu, spent, EventKind::Charge(Some(running)));
                self.call(cpu, 0, NodeKind::Interrupt, random.u64(32..34));
            }
            12 | 13 => {
                let next =
                    random.choice((0..self.stacks.len()).filter(|t| !self.running.contains(t)).collect::<Vec<_>>());
                self.running[cpu] = next.unwrap();
                self.emit(cpu, spent, EventKind::Charge(Some(running)));
                self.emit(cpu, 0, EventKind::SwitchOut(thread as u32 + 1));
                self.emit(cpu, 0, EventKind::SwitchIn(self.running[cpu] as u32 + 1));
            }
            _ => self.call(cpu, spent, NodeKind::Call, random.u64(1..6)),
        }
    }

    fn emit(&mut self, cpu: usize, spent: i64, kind: EventKind) {
        self.clock += spent as u64 + 7;
        self.cpus[cpu].trace.as_mut().unwrap().events.push(Event { at: self.clock, spent, kind });
    }

    fn call(&mut self, cpu: usize, spent: i64, kind: NodeKind, pc: u64) {
        let caller = self.innermost(cpu);
        let callee = self.child(cpu, caller, kind, pc);
        self.cpus[cpu].nodes[callee as usize].calls += 1;
        self.emit(cpu, spent, EventKind::Call(Some(callee)));
        self.stacks[self.running[cpu]].push(Frame { kind, pc, entered: self.clock, inclusive: 0 });
    }

    fn pop(&mut self, thread: usize, clock: u64) -> NodeKind {
        let Frame { kind, pc, entered, inclusive } = self.stacks[thread].pop().unwrap();
        self.returned.push((pc, entered - ORIGIN, clock - ORIGIN, inclusive));
        self.stacks[thread].last_mut().filter(|_| !kind.is_root()).into_iter().for_each(|up| up.inclusive += inclusive);
        kind
    }

    /// The node that takes the running thread's time, in this CPU's tree.
    fn innermost(&mut self, cpu: usize) -> u32 {
        let path: Vec<_> = self.stacks[self.running[cpu]].iter().map(|frame| (frame.kind, frame.pc)).collect();
        path.into_iter().fold(0, |caller, (kind, pc)| {
            let callee = self.child(cpu, caller, kind, pc);
            self.cpus[cpu].nodes[callee as usize].folded_into.unwrap_or(callee)
        })
    }

    fn child(&mut self, cpu: usize, caller: u32, kind: NodeKind, pc: u64) -> u32 {
        let (nodes, parent) = (&mut self.cpus[cpu].nodes, Some(caller).filter(|_| !kind.is_root()));
        *self.paths.entry((cpu, parent, pc, kind as u8)).or_insert_with(|| {
            let folded_into = parent.filter(|&parent| nodes[parent as usize].pc == pc);
            nodes.push(Node { folded_into, ..node(kind, parent, pc) });
            nodes.len() as u32 - 1
        })
    }
}
