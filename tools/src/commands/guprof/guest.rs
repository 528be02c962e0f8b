//! The flags that `boot` and `record` share: which kernel, on what machine.

use crate::sources::{machine, tell};
use anyhow::Result;
use clap::{Args, ValueHint, value_parser};
use guprof_qemu::{Accelerator, Com, Machine};
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Args, Debug)]
pub struct Guest {
    /// The kernel's ELF file, as `cargo guprof build` prints it
    #[arg(value_hint = ValueHint::FilePath)]
    pub kernel: PathBuf,
    /// Make the clock count instructions, so that runs repeat exactly unless the machine has a disk or a network
    #[arg(long, conflicts_with = "kvm", help_heading = "Machine")]
    exact: bool,
    /// How many CPUs the machine has
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=255))]
    #[arg(help_heading = "Machine")]
    cpus: u32,
    /// Run on the host's own CPU, by its clock. This has never been tried on real hardware
    #[arg(long, help_heading = "Machine")]
    kvm: bool,
    /// Boot this ISO or raw disk image, which holds the kernel; the image is not changed
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Machine")]
    image: Option<PathBuf>,
    /// The serial port on which the kernel answers kgmon
    #[arg(long, value_name = "1|2", default_value_t = 2, value_parser = value_parser!(u8).range(1..=2))]
    #[arg(help_heading = "Machine")]
    com: u8,
    /// More arguments for QEMU, such as -m 1G or -nic user
    #[arg(last = true, value_name = "QEMU ARGS")]
    qemu: Vec<OsString>,
}

impl Guest {
    /// The machine that these flags describe, or why it could not boot.
    pub fn machine(&self) -> Result<Machine> {
        let mut machine = Machine::new(&self.kernel);
        machine.cpus = self.cpus;
        machine.control = if self.com == 1 { Com::One } else { Com::Two };
        machine.extra = self.qemu.clone();
        machine.image = self.image.clone();
        machine.accelerator = match (self.exact, self.kvm) {
            (true, _) => Accelerator::Exact,
            (_, true) => Accelerator::Kvm,
            _ => Accelerator::Emulated,
        };
        machine::choose_boot(&mut machine)?;

        if self.exact && self.cpus > 1 {
            tell(
                "warning: under --exact all CPUs share one instruction counter, so each CPU's times include the \
                 others' work; counts are right, and for times use --cpus 1",
            );
        }
        Ok(machine)
    }
}
