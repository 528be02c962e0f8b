//! Gives the body of an `async fn` that function's name.
//!
//! rustc keeps the name for the few instructions that make the future, and names the body like a closure.

use super::{Executable, Symbol, binary};
use object::{Architecture, File, Object, ObjectSection};
use std::collections::HashMap;

/// How the two manglings name a function's first closure.
pub(super) const BODY_SUFFIXES: [&str; 2] = ["::{closure#0}", "::{{closure}}"];
const CONSTRUCTOR_SUFFIX: &str = "::{future}";
/// A body that can finish calls this when it is polled once more.
const RESUMED: &str = "panic_const_async_fn_resumed";

/// How debug information begins the name of a body.
pub(super) const BODY: &str = "{async_fn#";

/// The source name of the function whose body was linked under this name.
pub(super) fn function_of_body(linked: &str) -> Option<String> {
    let name = super::demangle::demangle(linked);
    BODY_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).map(Into::into)
}

impl Executable {
    pub(super) fn name_async_bodies(&mut self) {
        let parent = |symbol: &'_ Symbol| {
            BODY_SUFFIXES.iter().find_map(|suffix| symbol.name.strip_suffix(suffix)).map(str::to_owned)
        };
        let closures: Vec<_> = (0..).zip(self.symbols.iter()).filter_map(|(i, own)| Some((i, parent(own)?))).collect();
        if closures.is_empty() {
            return;
        }
        let (lines, code) = (self.lines().ok(), binary::parse(&self.image).ok().map(|binary| Code::new(binary.file)));
        let by_name: HashMap<&str, usize> = self.symbols.iter().map(|symbol| &*symbol.name).zip(0..).collect();
        let callees = |index: usize| {
            let targets = code.iter().flat_map(|code| code.targets(&self.symbols[index]));
            let starts = targets.filter_map(|to| self.symbols.function_at(to).filter(|callee| callee.address == to));
            starts.map(|callee| &*callee.name).collect::<Vec<_>>()
        };
        let mut renamed = Vec::new();
        for (body, name) in closures {
            let constructor = by_name.get(&*name).copied();
            let stated = lines.as_ref().and_then(|lines| lines.function_name(self.symbols[body].address));
            let is_async = match stated.filter(|stated| stated.starts_with('{')) {
                Some(stated) => stated.starts_with(BODY),
                // An async block looks the same, but the function around it goes on to do something with it.
                None => {
                    let only_copies = |index| callees(index).iter().all(|&callee| callee == "memcpy");
                    let resumes = callees(body).iter().any(|callee| callee.ends_with(RESUMED));
                    resumes && !name.ends_with('}') && constructor.is_none_or(only_copies)
                }
            };
            if is_async {
                renamed.extend(constructor.map(|index| (index, name.clone() + CONSTRUCTOR_SUFFIX)));
                renamed.push((body, name));
            }
        }
        renamed.into_iter().for_each(|(index, name)| self.symbols.rename(index, name));
    }
}

/// A file's machine code.
struct Code<'a> {
    file: File<'a>,
    /// What the loader will put in each slot of the global offset table.
    slots: HashMap<u64, u64>,
}

impl<'a> Code<'a> {
    fn new(file: File<'a>) -> Self {
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let slots = relocations.map(|(slot, relocation)| (slot, relocation.addend() as u64)).collect();
        Self { file, slots }
    }

    fn bytes(&self, address: u64, len: u64) -> Option<&'a [u8]> {
        let loaded = self.file.sections().filter(|section| section.address() != 0);
        loaded.into_iter().find_map(|section| section.data_range(address, len).ok()?)
    }

    /// Where a function may call or jump. Every offset is tried, so only a target that starts a function is real.
    fn targets(&self, function: &Symbol) -> Vec<u64> {
        let bytes = self.bytes(function.address, function.size).unwrap_or_default();
        let word = |at: usize| Some(i32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let target = |at: usize| {
            let from = |distance: i32| function.address.wrapping_add(at as u64).wrapping_add_signed(distance.into());
            match (self.file.architecture(), &bytes[at..]) {
                (Architecture::X86_64 | Architecture::I386, [0xe8 | 0xe9, ..]) => {
                    Some(from(word(at + 1)?.wrapping_add(5)))
                }
                (Architecture::X86_64, [0xff, 0x15 | 0x25, ..]) => {
                    let slot = from(word(at + 2)?.wrapping_add(6));
                    let linked = || Some(u64::from_le_bytes(*self.bytes(slot, 8)?.first_chunk()?));
                    self.slots.get(&slot).copied().or_else(linked)
                }
                // b and bl
                (Architecture::Aarch64, _) => {
                    word(at).filter(|word| word >> 26 & 31 == 5).map(|word| from(word << 6 >> 4))
                }
                (Architecture::Riscv32 | Architecture::Riscv64, _) => match word(at)? {
                    auipc if auipc & 0x7f == 0x17 => Some(from((auipc & !0xfff).wrapping_add(word(at + 4)? >> 20))),
                    jal if jal & 0x7f == 0x6f => {
                        Some(from(jal >> 31 << 20 | jal & 0xf_f000 | jal >> 9 & 0x800 | jal >> 20 & 0x7fe))
                    }
                    _ => None,
                },
                _ => None,
            }
        };
        (0..bytes.len()).filter_map(target).collect()
    }
}
