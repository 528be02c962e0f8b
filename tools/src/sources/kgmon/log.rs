//! Takes dumps out of a terminal's saved output, whatever else was printed or added to it.

use super::note;
use anyhow::{Context, Result, bail, ensure};
use guprof::wire::{self, Failure, Frame, Kind, PIECE_BYTES, PIECE_DIGITS, Piece, Reply, Summary};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// The largest log that is read. The largest dump fills a tenth of it.
const MAX_LOG_BYTES: u64 = 4 << 30;
/// A longer line is read in parts.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How many lines of a message may stand between the two halves of a piece.
const INTRUDING_LINES: u32 = 16;

/// Reads dump `number` of the log at `path`, counted from 1, or else its last.
pub fn from_log(path: &Path, number: Option<u32>) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(path)?;
        ensure!(
            file.metadata()?.len() <= MAX_LOG_BYTES,
            "it is over the limit of 4 GiB; cut out the part with the dump"
        );
        let log = Log::read(file.take(MAX_LOG_BYTES))?;
        let dump = log.dump(number)?;
        if number.is_none() && log.dumps.len() > 1 {
            note(format_args!("took the last of {} dumps; --dump N takes another", log.dumps.len()));
        }
        Ok(dump)
    };
    read().with_context(|| format!("cannot take a dump from {}", path.display()))
}

/// The dumps in some output.
#[derive(Default)]
pub struct Log {
    dumps: Vec<Dump>,
    /// The first half of a piece that was broken, and the lines left in which to look for the second.
    broken: Option<(Vec<u8>, u32)>,
    /// Why the kernel had no dump to print.
    failure: Option<Failure>,
}

#[derive(Default)]
struct Dump {
    pieces: BTreeMap<u32, [u8; PIECE_BYTES]>,
    summary: Option<Summary>,
    /// No more pieces belong to it.
    is_closed: bool,
}

