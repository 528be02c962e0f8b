//! The host's end of the line: a Unix socket, a tty or a TCP connection. No call here waits without a limit.

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Domain, SockAddr, Socket, Type};
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// Where a kernel listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A Unix socket or a tty.
    Path(PathBuf),
    /// `HOST:PORT`.
    Tcp(String),
}

impl Address {
    /// The speed of a tty, unless the user gives another.
    pub const DEFAULT_BAUD: u32 = 115_200;

    /// Reads the value of `--port`.
    pub fn parse(text: &OsStr) -> Self {
        let with = |prefix| text.to_str()?.strip_prefix(prefix);
        match with("tcp:") {
            Some(rest) => Self::Tcp(rest.into()),
            None => Self::Path(with("unix:").map_or(text, OsStr::new).into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
        }
    }
}

pub(crate) struct Port {
    file: File,
    /// The speed, if this is a tty.
    pub baud: Option<u32>,
}

impl Port {
    pub fn open(address: &Address, baud: u32, limit: Duration) -> Result<Self> {
        let socket = |fd: OwnedFd| Self { file: fd.into(), baud: None };
        let open = || match address {
            Address::Tcp(address) => connect_tcp(address, limit).map(socket),
            Address::Path(path) => match fs::metadata(path).map_err(with_remedy)?.file_type() {
                kind if kind.is_socket() => connect_unix(path, limit).map(socket),
                kind if kind.is_char_device() => Ok(Self { file: open_tty(path, baud, limit)?, baud: Some(baud) }),
                _ => bail!("it is neither a socket nor a tty; to read a saved log, use -M"),
            },
        };
        open().with_context(|| format!("cannot open {address}"))
    }

    /// Returns how many bytes came within `limit`, which may be none. A closed line is an error.
    pub fn read(&mut self, buffer: &mut [u8], limit: Duration) -> io::Result<usize> {
        self.wait(PollFlags::IN, limit)?;
        match self.file.read(buffer) {
            Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end closed it")),
            other => nothing_yet(other),
        }
    }

    /// Returns how many bytes went within `limit`, which may be none.
    pub fn write(&mut self, bytes: &[u8], limit: Duration) -> io::Result<usize> {
        self.wait(PollFlags::OUT, limit)?;
        nothing_yet(self.file.write(bytes))
    }

    fn wait(&self, event: PollFlags, limit: Duration) -> io::Result<usize> {
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        nothing_yet(poll(&mut [PollFd::new(&self.file, event)], Some(&limit)).map_err(Into::into))
    }
}

fn nothing_yet(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        other => other,
    }
}

fn connect_unix(path: &Path, limit: Duration) -> Result<OwnedFd> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // This bounds the wait for a place in the listener's queue.
    socket.set_write_timeout(Some(limit))?;
    socket.connect(&SockAddr::unix(path)?).map_err(with_remedy)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn connect_tcp(address: &str, limit: Duration) -> Result<OwnedFd> {
    let mut stream = Err(io::Error::other("the host has no address"));
    for candidate in address.to_socket_addrs().context("give the port as tcp:HOST:PORT")? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&candidate, limit));
    }
    let stream = stream.map_err(with_remedy)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    Ok(stream.into())
}

fn open_tty(path: &Path, baud: u32, limit: Duration) -> Result<File> {
    let tty = serial2::SerialPort::open(path, serial2::KeepSettings).map_err(with_remedy)?;
    let tty = File::from(OwnedFd::from(tty));
    // Two readers of one tty would each get some of the bytes.
    let start = Instant::now();
    while let Err(TryLockError::WouldBlock) = tty.try_lock() {
        ensure!(start.elapsed() < limit, "another kgmon or a terminal program has locked it; close that, or wait");
        thread::sleep(Duration::from_millis(20));
    }
    let tty = serial2::SerialPort::from(OwnedFd::from(tty));
    let mut settings = tty.get_configuration()?;
    serial2::IntoSettings::apply_to_settings(baud, &mut settings)
        .and_then(|()| tty.set_configuration(&settings))
        .with_context(|| format!("it cannot run at {baud} baud; give another --baud"))?;
    tty.discard_input_buffer()?;
    Ok(OwnedFd::from(tty).into())
}

fn with_remedy(error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        ErrorKind::NotFound => "check --port, and that the kernel is running",
        ErrorKind::ConnectionRefused => "nothing listens there, so boot the kernel again or check --port",
        ErrorKind::PermissionDenied => "it belongs to another user or group (for a tty, often `dialout`)",
        ErrorKind::WouldBlock => "other programs are waiting for it, so try again when they have finished",
        _ => "check --port",
    };
    anyhow::anyhow!("{error}; {remedy}")
}
