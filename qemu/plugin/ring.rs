//! The writing end of the ring that [`crate::link`] describes.

use crate::clock;
use crate::link::{BATCH, CHUNK_WORDS, CHUNKS, FILLED, FREED, QUIT};
use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

const READ_AND_WRITE: c_int = 3;
const SHARED: c_int = 1;
const SIGKILL: c_int = 9;
const SIGTERM: c_int = 15;
/// How long QEMU has to end in good order.
const GRACE: Duration = Duration::from_secs(10);
/// How often the host is shown the clock.
const TICK: Duration = Duration::from_millis(10);

unsafe extern "C" {
    fn mmap(at: usize, bytes: usize, protection: c_int, flags: c_int, file: c_int, offset: isize) -> *mut c_void;
    safe fn kill(process: u32, signal: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

type Chunk = [AtomicU64; CHUNK_WORDS];

/// Takes the words that are held back, from `FIRST_HELD` up to its end.
static HELD: Chunk = [const { AtomicU64::new(0) }; _];
const FIRST_HELD: usize = CHUNK_WORDS - 256;

#[repr(C)]
struct Shared {
    chunks: [Chunk; CHUNKS],
    clock: AtomicU64,
}

pub struct Ring {
    /// The one being filled. It always has room for another word.
    chunk: &'static Chunk,
    chunks: &'static [Chunk; CHUNKS],
    filled: usize,
    free: usize,
    freed: Receiver<()>,
    host: &'static UnixStream,
}

static HOST: OnceLock<UnixStream> = OnceLock::new();

impl Ring {
    pub fn map(path: &str, host: UnixStream) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        // Now both ends have it open, and however they end, it is gone.
        fs::remove_file(path)?;
        // SAFETY: a fresh mapping of a file that the host has given this size. It is never unmapped.
        let Shared { chunks, clock } = unsafe {
            let start = mmap(0, size_of::<Shared>(), READ_AND_WRITE, SHARED, file.as_raw_fd(), 0);
            if start.addr() == usize::MAX {
                return Err(io::Error::last_os_error());
            }
            &*start.cast()
        };
        chunks[0][0].store(1, Ordering::Release);
        let (sender, freed) = channel();
        let orders = host.try_clone()?;
        orders.set_read_timeout(Some(TICK))?;
        // A clock that skips does so only to wake a CPU.
        let clock = (!clock::skips()).then_some(clock);
        std::thread::Builder::new().name("guprof".into()).spawn(move || obey(orders, &sender, clock))?;
        Ok(Self { chunk: &chunks[0], chunks, filled: 0, free: CHUNKS - 1, freed, host: HOST.get_or_init(|| host) })
    }

    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        let chunk = self.chunk;
        let used = chunk[0].load(Ordering::Relaxed) as usize;
        chunk[used % CHUNK_WORDS].store(word, Ordering::Relaxed);
        // The host's core has read these cache lines since, and waiting for each would hold up the guest.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, at whatever address.
        unsafe {
            std::arch::asm!("prefetchw [{} + 1024]", in(reg) &chunk[used % CHUNK_WORDS], options(nostack, readonly));
        }
        chunk[0].store(used as u64 + 1, Ordering::Release);
        if used == CHUNK_WORDS - 1 {
            self.advance();
        }
    }

    /// A number that changes with each word that is added.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.filled * CHUNK_WORDS + self.chunk[0].load(Ordering::Relaxed) as usize
    }

    /// Adds words that must stay together.
    pub fn push_record(&mut self, words: &[u64]) {
        self.release();
        if self.chunk[0].load(Ordering::Relaxed) as usize + words.len() >= CHUNK_WORDS {
            self.advance();
        }
        let used = self.chunk[0].load(Ordering::Relaxed) as usize;
        self.chunk[used..].iter().zip(words).for_each(|(place, &word)| place.store(word, Ordering::Relaxed));
        self.chunk[0].store((used + words.len()) as u64, Ordering::Release);
    }

    /// Keeps the next few words from the host, until they are released or too many.
    pub fn hold(&mut self) {
        self.release();
        self.chunk = &HELD;
        self.drop_held();
    }

    pub fn held(&self) -> impl Iterator<Item = u64> + use<> {
        let end = if self.is_holding() { HELD[0].load(Ordering::Relaxed) as usize } else { FIRST_HELD };
        HELD[FIRST_HELD..end].iter().map(|word| word.load(Ordering::Relaxed))
    }

    pub fn drop_held(&mut self) {
        HELD[0].store(FIRST_HELD as u64, Ordering::Relaxed);
    }

    pub fn release(&mut self) {
        let held = self.held();
        self.chunk = &self.chunks[self.filled % CHUNKS];
        held.for_each(|word| self.push(word));
    }

    fn is_holding(&self) -> bool {
        std::ptr::eq(self.chunk, &HELD)
    }

    /// Waits for the next chunk to be free. Once the host has gone, every chunk is.
    #[cold]
    #[inline(never)]
    fn advance(&mut self) {
        if self.is_holding() {
            return self.release();
        }
        if self.free == 0 {
            _ = self.freed.recv();
            self.free = BATCH;
        }
        (self.free, self.filled) = (self.free - 1, self.filled + 1);
        self.chunk = &self.chunks[self.filled % CHUNKS];
        self.chunk[0].store(1, Ordering::Release);
        _ = self.host.write_all(&[FILLED]);
    }
}

/// Sends the host one byte. Any thread may.
pub fn tell(news: u8) {
    _ = HOST.get().map(|mut host| host.write_all(&[news]));
}

/// Tells the host why the stream cannot go on, and ends QEMU.
pub fn abort(reason: u8) -> ! {
    tell(reason);
    _exit(1)
}

/// It has a thread of its own, since a halted guest runs no callback.
fn obey(mut host: UnixStream, freed: &Sender<()>, shown: Option<&AtomicU64>) {
    let mut order = [0];
    loop {
        shown.into_iter().for_each(|shown| shown.store(clock::real(), Ordering::Release));
        match host.read_exact(&mut order).map(|()| order[0]) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return,
            Ok(FREED) => _ = freed.send(()),
            Ok(QUIT) => {
                kill(std::process::id(), SIGTERM);
                std::thread::spawn(|| {
                    std::thread::sleep(GRACE);
                    kill(std::process::id(), SIGKILL)
                });
            }
            _ => {}
        }
    }
}
