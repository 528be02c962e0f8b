//! Brings a dump over the line, and asks again for just the pieces that did not arrive whole.

use super::channel::{Channel, Heard};
use super::note;
use super::session::LostHold;
use crate::files::companion::MAX_DUMP_BYTES;
use anyhow::{Result, bail, ensure};
use guprof::wire::{Ask, Numbers, PIECE_BYTES, PIECE_DIGITS, Piece, Reply, Summary};
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

/// The most pieces in one request: 1.8 s at 115200 baud. No more are sent in vain once a host has gone.
const WINDOW: usize = 256;
/// A line is too bad once each piece has been asked for this often, on average.
const MOST_TRIES: usize = 12;
const WORTH_TELLING: Duration = Duration::from_secs(10);

/// Takes the dump of a profiler that is held.
pub(crate) fn fetch(channel: &mut Channel<'_>) -> Result<Vec<u8>> {
    let Reply::Summary(summary) = channel.ask(Ask::Measure)? else { bail!(LostHold) };
    ensure!(
        summary.len <= MAX_DUMP_BYTES as u64,
        "the dump has {} bytes, over the limit of 256 MiB; use a smaller trace ring",
        summary.len
    );
    announce(summary, channel);
    // A piece with a right checksum and wrong bytes is rare enough not to come twice.
    for _ in 0..2 {
        let dump = Transfer::new(summary)?.complete(channel)?;
        if summary.matches(&dump) {
            return Ok(dump);
        }
    }
    bail!(
        "the dump does not match its checksum, though each piece does; is something overwriting the profiler's memory?"
    )
}

/// Says what is ahead, also where no progress bar is drawn. A socket may lead to a real line too.
fn announce(summary: Summary, channel: &Channel<'_>) {
    // A piece has two characters before it and two after, and each takes ten bits.
    let bits = summary.pieces() * (PIECE_DIGITS as u64 + 4) * 10;
    let Some(baud) = channel.baud else { return };
    let time = Duration::from_secs(bits.div_ceil(baud.into()));
    if channel.is_tty() || time > WORTH_TELLING {
        let (size, time) = (DecimalBytes(summary.len), HumanDuration(time));
        note(format_args!("the dump has {size}, which takes about {time} at {baud} baud"));
    }
}

struct Transfer {
    len: usize,
    pieces: Vec<[u8; PIECE_BYTES]>,
    arrived: Vec<bool>,
    missing: usize,
    /// When the kernel last brought the dump any nearer.
    advanced: Instant,
    bar: ProgressBar,
}

impl Transfer {
    fn new(summary: Summary) -> Result<Self> {
        let count = summary.pieces() as usize;
        let style = ProgressStyle::with_template("kgmon: dumping [{bar:30}] {bytes}/{total_bytes}, {eta} left")?;
        Ok(Self {
            len: summary.len as usize,
            pieces: vec![[0; _]; count],
            arrived: vec![false; count],
            missing: count,
            advanced: Instant::now(),
            bar: ProgressBar::new(summary.len)
                .with_style(style.progress_chars("=> "))
                .with_finish(ProgressFinish::AndClear),
        })
    }

    /// Goes through the dump from start to end, as the kernel must, until nothing is missing.
    fn complete(mut self, channel: &mut Channel<'_>) -> Result<Vec<u8>> {
        let (mut from, mut sent) = (0, 0);
        while self.missing > 0 {
            let (runs, end) = self.runs(from);
            if end == from {
                from = 0;
                continue;
            }
            let wanted = |transfer: &Self, end| transfer.arrived[from..end].iter().filter(|&&here| !here).count();
            let asked = wanted(&self, end);
            channel.send(Ask::Fetch(runs))?;
            let reached = self.receive(channel, end)?.clamp(from, end);
            sent += asked - (wanted(&self, end) - wanted(&self, reached));
            from = reached;

            let whole = self.pieces.len() - self.missing;
            ensure!(
                sent < MOST_TRIES * whole + 4 * WINDOW,
                "the line is too noisy: only {whole} of {sent} pieces of the dump came whole; check the cable or try \
                 a lower baud rate. The profile is still in the kernel"
            );
            if self.advanced.elapsed() > channel.limits.answer {
                return Err(channel.no_answer().context("the dump stopped short"));
            }
        }
        let mut dump = self.pieces.into_flattened();
        dump.truncate(self.len);
        Ok(dump)
    }

    /// As many of the missing pieces from `from` on as fit in a request, and where the last of them ends.
    fn runs(&self, from: usize) -> (Numbers, usize) {
        let (mut runs, mut end, mut room) = (Numbers::default(), from, WINDOW);
        while let Some(gap) = self.arrived[end..].iter().position(|&here| !here).filter(|_| room > 0) {
            let count = self.arrived[end + gap..].iter().take(room).take_while(|&&here| !here).count();
            let passed_over = if room == WINDOW { end + gap } else { gap };
            if !runs.push(&[passed_over as u64, count as u64]) {
                break;
            }
            (end, room) = (end + gap + count, room - count);
        }
        (runs, end)
    }

    /// Takes the answer to a request for pieces up to `end`, and returns how far the kernel has surely got.
    fn receive(&mut self, channel: &mut Channel<'_>, end: usize) -> Result<usize> {
        let mut reached = 0;
        while self.advanced.elapsed() <= channel.limits.answer {
            match channel.listen()? {
                Some(Heard::Piece(piece)) => {
                    reached = piece.number as usize + 1;
                    self.take(&piece);
                }
                Some(Heard::Reply(Reply::Working)) => self.advanced = Instant::now(),
                Some(Heard::Reply(Reply::Done)) => return Ok(end),
                Some(Heard::Reply(Reply::Refused(reason))) => bail!(reason),
                Some(Heard::Reply(_)) => bail!(LostHold),
                Some(Heard::Garbled) | None => break,
            }
        }
        Ok(reached)
    }

    fn take(&mut self, piece: &Piece) {
        if let Some(arrived @ false) = self.arrived.get_mut(piece.number as usize) {
            (*arrived, self.pieces[piece.number as usize]) = (true, piece.bytes);
            (self.missing, self.advanced) = (self.missing - 1, Instant::now());
            self.bar.inc(PIECE_BYTES as u64);
        }
    }
}
