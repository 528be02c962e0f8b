//! A random program, in no language yet. Each function takes a number `x` and returns one.
//!
//! It always ends: a call of a later function is bounded by a budget, and any other burns one unit of `fuel`.

use fastrand::Rng;

/// About how many statements one call may run.
const BUDGET: usize = 60;

/// Function 0 is called first.
pub struct Program(pub Vec<Function>);

pub struct Function {
    pub name: String,
    pub is_hooked: bool,
    pub form: Form,
    /// Which of two source files has it.
    pub file: usize,
    pub frame_bytes: usize,
    pub head: Head,
    pub body: Vec<Statement>,
    /// A tail call at the end.
    pub tail: Option<Call>,
}

/// How a function is declared. C has the last two as plain functions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    Cold,
    /// The compiler may inline it.
    Inline,
    /// A template, or generic.
    Generic,
    /// A method of a second base class, or of a trait object.
    Virtual,
}

/// A loop that is the very first thing in a function.
#[derive(Clone, Copy)]
pub enum Head {
    None,
    CountDown,
    /// A switch on the next byte of `script`, with this many cases. Case 0 leaves the loop, and case 1 does nothing.
    Interpreter(u32),
}

pub enum Statement {
    Work(u32),
    Mark,
    Call(Call),
    Loop(usize, Vec<Statement>),
    /// Runs if `x` has this bit.
    If(u32, Vec<Statement>),
    Switch(Vec<Vec<Statement>>),
    /// Leaves if `x` has this bit, perhaps by a tail call.
    ReturnIf(u32, Option<Call>),
}

#[derive(Clone, Copy)]
pub struct Call {
    pub callee: usize,
    pub is_indirect: bool,
    pub burns_fuel: bool,
}

impl Program {
    pub fn random(random: &mut Rng) -> Self {
        let count = random.usize(4..16);
        let form = |random: &mut Rng, index| match random.u8(..14) {
            _ if index == 0 => Form::Plain,
            0 => Form::Cold,
            1 => Form::Inline,
            2 | 3 => Form::Generic,
            4 | 5 => Form::Virtual,
            _ => Form::Plain,
        };
        let forms = (0..count).map(|index| form(random, index)).collect();
        let mut maker = Maker { random, forms, costs: vec![0; count], index: 0, may_mark: false };
        let mut functions: Vec<_> = (0..count).rev().map(|index| maker.function(index)).collect();
        functions.reverse();
        Self(functions)
    }
}

struct Maker<'a> {
    random: &'a mut Rng,
    forms: Vec<Form>,
    /// The most statements that a call of each function runs, so far.
    costs: Vec<usize>,
    index: usize,
    may_mark: bool,
}

impl Maker<'_> {
    fn one_in(&mut self, odds: u8) -> bool {
        self.random.u8(..odds) == 0
    }

    fn function(&mut self, index: usize) -> Function {
        let (is_hooked, form) = (index == 0 || !self.one_in(5), self.forms[index]);
        (self.index, self.may_mark) = (index, false);
        let head = match self.random.u8(..8) {
            0 => Head::CountDown,
            1 => Head::Interpreter(self.random.u32(5..9)),
            _ => Head::None,
        };
        self.may_mark = is_hooked && form != Form::Inline;
        let length = self.random.usize(..4);
        let mut body = self.block(length, 1, 0);
        if index == 0 {
            // So that every function runs, and with several numbers.
            let calls = (1..self.forms.len()).map(|callee| Call { callee, is_indirect: false, burns_fuel: false });
            body.insert(0, Statement::Loop(2, calls.map(Statement::Call).collect()));
        }
        Function {
            name: if index == 0 {
                "run".into()
            } else {
                format!("{}{index}", if is_hooked { "f" } else { "unhooked" })
            },
            is_hooked,
            form,
            file: self.random.usize(..2),
            frame_bytes: if self.one_in(5) { self.random.choice([100, 3000, 4096, 9000, 70_000]).unwrap() } else { 0 },
            head,
            body,
            tail: if self.random.bool() { self.call(1) } else { None },
        }
    }

    /// Statements that run `times` times in a call.
    fn block(&mut self, length: usize, times: usize, depth: u32) -> Vec<Statement> {
        (0..length).map(|_| self.statement(times, depth)).collect()
    }

    fn statement(&mut self, times: usize, depth: u32) -> Statement {
        self.costs[self.index] += times;
        let (bit, length, work) = (1 << self.random.u32(3..12), self.random.usize(1..3), self.random.u32(3..999) | 1);
        match self.random.u8(..if depth < 2 { 13 } else { 8 }) {
            0 if self.may_mark => Statement::Mark,
            1..=4 => self.call(times).map_or(Statement::Work(work), Statement::Call),
            5 if self.index > 0 => Statement::ReturnIf(bit, self.call(1)),
            8 | 9 => Statement::Loop(length + 1, self.block(length, times * (length + 1), depth + 1)),
            10 | 11 => Statement::If(bit, self.block(length, times, depth + 1)),
            12 => Statement::Switch((0..self.random.usize(5..9)).map(|_| self.block(1, times, 2)).collect()),
            _ => Statement::Work(work),
        }
    }

    /// `None` if the budget is spent.
    fn call(&mut self, times: usize) -> Option<Call> {
        let (index, count) = (self.index, self.forms.len());
        let burns_fuel = index > 0 && (index + 1 == count || self.one_in(5));
        let callee = match burns_fuel {
            true if self.random.bool() => index,
            true => self.random.usize(1..=index),
            false => self.random.usize(index + 1..count),
        };
        let cost = self.costs[index] + if burns_fuel { 0 } else { times * (self.costs[callee] + 1) };
        if cost > BUDGET {
            return None;
        }
        self.costs[index] = cost;
        Some(Call { callee, is_indirect: self.forms[callee] != Form::Virtual && self.one_in(3), burns_fuel })
    }
}
