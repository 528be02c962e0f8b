//! Builds the kernel in `kernel/` for each instruction set, and runs it: observed, and with QEMU's instruction log.

use crate::report::Counts;
use guprof::dump::InstructionSet;
use guprof_qemu::observer::{Code, Function, Image};
use object::read::elf::{ElfFile32, ElfFile64, FileHeader, ProgramHeader};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

pub struct Board {
    instruction_set: InstructionSet,
    source: &'static str,
    flags: &'static str,
    qemu: &'static str,
    /// Where the kernel is linked, and where its file says that it is loaded.
    addresses: (u64, u64),
    /// Where it is loaded instead, as a bare image.
    moved_to: Option<u64>,
    /// How far one function lies from the rest.
    far: u64,
}

pub const X86_64: Board = Board {
    instruction_set: InstructionSet::X86_64,
    source: "x86.c",
    flags: "--target=x86_64-none-elf -mcmodel=kernel -mno-red-zone -mgeneral-regs-only -mretpoline",
    qemu: "qemu-system-x86_64 -M microvm,acpi=off -device isa-debug-exit,iobase=0xf4",
    addresses: (0xffff_ffff_8010_0000, 0x10_0000),
    moved_to: None,
    far: 0,
};
pub const I386: Board = Board {
    instruction_set: InstructionSet::I386,
    flags: "--target=i386-none-elf -march=i686 -mgeneral-regs-only",
    qemu: "qemu-system-i386 -M microvm,acpi=off -device isa-debug-exit,iobase=0xf4",
    addresses: (0x10_0000, 0x10_0000),
    ..X86_64
};
pub const AARCH64: Board = Board {
    instruction_set: InstructionSet::AArch64,
    source: "aarch64.c",
    flags: "--target=aarch64-none-elf -mgeneral-regs-only -mstrict-align",
    qemu: "qemu-system-aarch64 -M virt -cpu cortex-a53 -m 256",
    addresses: (0x4020_0000, 0x4020_0000),
    moved_to: None,
    // A call cannot reach this far, so the linker adds a veneer.
    far: 0x900_0000,
};
pub const RISCV64: Board = Board {
    instruction_set: InstructionSet::RiscV64,
    source: "riscv.c",
    flags: "--target=riscv64-none-elf -march=rv64imac -mcmodel=medany -mno-relax",
    qemu: "qemu-system-riscv64 -M virt -bios none",
    addresses: (0x8000_0000, 0x8000_0000),
    moved_to: None,
    far: 0,
};
pub const RISCV32: Board = Board {
    instruction_set: InstructionSet::RiscV32,
    flags: "--target=riscv32-none-elf -march=rv32imac -mcmodel=medany -mno-relax -fno-jump-tables",
    qemu: "qemu-system-riscv32 -M virt -bios none",
    addresses: (0x40_0000, 0x40_0000),
    moved_to: Some(0x8000_0000),
    ..RISCV64
};

