//! The fields of a payload, which are LEB128 numbers.

use super::Frame;
use unsigned_varint::{decode, encode};

impl Frame {
    #[inline(never)]
    pub(super) fn put(&mut self, numbers: &[u64]) {
        for &number in numbers {
            self.push(encode::u64(number, &mut encode::u64_buffer()));
        }
    }
}

/// The part of a payload that is still to be read.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub(super) fn next<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.number()?.try_into().ok()
    }

    #[inline(never)]
    fn number(&mut self) -> Option<u64> {
        let (number, rest) = decode::u64(self.0).ok()?;
        self.0 = rest;
        Some(number)
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        self.next().map(|number: u64| number != 0)
    }
}

/// A queue of numbers, as many as fit in a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers {
    bytes: [u8; 96],
    start: u8,
    end: u8,
}

impl Default for Numbers {
    fn default() -> Self {
        Self { bytes: [0; 96], start: 0, end: 0 }
    }
}

impl Numbers {
    /// Appends all of `numbers`, or none if they do not fit.
    #[must_use]
    pub fn push(&mut self, numbers: &[u64]) -> bool {
        let mut longer = self.clone();
        let fits =
            numbers.iter().all(|&number| longer.append(encode::u64(number, &mut encode::u64_buffer())).is_some());
        if fits {
            *self = longer;
        }
        fits
    }

    /// Takes the first number.
    pub fn pop(&mut self) -> Option<u64> {
        let mut rest = Fields(self.bytes());
        let number = rest.number()?;
        self.start = self.end - rest.0.len() as u8;
        Some(number)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut numbers = Self::default();
        numbers.append(bytes).map(|()| numbers)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start.into()..self.end.into()]
    }

    fn append(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes[self.end.into()..].get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.end += bytes.len() as u8;
        Some(())
    }
}
