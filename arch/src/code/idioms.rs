//! Short pieces of code that change what a sled means.

use super::instruction::{Flow, decode};
use guprof::sleds::Shape;

/// How many instructions `code` holds.
pub(crate) fn count_instructions(mut code: &[u8]) -> u32 {
    let mut count = 0;
    while let Some((length, _)) = decode(code) {
        (code, count) = (&code[length..], count + 1);
    }
    count
}

/// Whether `code` runs straight into a `ret` with no nop sled before it, as a naked function does.
pub(crate) fn returns_unannounced(mut code: &[u8]) -> bool {
    loop {
        match decode(code) {
            _ if Shape::Nop.is_idle(code) => return false,
            Some((length, Flow::Onward)) => code = &code[length..],
            other => return matches!(other, Some((_, Flow::Return))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ret_that_is_sure_to_run_with_no_sled_is_unannounced() {
        assert!(returns_unannounced(&[0x53, 0x48, 0x89, 0xf4, 0x5b, 0xc3]));
        assert!(!returns_unannounced(&[0x31, 0xc0, 0x0f, 0x1f, 0x44, 0, 0, 0xc3]));
        assert!(
            !returns_unannounced(&[0xe8, 0, 1, 0, 0, 0xc3]),
            "after a call that never returns, it is not this one's"
        );
    }

    #[test]
    fn endbr64_and_padding_are_counted_as_instructions() {
        assert_eq!(count_instructions(&[0xf3, 0x0f, 0x1e, 0xfa, 0x0f, 0x1f, 0x40, 0, 0x66, 0x90]), 3);
    }
}
