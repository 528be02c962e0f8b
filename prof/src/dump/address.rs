//! An address is an image and an offset, kept in one word.
//!
//! The main file's addresses stand as they are, and their top two bits are equal on every machine. Those of another
//! image are its file's own, with the image's number folded into the top 16 bits so that those two differ.

/// The most images that a profile can have, with the main file.
pub const MAX_IMAGES: u32 = 0x3fff;

const SHIFT: u32 = 48;
const MARK: u64 = 0x4000;
/// The number after the last image's is for words that are no address.
const KEYS: u32 = MAX_IMAGES;

/// A place in the code of one of a profile's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// The place of its [`super::Item::Image`]; 0 is the main file.
    pub image: u32,
    /// The address that the image's file gives it.
    pub offset: u64,
}

impl Address {
    /// Whether an image other than the main file can have code at this offset.
    pub const fn fits(offset: u64) -> bool {
        matches!(offset >> SHIFT, 0 | 0xffff)
    }

    /// The word that stands for it in a dump.
    pub const fn word(self) -> u64 {
        if self.image == 0 { self.offset } else { self.offset ^ (MARK | self.image as u64) << SHIFT }
    }

    /// What a word of an observed profile stands for; `None` if it is a [`key`].
    pub const fn of(word: u64) -> Option<Self> {
        let image = match word >> 62 {
            0b01 => (word >> SHIFT ^ MARK) as u32,
            0b10 => (!word >> SHIFT ^ MARK) as u32,
            _ => return Some(Self { image: 0, offset: word }),
        };
        if image == KEYS { None } else { Some(Self { image, offset: word ^ (MARK | image as u64) << SHIFT }) }
    }
}

/// The word for a [`super::Label`] or a [`super::Member`] of this number, which is no address of any image.
pub const fn key(number: u32) -> u64 {
    Address { image: KEYS, offset: number as u64 }.word()
}
