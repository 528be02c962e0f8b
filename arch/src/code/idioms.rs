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
            _ if code.starts_with(Shape::Nop.idle_code()) => return false,
            Some((length, Flow::Onward)) => code = &code[length..],
            other => return matches!(other, Some((_, Flow::Return))),
        }
    }
}

/// Whether `code` only stands for an indirect jump. It is a retpoline, or what a kernel patches one to.
pub(crate) fn is_indirect_thunk(code: &[u8]) -> bool {
    match *code {
        // A call of a `mov [rsp], register` close by.
        [0xe8, skipped, 0, 0, 0, ref rest @ ..] => {
            matches!(rest.get(skipped.into()..), Some([0x48 | 0x4c, 0x89, operand, 0x24, ..]) if operand & 0xc7 == 4)
        }
        // `endbr64` or `lfence`.
        [0xf3, 0x0f, 0x1e, 0xfa, ref rest @ ..] | [0x0f, 0xae, 0xe8, ref rest @ ..] => is_indirect_thunk(rest),
        [0xff, 0xe0..=0xe7, ..] | [0x41, 0xff, 0xe0..=0xe7, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRAP: [u8; 12] = [0xe8, 7, 0, 0, 0, 0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9];

    #[test]
    fn a_retpoline_is_an_indirect_jump_and_a_return_thunk_is_not() {
        assert!(is_indirect_thunk(&[&TRAP[..], &[0x4c, 0x89, 0x1c, 0x24, 0xc3]].concat()));
        assert!(is_indirect_thunk(&[0x0f, 0xae, 0xe8, 0x41, 0xff, 0xe3]));
        assert!(!is_indirect_thunk(&[&TRAP[..], &[0x48, 0x8d, 0x64, 0x24, 8, 0xc3]].concat()));
        assert!(!is_indirect_thunk(&TRAP));
    }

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
