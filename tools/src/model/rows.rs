//! The rows of a report, and which row an address belongs to.

use super::files::{groups, placed};
use crate::symbols::{Executable, Symbol, SymbolKind, Symbols, module_path};
use guprof::dump::NodeKind;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;

/// An index into [`super::Model::rows`] and [`super::View::costs`].
pub type RowId = usize;

/// What a row stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RowKind {
    /// A function, or a label that was not folded into one.
    Function,
    /// A crate or module, when functions are grouped.
    Group,
    /// A region of the function with this row.
    Mark(RowId),
    /// A halted CPU.
    Idle,
    /// User mode.
    User,
    /// The stub of this vector, where 256 is the `syscall` instruction; or observed traps that entered at this address.
    Interrupt(u64),
    /// Any other time that belongs to no function.
    Other,
}

/// Something that has calls and time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// Its name, which may hold any character. Two functions may share one.
    pub name: String,
    /// The other names of the same address.
    pub aliases: Vec<String>,
    /// What it stands for.
    pub kind: RowKind,
    /// A function's link-time address.
    pub address: Option<u64>,
    /// A function's size in bytes.
    pub size: u64,
    /// The source file, where that tells a function from another of its name.
    pub file: Option<String>,
    /// The number of a function's image; the main file's is zero.
    pub image: Option<u32>,
    /// What that image is called, where that tells a function from another of its name.
    pub image_label: Option<String>,
    /// It is one of the profiler's own functions. Its time is overhead, so no view has numbers for it.
    pub is_profilers: bool,
    /// It is a function where it was inlined, which has time but neither calls nor an address.
    pub is_inlined: bool,
}

/// What the rows of a report are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// A row for each function
    #[default]
    Function,
    /// A row for each Rust module or C++ namespace, and for each file of C
    Module,
    /// A row for each crate, or outermost namespace, and for each file of C
    Crate,
    /// A row for each source file
    File,
    /// A row for the kernel, and for each program, library or module that `guprof observe --with` saw run
    Image,
}

/// How symbols become rows.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// Labels belong to their function. They always do where there is a call tree.
    pub fold_labels: bool,
    /// Local functions belong to the function before them.
    pub fold_locals: bool,
    /// Names stay as the linker has them.
    pub mangled: bool,
    /// Functions may be gathered.
    pub grouping: Grouping,
    /// Files and folders among which images are sought that have moved.
    pub with: Vec<PathBuf>,
}

impl Row {
    /// Whether it can call and be called, as a function or a group of them can.
    pub fn is_code(&self) -> bool {
        matches!(self.kind, RowKind::Function | RowKind::Group)
    }

    /// Whether it is code, or a marked region of a function.
    pub(super) fn is_code_or_mark(&self) -> bool {
        self.is_code() || matches!(self.kind, RowKind::Mark(_))
    }

    /// Its name, then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    /// Its name, with its image and its file where those tell it from another.
    pub fn placed_name(&self) -> String {
        placed(&self.name, self.image_label.as_deref(), self.file.as_deref())
    }

    /// Its name with its file and its aliases, for a format that has room for only one string.
    pub fn label(&self) -> String {
        let aliases =
            if self.aliases.is_empty() { String::new() } else { format!(" (also {})", self.aliases.join(", ")) };
        [self.placed_name().as_str(), &aliases, if self.is_inlined { " (inlined)" } else { "" }].concat()
    }

    fn new(kind: RowKind, name: String) -> Self {
        Self {
            name,
            aliases: Vec::new(),
            kind,
            address: None,
            size: 0,
            file: None,
            image: None,
            image_label: None,
            is_profilers: false,
            is_inlined: false,
        }
    }
}

impl RowKind {
    /// A short, stable name for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Group => "group",
            Self::Mark(_) => "mark",
            Self::Idle => "idle",
            Self::User => "user",
            Self::Interrupt(_) => "interrupt",
            Self::Other => "other",
        }
    }
}

/// Whether a function is in one of the profiler's crates, or is a hook or a function of its C library.
///
/// Those two have no sleds, so a function with such a name that the hooks saw is the kernel's own.
fn is_profilers(name: &str, is_hooked: bool) -> bool {
    name.contains("guprof")
        && match module_path(name).first() {
            Some(owner) => ["guprof", "guprof_x86", "guprof_capi"].contains(&owner.as_str()),
            None => name.starts_with("guprof_") && !is_hooked,
        }
}

