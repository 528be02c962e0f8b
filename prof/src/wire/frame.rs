//! A frame is `@`, a letter for its kind, then base64 of its payload and a checksum of the letter and payload.

use super::base64;
use crate::Console;
use core::fmt::{self, Write};
use crc::{CRC_32_ISCSI, Crc};

const MAX_PAYLOAD: usize = 176;
const SUM_BYTES: usize = 4;
/// `@` and the letter.
pub(super) const HEAD: usize = 2;
const MAX_DIGITS: usize = base64::digits(MAX_PAYLOAD + SUM_BYTES);

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A [`super::Request`].
    Request = b'Q',
    /// A [`super::Reply`].
    Reply = b'R',
    /// A [`super::Piece`] of a dump.
    Piece = b'D',
    /// The [`super::Summary`] that ends a printed dump.
    End = b'E',
    /// A [`super::Failure`].
    Failure = b'F',
}

/// A payload of at most 176 bytes. Its `Display` is its text on the line.
///
/// A kernel's stack has room for few of these, so a frame is filled, sent and read where it lies.
#[derive(Clone, Debug)]
pub struct Frame {
    kind: Kind,
    len: u8,
    /// The payload starts at `HEAD`. The rest is room for turning it into a line.
    bytes: [u8; line_bytes(MAX_PAYLOAD)],
}

impl Frame {
    /// A frame that holds nothing yet.
    pub const EMPTY: Self = Self { kind: Kind::Request, len: 0, bytes: [0; line_bytes(MAX_PAYLOAD)] };

    /// Drops the payload, for one of this kind.
    pub(super) fn begin(&mut self, kind: Kind) {
        (self.kind, self.len) = (kind, 0);
    }

    /// Appends as much of `bytes` as fits.
    #[inline(never)]
    pub(super) fn push(&mut self, bytes: &[u8]) {
        for (place, &byte) in self.bytes[HEAD..][..MAX_PAYLOAD].iter_mut().skip(self.len.into()).zip(bytes) {
            *place = byte;
            self.len += 1;
        }
    }

    /// What it holds.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The payload, if the frame is of this kind.
    pub(super) fn payload(&self, kind: Kind) -> Option<&[u8]> {
        self.bytes[HEAD..].get(..self.len.into()).filter(|_| self.kind == kind)
    }

    /// Reads the base64 digits that follow a frame's letter. Damage gives `None`.
    pub fn from_digits(kind: Kind, digits: &[u8]) -> Option<Self> {
        let mut frame = Self::EMPTY;
        frame.decode(kind, digits).map(|()| frame)
    }

    #[inline(always)]
    fn decode(&mut self, kind: Kind, digits: &[u8]) -> Option<()> {
        let len = base64::decode(digits, &mut self.bytes[HEAD..][..MAX_PAYLOAD + SUM_BYTES])?.checked_sub(SUM_BYTES)?;
        (self.kind, self.len) = (kind, len as u8);
        (Some(&sum(kind, &mut self.bytes, len)) == self.bytes[HEAD + len..].first_chunk()).then_some(())
    }

    /// Becomes the first sound frame in `line`, whatever stands around it, and returns the rest of the line.
    #[inline(always)]
    pub fn find<'a>(&mut self, mut line: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            let (&first, rest) = line.split_first()?;
            line = rest;
            let kinds = [Kind::Piece, Kind::Request, Kind::Reply, Kind::End, Kind::Failure];
            let (b'@', [letter, text @ ..]) = (first, rest) else { continue };
            let Some(&kind) = kinds.iter().find(|&&kind| kind as u8 == *letter) else { continue };
            // A piece has a fixed length, so it survives a message that starts right after it.
            let most = if kind == Kind::Piece { super::PIECE_DIGITS } else { MAX_DIGITS + 1 };
            let (digits, rest) = text.split_at(text.iter().take(most).take_while(|byte| is_digit(byte)).count());
            if self.decode(kind, digits).is_some() {
                return Some(rest);
            }
        }
    }

    /// Prints the frame as a line, in one write, so that a console's lock keeps other output out of it.
    /// The frame is empty afterwards.
    #[inline(never)]
    pub fn send(&mut self, console: &mut dyn Console) {
        console.write(self.turn_into_line());
    }

    fn turn_into_line(&mut self) -> &[u8] {
        seal(self.kind, &mut self.bytes, core::mem::take(&mut self.len).into())
    }
}

/// How long the line is for a payload of this length.
pub(super) const fn line_bytes(payload: usize) -> usize {
    HEAD + base64::digits(payload + SUM_BYTES) + 2
}

/// Turns the `len` bytes of payload at `HEAD` in `bytes` into a line.
#[inline(never)]
pub(super) fn seal(kind: Kind, bytes: &mut [u8], len: usize) -> &[u8] {
    let (sum, line) = (sum(kind, bytes, len), &mut bytes[..line_bytes(len)]);
    line[HEAD + len..][..SUM_BYTES].copy_from_slice(&sum);
    base64::encode(&mut line[HEAD..], len + SUM_BYTES);
    line[0] = b'@';
    line[line_bytes(len) - 2..].copy_from_slice(b"\r\n");
    line
}

fn sum(kind: Kind, bytes: &mut [u8], len: usize) -> [u8; SUM_BYTES] {
    bytes[1] = kind as u8;
    CRC.checksum(&bytes[1..HEAD + len]).to_le_bytes()
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clone().turn_into_line().trim_ascii_end().iter().try_for_each(|&byte| f.write_char(byte.into()))
    }
}

/// Whether `byte` is one of base64's digits.
pub fn is_digit(byte: &u8) -> bool {
    base64::value(*byte).is_some()
}

/// The sound frames in a line, whatever stands around them.
pub fn frames(mut line: &[u8]) -> impl Iterator<Item = Frame> {
    core::iter::from_fn(move || {
        let mut frame = Frame::EMPTY;
        line = frame.find(line)?;
        Some(frame)
    })
}
