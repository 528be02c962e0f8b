//! Answers the host's kgmon for an observed kernel, with the very code that answers it in a kernel.
//!
//! While kgmon holds the profiler, the stream waits, and with it the guest. So a dump in mid-run loses nothing.

use super::follower::Follower;
use anyhow::Result;
use guprof::control::{Identity, Profiler};
use guprof::kgmon::Buffers;
use guprof::wire::{COMMAND, ERASE_LINE, PATIENCE_MS};
use guprof::{Console, Error, Options};
use guprof_qemu::launch::{self, Tap};
use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

/// No request is longer.
const LONGEST_LINE: usize = 256;

/// A socket that serves one client at a time, as QEMU's serial ports do.
pub(super) struct Port {
    listener: UnixListener,
    _offer: File,
    client: Option<BufReader<UnixStream>>,
    line: Vec<u8>,
    /// kgmon has taken a dump.
    pub was_dumped: bool,
}

impl Port {
    pub fn open(tap: &Tap, kernel: &Path) -> Result<Self> {
        let (listener, _offer) = tap.offer(kernel)?;
        Ok(Self { listener, _offer, client: None, line: Vec::new(), was_dumped: false })
    }

    /// The next line, if a whole one has come.
    pub fn request(&mut self) -> Option<String> {
        if self.client.is_none() {
            let (client, _) = self.listener.accept().ok()?;
            client.set_nonblocking(true).ok()?;
            (self.client, self.line) = (Some(BufReader::new(client)), Vec::new());
        }
        for _ in 0..=LONGEST_LINE {
            match receive(&mut self.client)? {
                b'\r' | b'\n' if self.line.is_empty() => {}
                b'\r' | b'\n' => return Some(String::from_utf8_lossy(&std::mem::take(&mut self.line)).into()),
                ERASE_LINE => self.line.clear(),
                byte => self.line.extend((self.line.len() < LONGEST_LINE).then_some(byte)),
            }
        }
        None
    }

    /// `on_reset` is called whenever what kgmon has taken is forgotten here.
    pub fn answer(&mut self, line: &str, follower: &mut Follower, on_reset: &mut dyn FnMut()) {
        let is_alone = Cell::new(false);
        let mut client = Client { stream: &mut self.client, is_gone: &is_alone };
        let (was_dumped, since) = (Cell::from_mut(&mut self.was_dumped), Instant::now());
        let mut held = Held { follower, dump: OnceCell::new(), was_dumped, on_reset, since, is_alone: &is_alone };
        match line.strip_prefix(COMMAND.trim_end()) {
            Some(arguments) => _ = guprof::kgmon::command(arguments, &mut client, &mut held, &mut { Buffers::EMPTY }),
            None => client.write(b"error: the observer has no shell, and knows only kgmon\r\n"),
        }
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.client.as_ref().map_or(self.listener.as_fd(), |client| client.get_ref().as_fd())
    }
}

/// A byte, if one is waiting. A client that has gone is dropped.
fn receive(client: &mut Option<BufReader<UnixStream>>) -> Option<u8> {
    let mut byte = [0];
    match client.as_mut()?.read(&mut byte) {
        Ok(1) => return Some(byte[0]),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
        _ => *client = None,
    }
    None
}

struct Client<'a> {
    stream: &'a mut Option<BufReader<UnixStream>>,
    is_gone: &'a Cell<bool>,
}

impl Console for Client<'_> {
    fn write(&mut self, mut bytes: &[u8]) {
        let start = Instant::now();
        while let Some(stream) = self.stream.as_mut().filter(|_| !bytes.is_empty()) {
            let is_patient = start.elapsed() < Duration::from_millis(PATIENCE_MS);
            match stream.get_mut().write(bytes) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(error) if error.kind() == ErrorKind::WouldBlock && is_patient => {
                    std::thread::sleep(Duration::from_micros(200));
                }
                Err(_) => *self.stream = None,
            }
        }
    }

    fn read(&mut self) -> Option<u8> {
        let byte = receive(self.stream).or_else(|| {
            launch::wait(&[self.stream.as_ref()?.get_ref().as_fd()]);
            receive(self.stream)
        });
        self.is_gone.set(self.stream.is_none());
        byte
    }
}

/// The observer, for the length of one command or one hold.
struct Held<'a> {
    follower: &'a mut Follower,
    dump: OnceCell<Vec<u8>>,
    was_dumped: &'a Cell<bool>,
    on_reset: &'a mut dyn FnMut(),
    since: Instant,
    is_alone: &'a Cell<bool>,
}

impl Profiler for Held<'_> {
    fn identity(&self) -> Identity {
        Identity { build: self.follower.build, anchor: 0 }
    }

    fn running(&self) -> Option<Options> {
        self.follower.observer.options()
    }

    fn check(&self, options: &Options, reset: bool) -> Result<(), Error> {
        match self.follower.observer.check(*options) {
            Err(Error::WouldMix) if reset => Ok(()),
            other => other,
        }
    }

    fn start(&mut self, options: Options) -> Result<(), Error> {
        self.dump.take();
        self.follower.observer.start(options)
    }

    fn halt(&mut self) -> Result<(), Error> {
        self.follower.observer.halt();
        Ok(())
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.dump.take();
        self.follower.observer.reset();
        if self.was_dumped.get() {
            (self.on_reset)();
        }
        Ok(())
    }

    fn filter(&mut self, addresses: Range<u64>, hooked: bool) -> Result<(), Error> {
        // Nothing is hooked, so nothing can be left out.
        if hooked { Ok(()) } else { Err(Error::UnknownFunction(addresses.start)) }
    }

    fn dump(&self, out: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        self.was_dumped.set(true);
        out(self.dump.get_or_init(|| self.follower.profile().encode()));
        Ok(())
    }

    /// Time flies once the client has gone, so that its hold ends at once.
    fn milliseconds(&self) -> u64 {
        let elapsed = self.since.elapsed();
        (if self.is_alone.get() { elapsed.as_nanos() } else { elapsed.as_millis() }) as u64
    }
}
