//! Builds a kernel of this folder for a machine, and observes it.

use crate::support::{Report, Scratch, root, succeed, text};
use std::process::{Command, Output};

pub struct Machine {
    pub name: &'static str,
    flags: &'static str,
    address: u64,
    qemu: &'static str,
    /// The loads that a return makes.
    pub returns: i64,
    /// The name of the device that the kernel polls.
    pub device: &'static str,
}

pub const X86_64: Machine = Machine {
    name: "x86_64",
    flags: "--target=x86_64-none-elf -mno-red-zone -mno-sse",
    address: 0x10_0000,
    qemu: "qemu-system-x86_64 -M microvm,acpi=off -device isa-debug-exit",
    returns: 1,
    device: "apic-msi at 0xfee00000",
};
pub const I386: Machine = Machine {
    name: "i386",
    flags: "--target=i386-none-elf -march=i686 -mregparm=3",
    qemu: "qemu-system-i386 -M microvm,acpi=off -device isa-debug-exit",
    ..X86_64
};
pub const AARCH64: Machine = Machine {
    name: "aarch64",
    flags: "--target=aarch64-none-elf -mgeneral-regs-only -mstrict-align",
    address: 0x4020_0000,
    qemu: "qemu-system-aarch64 -M virt -cpu cortex-a53",
    returns: 0,
    device: "pl011 at 0x9000000",
};
pub const RISCV64: Machine = Machine {
    name: "riscv64",
    flags: "--target=riscv64-none-elf -march=rv64ima -mcmodel=medany -mno-relax",
    address: 0x8000_0000,
    qemu: "qemu-system-riscv64 -M virt -bios none",
    returns: 0,
    device: "serial at 0x10000000",
};
pub const RISCV32: Machine = Machine {
    name: "riscv32",
    flags: "--target=riscv32-none-elf -march=rv32ima -mcmodel=medany -mno-relax",
    qemu: "qemu-system-riscv32 -M virt -bios none",
    ..RISCV64
};
pub const CORTEX_M: Machine = Machine {
    name: "cortex-m",
    flags: "--target=thumbv7m-none-eabi",
    address: 0,
    qemu: "qemu-system-arm -M mps2-an385 -semihosting",
    ..AARCH64
};
pub const MACHINES: [Machine; 5] = [X86_64, I386, AARCH64, RISCV64, RISCV32];

pub const COMPILE: &str = "clang-14 -O1 -w -ffreestanding -fno-pic -fomit-frame-pointer -fno-optimize-sibling-calls -c";

pub struct Lab<'a> {
    pub scratch: Scratch,
    pub machine: &'a Machine,
}

impl<'a> Lab<'a> {
    /// `words` are the compiler's, with the sources among them.
    pub fn new(machine: &'a Machine, words: &str) -> Self {
        let (lab, Machine { address, .. }) = (Self { scratch: Scratch::new(), machine }, machine);
        let script = format!(
            "SECTIONS {{ . = {address}; .text : {{ *(.text.entry) *(.text*) }} .rodata : {{ *(.rodata*) }} /DISCARD/ : {{ *(.ARM.exidx*) }} }}"
        );
        std::fs::write(lab.scratch.path("kernel.ld"), script).unwrap();
        succeed(Command::new("cp").arg("-r").arg(root().join("tools/tests/units/.")).arg(lab.scratch.folder()));
        lab.build(words);
        lab
    }

    pub fn build(&self, words: &str) {
        self.shell(&format!("{COMPILE} -g {} {words} && ld.lld-14 -T kernel.ld -o kernel *.o", self.machine.flags));
    }

    pub fn shell(&self, line: &str) -> String {
        succeed(Command::new("sh").args(["-c", line]).current_dir(self.scratch.folder()))
    }

    pub fn try_to_observe(&self, flags: &[&str], qemu: &str) -> Output {
        let qemu =
            format!("{} -kernel kernel -display none -monitor none -nic none -no-reboot {qemu}", self.machine.qemu);
        let mut command = self.scratch.tool("guprof");
        command.args(["observe", "kernel", "--timeout", "300"]).args(flags).arg("--").args(qemu.split_whitespace());
        command.output().unwrap()
    }

    /// The report with lines. `qemu` are more of QEMU's arguments.
    #[track_caller]
    pub fn observe_with(&self, flags: &[&str], qemu: &str) -> Report {
        // QEMU's exit device cannot end it with a status of 0.
        let said = text(&self.try_to_observe(flags, qemu).stderr);
        let is_clean = said.matches("guprof: ").count() == 1 && said.contains("saved ") && said.lines().count() < 6;
        assert!(is_clean, "{} {flags:?}: {said}", self.machine.name);
        let report = self.report(&["--lines"]);
        report.assert_conserved();
        report
    }

    #[track_caller]
    pub fn observe(&self, flags: &str) -> Report {
        self.observe_with(&flags.split_whitespace().collect::<Vec<_>>(), "")
    }

    pub fn report(&self, flags: &[&str]) -> Report {
        self.scratch.report_on(&self.scratch.path("kernel"), flags)
    }

    pub fn gprof4(&self, words: &str) -> Command {
        let mut command = self.scratch.tool("gprof4");
        command.arg("kernel").args(words.split_whitespace());
        command
    }
}

/// A function's own ticks, in the calls that another made of it.
#[track_caller]
pub fn below(report: &Report, caller: &str, callee: &str) -> i64 {
    let paths = report.json["paths"].as_array().unwrap();
    let is_below = |node: &&serde_json::Value| {
        node["name"] == callee && node["parent"].as_u64().is_some_and(|parent| paths[parent as usize]["name"] == caller)
    };
    let ticks = paths.iter().filter(is_below).map(|node| node["self"].as_i64().unwrap());
    ticks.reduce(|a, b| a + b).unwrap_or_else(|| panic!("{caller} never called {callee}"))
}

/// The ticks of the line of `source` that has this word in a comment.
pub fn on_line(report: &Report, file: &str, word: &str) -> i64 {
    let source = std::fs::read_to_string(root().join("tools/tests/units").join(file)).unwrap();
    let number = source.lines().position(|line| line.contains(&format!("/* {word} */"))).unwrap() + 1;
    let is_it = |at: &serde_json::Value| at["line"] == number && at["file"].as_str().unwrap().ends_with(file);
    let lines = report.json["lines"].as_array().unwrap().iter().filter(|line| is_it(&line["source"]));
    lines.map(|line| line["self"].as_i64().unwrap()).sum()
}
