//! The length of an instruction, and where control goes after it.
//!
//! The decoders on crates.io need an allocator, or are several times the size of the profiler.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// On to the next instruction.
    Onward,
    /// Likewise, if the callee returns.
    Call,
    /// The last `width` bytes say how far from the instruction's end.
    Jump {
        width: usize,
        conditional: bool,
    },
    IndirectJump,
    Return,
    /// A trap, or the return from one.
    End,
}

/// Decodes the instruction at the start of `code`. `None` if it is cut short, or is none that a compiler emits.
pub(super) fn decode(code: &[u8]) -> Option<(usize, Flow)> {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = code.split_at_checked(code.iter().take_while(is_prefix).count())?;
    // `contains` would bring `memchr` into the kernel.
    let has = |sought| prefixes.iter().fold(false, |found, &prefix| found | (prefix == sought));
    let wide = matches!(prefixes, [.., 0x48..=0x4f]);
    let word = if has(0x66) && !wide { 2 } else { 4 };
    let operation = rest.get(1).map_or(0, |modrm| modrm >> 3 & 7);
    let (opcode_bytes, (has_operand, immediate)) = match *rest {
        [0x0f, 0x38, ..] => (3, escaped(2, 0)?),
        [0x0f, 0x3a, ..] => (3, escaped(3, 0)?),
        [0x0f, opcode, ..] => (2, escaped(1, opcode)?),
        [0xc5, _, opcode, ..] => (3, escaped(1, opcode)?),
        [0xc4, map, _, opcode, ..] => (4, escaped(map & 31, opcode)?),
        [0xa0..=0xa3, ..] => (1, (false, if has(0x67) { 4 } else { 8 })),
        [0xb8..=0xbf, ..] if wide => (1, (false, 8)),
        [opcode, ..] => (1, plain(opcode, operation, word)?),
        [] => return None,
    };
    let operand = if has_operand { operand_bytes(rest.get(opcode_bytes..)?)? } else { 0 };
    let flow = match *rest {
        [0x70..=0x7f | 0xe0..=0xe3, ..] | [0x0f, 0x80..=0x8f, ..] => Flow::Jump { width: immediate, conditional: true },
        [0xe9 | 0xeb, ..] => Flow::Jump { width: immediate, conditional: false },
        [0xff, ..] if operation == 4 => Flow::IndirectJump,
        [0xe8, ..] => Flow::Call,
        [0xff, ..] if operation == 2 => Flow::Call,
        [0xc2 | 0xc3, ..] => Flow::Return,
        [0xcc | 0xcf, ..] | [0x0f, 0x0b, ..] => Flow::End,
        _ => Flow::Onward,
    };
    let length = prefixes.len() + opcode_bytes + operand + immediate;
    (length <= code.len()).then_some((length, flow))
}

/// Whether a one-byte opcode has a ModRM byte, and the length of its immediate.
fn plain(opcode: u8, operation: u8, word: usize) -> Option<(bool, usize)> {
    Some(match opcode {
        0x00..=0x3f if opcode & 7 < 4 => (true, 0),
        0x00..=0x3f if opcode & 7 == 4 => (false, 1),
        0x00..=0x3f if opcode & 7 == 5 => (false, word),
        0x8f if operation != 0 => return None,
        0xf6 if operation < 2 => (true, 1),
        0xf7 if operation < 2 => (true, word),
        0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => (true, 0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, word),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe7 | 0xeb => (false, 1),
        0xc2 | 0xca => (false, 2),
        0xc8 => (false, 3),
        0xe8 | 0xe9 => (false, 4),
        0x68 | 0xa9 | 0xb8..=0xbf => (false, word),
        0x50..=0x5f | 0x6c..=0x6f | 0x90..=0x99 | 0x9b..=0x9f | 0xa4..=0xa7 | 0xaa..=0xaf => (false, 0),
        0xc3 | 0xc9 | 0xcb | 0xcc | 0xcf | 0xd7 | 0xec..=0xef | 0xf4 | 0xf5 | 0xf8..=0xfd => (false, 0),
        _ => return None,
    })
}

/// Likewise, for an opcode in the maps 0F (1), 0F 38 (2) and 0F 3A (3).
fn escaped(map: u8, opcode: u8) -> Option<(bool, usize)> {
    Some(match (map, opcode) {
        (1, 0x0f | 0x78) => return None,
        (1, 0x05..=0x0e) if opcode != 0x0d => (false, 0),
        (1, 0x30..=0x37 | 0x77 | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => (false, 0),
        (1, 0x80..=0x8f) => (false, 4),
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => (true, 1),
        (1 | 2, _) => (true, 0),
        _ => return None,
    })
}

/// The length of a ModRM byte with its SIB byte and displacement.
fn operand_bytes(operand: &[u8]) -> Option<usize> {
    let (mode, register) = (operand.first()? >> 6, operand.first()? & 7);
    let has_sib = mode != 3 && register == 4;
    let base = if has_sib { operand.get(1)? & 7 } else { register };
    let displacement = match (mode, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    Some(1 + usize::from(has_sib) + displacement)
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::{Flow, decode};
    use std::{process::Command, string::String, vec::Vec};

    #[test]
    fn it_agrees_with_objdump_on_this_program_and_the_c_library() {
        let libc = Command::new("cc").arg("-print-file-name=libc.so.6").output().unwrap().stdout;
        let mut objdump = Command::new("objdump");
        objdump.args(["-d", "-Mintel", "--insn-width=15"]).arg(std::env::current_exe().unwrap());
        let listing = objdump.arg(String::from_utf8(libc).unwrap().trim()).output().unwrap().stdout;
        let mut decoded = 0;
        for line in core::str::from_utf8(&listing).unwrap().lines() {
            let [_, bytes, text] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let bytes: Vec<_> = bytes.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
            // AVX-512 is refused, and objdump joins `fwait` to the instruction after it.
            if matches!(bytes[..], [0x62 | 0x9b, ..] | [0x67, 0x62, ..]) {
                continue;
            }
            let (length, flow) = decode(&[&bytes[..], &[0; 15]].concat()).expect(line);
            assert_eq!(length, bytes.len(), "{line}");
            assert_eq!(decode(&bytes[..length - 1]), None, "{line}");
            let jumps = text.split(' ').any(|word| word.starts_with('j') || word.starts_with("loop"));
            assert_eq!(matches!(flow, Flow::Jump { .. } | Flow::IndirectJump), jumps, "{line}");
            assert_eq!(
                flow == Flow::Call,
                text.split(' ').any(|word| word == "call") && !text.contains("FWORD"),
                "{line}"
            );
            decoded += 1;
        }
        assert!(decoded > 100_000);
    }
}
