//! The few instructions that a trap's stub runs outside its two sleds, where no general register may be lost.

/// What one of them does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StubStep {
    Onward,
    Jump,
    Call,
    Return,
    InterruptReturn,
}

/// The first three bytes of an instruction, under a mask; its length; and what it adds to the stack pointer.
struct Form(u32, u32, u8, i8, StubStep);

/// In place of a distance: the third byte says how far.
const BY_OPERAND: i8 = 1;

const fn plain(opcode: u8, mask: u8, bytes: u8, popped: i8) -> Form {
    Form(opcode as u32, mask as u32, bytes, popped, StubStep::Onward)
}

const fn long([a, b, c]: [u8; 3], [x, y, z]: [u8; 3], length: u8, popped: i8) -> Form {
    Form(u32::from_le_bytes([a, b, c, 0]), u32::from_le_bytes([x, y, z, 0]), length, popped, StubStep::Onward)
}

const fn ending(opcode: u8, mask: u8, step: StubStep) -> Form {
    Form(opcode as u32, mask as u32, 0, 0, step)
}

/// A table takes less of a kernel's text than a `match`. A prefix counts as an instruction, and no branch is taken.
#[rustfmt::skip]
static FORMS: [Form; 29] = [
    plain(0x50, 0xf8, 1, -8), plain(0x9c, 0xff, 1, -8), plain(0x6a, 0xff, 2, -8), plain(0x68, 0xff, 5, -8), // push
    plain(0x58, 0xf8, 1, 8), plain(0x9d, 0xff, 1, 8),                                                       // pop
    long([0x83, 0xc4, 0], [0xff, 0xff, 0], 3, BY_OPERAND), long([0x83, 0xec, 0], [0xff, 0xff, 0], 3, -BY_OPERAND),
    plain(0x40, 0xf6, 1, 0), plain(0x66, 0xff, 1, 0), plain(0xf3, 0xff, 1, 0),                              // prefixes
    plain(0x90, 0xff, 1, 0), plain(0xfa, 0xfe, 1, 0), plain(0xfc, 0xff, 1, 0),                   // nop, cli, sti, cld
    plain(0x70, 0xf0, 2, 0), long([0x0f, 0x80, 0], [0xff, 0xf0, 0], 6, 0),                                  // branches
    long([0x0f, 0x1f, 0x80], [0xff; 3], 7, 0),                                            // the nop with a stub's numbers
    long([0x0f, 0x01, 0xc0], [0xff, 0xff, 0xc0], 3, 0),                                                // swapgs, clac
    long([0x0f, 0xae, 0xe8], [0xff; 3], 3, 0), long([0x0f, 0x1e, 0xfa], [0xff; 3], 3, 0),           // lfence, endbr64
    long([0xf6, 0x44, 0x24], [0xff; 3], 5, 0), long([0xf7, 0x44, 0x24], [0xff; 3], 8, 0),   // test of the frame's cs
    long([0x80, 0x7c, 0x24], [0xff; 3], 5, 0), long([0x83, 0x7c, 0x24], [0xff; 3], 5, 0),                   // its cmp
    plain(0xbf, 0xff, 5, 0),                                                                       // a door's mov edi
    ending(0xe9, 0xfd, StubStep::Jump), ending(0xe8, 0xff, StubStep::Call),
    ending(0xc3, 0xff, StubStep::Return), ending(0xcf, 0xff, StubStep::InterruptReturn),
];

/// Reads the instruction that starts `code`: what it does, its length, and what it adds to the stack pointer. `None` for
/// any other, which might move the stack in a way of its own.
pub(crate) fn stub_step(code: &[u8]) -> Option<(StubStep, u8, i8)> {
    let start = u32::from_le_bytes(*code.first_chunk()?);
    let &Form(_, _, bytes, popped, step) = FORMS.iter().find(|form| start & form.1 == form.0)?;
    Some((step, bytes, if popped % 8 == 0 { popped } else { popped.wrapping_mul((start >> 16) as i8) }))
}

#[cfg(test)]
mod tests {
    use super::{StubStep, stub_step};

    /// How the code ends, and how far it has moved the stack by then.
    fn followed(code: &[u8]) -> (Option<StubStep>, i32) {
        let (code, mut at, mut sp) = ([code, &[0; 3]].concat(), 0, 0);
        loop {
            match stub_step(&code[at..]) {
                Some((StubStep::Onward, bytes, popped)) => (at, sp) = (at + usize::from(bytes), sp + i32::from(popped)),
                end => return (end.map(|end| end.0), sp),
            }
        }
    }

    #[test]
    fn a_stubs_pushes_and_pops_are_followed_to_its_sled_or_its_end() {
        let head = [0x6a, 0, 0x68, 0x80, 0, 0, 0, 0xf6, 0x44, 0x24, 24, 3, 0x74, 3, 0x0f, 0x01, 0xf8, 0x41, 0x57, 0xe8];
        assert_eq!(followed(&head), (Some(StubStep::Call), -24));
        let tail = [0x0f, 0x1f, 0x80, 0, 0, 0, 3, 0x41, 0x5f, 0x48, 0x83, 0xc4, 16, 0x48, 0xcf];
        assert_eq!(followed(&tail), (Some(StubStep::InterruptReturn), 24));
    }

    #[test]
    fn a_change_of_stacks_is_not_followed() {
        assert_eq!(followed(&[0x50, 0x48, 0x89, 0xc4, 0x48, 0xcf]).0, None);
        assert_eq!(followed(&[0xc9, 0x48, 0xcf]).0, None);
    }
}
