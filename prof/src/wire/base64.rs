//! Unpadded base64, in place. A crate's would be compiled with sleds, and in a debug build take too much stack.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// How many digits stand for so many bytes.
pub(super) const fn digits(bytes: usize) -> usize {
    (4 * bytes).div_ceil(3)
}

/// Replaces the first `len` bytes of `buffer` with their digits. It works backwards, so nothing unread is overwritten.
pub(super) fn encode(buffer: &mut [u8], len: usize) {
    for place in (0..digits(len)).rev() {
        let (at, shift) = (6 * place / 8, 6 * place % 8);
        let second = if at + 1 < len { buffer[at + 1] } else { 0 };
        buffer[place] = DIGITS[usize::from(u16::from_be_bytes([buffer[at], second]) << shift >> 10)];
    }
}

pub(super) fn value(digit: u8) -> Option<u8> {
    match digit {
        b'A'..=b'Z' => Some(digit - b'A'),
        b'a'..=b'z' => Some(digit - b'a' + 26),
        b'0'..=b'9' => Some(digit - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    }
}

/// Returns how many bytes it wrote, or `None` if they do not fit or `encode` would never give this text.
pub(super) fn decode(text: &[u8], bytes: &mut [u8]) -> Option<usize> {
    let (mut len, mut bits, mut count) = (0, 0u16, 0);
    for &digit in text {
        (bits, count) = (bits << 6 | u16::from(value(digit)?), count + 6);
        if count >= 8 {
            count -= 8;
            *bytes.get_mut(len)? = (bits >> count) as u8;
            (len, bits) = (len + 1, bits & ((1 << count) - 1));
        }
    }
    (bits == 0 && count < 6).then_some(len)
}

#[cfg(test)]
mod tests {
    use ::base64::Engine;
    use ::base64::engine::general_purpose::STANDARD_NO_PAD as PEER;
    use alloc::vec::Vec;

    #[test]
    fn bytes_of_every_length_are_encoded_as_the_base64_crate_does() {
        for len in 0..=256 {
            let bytes: Vec<u8> = (0..len).map(|at| (at * 167 + len) as u8).collect();
            let mut text = bytes.clone();
            text.resize(super::digits(len), 0xff);
            super::encode(&mut text, len);
            assert_eq!(text, PEER.encode(&bytes).as_bytes());
        }
    }

    #[test]
    fn any_ending_is_decoded_or_refused_as_the_base64_crate_does() {
        for (start, last) in ["", "z", "9+", "/Qa", "Zm9v", "Zm9vY"].iter().flat_map(|s| (0..=255).map(move |b| (s, b)))
        {
            let (text, mut bytes) = ([start.as_bytes(), &[last]].concat(), [0; 8]);
            let decoded = super::decode(&text, &mut bytes).map(|len| bytes[..len].to_vec());
            assert_eq!(decoded, PEER.decode(&text).ok());
        }
    }
}
