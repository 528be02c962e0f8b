//! The reading end of the ring that [`super::link`] describes.

use super::link::{
    self, BATCH, CHUNK_WORDS, CHUNKS, FILLED, FREED, NO_CLOCK, NO_REGISTERS, NO_TURNS, OVERFLOW, QUIT, THREADS,
};
use super::{CLOCK, Cache, SLEEP, Unit, tag, word};
use crate::Error;
use memmap2::MmapRaw;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use tempfile::NamedTempFile;

const WORD_BYTES: usize = size_of::<u64>();
/// Where the plugin shows its clock, after the chunks.
const CLOCK_WORD: usize = CHUNKS * CHUNK_WORDS;

/// Why QEMU ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was killed, or it crashed.
    Died,
    /// It obeyed a signal.
    Signal,
    /// The guest reported a panic to it.
    Panic,
    /// The machine was reset, and was not to reboot.
    Reset,
    /// The guest powered off, or the user quit.
    Exit,
}

/// The stream from one QEMU. Its descriptor becomes readable when there is much to read, or QEMU has ended.
pub struct Ring {
    /// The plugin removes it, unless QEMU ends before that.
    _file: NamedTempFile,
    shared: Shared,
    plugin: UnixStream,
    /// How many chunks have been read to their end.
    chunks: usize,
    /// The first word of the next chunk that has not been read.
    next: usize,
    /// The last word may have been a `SLEEP`.
    is_asleep: bool,
    /// It holds once [`Self::read`] has said that QEMU has ended.
    pub ending: Ending,
}

impl Ring {
    /// Makes the ring, and tells the plugin where it is and what to count.
    pub(crate) fn offer(mut plugin: UnixStream, unit: Unit, cache: Cache) -> io::Result<Self> {
        let create = |folder| {
            let file = tempfile::Builder::new().prefix("guprof-ring-").tempfile_in(folder)?;
            // A mapped page for which there is no room would kill QEMU.
            io::copy(&mut io::repeat(0).take(((CLOCK_WORD + 1) * WORD_BYTES) as u64), &mut file.as_file())?;
            io::Result::Ok(file)
        };
        let file = create("/dev/shm".into()).or_else(|_| create(std::env::temp_dir()))?;
        let shared = Shared(MmapRaw::map_raw(&file)?);
        plugin.write_all(format!("{} {cache} {}\n", unit.name(), file.path().display()).as_bytes())?;
        plugin.set_nonblocking(true)?;
        Ok(Self { _file: file, shared, plugin, chunks: 0, next: 1, is_asleep: false, ending: Ending::Died })
    }

    /// Hands over what the guest has run since the last call, in whole records. Returns whether QEMU still runs.
    pub fn read(&mut self, take: &mut dyn FnMut(&[u64])) -> Result<bool, Error> {
        // This comes first: if no word follows it, the guest was still halted then.
        let clock = self.shared.word(CLOCK_WORD);
        let mut news = [0; 2 * CHUNKS];
        let (news, is_running) = match self.plugin.read(&mut news) {
            Ok(count) => (&news[..count], count > 0),
            Err(error) => (&[][..], matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)),
        };
        for &byte in news {
            match byte {
                FILLED => self.finish_chunk(take),
                THREADS => return Err(Error::SeveralThreads),
                OVERFLOW => return Err(Error::TooMuchToObserve),
                NO_REGISTERS => {
                    return Err(Error::Stripped("read registers", "use QEMU 9.0 or later, unless for Cortex-A or -R"));
                }
                NO_TURNS => return Err(Error::Stripped("follow several CPUs", "give it one CPU")),
                NO_CLOCK => return Err(Error::Stripped("time a halt that it skips", "drop --exact and -icount")),
                // The first cause holds.
                link::SIGNALLED | link::PANICKED | link::RESET | link::EXITED if self.ending != Ending::Died => {}
                link::SIGNALLED => self.ending = Ending::Signal,
                link::PANICKED => self.ending = Ending::Panic,
                link::RESET => self.ending = Ending::Reset,
                link::EXITED => self.ending = Ending::Exit,
                _ => {}
            }
        }
        self.read_chunk(take);
        if clock > 0 && self.is_asleep {
            take(&[word(CLOCK, clock)]);
        }
        Ok(is_running)
    }

    /// Has QEMU end as on SIGTERM. The plugin does it, since a process id may be another's outside QEMU's namespace.
    pub fn end_qemu(&mut self) {
        _ = self.plugin.write_all(&[QUIT]);
    }

    fn finish_chunk(&mut self, take: &mut dyn FnMut(&[u64])) {
        self.read_chunk(take);
        (self.chunks, self.next) = (self.chunks + 1, 1);
        if self.chunks.is_multiple_of(BATCH) {
            // A QEMU that has ended shows at the next read.
            _ = self.plugin.write_all(&[FREED]);
        }
    }

    fn read_chunk(&mut self, take: &mut dyn FnMut(&[u64])) {
        if let words @ &[.., last] = self.shared.written(self.chunks % CHUNKS, self.next) {
            take(words);
            (self.next, self.is_asleep) = (self.next + words.len(), tag(last) == SLEEP);
        }
    }
}

/// The ring's memory. To copy the words out of it would take half as long as to count them.
struct Shared(MmapRaw);

#[expect(unsafe_code, reason = "another process writes it")]
impl Shared {
    fn word(&self, place: usize) -> u64 {
        assert!(place < self.0.len() / WORD_BYTES);
        // SAFETY: it lies in the mapping, and both ends use such a word only atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast::<u64>().add(place)) }.load(Ordering::Acquire)
    }

    /// The words of a chunk from this one on, as far as the plugin has written them.
    fn written(&self, chunk: usize, from: usize) -> &[u64] {
        let start = chunk * CHUNK_WORDS;
        let end = self.word(start).min(CHUNK_WORDS as u64) as usize;
        // SAFETY: they lie in the chunk, and the plugin leaves them alone until the ring has handed that back.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast::<u64>().add(start + from), end.saturating_sub(from)) }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.plugin.as_fd()
    }
}