/// Makes rows as a profile asks for them.
pub(super) struct Rows<'a> {
    pub rows: Vec<Row>,
    pub symbol_rows: Vec<RowId>,
    /// How many of the addresses asked for had no symbol.
    pub strays: usize,
    /// The row for samples at addresses that no symbol covers, if there are any.
    pub uncovered: Option<RowId>,
    /// That of the run whose addresses are being resolved.
    pub slide: u64,
    symbols: &'a Symbols,
    is_grouped: bool,
    by_name: HashMap<(RowKind, String), RowId>,
}

impl<'a> Rows<'a> {
    /// `seen` has the run-time addresses that were seen to run, each with whether calls arrived there. The profiler's
    /// functions are like any other unless it `ran`.
    pub fn new(
        executable: &'a Executable,
        slide: u64,
        naming: &Naming,
        seen: impl Iterator<Item = (u64, bool)>,
        ran: bool,
    ) -> Self {
        let symbols = &executable.symbols;
        let mut was_called = vec![None; symbols.len()];
        if symbols
            .iter()
            .any(|symbol| matches!(symbol.kind, SymbolKind::Doubtful(_)) || symbol.name.starts_with("guprof_"))
        {
            for (index, is_call) in
                seen.filter_map(|(pc, is_call)| Some((symbols.index_at(pc.wrapping_sub(slide))?, is_call)))
            {
                *was_called[index].get_or_insert(false) |= is_call;
            }
        }
        let is_grouped = naming.grouping != Grouping::Function;
        let (rows, symbol_rows, by_name) = Default::default();
        let mut this = Self { rows, symbol_rows, strays: 0, uncovered: None, symbols, slide, is_grouped, by_name };
        let groups = if is_grouped { groups(executable, naming.grouping) } else { Vec::new() };
        for (index, (symbol, was_called)) in symbols.iter().zip(was_called).enumerate() {
            let is_profilers = ran && is_profilers(&symbol.name, was_called.is_some());
            let previous = this.symbol_rows.last().copied();
            let folded_into = match symbol.kind {
                SymbolKind::Label(function) if naming.fold_labels || is_grouped => Some(this.symbol_rows[function]),
                SymbolKind::Doubtful(_) if naming.fold_labels && was_called != Some(true) => previous,
                _ => previous.filter(|_| naming.fold_locals && symbol.is_local),
            };
            let is_alike =
                |&row: &RowId| symbol.kind != SymbolKind::Function || this.rows[row].is_profilers == is_profilers;
            let row = folded_into.filter(is_alike).unwrap_or_else(|| match groups.get(index) {
                Some(group) if !is_profilers => this.named(RowKind::Group, group.as_str()),
                _ => this.add_symbol(symbol, naming, is_profilers),
            });
            if naming.grouping == Grouping::Image {
                this.rows[row].image = executable.locate(symbol.address).map(|address| address.image);
            }
            this.symbol_rows.push(row);
        }
        this
    }

    fn add_symbol(&mut self, symbol: &Symbol, naming: &Naming, is_profilers: bool) -> RowId {
        let name = if naming.mangled { &symbol.linkage_name } else { &symbol.name }.clone();
        let mut aliases: Vec<String> =
            if naming.mangled { symbol.aliases.clone() } else { symbol.names().map(Into::into).collect() };
        aliases.retain(|alias| *alias != name);
        let (address, size) = (Some(symbol.address), symbol.size);
        self.rows.push(Row { aliases, address, size, is_profilers, ..Row::new(RowKind::Function, name) });
        self.rows.len() - 1
    }

    /// The row of this kind and name, which is made on first use.
    pub fn named(&mut self, kind: RowKind, name: impl Into<String>) -> RowId {
        *self.by_name.entry((kind, name.into())).or_insert_with_key(|(_, name)| {
            self.rows.push(Row::new(kind, name.clone()));
            self.rows.len() - 1
        })
    }

    /// The function that contains a run-time address, if a symbol covers it.
    pub fn known(&self, pc: u64) -> Option<RowId> {
        self.symbols.function_index_at(pc.wrapping_sub(self.slide)).map(|index| self.symbol_rows[index])
    }