impl Log {
    /// Reads a whole log.
    pub fn read(input: impl Read) -> io::Result<Self> {
        let mut input = BufReader::new(encoding_rs_io::DecodeReaderBytes::new(input));
        let (mut log, mut line) = (Self::default(), Vec::new());
        while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            // What follows the last `@` of a part may be a frame that goes on in the next.
            let is_part = line.len() as u64 >= MAX_LINE_BYTES && !line.ends_with(b"\n");
            let open = line.iter().rev().take(4 * PIECE_DIGITS).position(|&byte| byte == b'@').filter(|_| is_part);
            let rest = line.split_off(line.len() - open.map_or(0, |back| back + 1));
            log.read_line(&line);
            line = rest;
        }
        log.read_line(&line);
        Ok(log)
    }

    pub(crate) fn read_line(&mut self, line: &[u8]) {
        for line in line.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty()) {
            let line = anstream::adapter::strip_bytes(line).into_vec();
            if line.windows(wire::DUMP_NOTICE.len()).any(|part| part == wire::DUMP_NOTICE.as_bytes()) {
                self.dumps.push(Dump::default());
            }
            let mut is_whole = false;
            for frame in wire::frames(&line) {
                self.take(&frame);
                is_whole = true;
            }
            if !is_whole {
                self.mend(&line);
            }
        }
    }

    /// Joins the halves of a piece that a message, or the terminal's right edge, has cut in two.
    fn mend(&mut self, line: &[u8]) {
        const LEN: usize = 2 + PIECE_DIGITS;
        if let Some(at) = line.iter().position(|&byte| byte == b'@')
            && (self.broken.is_none() || line[at..].starts_with(b"@D"))
        {
            self.broken = Some((line[at..].iter().take(LEN).copied().collect(), INTRUDING_LINES));
        }
        let Some((head, lines_left)) = self.broken.take() else { return };
        let line = line.trim_ascii_end();
        let digits = line.iter().rev().take(LEN - 1).take_while(|byte| wire::is_digit(byte)).count();
        let joined = (LEN.saturating_sub(head.len()).max(1)..=digits).find_map(|tail| {
            let text = [&head[..LEN - tail], &line[line.len() - tail..]].concat();
            Frame::from_digits(Kind::Piece, text.strip_prefix(b"@D")?)
        });
        match joined {
            Some(frame) => self.take(&frame),
            None => self.broken = lines_left.checked_sub(1).map(|left| (head, left)),
        }
    }

    fn take(&mut self, frame: &Frame) {
        self.failure = Failure::from_frame(frame).filter(|failure| failure.code != 0).or(self.failure);
        let last = self.dumps.last_mut();
        if let Some(Piece { number, bytes }) = Piece::from_frame(frame) {
            match last.filter(|dump| !dump.is_closed && dump.pieces.get(&number).is_none_or(|seen| *seen == bytes)) {
                Some(dump) => _ = dump.pieces.insert(number, bytes),
                None => self.dumps.push(Dump { pieces: [(number, bytes)].into(), ..Dump::default() }),
            }
        } else if let summary @ Some(_) = Summary::from_frame(frame) {
            match last.filter(|dump| dump.summary.is_none() || dump.summary == summary) {
                Some(dump) => (dump.summary, dump.is_closed) = (summary, true),
                None => self.dumps.push(Dump { summary, is_closed: true, ..Dump::default() }),
            }
        } else if let Some((_, Reply::Summary(summary))) = Reply::from_frame(frame, |_| ())
            && last.is_none_or(|dump| dump.summary != Some(summary) || dump.is_closed)
        {
            // The host's kgmon is told the summary first, and the pieces follow in any order.
            self.dumps.push(Dump { summary: Some(summary), ..Dump::default() });
        }
    }

    /// Whether the last dump was printed to its end.
    pub(crate) fn ends_whole(&self) -> bool {
        self.dumps.last().is_some_and(|dump| dump.is_closed)
    }

    /// Dump `number`, counted from 1, or else the last. An earlier one never stands in for a damaged one.
    pub fn dump(&self, number: Option<u32>) -> Result<Vec<u8>> {
        let count = self.dumps.len();
        if let Some(failure) = self.failure.filter(|_| count == 0) {
            bail!("the kernel's profiler did not start: {failure}");
        }
        ensure!(count > 0, "it holds no dump; type `kgmon -p` at the kernel's prompt while the terminal is saving");
        if let Some(failure) = self.failure {
            note(format_args!("warning: the kernel's profiler once failed to start: {failure}"));
        }
        let number = number.map_or(count, |number| number as usize);
        let dump = number.checked_sub(1).and_then(|index| self.dumps.get(index));
        let dump = dump.with_context(|| format!("it has no dump {number}; --dump takes 1 to {count}"))?;
        let others = if count > 1 { ", or choose another with --dump N" } else { "" };
        self.assemble(dump).map_err(|fault| anyhow::anyhow!("dump {number} of {count} {fault}; print it again{others}"))
    }

    fn assemble(&self, dump: &Dump) -> Result<Vec<u8>> {
        let Some(summary) = dump.summary else { bail!("is cut short: its last line is missing") };
        // Two printings of the same data make up for each other's damage.
        let copies = self.dumps.iter().filter(|other| other.summary == dump.summary).chain([dump]);
        let mut pieces = BTreeMap::<&u32, &[u8; PIECE_BYTES]>::new();
        copies.for_each(|copy| {
            pieces.extend(copy.pieces.iter().filter(|(number, _)| u64::from(**number) < summary.pieces()))
        });
        let missing = summary.pieces() - pieces.len() as u64;
        ensure!(missing == 0, "is damaged: {missing} of its {} lines are changed or missing", summary.pieces());
        let bytes: Vec<u8> = pieces.into_values().flatten().copied().take(summary.len as usize).collect();
        ensure!(summary.matches(&bytes), "is damaged: its lines do not match its checksum");
        Ok(bytes)
    }
}
