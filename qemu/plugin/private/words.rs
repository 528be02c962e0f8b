//! Reads the registers that are a [`Number::Word`], in any QEMU.
//!
//! The shape of QEMU's list of what it saves differs from release to release. So the list is searched for pointers to
//! names, through a file of this process's memory, where a wrong guess is only an error.

use super::{Current, symbol};
use crate::api::Handle;
use crate::isa::Number;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The first field of a CPU's list.
const FIRST: &str = "env.regs";
const LARGEST_CPU: u64 = 1 << 20;

pub struct Words {
    current: Current,
    /// For each place among the registers, how far into the CPU it lies.
    offsets: Vec<Option<usize>>,
}

impl Words {
    pub fn find(numbers: &[Number]) -> Option<Self> {
        numbers.iter().find(|number| matches!(number, Number::Word(..)))?;
        let memory = File::open("/proc/self/mem").ok()?;
        let word = |at: u64| {
            let mut bytes = [0; 8];
            memory.read_exact_at(&mut bytes, at).ok().map(|()| u64::from_ne_bytes(bytes))
        };
        let names = |at: u64, name: &str| {
            let mut text = vec![0; name.len() + 1];
            word(at).is_some_and(|to| memory.read_exact_at(&mut text, to).is_ok())
                && text.strip_suffix(b"\0") == Some(name.as_bytes())
        };
        let from = |start: u64, count| (start..).step_by(8).take(count);
        // SAFETY: any symbol's address is a `Handle`.
        let saved =
            unsafe { symbol::<Handle>(c"vmstate_arm_cpu").or_else(|| symbol(c"vmstate_x86_cpu"))? }.addr() as u64;
        let fields = from(saved, 32).filter_map(word).find(|&list| names(list, FIRST))?;
        let offset = |number: &Number| {
            let &Number::Word(name, index) = number else { return None };
            // The first small number after a field's name is its offset, and the next the size of an element.
            let field = from(fields, 512).find(|&at| names(at, name))?;
            let mut numbers = from(field, 5).filter_map(word).skip_while(|offset| !(1..LARGEST_CPU).contains(offset));
            let (offset, size @ (4 | 8)) = numbers.next().zip(numbers.next())? else { return None };
            Some(offset as usize + size as usize * index)
        };
        Some(Self { current: Current::find()?, offsets: numbers.iter().map(offset).collect() })
    }

    pub fn read(&self, place: usize) -> Option<u64> {
        let offset = (*self.offsets.get(place)?)?;
        // SAFETY: QEMU itself says that this word lies in the CPU, which stands at the start of a block.
        Some(unsafe { self.current.get().byte_add(offset).cast::<u32>().read() }.into())
    }
}
