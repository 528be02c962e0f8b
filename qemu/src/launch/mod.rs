//! Taps a QEMU that somebody else's command starts: gets the plugin into it, and reads the plugin's stream.

mod arguments;
mod config;
mod devices;
mod hello;
mod rewrite;
mod shim;

pub use crate::stream::link::{SHARES_NUMBERS, VERSIONS};
pub use crate::stream::ring::Ring;
pub use arguments::Arguments;
pub(crate) use arguments::escaped;
pub use hello::Hello;
pub use shim::take_over;

use crate::error::cannot;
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

/// A QEMU that is about to start.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its path or name.
    pub program: PathBuf,
    /// The folder in which it starts.
    pub folder: PathBuf,
    /// Its arguments as they were given, with what its configuration files hold.
    pub arguments: Arguments,
}

impl Launch {
    fn new(program: &OsStr, folder: PathBuf, given: &[OsString]) -> Self {
        Self { program: program.into(), arguments: Arguments::parse(given).configured(&folder), folder }
    }
}

/// Who has called.
pub enum Arrival {
    /// A script, which starts QEMU once the stream is dropped.
    Launch(Launch, UnixStream),
    /// The plugin.
    Hello(Hello),
}

/// The plugin, the scripts and the socket that they call. Its descriptor becomes readable when one does.
pub struct Tap {
    listener: UnixListener,
    is_exact: bool,
    sockets: TempDir,
    programs: TempDir,
    _janitor: Janitor,
}

impl Tap {
    /// With `is_exact`, QEMU's timers will count instructions.
    pub fn new(is_exact: bool) -> Result<Self, Error> {
        let private = |prefix, parent: PathBuf| {
            let mode = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix(prefix).permissions(mode).tempdir_in(&parent);
            folder.map_err(cannot(format!("create a folder in {}", parent.display())))
        };
        let (sockets, programs) = (private("vm-", runtime::folder()?)?, private("guprof-tap-", std::env::temp_dir())?);
        let socket = sockets.path().join("tap");
        let janitor = Janitor::hire([sockets.path(), programs.path()], &socket).map_err(cannot("run /bin/sh"))?;
        let listener = listen(&socket)?;
        fs::write(programs.path().join(PLUGIN_NAME), PLUGIN)
            .and_then(|()| shim::write_scripts(programs.path(), &socket, is_exact))
            .map_err(cannot(format!("write in {}", programs.path().display())))?;
        Ok(Self { listener, is_exact, sockets, programs, _janitor: janitor })
    }

    /// The user's command, such that any QEMU that it starts by name calls us. If it is QEMU, that launch comes too.
    ///
    /// Unless it is, this program must begin with [`take_over`].
    pub fn command(&self, program: &OsStr, arguments: &[OsString]) -> Result<(Command, Option<Launch>), Error> {
        let mut command = Command::new(program);
        command.env(link::SOCKET_VARIABLE, self.sockets.path().join("tap"));
        if Path::new(program).file_name().is_some_and(shim::is_qemu) {
            let observed = shim::observed(arguments, self.programs.path(), self.is_exact);
            command.args(observed.map_err(cannot("copy QEMU's configuration"))?);
            return Ok((command, Some(Launch::new(program, PathBuf::new(), arguments))));
        }
        let mut path = self.programs.path().as_os_str().to_owned();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()));
        command.args(arguments).env("PATH", path);
        Ok((command, None))
    }

    /// Whoever is waiting to be heard.
    pub fn arrival(&self) -> Option<Arrival> {
        let (caller, _) = self.listener.accept().ok()?;
        let mut line = String::new();
        caller.set_read_timeout(Some(PATIENCE)).and_then(|()| BufReader::new(&caller).read_line(&mut line)).ok()?;
        if let Some(json) = line.strip_prefix(SHIM) {
            let (program, folder, given): (OsString, OsString, Vec<OsString>) = serde_json::from_str(json).ok()?;
            return Some(Arrival::Launch(Launch::new(&program, folder.into(), &given), caller));
        }
        Hello::parse(&line, caller).map(Arrival::Hello)
    }

    /// Opens a port for kgmon, which [`crate::running`] finds for as long as the returned file is open.
    pub fn offer(&self, kernel: &Path) -> Result<(UnixListener, File), Error> {
        let socket = self.sockets.path().join("control");
        // An earlier QEMU of the same command may have left these.
        ["control", "port", "kernel"].iter().for_each(|name| _ = fs::remove_file(self.sockets.path().join(name)));
        let port = listen(&socket)?;
        let offer = runtime::offer(self.sockets.path(), &socket, kernel);
        Ok((port, offer.map_err(cannot("tell kgmon where the kernel is"))?))
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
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
    let tap = Tap::new(is_exact)?;
    let mut child = tap.command(qemu, arguments)?.0.spawn().map_err(cannot("start QEMU"))?;
    let mut ring = loop {
        wait(&[tap.as_fd()]);
        if let Some(Arrival::Hello(hello)) = tap.arrival() {
            break hello.accept()?;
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
