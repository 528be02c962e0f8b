//! Taps a QEMU that somebody else's command starts: gets the plugin into it, and reads the plugin's stream.

mod arguments;
mod config;
mod devices;
mod hello;
mod media;
mod rewrite;
mod shim;
mod start;

pub use crate::stream::link::VERSIONS;
pub use crate::stream::ring::{Ending, Ring};
pub use arguments::Arguments;
pub(crate) use arguments::escaped;
pub use hello::Hello;
pub use media::Medium;
pub use shim::take_over;
pub use start::Launch;

use crate::error::cannot;
use crate::files::private_folder;
use crate::janitor::Janitor;
use crate::stream::link;
use crate::{Error, runtime};
use rewrite::PLUGIN_NAME;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use tempfile::TempDir;

const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin.so"));
/// The first word of a script's line to the host.
const SHIM: &str = "shim";
/// How long a caller may take over its first line.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait between two looks at what no descriptor announces.
const TICK: Duration = Duration::from_millis(10);

/// Who has called.
pub enum Arrival {
    /// A script. Unless it is given to [`Tap::observe`], it starts QEMU as it was asked to once it is dropped.
    Script(Launch, UnixStream),
    /// The plugin, with what [`Tap::observe`] or [`Tap::command`] returned for its QEMU.
    Expected(Hello, Ticket),
    /// The plugin of a QEMU that a launcher gave it to.
    Unexpected(Hello, Option<Launch>),
}

/// Stands for one QEMU, from its launch to its plugin's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(usize);

/// The plugin, the scripts and the sockets that they call.
pub struct Tap {
    listener: UnixListener,
    /// Each QEMU calls a socket of its own, which tells them apart however they are wrapped.
    expected: Vec<(Ticket, UnixListener)>,
    tickets: usize,
    is_exact: bool,
    sockets: TempDir,
    programs: TempDir,
    _janitor: Janitor,
}

impl Tap {
    /// With `is_exact`, QEMU's timers will count instructions.
    pub fn new(is_exact: bool) -> Result<Self, Error> {
        let runtime = runtime::folder()?;
        let sockets = private_folder("vm-", &runtime)?;
        let socket = sockets.path().join("tap");
        let programs = write_programs(&runtime, &socket, is_exact)?;
        let _janitor = Janitor::hire([sockets.path(), programs.path()], &socket).map_err(cannot("run /bin/sh"))?;
        Ok(Self { listener: listen(&socket)?, expected: Vec::new(), tickets: 0, is_exact, sockets, programs, _janitor })
    }

    /// The user's command, such that any QEMU that it starts by name calls us. If it is QEMU, that one is observed.
    ///
    /// Unless it is, this program must begin with [`take_over`].
    pub fn command(&mut self, program: &OsStr, arguments: &[OsString]) -> Result<(Command, Option<Ticket>), Error> {
        let mut command = Command::new(program);
        if Launch::of_command(program, arguments).is_some() {
            let (ticket, socket) = self.expect()?;
            let observed = shim::observed(arguments, self.programs.path(), self.is_exact);
            command.args(observed.map_err(cannot("copy QEMU's configuration"))?).env(link::SOCKET_VARIABLE, socket);
            return Ok((command, Some(ticket)));
        }
        let mut path = self.programs.path().as_os_str().to_owned();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()));
        command.args(arguments).env("PATH", path).env(link::SOCKET_VARIABLE, self.sockets.path().join("tap"));
        Ok((command, None))
    }

    /// Has a script start its QEMU with the plugin.
    pub fn observe(&mut self, mut script: UnixStream) -> Result<Ticket, Error> {
        let (ticket, socket) = self.expect()?;
        script.write_all(socket.as_os_str().as_encoded_bytes()).map_err(cannot("answer QEMU's script"))?;
        Ok(ticket)
    }

    fn expect(&mut self) -> Result<(Ticket, PathBuf), Error> {
        self.tickets += 1;
        let (ticket, socket) = (Ticket(self.tickets), self.sockets.path().join(format!("tap{}", self.tickets)));
        self.expected.push((ticket, listen(&socket)?));
        Ok((ticket, socket))
    }

    /// One of these becomes readable when somebody calls.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.expected.iter().map(|(_, listener)| listener).chain([&self.listener]).map(AsFd::as_fd).collect()
    }

    /// Whoever is waiting to be heard.
    pub fn arrival(&mut self) -> Option<Arrival> {
        let called = self.expected.iter().enumerate().find_map(|(at, it)| Some((at, it.1.accept().ok()?.0)));
        let (ticket, caller) = match called {
            Some((at, caller)) => (Some(self.expected.remove(at).0), caller),
            None => (None, self.listener.accept().ok()?.0),
        };
        let mut line = String::new();
        caller.set_read_timeout(Some(PATIENCE)).and_then(|()| BufReader::new(&caller).read_line(&mut line)).ok()?;
        if let Some(json) = line.strip_prefix(SHIM) {
            let (program, folder, given): (OsString, OsString, Vec<OsString>) = serde_json::from_str(json).ok()?;
            return Some(Arrival::Script(Launch::new(&program, folder.into(), &given), caller));
        }
        let launch = ticket.is_none().then(|| Launch::of_caller(&caller)).flatten();
        let hello = Hello::parse(&line, caller)?;
        Some(match ticket {
            Some(ticket) => Arrival::Expected(hello, ticket),
            None => Arrival::Unexpected(hello, launch),
        })
    }

    /// Opens a port for kgmon, which [`crate::running`] finds for as long as the returned file is open.
    pub fn offer(&self, kernel: &Path) -> Result<(UnixListener, File), Error> {
        let folder = private_folder("", self.sockets.path())?.keep();
        let port = listen(&folder.join("c"))?;
        let offer = runtime::offer(&folder, &folder.join("c"), kernel);
        Ok((port, offer.map_err(cannot("tell kgmon where the kernel is"))?))
    }
}

