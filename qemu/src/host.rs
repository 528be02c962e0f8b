//! What this host offers: QEMU itself, and perhaps KVM.

use crate::Error;
use crate::error::cannot;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) fn program() -> PathBuf {
    std::env::var_os("GUPROF_QEMU").filter(|path| !path.is_empty()).unwrap_or("qemu-system-x86_64".into()).into()
}

/// The first line of QEMU's `--version`.
pub fn version() -> Result<String, Error> {
    banner(&program())
}

/// The release of this QEMU, or of the one that [`crate::Vm`] starts, such as `7.2.19`.
pub fn release(qemu: Option<&Path>) -> Option<String> {
    let banner = banner(qemu.unwrap_or(&program())).ok()?;
    let from_number = banner.split_once("version")?.1.trim_start_matches(|c: char| !c.is_ascii_digit());
    let number = from_number.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    number.contains('.').then(|| number.trim_end_matches('.').into())
}

fn banner(program: &Path) -> Result<String, Error> {
    match Command::new(program).arg("--version").output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
        }
        Ok(output) => Err(Error::DidNotStart(String::from_utf8_lossy(&output.stderr).trim().into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NotInstalled(program.into())),
        Err(error) => Err(cannot(format!("run {}", program.display()))(error)),
    }
}

/// Refuses unless KVM would run a guest on the real CPU.
///
/// A KVM device can exist with no hardware behind it. Kernel code then takes thousands of cycles an instruction.
pub fn check_kvm() -> Result<(), Error> {
    if !virtualises(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default()) {
        return Err(Error::NoKvm("this host's CPU has neither the vmx nor the svm flag".into()));
    }
    let device = File::options().read(true).write(true).open("/dev/kvm");
    device.map(drop).map_err(|error| Error::NoKvm(format!("/dev/kvm, which is usually for group kvm: {error}")))
}

fn virtualises(cpuinfo: &str) -> bool {
    let mut flags = cpuinfo.lines().filter(|line| line.starts_with("flags")).flat_map(str::split_whitespace);
    flags.any(|flag| matches!(flag, "vmx" | "svm"))
}

#[cfg(test)]
mod tests {
    use super::virtualises;

    #[test]
    fn only_a_whole_flag_counts() {
        assert!(virtualises("processor\t: 0\nflags\t\t: fpu vmx sse\n"));
        assert!(virtualises("flags\t\t: fpu svm\n"));
        assert!(!virtualises("model name\t: svm\nflags\t\t: fpu svm_lock hypervisor\n"));
    }
}
