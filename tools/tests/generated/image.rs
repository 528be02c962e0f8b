//! What a built kernel's file says of the code that is logged.

use guprof::sleds::{CALL, JUMP, Table};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

pub struct Image {
    pub work: Range<u64>,
    code: Vec<u8>,
    /// By address.
    pub functions: BTreeMap<u64, Function>,
    /// The event of each sled, by address.
    pub sleds: HashMap<u64, u32>,
}

pub struct Function {
    pub name: String,
    pub has_entry_sled: bool,
}

/// What an instruction does to the stack of return addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Call,
    Return,
    /// A return thunk drops the address that its own call pushed.
    Drop,
    None,
}

impl Image {
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let [start, end] = ["work_start", "work_end"].map(|name| elf.symbol_by_name(name).unwrap().address());
        let code = elf.section_by_name(".text").unwrap().data_range(start, end - start).unwrap().unwrap().into();
        let mut functions = BTreeMap::new();
        for symbol in elf.symbols().filter(|it| it.kind() == SymbolKind::Text && (start..end).contains(&it.address())) {
            // gcc leaves local labels as second names for the targets of thunks.
            if let Some(name) = symbol.name().ok().filter(|name| !name.starts_with(".L")) {
                functions.insert(symbol.address(), Function { name: name.into(), has_entry_sled: false });
            }
        }
        let mut sleds = HashMap::new();
        for (table, section) in
            Table::ALL.iter().filter_map(|table| Some((table, elf.section_by_name(table.section())?)))
        {
            sleds.extend(table.rows(section.address(), section.data().unwrap()).map(|row| (row.at, row.event)));
        }
        for (&at, _) in sleds.iter().filter(|(_, event)| **event == CALL) {
            functions.range_mut(..=at).next_back().unwrap().1.has_entry_sled = true;
        }
        Self { work: start..end, code, functions, sleds }
    }

    /// The start of the function that holds `pc`.
    pub fn function_at(&self, pc: u64) -> u64 {
        *self.functions.range(..=pc).next_back().expect("code in a function").0
    }

    pub fn address(&self, name: &str) -> u64 {
        *self.functions.iter().find(|(_, function)| function.name == name).expect(name).0
    }

    pub fn is_tail_sled(&self, pc: u64) -> bool {
        self.sleds.get(&pc) == Some(&JUMP)
    }

    /// Whether a compiler made this function to stand for an indirect jump or a return.
    pub fn is_thunk(&self, start: u64) -> bool {
        self.is_retpoline(start) || self.functions[&start].name == "__x86_return_thunk"
    }

    /// Likewise, for the jump alone.
    pub fn is_retpoline(&self, start: u64) -> bool {
        ["__x86_indirect_thunk", "__llvm_retpoline"].iter().any(|name| self.functions[&start].name.starts_with(name))
    }

    /// For the instruction that the file has at `pc`.
    pub fn effect(&self, pc: u64) -> Effect {
        let code = &self.code[(pc - self.work.start) as usize..];
        let prefixes = code.iter().take_while(|byte| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x66 | 0x67 | 0xf3));
        match code[prefixes.count()..] {
            [0xe8, ..] => Effect::Call,
            [0xff, operand, ..] if operand >> 3 & 7 == 2 => Effect::Call,
            [0xc3, ..] => Effect::Return,
            [0x8d, 0x64, 0x24, 8, ..] => Effect::Drop,
            _ => Effect::None,
        }
    }
}
