//! A running QEMU: its sockets and logs, whether its guest still lives, and its end.

use crate::error::cannot;
use crate::files::Files;
use crate::janitor::Janitor;
use crate::qmp::Qmp;
use crate::{Accelerator, Com, Error, Machine, Registers, Traps, host, runtime};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use serde_json::json;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);

/// How a guest ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It powered off, by ACPI or by writing 0 to port 0xf4.
    PowerOff,
    /// It wrote this other value to port 0xf4.
    DebugExit(i32),
    /// It reset the machine.
    Reboot,
    /// It took a fault that it could not handle.
    TripleFault,
    /// It did one of those two, and QEMU does not say which.
    Reset,
    /// Something else ended QEMU.
    Killed(ExitStatus),
}

impl End {
    /// Whether the guest meant well by it. Kernels that are tested with `bootimage` write 0x10 when all has passed.
    pub fn is_success(self) -> bool {
        matches!(self, Self::PowerOff | Self::DebugExit(0x10))
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PowerOff => f.write_str("the kernel powered off"),
            Self::DebugExit(value) => write!(f, "the kernel ended QEMU with code {value}"),
            Self::Reboot => f.write_str("the kernel rebooted"),
            Self::TripleFault => f.write_str("the kernel triple-faulted"),
            Self::Reset => f.write_str("the kernel rebooted or triple-faulted"),
            Self::Killed(status) => write!(f, "QEMU was ended from outside or failed ({status})"),
        }
    }
}

/// A process that ends when this is dropped.
struct Qemu(Child);

impl Qemu {
    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.0.try_wait() {
                Ok(None) if start.elapsed() < limit => thread::sleep(POLL),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            // SIGTERM lets QEMU restore the terminal and finish its logs.
            _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            if self.wait(STOP_LIMIT).is_none() {
                _ = self.0.kill();
                _ = self.0.wait();
            }
        }
    }
}

/// A running QEMU. Dropping it ends QEMU and removes its files.
pub struct Vm {
    // Dropped in this order: the janitor stays until there is nothing left for it.
    offer: Option<File>,
    qemu: Qemu,
    monitor: Qmp,
    complaints: File,
    files: Files,
    _janitor: Janitor,
    outlives_guest: bool,
    traps: Option<Traps>,
}

impl Vm {
    /// Starts QEMU with the guest paused before its first instruction.
    pub fn start(machine: &Machine) -> Result<Self, Error> {
        if machine.accelerator == Accelerator::Kvm {
            host::check_kvm()?;
        }
        let files = Files::create(machine)?;
        let folders = [files.sockets.path(), files.scratch.path()];
        let mut janitor = Janitor::hire(folders, &files.control.1).map_err(cannot("run /bin/sh"))?;
        let traps = machine.logs_faults().then(|| Traps::create(&files.traps())).transpose();
        let traps = traps.map_err(cannot("create QEMU's log"))?;
        let mut qemu = Qemu(spawn(machine, &files).map_err(cannot("start QEMU"))?);
        janitor.watch(&qemu.0).map_err(cannot("hand QEMU to its janitor"))?;
        let monitor = connect(&mut qemu, &files)?;
        let complaints = File::open(files.complaints()).map_err(cannot("read QEMU's messages"))?;
        let outlives_guest = !machine.interactive;
        Ok(Self { offer: None, qemu, monitor, complaints, files, _janitor: janitor, outlives_guest, traps })
    }

