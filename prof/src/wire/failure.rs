//! An error that a kernel reports by number, so that it need not carry the words.

use super::fields::Fields;
use super::{Frame, Kind};
use crate::Error;
use crate::control::Language;
use core::fmt;

/// Why a kernel's `init` or `start` failed. Its `Display` is the message that the kernel would have given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Failure {
    /// The error's code, plus 256 in a C kernel. Zero stands for no failure.
    pub code: u64,
    /// The number that the error holds.
    pub number: u64,
}

const IN_C: u64 = 256;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (code, number) = error.parts();
        Self { code: u64::from(code) + if Language::KERNEL == Language::C { IN_C } else { 0 }, number }
    }
}

impl Failure {
    /// Makes `frame` hold this.
    pub fn fill<'a>(&self, frame: &'a mut Frame) -> &'a mut Frame {
        frame.begin(Kind::Failure);
        frame.put(&[self.code, self.number]);
        frame
    }

    /// The failure in `frame`, if it holds one.
    pub fn from_frame(frame: &Frame) -> Option<Self> {
        let mut fields = Fields(frame.payload(Kind::Failure)?);
        Some(Self { code: fields.next()?, number: fields.next()? })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Error::from_parts(self.code as u8, self.number) {
            Some(error) => error.message(if self.code & IN_C == 0 { Language::Rust } else { Language::C }).fmt(f),
            None => write!(f, "error {} of a later release of guprof; use the tools of that release", self.code as u8),
        }
    }
}
