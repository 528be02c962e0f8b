//! Lines of text to and from a console.

use crate::control::{Language, Message};
use crate::{Console, Error, wire};

/// A line being received or put together. What does not fit is dropped.
pub struct Line {
    bytes: [u8; 256],
    len: usize,
}

impl Line {
    /// A line with nothing in it.
    pub const EMPTY: Self = Self { bytes: [0; 256], len: 0 };

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    pub(super) fn text(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }

    /// Takes a received byte, and says whether it ends a line that is not empty.
    pub(super) fn receive(&mut self, byte: u8) -> bool {
        match byte {
            b'\r' | b'\n' => return !self.is_empty(),
            wire::ERASE_LINE => self.clear(),
            _ => self.push(byte),
        }
        false
    }

    fn push(&mut self, byte: u8) {
        if let Some(place) = self.bytes.get_mut(self.len) {
            *place = byte;
            self.len += 1;
        }
    }

    /// Appends `text`, with `?` for each byte that could steer a terminal.
    pub(super) fn add(&mut self, text: &[u8]) -> &mut Self {
        text.iter().for_each(|&byte| self.push(if matches!(byte, b' '..=b'~') { byte } else { b'?' }));
        self
    }

    pub(super) fn add_message(&mut self, message: Message) -> &mut Self {
        message.spell(&mut |byte| self.push(byte));
        self
    }

    /// Prints the line in one write, and empties it.
    pub(super) fn print(&mut self, console: &mut dyn Console) {
        let len = core::mem::take(&mut self.len).min(self.bytes.len() - 2);
        self.bytes[len..][..2].copy_from_slice(b"\r\n");
        console.write(&self.bytes[..len + 2]);
    }

    /// Starts the line that says why `kgmon` failed.
    pub(super) fn complain(&mut self) -> &mut Self {
        self.clear();
        self.add(b"kgmon: ")
    }

    /// Prints why `kgmon` failed, and returns its exit status.
    #[inline(never)]
    pub(super) fn fail(&mut self, console: &mut dyn Console, error: Error) -> u8 {
        self.complain().add_message(error.message(Language::KERNEL)).print(console);
        1
    }
}

/// Makes the host send its request again.
pub(super) fn report_damage(console: &mut dyn Console) {
    console.write(wire::DAMAGE_NOTICE.as_bytes());
    console.write(b"\r\n");
}
