//! Writes the stream of an x86-64 kernel by hand. The kernel's text is whatever the script has run.

use crate::report::Report;
use guprof::control::Options;
use guprof::dump::InstructionSet;
use guprof_qemu::isa::{Context, Entry, USER};
use guprof_qemu::observer::{Code, Function, Image, Observer};
use guprof_qemu::stream::{self, Declaration, PAGE_BYTES, word};
use std::collections::{BTreeSet, HashMap};

pub const TEXT: u64 = 0x10_0000;
pub const ROOMY: usize = 1 << 20;
const FUNCTION_BYTES: u64 = 0x100;
/// What the CPU stores for a trap.
const FRAME_BYTES: u8 = 40;

pub const NOP: &[u8] = &[0x90];
pub const LOAD: &[u8] = &[0x8b, 0x07];
pub const SET_STACK: &[u8] = &[0x48, 0x89, 0xfc];
pub const CALL_RAX: &[u8] = &[0xff, 0xd0];
pub const JMP_RAX: &[u8] = &[0xff, 0xe0];
pub const RET: &[u8] = &[0xc3];
pub const IRET: &[u8] = &[0x48, 0xcf];
pub const HLT: &[u8] = &[0xf4];
pub const CLI: &[u8] = &[0xfa];
pub const STI: &[u8] = &[0xfb];
pub const POPF: &[u8] = &[0x9d];

pub struct Script {
    pub kernel: Image,
    pub words: Vec<u64>,
    /// How far from its file's addresses the next blocks run.
    pub bias: u64,
    pub privilege: u8,
    pub sp: u64,
    numbers: HashMap<Declaration, u32>,
    /// The guest's memory: the text under each bias, and other code. A page's place in the list is its slot.
    text: Vec<u8>,
    biases: BTreeSet<u64>,
    others: Vec<(u64, Vec<u8>)>,
    pages: Vec<u64>,
}

impl Script {
    /// The first function is the entry point.
    pub fn new(names: &str) -> Self {
        let function = |(index, name): (u64, &str)| {
            let start = TEXT + index * FUNCTION_BYTES;
            Function { start, end: start + FUNCTION_BYTES, name: name.into() }
        };
        let functions: Vec<_> = (0..).zip(names.split(' ')).map(function).collect();
        let mut text = vec![0; functions.len() * FUNCTION_BYTES as usize];
        fastrand::Rng::with_seed(1).fill(&mut text);
        let code = vec![Code { address: TEXT, load_address: TEXT, bytes: text.clone() }];
        let kernel =
            Image { instruction_set: InstructionSet::X86_64, entry: TEXT, code, functions, ..Image::default() };
        let (words, numbers, biases, others, pages) = Default::default();
        let mut script = Self { kernel, words, bias: 0, privilege: 1, sp: 0, numbers, text, biases, others, pages };
        script.stack(0x9000);
        script
    }

    /// The address of `name` or of `name+offset`.
    pub fn at(&self, place: &str) -> u64 {
        let (name, offset) = place.split_once('+').unwrap_or((place, "0"));
        self.kernel.functions.iter().find(|it| it.name == name).expect(name).start + offset.parse::<u64>().unwrap()
    }

    fn run_block(&mut self, pc: u64, instructions: &[&[u8]]) -> &mut Self {
        let offset = pc % PAGE_BYTES as u64;
        if !self.pages.contains(&(pc - offset)) {
            self.pages.push(pc - offset);
        }
        let slot = self.pages.iter().position(|&page| page == pc - offset).unwrap() as u16;
        let context = Context { privilege: self.privilege, mode: 8 };
        let mut block = Declaration { pc, context, slot, offset: offset as u16, ..Default::default() };
        for instruction in instructions {
            block.push(instruction);
            self.sp = match instruction {
                [0xe8, ..] | [0xff, 0xd0] => self.sp - 8,
                [0xc3] => self.sp + 8,
                _ => self.sp,
            };
        }
        let next = self.numbers.len() as u32;
        let number = *self.numbers.entry(block.clone()).or_insert(next);
        if number == next {
            self.words.extend(block.words(number));
        }
        self.words.push(u64::from(number) << 32 | stream::RUN);
        self
    }

