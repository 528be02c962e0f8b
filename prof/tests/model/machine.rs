//! A make-believe kernel, whose every step goes both to the recorder and to the reference.

use crate::naive::{Books, Row};
use guprof::TraceMode;
use guprof::dump::{Cause, Source};
use guprof::profile::Profile;
use guprof::record::{Arena, Calibration, Call, Cpu, Interrupted, Inventory, PARTS, Position};
use guprof::record::{Recorder, Setup, Shortcut, Thread};

pub const FUNCTIONS: u64 = 400;
pub const CPUS: usize = 2;
const THREADS: usize = 4;
const TEXT: u64 = 0xffff_ffff_8010_0000;
const FUNCTION_BYTES: u64 = 256;
/// Where stubs and the start of a thread are, which have no sleds.
const OUTSIDE: u64 = 0x1000;
const FRAME_BYTES: u64 = 64;
/// What each visit to the slow path takes.
const SLOW_TICKS: u64 = 101;
/// The stack that a function with no sleds takes.
const LARGE_FRAME_BYTES: u64 = 20_000;

pub fn function(number: u64) -> u64 {
    TEXT + number * FUNCTION_BYTES
}

fn mark(function: u64, second: bool) -> u64 {
    function + 128 + 16 * u64::from(second)
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A function's number, and one of the caller's sites.
    Call(u64, u64),
    /// Likewise, by way of a function with no sleds and a large frame, which lies after another function.
    CallThrough(u64, u64),
    /// Ends the innermost call, interrupt or wait.
    Return,
    /// Reaches a tail jump. The target is entered at the thread's next step that is no interrupt.
    Jump(u64),
    Mark(bool),
    /// A vector, and whether interrupts were off.
    Interrupt(u32, bool),
    /// Runs in user mode, and makes a system call.
    User,
    Idle,
    /// To one of the threads that are not running.
    Switch(usize),
    /// The steps after this one are another CPU's.
    OtherCpu,
    /// Drops so many calls with no event, as `longjmp` does. Then it makes a call, or else returns.
    Escape(usize, bool),
    /// Asks for the kernel's own time.
    Moment,
    /// Runs one of the profiler's own functions, which calls one of the kernel's.
    Serve,
}

#[derive(Clone)]
struct Frame {
    /// More than one after marks and tail jumps.
    rows: Vec<Row>,
    /// The start of the running function, or `OUTSIDE`.
    function: u64,
    site: u64,
    sp: u64,
    jumps_to: Option<u64>,
}

impl Frame {
    fn root(row: Row, sp: u64) -> Self {
        Self { rows: vec![row], function: OUTSIDE, site: OUTSIDE, sp, jumps_to: None }
    }

    fn inside(&self) -> Position {
        Position { pc: self.function + 40, sp: self.sp - FRAME_BYTES / 2, unwound: false }
    }
}

pub struct Machine<'a> {
    pub arena: Arena<'a>,
    pub books: Books,
    pub clocks: [u64; CPUS],
    /// How many events took a shortcut.
    pub shortcuts: usize,
    /// What the kernel has run on each CPU, and how far the recorder's count of it is from that.
    own_times: [(u64, Option<u64>); CPUS],
    stacks: [Vec<Frame>; THREADS],
    saved: [Thread; THREADS],
    /// The first ones run, each on the CPU of its index.
    threads: [usize; THREADS],
    cpu: usize,
    recording: bool,
}

impl<'a> Machine<'a> {
    pub fn new(memory: &'a mut [u64], ring: &'a mut [u64]) -> Self {
        let functions = (0..FUNCTIONS).map(function);
        let marks = functions.clone().flat_map(|start| [false, true].map(|second| (mark(start, second), &b"m"[..])));
        let inventory = Inventory { text: TEXT..function(FUNCTIONS), functions, marks, cpus: CPUS };
        // SAFETY: only the recorder writes there, and it is given only the `top` that it made.
        let arena = unsafe { Arena::create(memory, ring, inventory) }.unwrap();
        let trace = arena.has_ring().then_some(TraceMode::StopWhenFull);
        arena.reset(&Setup { source: Source::Tsc, ticks_per_second: 1 << 30, trace, ..Setup::default() });
        let [entry, ret, jump, probe] = [34, 23, 12, 6].map(|ticks| ticks * PARTS);
        let costs = Calibration { entry, ret, jump, probe, return_tally: 23, ..Calibration::default() };
        arena.cpus().for_each(|cpu| cpu.block.costs.set(&costs, false));
        let top = |thread: usize| vec![Frame::root(Row::Top, 0xffff_9000_0000_0000 + ((thread as u64) << 28))];
        Self {
            arena,
            books: Books::default(),
            clocks: [1 << 40; CPUS],
            shortcuts: 0,
            own_times: [(0, None); CPUS],
            stacks: std::array::from_fn(top),
            saved: [const { Thread::new() }; THREADS],
            threads: std::array::from_fn(|thread| thread),
            cpu: 0,
            recording: false,
        }
    }

