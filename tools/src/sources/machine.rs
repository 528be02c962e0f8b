//! Starting a kernel under QEMU.

use super::image::{Image, NO_WAY_TO_BOOT};
use super::signals;
use anyhow::{Context, Result, ensure};
use guprof_qemu::{End, Machine, Vm};
use std::fs::File;
use std::io::{Write, stderr};
use std::time::Duration;

/// With one of these flags of QEMU's, the user has chosen what to boot.
const BOOT_FLAGS: [&str; 3] = ["-kernel", "-cdrom", "-boot"];

/// With one of these, there may be something to boot.
const MEDIA_FLAGS: [&str; 6] = ["-drive", "-blockdev", "-hda", "-fda", "-bios", "-pflash"];

const POLL: Duration = Duration::from_millis(50);

/// Settles whether QEMU loads the kernel itself, and refuses a machine that could not boot.
pub fn choose_boot(machine: &mut Machine) -> Result<()> {
    if let Some(image) = &machine.image {
        File::open(image).with_context(|| format!("cannot read the image {}", image.display()))?;
    }
    let loadable = Image::read(&machine.kernel)?.qemu_can_load();
    let has_any = |flags: &[&str]| flags.iter().any(|flag| machine.has_flag(flag));
    let chosen = machine.image.is_some() || has_any(&BOOT_FLAGS);
    ensure!(loadable || chosen || has_any(&MEDIA_FLAGS), "{} {NO_WAY_TO_BOOT}", machine.kernel.display());
    machine.load_kernel = loadable && !chosen;
    Ok(())
}

/// Starts QEMU, paused. From here on, the caller must call [`signals::check`] often.
pub fn start(machine: &Machine) -> Result<Vm> {
    signals::put_off()?;
    Ok(Vm::start(machine)?)
}

/// Lets the guest run until it ends or a signal comes.
pub fn run_to_end(vm: &mut Vm) -> Result<End> {
    vm.resume()?;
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
