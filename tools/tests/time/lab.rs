//! Builds this folder's kernel for a machine and a case, and observes it.

use crate::support::{Report, Scratch, root, succeed};
use std::process::Command;

pub struct Machine {
    flags: &'static str,
    address: u64,
    pub qemu: &'static str,
}

pub const I386: Machine = Machine {
    flags: "--target=i386-none-elf -march=i686 -mregparm=3",
    address: 0x10_0000,
    qemu: "qemu-system-i386 -M microvm,acpi=off",
};
pub const AARCH64: Machine = Machine {
    flags: "--target=aarch64-none-elf -mgeneral-regs-only -mstrict-align",
    address: 0x4020_0000,
    qemu: "qemu-system-aarch64 -M virt -cpu cortex-a53",
};
pub const RISCV64: Machine = Machine {
    flags: "--target=riscv64-none-elf -march=rv64ima -mcmodel=medany -mno-relax",
    address: 0x8000_0000,
    qemu: "qemu-system-riscv64 -M virt -bios none",
};
pub const MACHINES: [&Machine; 3] = [&RISCV64, &AARCH64, &I386];

pub struct Lab {
    scratch: Scratch,
    qemu: String,
    defines: String,
}

impl Lab {
    pub fn new(machine: &Machine, case: &str, cpus: i64, more: &str) -> Self {
        let (scratch, defines) = (Scratch::new(), format!("-DCASE={case} -DCPUS={cpus} {more}"));
        let script = format!("SECTIONS {{ . = {}; .text : {{ *(.text.entry) *(.text*) }} }}", machine.address);
        std::fs::write(scratch.path("kernel.ld"), script).unwrap();
        let run = |line: &str, file: &std::path::Path| {
            let words: Vec<_> = line.split_whitespace().collect();
            succeed(Command::new(words[0]).args(&words[1..]).arg(file).current_dir(scratch.folder()));
        };
        let compile = "clang-14 -O1 -w -ffreestanding -fno-pic -fno-optimize-sibling-calls -c";
        run(&format!("{compile} {} {defines}", machine.flags), &root().join("tools/tests/time/kernel.c"));
        run("ld.lld-14 -T kernel.ld -o kernel", "kernel.o".as_ref());
        let qemu = format!("{} -smp {cpus} -kernel kernel -display none -monitor none -nic none", machine.qemu);
        Self { scratch, qemu, defines }
    }

    /// `guprof observe` with these flags, and these further arguments for QEMU.
    pub fn command(&self, flags: &str, qemu: &str) -> Command {
        let mut command = self.scratch.tool("guprof");
        command.args(format!("observe --timeout 60 {flags} -- {} {qemu}", self.qemu).split_whitespace());
        command
    }

    #[track_caller]
    pub fn observe(&self, flags: &str, qemu: &str) -> Report {
        succeed(&mut self.command(flags, qemu));
        let report = self.scratch.report_on(&self.scratch.path("kernel"), &[]);
        report.assert_conserved();
        report
    }
}

impl std::fmt::Display for Lab {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.qemu, self.defines)
    }
}