    /// The function that contains a run-time address. One with no symbol is named after the address.
    pub fn function(&mut self, pc: u64) -> RowId {
        if pc == guprof_qemu::observer::OUTSIDE_PC {
            return self.named(RowKind::Other, "<outside the kernel>");
        }
        self.known(pc).unwrap_or_else(|| {
            let address = pc.wrapping_sub(self.slide);
            let row = self.named(RowKind::Function, format!("{address:#x}"));
            self.strays += usize::from(self.rows[row].address.replace(address).is_none());
            row
        })
    }

    /// The mark at a run-time address, or else the function there.
    pub fn mark_or_function(&mut self, pc: u64, marks: &BTreeMap<u64, String>) -> RowId {
        let function = self.function(pc);
        match marks.get(&pc).filter(|_| !self.is_grouped) {
            Some(name) => self.named(RowKind::Mark(function), format!("{}:{name}", self.rows[function].name)),
            None => function,
        }
    }

    pub fn node(&mut self, kind: NodeKind, pc: u64, marks: &BTreeMap<u64, String>) -> RowId {
        match kind {
            NodeKind::Top | NodeKind::Thread => self.named(RowKind::Other, "top level"),
            NodeKind::Firmware => self.named(RowKind::Other, "firmware"),
            NodeKind::Before => self.named(RowKind::Other, "before the kernel"),
            NodeKind::Trap => self.trap(pc, ""),
            NodeKind::Idle => self.named(RowKind::Idle, "idle"),
            NodeKind::User => self.named(RowKind::User, "user"),
            NodeKind::Interrupt if pc == 256 => self.named(RowKind::Interrupt(256), "syscall entry"),
            NodeKind::Interrupt => self.named(RowKind::Interrupt(pc), format!("interrupt {}", pc)),
            NodeKind::Unwrapped => self.named(RowKind::Other, "unwrapped interrupts"),
            NodeKind::Mark | NodeKind::Repeat | NodeKind::Arc => self.mark_or_function(pc, marks),
            NodeKind::Call | NodeKind::TailCall | NodeKind::Found => self.function(pc),
        }
    }

    /// The traps that entered at a run-time address. `cause` follows their name.
    pub fn trap(&mut self, pc: u64, cause: &str) -> RowId {
        let address = pc.wrapping_sub(self.slide);
        let name = match self.symbols.function_at(address) {
            Some(symbol) if symbol.address == address => format!("trap to {}", symbol.name),
            Some(symbol) => format!("trap to {}+{:#x}", symbol.name, address - symbol.address),
            None if pc == guprof_qemu::observer::OUTSIDE_PC => "trap to <outside the kernel>".into(),
            None => format!("trap to {address:#x}"),
        };
        self.named(RowKind::Interrupt(address), name + cause)
    }

    /// Shares a bin's ticks among the symbols in it, by their bytes. None is lost to rounding.
    pub fn share(&mut self, bin: Range<u64>, ticks: i64, out: &mut Vec<(RowId, i64, f32)>) {
        let start = bin.start.wrapping_sub(self.slide);
        let end = start.saturating_add(bin.end - bin.start);
        let inside = self.symbols.first_after(start).saturating_sub(1)..self.symbols.first_after(end.saturating_sub(1));
        // Like gprof, it counts in units of two bytes, unless the bins are finer.
        let floor = |address: u64| if (start | end).is_multiple_of(2) { address & !1 } else { address };
        let overlap =
            |symbol: &Symbol| i128::from(floor(symbol.reach).min(end).saturating_sub(floor(symbol.address).max(start)));
        let covered: i128 = inside.clone().map(|index| overlap(&self.symbols[index])).sum();
        if covered == 0 {
            let row = self.named(RowKind::Other, "<unknown>");
            self.uncovered = Some(row);
            return out.push((row, ticks, 0.0));
        }
        let (mut bytes, mut given) = (0, 0);
        for index in inside {
            let overlap = overlap(&self.symbols[index]);
            bytes += overlap;
            let due = (i128::from(ticks) * bytes + covered / 2).div_euclid(covered) as i64;
            if overlap > 0 {
                let rest = (i128::from(ticks) * overlap - i128::from(due - given) * covered) as f32 / covered as f32;
                out.push((self.symbol_rows[index], due - given, rest));
                given = due;
            }
        }
    }
}