/// Whether this process was started, however indirectly, by the command of a [`Tap`] that still listens.
pub fn is_tapped() -> bool {
    std::env::var_os(link::SOCKET_VARIABLE).is_some_and(|socket| UnixStream::connect(socket).is_ok())
}

/// Puts the plugin and the scripts in the first temporary folder from which they can run.
fn write_programs(runtime: &Path, socket: &Path, is_exact: bool) -> Result<TempDir, Error> {
    let write = |parent: &Path| {
        let folder = private_folder("guprof-tap-", parent)?;
        let plugin = folder.path().join(PLUGIN_NAME);
        // PATH has no way to spell a colon, and a file on a `noexec` mount is not executable.
        std::env::join_paths([folder.path()])
            .map_err(io::Error::other)
            .and_then(|_| fs::write(&plugin, PLUGIN))
            .and_then(|()| fs::set_permissions(&plugin, Permissions::from_mode(0o700)))
            .and_then(|()| Ok(rustix::fs::access(&plugin, rustix::fs::Access::EXEC_OK)?))
            .and_then(|()| shim::write_scripts(folder.path(), socket, is_exact))
            .map_err(cannot(format!(
                "run programs from {} (set TMPDIR to a folder that allows it)",
                parent.display()
            )))?;
        Ok(folder)
    };
    write(&std::env::temp_dir()).or_else(|error: Error| {
        let others = [runtime.into(), "/var/tmp".into(), "/dev/shm".into()].into_iter().chain(std::env::home_dir());
        others.into_iter().find_map(|parent: PathBuf| write(&parent).ok()).ok_or(error)
    })
}

fn listen(socket: &Path) -> Result<UnixListener, Error> {
    runtime::check_vacant(socket)?;
    let listener = UnixListener::bind(socket).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(cannot(format!("listen at {}", socket.display())))
}

/// Keeps a copy of the plugin in `folder`, and returns the arguments with which a launcher's own QEMU loads it.
pub fn lasting_arguments(folder: &Path, is_exact: bool) -> io::Result<Vec<OsString>> {
    let plugin = folder.join(PLUGIN_NAME);
    if fs::read(&plugin).ok().as_deref() != Some(PLUGIN) {
        // A running QEMU may have the old one mapped.
        let mut fresh = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
        fresh.write_all(PLUGIN)?;
        fresh.persist(&plugin)?;
    }
    Ok(Arguments::default().rewritten(&plugin, is_exact))
}

/// Whether [`lasting_arguments`] has left a plugin in `folder`, of this release or another.
pub fn has_lasting_plugin(folder: &Path) -> bool {
    folder.join(PLUGIN_NAME).exists()
}

/// Waits until one of these can be read, a signal comes, or a few milliseconds have passed.
pub fn wait(descriptors: &[BorrowedFd<'_>]) {
    let mut all: Vec<_> = descriptors.iter().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
    _ = poll(&mut all, Timespec::try_from(TICK).ok().as_ref());
}

/// Runs QEMU itself to its end, and hands over its stream. `take` returns whether QEMU is to go on.
pub fn run(
    qemu: &OsStr,
    arguments: &[OsString],
    is_exact: bool,
    take: &mut dyn FnMut(&[u64]) -> bool,
) -> Result<ExitStatus, Error> {
    let mut tap = Tap::new(is_exact)?;
    let mut child = tap.command(qemu, arguments)?.0.spawn().map_err(cannot("start QEMU"))?;
    let mut ring = loop {
        wait(&tap.descriptors());
        if let Some(Arrival::Expected(hello, _) | Arrival::Unexpected(hello, _)) = tap.arrival() {
            break hello.accept(Default::default(), Default::default())?;
        } else if let Ok(Some(status)) = child.try_wait() {
            return Err(Error::DidNotStart(status.to_string()));
        }
    };
    let (mut goes_on, mut was_ended) = (true, false);
    while ring.read(&mut |words| goes_on &= take(words))? {
        if !goes_on && !std::mem::replace(&mut was_ended, true) {
            ring.end_qemu();
        }
        wait(&[ring.as_fd()]);
    }
    child.wait().map_err(cannot("wait for QEMU"))
}
