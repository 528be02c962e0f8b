//! Where one machine's sockets and logs are, for as long as it runs.

use crate::error::cannot;
use crate::{Com, Error, Machine, runtime};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Logs and memory images may be large, so they stay out of the runtime folder.
pub(crate) struct Files {
    pub(crate) sockets: TempDir,
    pub(crate) scratch: TempDir,
    pub(crate) control: (Com, PathBuf),
    /// The guest's RAM. It has no name, so it goes when we do.
    ram: Option<File>,
}

impl Files {
    pub(crate) fn create(machine: &Machine) -> Result<Self, Error> {
        let sockets = private_folder("vm-", &runtime::folder()?)?;
        let control = match &machine.socket {
            Some(path) => std::path::absolute(path).map_err(cannot("use the path given to --socket"))?,
            None => sockets.path().join("control"),
        };
        runtime::check_vacant(&control)?;
        let ram =
            machine.ram_to_keep().and_then(|_| memfd_create("guprof-ram", MemfdFlags::CLOEXEC).ok()).map(File::from);
        let scratch = private_folder("guprof-vm-", &std::env::temp_dir())?;
        Ok(Self { sockets, scratch, control: (machine.control, control), ram })
    }

    pub(crate) fn ram(&self) -> Option<PathBuf> {
        let path = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), self.ram.as_ref()?.as_raw_fd()));
        path.exists().then_some(path)
    }

    pub(crate) fn memory_socket(&self) -> PathBuf {
        self.sockets.path().join(runtime::MEMORY_SOCKET)
    }

    pub(crate) fn socket(&self, com: Com) -> PathBuf {
        if com == self.control.0 { self.control.1.clone() } else { self.sockets.path().join("other") }
    }

    pub(crate) fn monitor(&self) -> PathBuf {
        self.sockets.path().join("qmp")
    }

    pub(crate) fn log(&self, com: Com) -> PathBuf {
        self.scratch.path().join(format!("com{}.log", com as u8))
    }

    pub(crate) fn traps(&self) -> PathBuf {
        self.scratch.path().join("traps.log")
    }

    pub(crate) fn complaints(&self) -> PathBuf {
        self.scratch.path().join("stderr.log")
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        // QEMU removes its sockets only if it ends in good order.
        if fs::symlink_metadata(&self.control.1).is_ok_and(|found| found.file_type().is_socket()) {
            _ = fs::remove_file(&self.control.1);
        }
    }
}

/// A new folder that is the user's alone.
pub(crate) fn private_folder(prefix: &str, parent: &Path) -> Result<TempDir, Error> {
    let folder = tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent);
    folder.map_err(cannot(format!("create a folder in {}", parent.display())))
}
