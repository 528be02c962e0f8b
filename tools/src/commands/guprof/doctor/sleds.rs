//! Whether the sleds that a compiler left in a kernel can work, and if not, which flag is to blame.

use super::Finding::{self, Fine, Note};
use crate::sources::image::Image;
use crate::symbols::{Executable, Language, Symbol};
use anyhow::{Result, bail};
use guprof::sleds::{CALL, MAX_TEXT_BYTES, Row, Shape};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment};
use std::collections::BTreeMap;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const MENDED_BY: &str = "compile with all of GUPROF_CFLAGS, straight to an object file and not with -S";

pub struct Sleds<'a> {
    elf: ElfFile64<'a, LittleEndian>,
    executable: &'a Executable,
    rows: Vec<Row>,
    /// By address.
    functions: BTreeMap<u64, Function<'a>>,
}

/// A function that has a sled.
struct Function<'a> {
    symbol: &'a Symbol,
    entry: Option<Row>,
    has_exit: bool,
}

impl<'a> Sleds<'a> {
    pub fn of(image: &'a Image, executable: &'a Executable) -> Result<Self> {
        let rows: Vec<_> = image.sleds()?.into_iter().filter(|row| row.compiled).collect();
        let mut functions = BTreeMap::new();
        for (&row, symbol) in rows.iter().filter_map(|row| Some((row, executable.symbols.function_at(row.at)?))) {
            let function = functions.entry(symbol.address).or_insert(Function { symbol, entry: None, has_exit: false });
            match row.event {
                // A second entry is that of a function whose symbol was stripped.
                CALL => function.entry = function.entry.into_iter().chain([row]).min_by_key(|entry| entry.at),
                _ => function.has_exit = true,
            }
        }
        Ok(Self { elf: image.elf(), executable, rows, functions })
    }

    pub fn soundness(&self) -> Result<Finding> {
        self.require_idle_code()?;
        self.require_one_text()?;
        self.require_entries_first()?;
        let entries = self.rows.iter().filter(|row| row.event == CALL).count();
        let counts = format!("{entries} entries, {} exits", self.rows.len() - entries);
        let lone = |function: &Function| function.entry.is_some() && !function.has_exit;
        Ok(match self.find(|function| lone(function) && self.ends_in_ret(function.symbol)) {
            _ if entries == self.rows.len() => {
                let remedy = if self.is_c() { "all of GUPROF_CFLAGS" } else { "--profiling high" };
                Note(format!("{entries} entries and no exits, so only kgmon -b works; -B needs {remedy}"))
            }
            Some(found) => Note(format!(
                "{counts}; {found} return with no sled, as naked ones do, which can break call paths; give them the \
                 attribute no_instrument_function for gcc, or xray_never_instrument for clang"
            )),
            None => Fine(counts),
        })
    }

    pub fn alignment(&self) -> Finding {
        let remedy = match self.is_c() {
            true => "put GUPROF_CFLAGS after any -falign-functions of your own, and for gcc do not compile with -S",
            false => "use `cargo guprof build`, and for C in it -falign-functions=16",
        };
        match self.find(|function| function.entry.is_some() && function.symbol.address % 16 != 0) {
            Some(found) => {
                Note(format!("{found} do not start on a 16-byte boundary, so kgmon -b will refuse; {remedy}"))
            }
            None => Fine("each function has its own buckets".into()),
        }
    }

    fn require_idle_code(&self) -> Result<()> {
        let is_sound = |row: &&Row| self.code(row.at, row.shape.idle_code().len() as u64) == row.shape.idle_code();
        let unsound: Vec<_> = self.rows.iter().filter(|row| !is_sound(row)).collect();
        let Some(first) = unsound.first() else { return Ok(()) };
        let remedy = match first.shape {
            Shape::Nop => {
                format!("gcc makes calls of them under -minstrument-return=call or -mcmodel=large; {MENDED_BY}")
            }
            _ => "build with `cargo guprof build` or GUPROF_CFLAGS".into(),
        };
        bail!(
            "{} of {} are not the code that their table promises, the first in {}; {remedy}, and let nothing rewrite \
             the linked code",
            unsound.len(),
            self.rows.len(),
            self.place(first.at)
        )
    }

    fn require_one_text(&self) -> Result<()> {
        let addresses = || self.rows.iter().map(|row| row.at);
        match addresses().min().zip(addresses().max()) {
            Some((first, last)) if last - first > MAX_TEXT_BYTES => bail!(
                "{} and {} are over 1 GiB apart, too far for one profiler; compile start-up or user code that is linked \
                 elsewhere without GUPROF_CFLAGS",
                self.place(first),
                self.place(last)
            ),
            _ => Ok(()),
        }
    }

    fn require_entries_first(&self) -> Result<()> {
        let lacks_entry =
            |function: &Function, part: &str| function.entry.is_none() && function.symbol.linkage_name.contains(part);
        let causes = [
            (".cold", "drop -freorder-blocks-and-partition, or for clang -fsplit-machine-functions"),
            (".__part.", "drop -fbasic-block-sections"),
            ("_ZT", MENDED_BY),
            ("", "drop -mno-fentry and -mno-record-mcount, and keep the table __mcount_loc"),
        ];
        for (part, remedy) in causes {
            if let Some(found) = self.find(|function| lacks_entry(function, part)) {
                bail!("{found} have an exit sled and no entry sled; {remedy}");
            }
        }
        // LLVM's table says where the function starts. gcc's does not.
        let is_late = |Function { symbol, entry, .. }: &Function| {
            let late = entry.filter(|row| row.shape == Shape::Nop && row.at != symbol.address);
            late.is_some_and(|row| self.code(symbol.address, row.at - symbol.address) != ENDBR64)
        };
        match self.find(is_late) {
            Some(found) => {
                bail!("{found} have code before their entry sled; drop -fpatchable-function-entry or -mno-fentry")
            }
            None => Ok(()),
        }
    }

    fn ends_in_ret(&self, symbol: &Symbol) -> bool {
        // gcc ends a naked function with `ud2`.
        let code = self.code(symbol.address, symbol.size);
        matches!(code, [0x0f, .., 0xc3, 0x0f, 0x0b] | [0x0f, .., 0xc3, 0x90, 0x0f, 0x0b] | [0xeb, .., 0xc3])
    }

    /// Words for the functions that pass `test`, if any does.
    fn find(&self, test: impl Fn(&Function) -> bool) -> Option<String> {
        let mut found = self.functions.values().filter(|function| test(function));
        let first = self.place(found.next()?.symbol.address);
        Some(format!("{} of the functions, the first being {first},", 1 + found.count()))
    }

    /// Empty if the file does not have these bytes.
    fn code(&self, address: u64, bytes: u64) -> &'a [u8] {
        self.elf.segments().find_map(|segment| segment.data_range(address, bytes).ok()?).unwrap_or_default()
    }

    fn place(&self, address: u64) -> String {
        let name = self.executable.symbols.function_at(address).map_or("no function", |function| &function.name);
        format!("{name} at {address:#x}")
    }

    fn is_c(&self) -> bool {
        self.executable.language() == Language::C
    }
}