    /// Lets the guest run.
    pub fn resume(&mut self) -> Result<(), Error> {
        match self.monitor.execute("cont", json!({})) {
            // A guest can end QEMU before the reply is sent, which `end` then reports.
            Err(Error::Io(..)) | Ok(_) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// Lets [`crate::running`] find this machine.
    pub fn offer(&mut self, machine: &Machine) -> Result<(), Error> {
        let folder = self.files.sockets.path();
        let mark = machine.has_host_timed_device().then(|| File::create(folder.join(runtime::HOST_TIMED_MARK)));
        let offer = mark.transpose().and_then(|_| runtime::offer(folder, &self.files.control.1, &machine.kernel));
        self.offer = Some(offer.map_err(cannot("tell kgmon where the kernel is"))?);
        Ok(())
    }

    /// QEMU's process id.
    pub fn pid(&self) -> u32 {
        self.qemu.0.id()
    }

    /// A port's Unix socket, which serves one client at a time. With no client, output goes only to the log.
    pub fn socket(&self, com: Com) -> PathBuf {
        self.files.socket(com)
    }

    /// Where to open the guest's [`crate::Memory`].
    pub fn memory_socket(&self) -> PathBuf {
        self.files.memory_socket()
    }

    /// A file that is the guest's RAM, and outlasts QEMU. See [`Machine::post_mortem`].
    pub fn ram(&self) -> Option<PathBuf> {
        self.files.ram()
    }

    /// The traps so far. There is no log of them under KVM, or if the user has QEMU log something else.
    pub fn traps(&mut self) -> Option<&Traps> {
        self.traps.as_mut()?.catch_up();
        self.traps.as_ref()
    }

    /// The file that holds all the guest has sent on a port. An interactive machine has none.
    pub fn log(&self, com: Com) -> PathBuf {
        self.files.log(com)
    }

    /// What QEMU has written to its standard error since this was last called.
    pub fn complaints(&mut self) -> Vec<u8> {
        let mut fresh = Vec::new();
        _ = self.complaints.read_to_end(&mut fresh);
        fresh
    }

    /// How the guest ended, or `None` while it lives.
    pub fn end(&mut self) -> Option<End> {
        let status = self.qemu.wait(if self.monitor.listen() { Duration::ZERO } else { STOP_LIMIT });
        // It may have spoken and ended in between.
        self.monitor.listen();
        let triple_faulted = self.traps().map(|traps| traps.triple_faulted);
        Some(match (self.monitor.shutdown.as_deref(), status) {
            (Some("guest-reset"), _) => match triple_faulted {
                Some(true) => End::TripleFault,
                Some(false) => End::Reboot,
                None => End::Reset,
            },
            (Some("guest-shutdown"), None) if self.outlives_guest => End::PowerOff,
            (_, None) => return None,
            // The port makes QEMU exit with twice the value, plus one.
            (reason, Some(status)) => match (reason, status.code()) {
                (Some("guest-shutdown"), Some(0)) | (None | Some("guest-shutdown"), Some(1)) => End::PowerOff,
                (_, Some(code)) if code % 2 == 1 => End::DebugExit(code / 2),
                _ => End::Killed(status),
            },
        })
    }

    /// Reads every CPU's registers, without disturbing the guest.
    pub fn registers(&mut self) -> Result<Registers, Error> {
        let text = self.monitor.execute("human-monitor-command", json!({ "command-line": "info registers -a" }))?;
        Ok(Registers(text.as_str().unwrap_or_default().into()))
    }

    /// Pauses the guest and writes its physical memory to an ELF core file, which lasts as long as this does.
    pub fn dump_memory(&mut self) -> Result<PathBuf, Error> {
        let core = self.files.scratch.path().join("memory.core");
        _ = fs::remove_file(&core);
        self.monitor.execute("stop", json!({}))?;
        let arguments = json!({ "paging": false, "protocol": format!("file:{}", core.display()) });
        self.monitor.execute("dump-guest-memory", arguments)?;
        Ok(core)
    }
}

fn spawn(machine: &Machine, files: &Files) -> io::Result<Child> {
    // Under this mask a socket is private from its first moment, in whatever folder.
    let mut qemu = Command::new("/bin/sh");
    qemu.args(["-c", r#"umask 077; exec "$0" "$@""#]).arg(host::program()).args(machine.arguments(files));
    // A background job that touches its terminal is stopped.
    let in_background = rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp());
    if !machine.interactive || in_background {
        qemu.stdin(Stdio::null());
    }
    if !machine.interactive {
        // Ctrl-C is then ours alone, and the guest's memory is still there to be read.
        qemu.stdout(Stdio::null()).process_group(0);
    }
    qemu.stderr(File::create(files.complaints())?).spawn()
}

fn connect(qemu: &mut Qemu, files: &Files) -> Result<Qmp, Error> {
    let start = Instant::now();
    while start.elapsed() < START_LIMIT {
        if let Some(monitor) = UnixStream::connect(files.monitor()).ok().and_then(|stream| Qmp::greet(stream).ok()) {
            return Ok(monitor);
        }
        match qemu.wait(POLL) {
            Some(status) if status.code() == Some(127) && matches!(host::version(), Err(Error::NotInstalled(_))) => {
                return Err(Error::NotInstalled(host::program()));
            }
            Some(status) => return Err(Error::DidNotStart(format!("{} ({status})", text_of(&files.complaints())))),
            None => {}
        }
    }
    Err(Error::DidNotStart(format!("its monitor did not answer in {START_LIMIT:?}")))
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).trim().into()
}