pub struct Machine {
    pub kernel: Image,
    board: &'static Board,
    cpus: usize,
    folder: TempDir,
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Machine {
    pub fn build(board: &'static Board, cpus: usize, flags: &str) -> Self {
        let (folder, sources) =
            (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/observer/kernel"));
        let mut compile = Command::new("clang-14");
        compile.args(["-c", "-O2", "-ffreestanding", "-fno-pic", &format!("-DCPUS={cpus}")]);
        compile.args(board.flags.split(' ')).args(flags.split_whitespace());
        succeed(compile.args([sources.join("kernel.c"), sources.join(board.source)]).current_dir(&folder));
        let (linked, loaded) = board.addresses;
        for (format, file) in [("elf", "kernel")].into_iter().chain(board.moved_to.map(|_| ("binary", "image"))) {
            let mut link = Command::new("ld.lld-14");
            link.args(
                [("LINKED", linked), ("LOADED", loaded), ("FAR", board.far)]
                    .map(|(name, value)| format!("--defsym={name}={value}")),
            );
            // The other kind of veneer loads a word that may be misaligned, which faults with the MMU off.
            link.args([
                "--pic-veneer",
                "--oformat",
                format,
                "-o",
                file,
                "kernel.o",
                &board.source.replace(".c", ".o"),
                "-T",
            ]);
            succeed(link.arg(sources.join("kernel.ld")).current_dir(&folder));
        }
        let kernel = describe(&fs::read(folder.path().join("kernel")).unwrap(), board.instruction_set);
        Self { kernel, board, cpus, folder }
    }

    pub fn address(&self, function: &str) -> u64 {
        self.kernel.functions.iter().find(|it| it.name == function).expect(function).start
    }

    fn command_line(&self) -> Vec<OsString> {
        let common = format!("{} -nodefaults -display none -no-reboot -smp {} -kernel", self.board.qemu, self.cpus);
        let file = self.folder.path().join(if self.board.moved_to.is_some() { "image" } else { "kernel" });
        common.split(' ').map(OsString::from).chain([file.into()]).collect()
    }

    /// The arguments that log each instruction of the kernel.
    pub fn logging(&self) -> Vec<OsString> {
        let help = Command::new(&self.command_line()[0]).arg("-help").output().unwrap().stdout;
        let is_new = String::from_utf8_lossy(&help).contains("one-insn-per-tb");
        let ranges = self.biases().into_iter().flat_map(|bias| {
            self.kernel
                .code
                .iter()
                .map(move |code| format!("{:#x}+{:#x}", code.address.wrapping_add(bias), code.bytes.len()))
        });
        let stepping = if is_new { "-accel tcg,one-insn-per-tb=on" } else { "-singlestep" };
        let words = format!("{stepping} -d exec,nochain -dfilter {} -D", ranges.collect::<Vec<_>>().join(","));
        words.split(' ').map(OsString::from).chain([self.folder.path().join("log").into()]).collect()
    }

    fn biases(&self) -> Vec<u64> {
        let (linked, loaded) = self.board.addresses;
        vec![0, self.board.moved_to.unwrap_or(loaded).wrapping_sub(linked)]
    }

    /// Runs it under the plugin, with timers that count instructions. Returns the stream, in the slices that it came in.
    pub fn stream(&self, more: &[OsString]) -> Vec<Vec<u64>> {
        let (line, mut slices, mut words) = ([&self.command_line(), more].concat(), Vec::new(), 0);
        let mut take = |slice: &[u64]| {
            slices.push(slice.to_vec());
            words += slice.len();
            words < 50_000_000
        };
        guprof_qemu::launch::run(&line[0], &line[1..], true, &mut take).unwrap();
        slices
    }

    /// Runs it as [`Self::stream`] does, but with the log and no plugin.
    pub fn log(&self) {
        let line = self.command_line();
        let mut qemu = Command::new(&line[0]);
        qemu.args(&line[1..]).args(["-icount", "shift=0,sleep=off", "-rtc", "clock=vm"]).args(self.logging());
        let output = qemu.output().unwrap();
        assert!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Each CPU's counts by function, as the log has them up to the call of `finish`. A call is a run of a function's
    /// first instruction, and an instruction that faults has run.
    pub fn logged(&self) -> BTreeMap<u32, Counts> {
        let (log, mut ran) = (fs::read_to_string(self.folder.path().join("log")).unwrap(), Vec::new());
        let biases = self.biases();
        let locate = |pc: u64| {
            let mut places = biases.iter().map(|&bias| pc.wrapping_sub(bias));
            places.find_map(|at| Some((self.kernel.functions.iter().find(|it| (it.start..it.end).contains(&at))?, at)))
        };
        for line in log.lines() {
            let fields: Vec<_> = line.split([' ', ':', '/', '[', ']']).filter(|field| !field.is_empty()).collect();
            let address = |field: &str| u64::from_str_radix(field, 16).unwrap();
            match fields[..] {
                ["Trace", cpu, _, _, pc, ..] => ran.push((cpu.parse().unwrap(), address(pc))),
                // QEMU did not run that one after all.
                ["Stopped", _, _, _, _, _, _, pc, ..] | ["cpu_io_recompile", .., pc] => {
                    ran.pop_if(|&mut (_, last)| last == address(pc));
                }
                _ => panic!("{line}"),
            }
        }
        let mut counts = BTreeMap::<u32, Counts>::new();
        for (cpu, pc) in ran {
            let (function, at) = locate(pc).unwrap_or_else(|| panic!("{pc:#x} is in no function"));
            if function.name == "finish" {
                return counts;
            }
            let sum = counts.entry(cpu).or_default().entry(function.name.clone()).or_default();
            *sum = (sum.0 + u64::from(at == function.start), sum.1 + 1);
        }
        panic!("the kernel did not finish")
    }
}

/// Each symbol's function reaches to the next symbol.
fn describe(bytes: &[u8], instruction_set: InstructionSet) -> Image {
    fn shift<Elf: FileHeader>(elf: &object::read::elf::ElfFile<Elf>) -> u64 {
        let (first, endian) = (&elf.elf_program_headers()[0], elf.endian());
        first.p_paddr(endian).into().wrapping_sub(first.p_vaddr(endian).into())
    }
    let file = object::File::parse(bytes).unwrap();
    let shift = match file.is_64() {
        true => shift(&ElfFile64::<object::Endianness>::parse(bytes).unwrap()),
        false => shift(&ElfFile32::<object::Endianness>::parse(bytes).unwrap()),
    };
    let mut kernel = Image { instruction_set, entry: file.entry(), ..Image::default() };
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (address, bytes) = (section.address(), section.data().unwrap().to_vec());
        let symbols = file.symbols().filter(|symbol| symbol.section_index() == Some(section.index()));
        let named = symbols.map(|symbol| (symbol.address(), symbol.name().unwrap()));
        let starts: BTreeMap<_, _> =
            named.filter(|(_, name)| !name.is_empty() && !name.starts_with(['$', '.'])).collect();
        let ends = starts.keys().copied().skip(1).chain([address + section.size()]);
        let functions =
            starts.iter().zip(ends).map(|((&start, &name), end)| Function { start, end, name: name.into() });
        kernel.functions.extend(functions);
        kernel.code.push(Code { address, load_address: address.wrapping_add(shift), bytes });
    }
    kernel
}