    pub fn start(&mut self) {
        (self.books, self.recording) = (Books::default(), true);
        self.arena.count_start();
        for (cpu, clock) in self.arena.cpus().zip(&mut self.clocks) {
            cpu.block.attached.set(1);
            resume(cpu, cpu.start(*clock).resume(0), clock);
        }
    }

    /// Stops every CPU, and returns the dump and what it should say.
    pub fn finish(mut self) -> (Profile, Books) {
        for number in 0..CPUS {
            self.cpu = number;
            self.end_jump();
            let (cpu, now) = (self.arena.cpu(number).unwrap(), self.clocks[number]);
            cpu.pause(cpu.block.top.get(), now, 0).stop(self.top().inside(), || now + SLOW_TICKS);
        }
        self.dump()
    }

    /// Likewise for CPUs that cannot stop themselves.
    pub fn rescue(mut self) -> (Profile, Books) {
        for number in 0..CPUS {
            self.cpu = number;
            self.end_jump();
        }
        self.arena.cpus().for_each(|cpu| cpu.cut_off());
        self.dump()
    }

    fn dump(self) -> (Profile, Books) {
        self.arena.cpus().for_each(|cpu| cpu.settle());
        let mut bytes = Vec::new();
        self.arena.dump(&mut |part| bytes.extend_from_slice(part));
        (Profile::decode(&bytes).unwrap(), self.books.without_zeros())
    }

    /// Runs for `ticks`, and then takes a step if it is possible here.
    pub fn run(&mut self, ticks: u64, step: Step) {
        if !matches!(step, Step::Interrupt(..) | Step::OtherCpu) {
            self.end_jump();
        }
        let top = self.top().clone();
        let (at, in_function) = (top.inside(), top.function != OUTSIDE);
        match step {
            Step::Call(number, site) => self.call(ticks, number, top.function + 64 + 8 * site, top.sp - FRAME_BYTES),
            Step::CallThrough(number, after) if in_function => {
                self.call(ticks, number, function(after) + 250, top.sp - LARGE_FRAME_BYTES);
            }
            Step::Return if top.rows[0] != Row::Top => {
                let unwound = Position { sp: top.sp, unwound: true, ..at };
                match top.rows[0] {
                    Row::Interrupt(_) => {
                        self.usual(ticks, |way, _| way.interrupt_return(0, 0), |to| to.interrupt_return(0))
                    }
                    Row::Idle => self.usual(ticks, |way, _| way.wake(), |to| to.wake()),
                    _ => self.usual(ticks, |way, arena| way.ret(unwound, 0, &arena.places), |to| to.ret(unwound, 0)),
                }
                self.stack().pop();
            }
            Step::Jump(number) if in_function => {
                self.event(ticks, |recorder, _| recorder.jump(Position { sp: top.sp, ..at }, 0));
                self.top_mut().jumps_to = Some(function(number));
            }
            Step::Mark(second) if in_function => {
                let at = Position { pc: mark(top.function, second), ..at };
                self.usual(ticks, |way, _| way.mark(at), |to| to.mark(at));
                let rows = &mut self.top_mut().rows;
                rows.truncate(rows.len() - usize::from(matches!(rows.last(), Some(Row::Mark(_)))));
                self.enter(Row::Mark(at.pc));
            }
            Step::Interrupt(vector, masked) => {
                let from = if masked { Interrupted::Masked(Some(at)) } else { Interrupted::Kernel(Some(at)) };
                self.interrupt(ticks, vector, from);
            }
            Step::User => {
                self.run(1, Step::Moment);
                self.clocks[self.cpu] += ticks;
                self.own_times[self.cpu].0 += ticks;
                self.books.charge(&[Row::User], ticks as i64);
                self.interrupt(0, 256, Interrupted::User);
            }
            Step::Idle => {
                self.usual(ticks, |way, _| way.idle(at.sp), |to| to.idle(at));
                self.push(Frame::root(Row::Idle, top.sp - FRAME_BYTES));
            }
            Step::Moment => {
                self.usual(ticks, |way, _| way.moment(Cause::Span, at.sp), |to| _ = to.moment(Cause::Span, at));
                let cpu = self.arena.cpu(self.cpu).unwrap();
                let time = cpu.moment_after(cpu.block.top.get()).map_or(0, |moment| moment.time);
                let (ran, offset) = &mut self.own_times[self.cpu];
                let apart = time.wrapping_sub(*ran);
                assert!(
                    !self.recording || *offset.get_or_insert(apart) == apart,
                    "overhead is in the kernel's own time"
                );
            }
            Step::Serve if self.recording => {
                self.event(1, |recorder, _| recorder.control(at));
                let call = entry(function(0), OUTSIDE, top.sp - 3 * FRAME_BYTES);
                let unwound = Position { pc: call.pc, sp: call.sp, unwound: true };
                self.clocks[self.cpu] += ticks;
                self.usual(0, |way, arena| way.call(&call, arena, || ()), |to| to.call(&call));
                self.clocks[self.cpu] += ticks;
                self.usual(0, |way, arena| way.ret(unwound, 0, &arena.places), |to| to.ret(unwound, 0));
                self.clocks[self.cpu] += ticks;
                self.event(0, |recorder, _| recorder.control_return());
            }
            Step::Switch(choice) => {
                let waiting = CPUS + choice % (THREADS - CPUS);
                let (from, to) = (self.threads[self.cpu], self.threads[waiting]);
                self.announce(
                    ticks,
                    |way, arena, saved| way.switch(arena, at.sp, &saved[from], &saved[to]),
                    |recorder, saved| recorder.switch(at, &saved[from], &saved[to]),
                );
                self.threads.swap(self.cpu, waiting);
            }
            Step::OtherCpu => self.cpu = (self.cpu + 1) % CPUS,
            Step::Escape(calls, then_calls) => {
                let stack = self.stack();
                let open = stack.iter().rev().take_while(|frame| frame.function != OUTSIDE).count();
                stack.truncate(stack.len() - calls.min(open.saturating_sub(1)));
                stack.last_mut().unwrap().jumps_to = None;
                self.run(ticks, if then_calls { Step::Call(calls as u64, 0) } else { Step::Return });
            }
            _ => {}
        }
    }

