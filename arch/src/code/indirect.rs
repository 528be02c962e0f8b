//! Where an indirect jump will go, and the retpolines that stand for one.

/// The general registers, by their numbers in an instruction.
pub(crate) type Registers = [u64; 16];

/// How an indirect jump finds its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Indirect {
    /// The target, or its address if it is `in_memory`.
    pub(crate) value: u64,
    pub(crate) in_memory: bool,
    /// How many run before the target does.
    pub(crate) instructions: i32,
}

/// rbx and r12 to r15. They hold the caller's values at a tail call, so the gate does not save them.
const UNKNOWN: u16 = 0xf008;

/// Reads the indirect jump or the retpoline that starts `code`, at the address `at`.
pub(crate) fn indirect(code: &[u8], at: u64, registers: &Registers) -> Option<Indirect> {
    let register = |number: u8| (UNKNOWN >> (number & 15) & 1 == 0).then(|| registers[usize::from(number & 15)]);
    let (mut rest, mut rex, mut instructions) = (code, 0, 1);
    let (operand, after) = loop {
        rest = match *rest {
            // A retpoline calls a `mov [rsp], register` close by, and returns.
            [0xe8, skipped, 0, 0, 0, ref trap @ ..] => {
                let [rex @ (0x48 | 0x4c), 0x89, operand, 0x24, ..] = *trap.get(skipped.into()..)? else { return None };
                let value = register((rex & 4) << 1 | operand >> 3 & 7).filter(|_| operand & 0xc7 == 4)?;
                return Some(Indirect { value, in_memory: false, instructions: instructions + 2 });
            }
            // `endbr64` or `lfence`.
            [0xf3, 0x0f, 0x1e, 0xfa, ref rest @ ..] | [0x0f, 0xae, 0xe8, ref rest @ ..] => {
                instructions += 1;
                rest
            }
            [prefix @ (0x3e | 0x40..=0x4f), ref rest @ ..] => {
                rex = if prefix == 0x3e { 0 } else { prefix };
                rest
            }
            [0xff, operand, ref after @ ..] if operand >> 3 & 7 == 4 => break (operand, after),
            _ => return None,
        };
    };

    let (mode, mut base, mut after, mut value) = (operand >> 6, operand & 7, after, 0u64);
    let has_index = mode != 3 && base == 4;
    if has_index {
        let (&scaled, rest) = after.split_first()?;
        let index = (rex & 2) << 2 | scaled >> 3 & 7;
        (base, after, value) = (scaled & 7, rest, if index == 4 { 0 } else { register(index)? << (scaled >> 6) });
    }
    let (displacement, base) = match (mode, base) {
        (0, 5) if has_index => (long(after)?, 0),
        (0, 5) => (long(after)?, at + (code.len() - after.len() + 4) as u64),
        _ => {
            let displacement = match mode {
                1 => (*after.first()? as i8).into(),
                2 => long(after)?,
                _ => 0,
            };
            (displacement, register((rex & 1) << 3 | base)?)
        }
    };
    Some(Indirect {
        value: value.wrapping_add(base).wrapping_add_signed(displacement),
        in_memory: mode != 3,
        instructions,
    })
}

fn long(bytes: &[u8]) -> Option<i64> {
    Some(i32::from_le_bytes(*bytes.first_chunk()?).into())
}

#[cfg(test)]
mod tests {
    const TRAP: [u8; 12] = [0xe8, 7, 0, 0, 0, 0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9];

    /// At the address 0x5000, where register n holds 0x100 * (n + 1).
    fn read(code: &[u8]) -> Option<(u64, bool, i32)> {
        let found = super::indirect(code, 0x5000, &core::array::from_fn(|number| 0x100 * (number as u64 + 1)))?;
        Some((found.value, found.in_memory, found.instructions))
    }

    #[test]
    fn each_form_of_operand_is_evaluated() {
        assert_eq!(read(&[0xff, 0xe0]), Some((0x100, false, 1)), "rax");
        assert_eq!(read(&[0x3e, 0x41, 0xff, 0xe3]), Some((0xc00, false, 1)), "notrack r11");
        assert_eq!(read(&[0xff, 0x66, 0xf8]), Some((0x6f8, true, 1)), "[rsi - 8]");
        assert_eq!(read(&[0x41, 0xff, 0xa0, 0, 1, 0, 0]), Some((0xa00, true, 1)), "[r8 + 0x100]");
        assert_eq!(read(&[0xff, 0x25, 0x10, 0, 0, 0]), Some((0x5016, true, 1)), "[rip + 0x10]");
        assert_eq!(
            read(&[0xff, 0x24, 0xc5, 0, 0, 0, 0x80]),
            Some((0xffff_ffff_8000_0800, true, 1)),
            "[table + 8 * rax]"
        );
        assert_eq!(read(&[0x42, 0xff, 0x24, 0xc1]), Some((0x200 + 8 * 0x900, true, 1)), "[rcx + 8 * r8]");
        assert_eq!(read(&[0xff, 0x64, 0x24, 8]), Some((0x508, true, 1)), "[rsp + 8]");
    }

    #[test]
    fn a_segment_an_unsaved_register_a_call_and_a_cut_jump_are_refused() {
        for code in [&[0x65, 0xff, 0x20][..], &[0xff, 0x23], &[0x41, 0xff, 0xe4], &[0xff, 0xd0], &[0xff, 0x25, 0]] {
            assert_eq!(read(code), None, "{code:x?}");
        }
    }

    #[test]
    fn a_retpoline_is_an_indirect_jump_and_a_return_thunk_is_not() {
        assert_eq!(read(&[&TRAP[..], &[0x4c, 0x89, 0x1c, 0x24, 0xc3]].concat()), Some((0xc00, false, 3)));
        assert_eq!(read(&[0x0f, 0xae, 0xe8, 0xff, 0xe1]), Some((0x200, false, 2)));
        assert_eq!(read(&[&TRAP[..], &[0x48, 0x8d, 0x64, 0x24, 8, 0xc3]].concat()), None);
    }
}