    /// Runs a block that is not in the file.
    pub fn run_other(&mut self, pc: u64, instructions: &[&[u8]]) -> &mut Self {
        self.others.push((pc, instructions.concat()));
        self.run_block(pc, instructions)
    }

    /// Likewise, in user mode.
    pub fn run_user(&mut self, pc: u64, instructions: &[&[u8]]) -> &mut Self {
        self.privilege = USER;
        self.run_other(pc, instructions).privilege = 1;
        self
    }

    pub fn run(&mut self, place: &str, instructions: &[&[u8]]) -> &mut Self {
        let (address, bytes) = (self.at(place), instructions.concat());
        for text in [&mut self.text, &mut self.kernel.code[0].bytes] {
            text[(address - TEXT) as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        self.biases.insert(self.bias);
        self.run_block(address.wrapping_add(self.bias), instructions)
    }

    pub fn send(&mut self, tag: u64, value: u64) -> &mut Self {
        self.words.push(word(tag, value));
        self
    }

    /// The last block has set the stack pointer.
    pub fn stack(&mut self, sp: u64) -> &mut Self {
        self.sp = sp;
        self.send(stream::STACK, sp)
    }

    /// The registers show that the next block begins a handler, on the same stack.
    pub fn trap(&mut self) -> &mut Self {
        let below = self.sp;
        self.words.push(stream::entry_word(&Entry { pushed: FRAME_BYTES, ..Entry::default() }));
        self.send(stream::BELOW, below).stack(below - u64::from(FRAME_BYTES))
    }

    /// An instruction of five bytes.
    pub fn relative(&self, opcode: u8, from: &str, to: &str) -> Vec<u8> {
        [&[opcode][..], &(self.at(to).wrapping_sub(self.at(from) + 5) as u32).to_le_bytes()].concat()
    }

    pub fn call(&mut self, from: &str, to: &str) -> &mut Self {
        self.run(from, &[&self.relative(0xe8, from, to)])
    }

    pub fn jump(&mut self, from: &str, to: &str) -> &mut Self {
        self.run(from, &[&self.relative(0xe9, from, to)])
    }

    pub fn ret(&mut self, from: &str) -> &mut Self {
        self.run(from, &[RET])
    }

    /// Returns from a trap that came on this stack.
    pub fn iret(&mut self, from: &str) -> &mut Self {
        self.iret_to(from, self.sp + u64::from(FRAME_BYTES))
    }

    pub fn iret_to(&mut self, from: &str, sp: u64) -> &mut Self {
        self.run(from, &[IRET]).stack(sp)
    }

    /// An observer that has been sent the pages, and none of the words.
    pub fn observer(&self, room: usize) -> Observer {
        let mut observer = Observer::with_room(self.kernel.clone(), room);
        for (slot, &start) in (0..).zip(&self.pages) {
            let mut page = [0; PAGE_BYTES];
            let texts = self.biases.iter().map(|bias| (TEXT.wrapping_add(*bias), &self.text));
            for (address, bytes) in texts.chain(self.others.iter().map(|(address, bytes)| (*address, bytes))) {
                let placed = (address.wrapping_sub(start) as i64..).zip(bytes);
                placed.for_each(|(at, &byte)| page.get_mut(at as usize).into_iter().for_each(|own| *own = byte));
            }
            let words = page.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            observer.feed(&Vec::from_iter([word(stream::PAGE, slot)].into_iter().chain(words))).unwrap();
        }
        observer
    }

    /// An observer that has followed the script, set up by `prepare`.
    pub fn play(&self, prepare: impl FnOnce(&mut Observer)) -> Observer {
        let mut observer = self.observer(ROOMY);
        prepare(&mut observer);
        observer.feed(&self.words).unwrap();
        observer.halt();
        observer
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        Report::new(&self.kernel, self.play(record).profile())
    }

    /// Checks each path's calls and instructions, and how many paths were lost.
    #[track_caller]
    pub fn expect(&self, paths: &[(&str, u64, i64)], lost: u64) {
        let report = self.report();
        report.assert_paths(paths);
        assert_eq!(report.lost_paths(), lost);
    }
}

pub fn record(observer: &mut Observer) {
    observer.start(Options::high_resolution()).unwrap();
}
