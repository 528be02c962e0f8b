//! Writes the stream of an x86-64 kernel by hand. The kernel's text is whatever the script has run.

use crate::report::Report;
use guprof::control::Options;
use guprof::dump::InstructionSet;
use guprof_qemu::observer::{Code, Function, Image, Observer};
use guprof_qemu::stream::{self, Declaration, Watch, word};
use std::collections::HashMap;

pub const TEXT: u64 = 0x10_0000;
const FUNCTION_BYTES: u64 = 0x100;

pub const NOP: &[u8] = &[0x90];
pub const LOAD: &[u8] = &[0x8b, 0x07];
pub const PUSH: &[u8] = &[0x50];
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
    numbers: HashMap<Declaration, u32>,
}

impl Script {
    /// The first function is the entry point.
    pub fn new(names: &str) -> Self {
        let function = |(index, name): (u64, &str)| {
            let start = TEXT + index * FUNCTION_BYTES;
            Function { start, end: start + FUNCTION_BYTES, name: name.into() }
        };
        let functions: Vec<_> = (0..).zip(names.split(' ')).map(function).collect();
        let code = vec![Code {
            address: TEXT,
            load_address: TEXT,
            bytes: vec![0xcc; functions.len() * FUNCTION_BYTES as usize],
        }];
        let kernel =
            Image { instruction_set: InstructionSet::X86_64, entry: TEXT, code, functions, ..Image::default() };
        Self { kernel, words: Vec::new(), bias: 0, numbers: HashMap::new() }
    }

    /// The address of `name` or of `name+offset`.
    pub fn at(&self, place: &str) -> u64 {
        let (name, offset) = place.split_once('+').unwrap_or((place, "0"));
        self.kernel.functions.iter().find(|it| it.name == name).expect(name).start + offset.parse::<u64>().unwrap()
    }

    /// Runs a block that need not be in the file.
    pub fn run_other(&mut self, pc: u64, instructions: &[&[u8]]) -> &mut Self {
        let mut block = Declaration { pc, ..Default::default() };
        instructions.iter().for_each(|instruction| block.push(instruction));
        let next = self.numbers.len() as u32;
        let number = *self.numbers.entry(block.clone()).or_insert(next);
        if number == next {
            self.words.extend(block.words(number));
        }
        self.words.push(u64::from(number) << 32 | stream::RUN);
        self
    }

    pub fn run(&mut self, place: &str, instructions: &[&[u8]]) -> &mut Self {
        let (address, bytes) = (self.at(place), instructions.concat());
        self.kernel.code[0].bytes[(address - TEXT) as usize..][..bytes.len()].copy_from_slice(&bytes);
        self.run_other(address.wrapping_add(self.bias), instructions)
    }

    pub fn send(&mut self, tag: u64, value: u64) -> &mut Self {
        let is_access = matches!(tag, stream::PUSHED | stream::SAVED | stream::LOADED);
        self.words.push(if is_access { Watch::word(tag, value) } else { word(tag, value) });
        self
    }

    /// An instruction of five bytes.
    pub fn relative(&self, opcode: u8, from: &str, to: &str) -> Vec<u8> {
        [&[opcode][..], &(self.at(to).wrapping_sub(self.at(from) + 5) as u32).to_le_bytes()].concat()
    }

    pub fn call(&mut self, from: &str, to: &str, slot: u64) -> &mut Self {
        self.run(from, &[&self.relative(0xe8, from, to)]).send(stream::PUSHED, slot)
    }

    pub fn jump(&mut self, from: &str, to: &str) -> &mut Self {
        self.run(from, &[&self.relative(0xe9, from, to)])
    }

    pub fn ret(&mut self, from: &str, slot: u64) -> &mut Self {
        self.run(from, &[RET]).send(stream::LOADED, slot)
    }

    pub fn iret(&mut self, from: &str, slot: u64) -> &mut Self {
        self.run(from, &[IRET]).send(stream::LOADED, slot)
    }

    /// An observer that has followed the script, set up by `prepare`.
    pub fn play(&self, prepare: impl FnOnce(&mut Observer)) -> Observer {
        let mut observer = Observer::new(self.kernel.clone());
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
