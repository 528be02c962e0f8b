//! Words with a number in them. `core::fmt` would cost a kernel text and, where it is not optimised, much stack.

use core::fmt::{self, Write};

/// ASCII text, in which `{}` stands for the number: in hex after `0x`, and otherwise in decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Message {
    pub text: &'static str,
    pub number: u64,
}

impl Message {
    /// Hands each byte to `out`.
    pub fn spell(&self, out: &mut dyn FnMut(u8)) {
        let mut before = 0;
        for &byte in self.text.as_bytes() {
            match byte {
                b'{' => spell_number(self.number, if before == b'x' { 16 } else { 10 }, out),
                b'}' => {}
                _ => out(byte),
            }
            before = byte;
        }
    }
}

fn spell_number(number: u64, base: u64, out: &mut dyn FnMut(u8)) {
    let mut unit = 1;
    while number / unit >= base {
        unit *= base;
    }
    while unit > 0 {
        out(b"0123456789abcdef"[(number / unit % base) as usize % 16]);
        unit /= base;
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.spell(&mut |byte| result = result.and_then(|()| f.write_char(byte.into())));
        result
    }
}
