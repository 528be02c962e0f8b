//! Checks of this machine: the compiler, the standard library's source, QEMU and KVM.

use super::Checks;
use super::Finding::{self, Fine, Note};
use crate::sources::build::toolchain::{Toolchain, cargo, stdout_of};
use anyhow::{Result, ensure};

const OLDEST_QEMU: (u32, u32) = (7, 2);

pub fn checks() -> Checks {
    let mut checks = vec![("cargo", stdout_of(cargo().arg("-V")).map(|version| Fine(version.trim().into())))];
    match Toolchain::find() {
        Ok(toolchain) => checks.extend([("rustc", compiler(&toolchain)), ("rust-src", Ok(source(&toolchain)))]),
        Err(lack) => checks.push(("rustc", Err(lack))),
    }
    checks.push(("QEMU", guprof_qemu::version().map_err(Into::into).and_then(qemu)));
    let kvm = match guprof_qemu::check_kvm() {
        Ok(()) => Fine("this CPU has what --kvm needs".into()),
        Err(lack) => Note(lack.to_string()),
    };
    checks.push(("KVM", Ok(kvm)));
    checks
}

fn compiler(toolchain: &Toolchain) -> Result<Finding> {
    toolchain.require_flags()?;
    Ok(Fine(format!("{}, with every flag that sleds need", toolchain.release)))
}

/// A lack is only a note, since a kernel in C needs none.
fn source(toolchain: &Toolchain) -> Finding {
    match (toolchain.rust_src(), toolchain.rust_src_cache()) {
        (Some(library), _) => Fine(library.display().to_string()),
        (None, Ok(cache)) => Note(format!("missing; `cargo guprof build` will fetch it into {}", cache.display())),
        (None, Err(lack)) => Note(lack.to_string()),
    }
}

fn qemu(version: String) -> Result<Finding> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    let (major, minor) = OLDEST_QEMU;
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST_QEMU), "{version}; install {major}.{minor} or later");
    Ok(Fine(version))
}
