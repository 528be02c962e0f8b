//! A dump travels in numbered pieces, so that a damaged one can be sent again, and a summary checks the whole.

use super::fields::Fields;
use super::frame::{HEAD, line_bytes, seal};
use super::{Frame, Kind};
use crate::{Console, Error};
use core::cell::Cell;
use crc::{CRC_64_XZ, Crc, Digest};

/// The bytes of a dump in one piece, which then fills a line of 78 columns.
pub const PIECE_BYTES: usize = 50;

/// The base64 digits in a piece's frame: its number in 3 bytes, its bytes, and the checksum.
pub const PIECE_DIGITS: usize = (3 + PIECE_BYTES + 4) / 3 * 4;

/// It has another polynomial than the frames' checksum, so that it catches what fools that one.
static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_XZ);

/// A part of a dump. The last is filled up with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Its place, from 0. Only 24 bits travel.
    pub number: u32,
    /// Its bytes.
    pub bytes: [u8; PIECE_BYTES],
}

impl Piece {
    /// Prints its frame. That happens deep in the stack, so it takes no more room than the line.
    #[inline(never)]
    pub fn send(&self, console: &mut dyn Console) {
        let mut line = [0; line_bytes(3 + PIECE_BYTES)];
        line[HEAD..][..3].copy_from_slice(&self.number.to_le_bytes()[..3]);
        line[HEAD + 3..][..PIECE_BYTES].copy_from_slice(&self.bytes);
        console.write(seal(Kind::Piece, &mut line, 3 + PIECE_BYTES));
    }

    /// The piece in `frame`, if it holds one.
    pub fn from_frame(frame: &Frame) -> Option<Self> {
        let (&[low, middle, high], bytes) = frame.payload(Kind::Piece)?.split_first_chunk()?;
        Some(Self { number: u32::from_le_bytes([low, middle, high, 0]), bytes: bytes.try_into().ok()? })
    }

    /// Cuts what `write` writes into pieces, and hands each to `take` with the number of its bytes that count.
    #[inline(always)]
    pub fn cut(
        write: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), Error>,
        mut take: impl FnMut(&Self, usize),
    ) -> Result<(), Error> {
        let mut piece = Self { number: 0, bytes: [0; PIECE_BYTES] };
        let (len, counting) = (Cell::new(0), Cell::new(PIECE_BYTES));
        // With one call, `take` is inlined here and needs no frame of its own.
        let put: &mut dyn FnMut(&[u8]) = &mut |bytes| {
            for &byte in bytes {
                piece.bytes[len.replace(len.get() + 1)] = byte;
                if len.get() == PIECE_BYTES {
                    take(&piece, counting.get());
                    piece.number = piece.number.wrapping_add(1);
                    len.set(0);
                }
            }
        };
        write(put)?;
        counting.set(len.get());
        while len.get() > 0 {
            put(&[0]);
        }
        Ok(())
    }
}

/// The length and checksum of a whole dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Its length in bytes.
    pub len: u64,
    /// Its CRC-64.
    pub sum: u64,
}

/// A [`Summary`] in the making.
pub(crate) struct Summing(u64, Digest<'static, u64>);

impl Summing {
    pub(crate) fn new() -> Self {
        Self(0, CRC.digest())
    }

    #[inline(never)]
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
        self.1.update(bytes);
    }

    pub(crate) fn finish(self) -> Summary {
        Summary { len: self.0, sum: self.1.finalize() }
    }
}

impl Summary {
    /// Sums what `write` writes.
    pub fn of<E>(write: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), E>) -> Result<Self, E> {
        let mut summing = Summing::new();
        write(&mut |bytes| summing.add(bytes))?;
        Ok(summing.finish())
    }

    /// Whether `dump` is the one summed.
    pub fn matches(&self, dump: &[u8]) -> bool {
        self.len == dump.len() as u64 && self.sum == CRC.checksum(dump)
    }

    /// The number of pieces in the dump.
    pub fn pieces(&self) -> u64 {
        self.len.div_ceil(PIECE_BYTES as u64)
    }

    /// Makes `frame` the one that ends a printed dump.
    pub fn fill<'a>(&self, frame: &'a mut Frame) -> &'a mut Frame {
        frame.begin(Kind::End);
        frame.put(&[self.len, self.sum]);
        frame
    }

    /// The summary in `frame`, if it ends a printed dump.
    pub fn from_frame(frame: &Frame) -> Option<Self> {
        let mut fields = Fields(frame.payload(Kind::End)?);
        Some(Self { len: fields.next()?, sum: fields.next()? })
    }
}
