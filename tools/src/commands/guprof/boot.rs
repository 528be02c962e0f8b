//! `cargo guprof boot`: the kernel's console on this terminal, and its control port where `kgmon` finds it.

use super::guest::{self, Guest};
use crate::sources::{signals, tell};
use anyhow::{Result, bail};
use clap::{Args, ValueHint};
use guprof_qemu::{End, Vm};
use std::io::{Write, stderr};
use std::path::PathBuf;
use std::time::Duration;

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof boot $kernel                       Then, in another terminal: kgmon -rB
  cargo guprof boot $kernel --cpus 4 --socket k   Then: kgmon --port k -rB
  cargo guprof boot $kernel --image os.iso        Through the kernel's own boot loader
  cargo guprof boot $kernel -- -m 1G -nic user    With more memory, and a network";

const POLL: Duration = Duration::from_millis(50);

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
        let mut vm = guest::start(&machine)?;
        vm.offer(&machine.kernel)?;
        tell(format_args!("kgmon's port is {}; Ctrl-C ends the machine", vm.socket(machine.control).display()));
        vm.resume()?;
        match wait(&mut vm)? {
            End::PowerOff => Ok(()),
            end => bail!("{end}"),
        }
    }
}

fn wait(vm: &mut Vm) -> Result<End> {
    loop {
        let end = vm.end();
        signals::check()?;
        _ = stderr().write_all(&vm.complaints());
        match end {
            Some(end) => return Ok(end),
            None => std::thread::sleep(POLL),
        }
    }
}
