//! `cargo guprof boot`: the kernel's console on this terminal, and its control port where `kgmon` finds it.

use super::guest::Guest;
use crate::sources::{machine, tell};
use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use std::path::PathBuf;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof boot $kernel                       Then, in another terminal: kgmon -rB
  cargo guprof boot $kernel --cpus 4 --socket k   Then: kgmon --port k -rB
  cargo guprof boot $kernel --image os.iso        Through the kernel's own boot loader
  cargo guprof boot $kernel -- -m 1G -nic user    With more memory, and a network";

#[derive(Args, Debug)]
pub struct Boot {
    /// Put the control port's Unix socket here [default: in a private folder, where kgmon finds it]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    socket: Option<PathBuf>,
    #[command(flatten)]
    guest: Guest,
}

impl Boot {
    /// Runs until the kernel ends or a signal comes.
    pub fn run(self) -> Result<()> {
        let mut machine = self.guest.machine()?;
        machine.interactive = true;
        machine.socket = self.socket;
        let mut vm = machine::start(&machine)?;
        vm.offer(&machine)?;
        tell(format_args!("kgmon's port is {}; Ctrl-C ends the machine", vm.socket(machine.control).display()));
        let end = machine::run_to_end(&mut vm)?;
        ensure!(end.is_success(), "{end}");
        Ok(())
    }
}
