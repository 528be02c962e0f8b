//! The reading end of the ring that [`super::link`] describes.
//!
//! It reads the file rather than map it. That keeps this crate free of `unsafe`, and costs little: the words have to
//! cross to this core's cache anyway.

use super::link::{
    self, BATCH, CHUNK_WORDS, CHUNKS, FILLED, FREED, NO_CLOCK, NO_REGISTERS, NO_TURNS, OVERFLOW, QUIT, THREADS,
};
use super::{CLOCK, Cache, SLEEP, Unit, tag, word};
use crate::Error;
use crate::error::cannot;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{Ordering, fence};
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
    file: NamedTempFile,
    plugin: UnixStream,
    /// How many chunks have been read to their end.
    chunks: usize,
    /// The first word of the next chunk that has not been read.
    next: usize,
    words: Vec<u64>,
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
        plugin.write_all(format!("{} {cache} {}\n", unit.name(), file.path().display()).as_bytes())?;
        plugin.set_nonblocking(true)?;
        let words = vec![0; CHUNK_WORDS];
        Ok(Self { file, plugin, chunks: 0, next: 1, words, is_asleep: false, ending: Ending::Died })
    }

    /// Hands over what the guest has run since the last call, in whole records. Returns whether QEMU still runs.
    pub fn read(&mut self, take: &mut dyn FnMut(&[u64])) -> Result<bool, Error> {
        // This comes first: if no word follows it, the guest was still halted then.
        let clock = self.steady_word(CLOCK_WORD).map_err(cannot("read the plugin's ring"))?;
        let mut news = [0; 2 * CHUNKS];
        let (news, is_running) = match self.plugin.read(&mut news) {
            Ok(count) => (&news[..count], count > 0),
            Err(error) => (&[][..], matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)),
        };
        for &byte in news {
            match byte {
                FILLED => self.finish_chunk(take)?,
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
        let is_drained = self.read_chunk(take).map_err(cannot("read the plugin's ring"))?;
        if let Some(clock @ 1..) = clock.filter(|_| is_drained && self.is_asleep) {
            take(&[word(CLOCK, clock)]);
        }
        Ok(is_running)
    }

    /// Has QEMU end as on SIGTERM. The plugin does it, since a process id may be another's outside QEMU's namespace.
    pub fn end_qemu(&mut self) {
        _ = self.plugin.write_all(&[QUIT]);
    }

    fn finish_chunk(&mut self, take: &mut dyn FnMut(&[u64])) -> Result<(), Error> {
        self.read_chunk(take).map_err(cannot("read the plugin's ring"))?;
        (self.chunks, self.next) = (self.chunks + 1, 1);
        if self.chunks.is_multiple_of(BATCH) {
            // A QEMU that has ended shows at the next read.
            _ = self.plugin.write_all(&[FREED]);
        }
        Ok(())
    }

    /// `None` if the read may have been torn by the plugin's write.
    fn steady_word(&self, place: usize) -> io::Result<Option<u64>> {
        let read = || {
            let mut bytes = [0; WORD_BYTES];
            self.file
                .as_file()
                .read_exact_at(&mut bytes, (place * WORD_BYTES) as u64)
                .map(|()| u64::from_ne_bytes(bytes))
        };
        let first = read()?;
        Ok((first == read()?).then_some(first))
    }

    /// Returns false if the guest is too busy. It will then soon have filled the chunk.
    fn read_chunk(&mut self, take: &mut dyn FnMut(&[u64])) -> io::Result<bool> {
        let start = self.chunks % CHUNKS * CHUNK_WORDS;
        let Some(end) = self.steady_word(start)? else { return Ok(false) };
        if let Some(words) = self.words.get_mut(self.next..end as usize).filter(|words| !words.is_empty()) {
            fence(Ordering::Acquire);
            let offset = ((start + self.next) * WORD_BYTES) as u64;
            self.file.as_file().read_exact_at(bytemuck::cast_slice_mut(words), offset)?;
            take(words);
            (self.next, self.is_asleep) = (end as usize, words.last().is_some_and(|&last| tag(last) == SLEEP));
        }
        Ok(true)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.plugin.as_fd()
    }
}
