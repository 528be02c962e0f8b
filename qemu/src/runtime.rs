//! The user's private folder for sockets, where `kgmon` finds the kernels that `cargo guprof boot` started.
//!
//! Each machine has a folder in it, or in that of the `observe` that watches it. One that is on offer also holds the
//! links `port` and `kernel` and the file `pid`, which stays locked while its owner lives.

use crate::Error;
use crate::error::cannot;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

pub(crate) const MEMORY_SOCKET: &str = "memory";
pub(crate) const HOST_TIMED_MARK: &str = "host-timed";

/// A kernel that `cargo guprof boot` is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Running {
    /// Its control port.
    pub socket: PathBuf,
    /// Its ELF file.
    pub kernel: PathBuf,
    /// The process id of `cargo guprof boot`.
    pub pid: u32,
    /// Where to open its [`crate::Memory`].
    pub memory_socket: Option<PathBuf>,
    /// See [`crate::launch::Arguments::has_host_timed_device`].
    pub has_host_timed_device: bool,
}

/// Every kernel that `cargo guprof boot` is running for this user, in order of process id.
pub fn running() -> Result<Vec<Running>, Error> {
    let folder = folder()?;
    let entries = fs::read_dir(&folder).map_err(cannot(format!("read {}", folder.display())))?;
    let with_inner =
        |outer: PathBuf| fs::read_dir(&outer).into_iter().flatten().flatten().map(|it| it.path()).chain([outer]);
    let machines = entries.flatten().flat_map(|entry| with_inner(entry.path()));
    let mut found: Vec<_> = machines.filter_map(|machine| offered(&machine)).collect();
    found.sort_by_key(|running| running.pid);
    Ok(found)
}

fn offered(machine: &Path) -> Option<Running> {
    let pid = File::open(machine.join("pid")).ok()?;
    let Err(TryLockError::WouldBlock) = pid.try_lock_shared() else { return None };
    Some(Running {
        socket: fs::read_link(machine.join("port")).ok()?,
        kernel: fs::read_link(machine.join("kernel")).ok()?,
        pid: io::read_to_string(pid).ok()?.parse().ok()?,
        memory_socket: Some(machine.join(MEMORY_SOCKET)).filter(|socket| socket.exists()),
        has_host_timed_device: machine.join(HOST_TIMED_MARK).exists(),
    })
}

/// Puts a machine on offer for as long as the returned file is open.
pub(crate) fn offer(machine: &Path, socket: &Path, kernel: &Path) -> io::Result<File> {
    let mut pid = File::create(machine.join("pid"))?;
    pid.lock()?;
    write!(pid, "{}", std::process::id())?;
    symlink(socket, machine.join("port"))?;
    symlink(std::path::absolute(kernel)?, machine.join("kernel"))?;
    Ok(pid)
}

/// Not under `TMPDIR`, which may differ from one terminal to the next and be too long for a socket's name.
pub(crate) fn folder() -> Result<PathBuf, Error> {
    let user = rustix::process::geteuid().as_raw();
    // After `su` the variable may still name the former user's folder.
    let usable = |base: &PathBuf| base.is_absolute() && fs::metadata(base).is_ok_and(|base| base.uid() == user);
    let folder = match std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(usable) {
        Some(base) => base.join("guprof"),
        None => format!("/tmp/guprof-{user}").into(),
    };
    match DirBuilder::new().mode(0o700).create(&folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(cannot(format!("create {}", folder.display()))(error))
        }
        _ => match fs::symlink_metadata(&folder) {
            Ok(found) if found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0 => Ok(folder),
            _ => Err(Error::NotPrivate(folder)),
        },
    }
}

/// QEMU deletes whatever is at a socket's path, so only a dead socket may be there.
pub(crate) fn check_vacant(socket: &Path) -> Result<(), Error> {
    let refuse = |why| Err(Error::Socket(socket.into(), why));
    if SocketAddr::from_pathname(socket).is_err() {
        return refuse("the path is too long for one; use a shorter --socket or XDG_RUNTIME_DIR");
    }
    match fs::symlink_metadata(socket) {
        Ok(found) if !found.file_type().is_socket() => refuse("another file is there; choose another --socket"),
        Ok(_) if UnixStream::connect(socket).is_ok() => {
            refuse("it is in use; stop its user or choose another --socket")
        }
        Err(_) if !socket.parent().is_some_and(Path::is_dir) => refuse("its folder does not exist; create it first"),
        _ => Ok(()),
    }
}