    fn end_jump(&mut self) {
        if let Some(target) = self.top_mut().jumps_to.take() {
            let Frame { site, sp, .. } = *self.top();
            let call = entry(target, site, sp);
            self.usual(3, |way, arena| way.call(&call, arena, || ()), |to| to.call(&call));
            self.top_mut().function = target;
            self.enter(Row::Function(target));
        }
    }

    fn call(&mut self, ticks: u64, number: u64, site: u64, sp: u64) {
        let (start, call) = (function(number), entry(function(number), site, sp));
        self.usual(ticks, |way, arena| way.call(&call, arena, || ()), |to| to.call(&call));
        self.push(Frame { rows: vec![Row::Function(start)], function: start, site, sp, jumps_to: None });
    }

    fn interrupt(&mut self, ticks: u64, vector: u32, from: Interrupted) {
        self.usual(ticks, |way, _| way.interrupt(vector, from, 0, 0), |to| to.interrupt(vector, &from, 0));
        self.push(Frame::root(Row::Interrupt(vector), self.top().sp - 2 * FRAME_BYTES));
    }

    /// An event that has no shortcut.
    fn event(&mut self, ticks: u64, announce: impl FnOnce(&mut Recorder, &[Thread])) {
        self.announce(ticks, |_, _, _| None, announce);
    }

    fn usual(
        &mut self,
        ticks: u64,
        shortcut: impl for<'b> FnOnce(Shortcut<'b>, &'b Arena<'b>) -> Option<u64>,
        announce: impl FnOnce(&mut Recorder),
    ) {
        self.announce(ticks, |way, arena, _| shortcut(way, arena), |recorder, _| announce(recorder));
    }

    /// What the slow path does.
    fn announce(
        &mut self,
        ticks: u64,
        shortcut: impl for<'b> FnOnce(Shortcut<'b>, &'b Arena<'b>, &[Thread]) -> Option<u64>,
        announce: impl FnOnce(&mut Recorder, &[Thread]),
    ) {
        if self.recording {
            self.books.charge(&self.rows(), ticks as i64);
            self.own_times[self.cpu].0 += ticks;
            let (cpu, clock) = (self.arena.cpu(self.cpu).unwrap(), &mut self.clocks[self.cpu]);
            *clock += ticks;
            let top = cpu.block.top.get();
            let taken =
                Shortcut::begin(cpu.tree().0, top, *clock, 0).and_then(|way| shortcut(way, &self.arena, &self.saved));
            self.shortcuts += usize::from(taken.is_some());
            let top = taken.unwrap_or_else(|| {
                let mut recorder = cpu.pause(top, *clock, 0);
                announce(&mut recorder, &self.saved);
                recorder.resume(0)
            });
            resume(cpu, top, clock);
        }
    }

    fn push(&mut self, frame: Frame) {
        self.stack().push(frame);
        self.books.count(&self.rows(), 1);
    }

    fn enter(&mut self, row: Row) {
        self.top_mut().rows.push(row);
        self.books.count(&self.rows(), 1);
    }

    fn rows(&self) -> Vec<Row> {
        self.stacks[self.threads[self.cpu]].iter().flat_map(|frame| &frame.rows).copied().collect()
    }

    fn stack(&mut self) -> &mut Vec<Frame> {
        &mut self.stacks[self.threads[self.cpu]]
    }

    fn top(&self) -> &Frame {
        self.stacks[self.threads[self.cpu]].last().unwrap()
    }

    fn top_mut(&mut self) -> &mut Frame {
        self.stack().last_mut().unwrap()
    }
}

fn entry(function: u64, site: u64, sp: u64) -> Call {
    Call { pc: function + 11, site, sp, caller: Position { pc: site - 1, sp: sp + 8, unwound: false } }
}

/// What the gate does after the slow path.
fn resume(cpu: Cpu, top: u64, clock: &mut u64) {
    let readings = &cpu.block.ledger.clock;
    cpu.block.top.set(top);
    *clock += SLOW_TICKS;
    readings.last.set(clock.wrapping_add(readings.ahead.get()));
    readings.resumed.set(readings.last.get());
}
