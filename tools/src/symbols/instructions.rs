//! A file's instructions, and where each may send control, read without running them.

use super::Executable;
use super::binary::{self, Binary};
use super::table::Mapping;
use guprof::dump::InstructionSet;
use iced_x86::{Decoder, Mnemonic, OpKind};
use object::{Architecture, File, Object, pe};
use std::ops::Range;

/// Where an instruction may send control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next one.
    Next,
    /// The same, and it does nothing, as in the padding before a function.
    Padding,
    /// To the function at this address.
    Call(u64),
    /// To this address, or to the next one.
    Branch(u64),
    /// Elsewhere, for good. Returns are such jumps too.
    Jump(Option<u64>),
}

/// One instruction.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    /// Its address.
    pub pc: u64,
    /// What it is made of.
    pub bytes: &'a [u8],
    /// Where it may send control.
    pub flow: Flow,
    /// Whether it is a [`Flow::Branch`], or one of Arm's returns and jumps through a register that has a condition.
    pub is_conditional: bool,
    /// Whether it counts as having run once for each repetition, as x86's `rep movs` does.
    pub repeats: bool,
}

impl Instruction<'_> {
    /// The address after it.
    pub fn end(&self) -> u64 {
        self.pc.saturating_add(self.bytes.len() as u64)
    }
}

/// The code of all images.
pub struct Texts<'a>(Vec<Option<Text<'a>>>);

/// A file's code.
pub(super) struct Text<'a> {
    pub set: InstructionSet,
    /// In order of address.
    sections: Vec<(u64, &'a [u8])>,
    mappings: &'a [(u64, Mapping)],
}

/// The instruction set of a file, if it is one that the observer follows.
pub(super) fn set_of(binary: &Binary) -> Option<InstructionSet> {
    let machine = match &binary.file {
        File::Pe32(file) => file.nt_headers().file_header.machine.get(object::LittleEndian),
        File::Pe64(file) => file.nt_headers().file_header.machine.get(object::LittleEndian),
        _ => 0,
    };
    Some(match (binary.file.architecture(), machine) {
        _ if !binary.file.is_little_endian() => return None,
        (Architecture::X86_64 | Architecture::X86_64_X32, _) => InstructionSet::X86_64,
        (Architecture::I386, 0) if is_long_mode(binary) => InstructionSet::X86_64,
        (Architecture::I386, _) => InstructionSet::I386,
        (Architecture::Aarch64, _) => InstructionSet::AArch64,
        (Architecture::Arm, _) | (_, pe::IMAGE_FILE_MACHINE_THUMB) => InstructionSet::Arm,
        (Architecture::Riscv64, _) | (_, pe::IMAGE_FILE_MACHINE_RISCV64) => InstructionSet::RiscV64,
        (Architecture::Riscv32, _) | (_, pe::IMAGE_FILE_MACHINE_RISCV32) => InstructionSet::RiscV32,
        _ => return None,
    })
}

/// Whether a file that says i386 holds x86-64 code, as one does that objcopy has converted for Multiboot.
///
/// Read as i386, the prefix of a 64-bit operand is `dec eax`, which no real code has before every fiftieth instruction.
fn is_long_mode(binary: &Binary) -> bool {
    const SAMPLE_BYTES: usize = 1 << 16;
    let (mut prefixes, mut all) = (0, 0);
    for (.., bytes) in binary.code() {
        for instruction in Decoder::new(32, &bytes[..bytes.len().min(SAMPLE_BYTES)], 0) {
            match bytes[instruction.ip() as usize..] {
                [0x48, 0x01 | 0x29 | 0x31 | 0x39 | 0x81 | 0x83 | 0x85 | 0x89 | 0x8b | 0x8d | 0xc7 | 0xff, ..] => {
                    prefixes += 1
                }
                [0 | 0x90 | 0xcc, ..] => {}
                _ => all += 1,
            }
        }
    }
    prefixes > 1 && prefixes * 50 > all
}

impl Executable {
    /// The code of all its images, or `None` if the main file has none, as a debug file.
    pub fn texts(&self) -> Option<Texts<'_>> {
        Some(Texts(self.images().map(Self::text).collect())).filter(|texts| texts.0[0].is_some())
    }

    /// `None` if it has no code, or the observer does not know its instruction set.
    pub(super) fn text(&self) -> Option<Text<'_>> {
        let binary = binary::parse(&self.image).ok()?;
        let mut sections: Vec<_> = binary.code().map(|(_, address, bytes)| (address, bytes)).collect();
        sections.retain(|(_, bytes)| !bytes.is_empty());
        sections.sort_by_key(|section| section.0);
        Some(Text { set: set_of(&binary).filter(|_| !sections.is_empty())?, sections, mappings: &self.mappings })
    }
}

impl<'a> Texts<'a> {
    fn text(&self, word: u64) -> Option<(&Text<'a>, u64)> {
        let address = super::images::address(word, self.0.len())?;
        Some((self.0[address.image as usize].as_ref()?, address.offset))
    }

    /// Whether a range is in a file's code, and does not begin with what is plainly data.
    pub fn is_code(&self, range: Range<u64>) -> bool {
        self.text(range.start).is_some_and(|(text, start)| {
            !text.instructions(start..start.saturating_add(1)).is_empty()
                && !text.is_string(start..start.saturating_add(range.end - range.start))
        })
    }

    /// The instructions that start in a range of one image, which must begin with one.
    pub fn instructions(&self, range: Range<u64>) -> Vec<Instruction<'a>> {
        let Some((text, start)) = self.text(range.start) else { return Vec::new() };
        let mut found = text.instructions(start..start.saturating_add(range.end.saturating_sub(range.start)));
        for Instruction { pc, flow, .. } in &mut found {
            *pc ^= start ^ range.start;
            if let Flow::Call(to) | Flow::Branch(to) | Flow::Jump(Some(to)) = flow {
                *to ^= start ^ range.start;
            }
        }
        found
    }
}

impl<'a> Text<'a> {
    fn section(&self, address: u64) -> Option<(u64, &'a [u8])> {
        self.sections[..self.sections.partition_point(|section| section.0 <= address)].last().copied()
    }

    /// Whether a range begins as text does: with five printable characters, of which some are small letters.
    pub fn is_string(&self, range: Range<u64>) -> bool {
        let (start, section) = self.section(range.start).unwrap_or_default();
        let first = section.get((range.start - start) as usize..).and_then(<[u8]>::first_chunk::<5>);
        let is_text = |bytes: &[u8; 5]| {
            bytes.iter().all(|byte| matches!(byte, b' '..=b'~'))
                && bytes.iter().filter(|it| it.is_ascii_lowercase()).count() > 2
        };
        range.end - range.start >= 5 && first.is_some_and(is_text)
    }

    /// The instructions that start in a range, which must begin with one. Data that is marked as such is passed over.
    pub fn instructions(&self, range: Range<u64>) -> Vec<Instruction<'a>> {
        let (start, section) = self.section(range.start).unwrap_or_default();
        let (mut found, mut pc) = (Vec::new(), range.start);
        while let Some(rest) = section.get((pc - start) as usize..).filter(|rest| pc < range.end && !rest.is_empty()) {
            let next = self.mappings.partition_point(|mapping| mapping.0 <= pc);
            let end = self.mappings.get(next).map_or(u64::MAX, |mapping| mapping.0).min(range.end);
            let mapping = self.mappings[..next].last().filter(|it| it.0 >= start).map_or(Mapping::Code, |it| it.1);
            if mapping != Mapping::Data {
                self.decode(pc..end, rest, mapping == Mapping::Thumb, &mut found);
            }
            pc = end;
        }
        found
    }

    fn decode(&self, range: Range<u64>, mut rest: &'a [u8], is_thumb: bool, found: &mut Vec<Instruction<'a>>) {
        let bits = if self.set == InstructionSet::I386 { 32 } else { 64 };
        let mut decoder = Decoder::with_ip(bits, rest, range.start, 0);
        // How many more instructions Thumb's `it` gives a condition to.
        let (mut pc, mut under_it) = (range.start, 0u32);
        while pc < range.end {
            let half =
                |index: usize| rest.get(2 * index..).and_then(<[u8]>::first_chunk).map(|it| u16::from_le_bytes(*it));
            let word =
                |index: usize| u32::from(half(index).unwrap_or(0)) | u32::from(half(index + 1).unwrap_or(0)) << 16;
            let (mut repeats, mut has_condition) = (false, false);
            let (len, flow) = match self.set {
                InstructionSet::X86_64 | InstructionSet::I386 => {
                    let it = decoder.decode();
                    repeats = (it.has_rep_prefix() || it.has_repne_prefix()) && it.op_count() == 2;
                    x86(&it)
                }
                InstructionSet::AArch64 => (4, aarch64(pc, word(0))),
                InstructionSet::Arm if is_thumb => {
                    let is_it = word(0) & 0xff00 == 0xbf00 && word(0) & 15 != 0;
                    has_condition = under_it > 0;
                    under_it = if is_it { 4 - word(0).trailing_zeros() } else { under_it.saturating_sub(1) };
                    thumb(pc, word(0))
                }
                InstructionSet::Arm => {
                    has_condition = word(0) >> 28 < 14;
                    (4, arm(pc, word(0)))
                }
                set => riscv(pc, word(0), word(2), set == InstructionSet::RiscV32),
            };
            let Some(bytes) = rest.split_off(..len.max(1)) else { return };
            let is_zero = bytes.iter().all(|&byte| byte == 0);
            let (flow, is_conditional) = match flow {
                _ if is_zero => (Flow::Padding, false),
                Flow::Jump(to) if has_condition => (to.map_or(Flow::Next, Flow::Branch), true),
                _ => (flow, matches!(flow, Flow::Branch(_))),
            };
            found.push(Instruction { pc, bytes, flow, is_conditional, repeats });
            pc = pc.saturating_add(bytes.len() as u64);
        }
    }
}

/// `pc` plus a field of so many bits, with its sign.
fn offset(pc: u64, field: u32, bits: u32) -> u64 {
    pc.wrapping_add_signed((((field << (32 - bits)) as i32) >> (32 - bits)).into())
}

fn x86(instruction: &iced_x86::Instruction) -> (usize, Flow) {
    use Mnemonic::*;
    let is_direct =
        matches!(instruction.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    let flow = match (instruction.mnemonic(), is_direct.then(|| instruction.near_branch_target())) {
        (Call, Some(target)) => Flow::Call(target),
        (Jmp, target) => Flow::Jump(target),
        (Ret | Retf | Iret | Iretd | Iretq | Sysret | Sysretq | Sysexit | Sysexitq | Ud2, _) => Flow::Jump(None),
        (Nop | Int3, _) => Flow::Padding,
        // What assemblers pad 32-bit code with.
        (Lea, _) if instruction.op0_register() == instruction.memory_base() => Flow::Padding,
        (Xbegin, _) | (_, None) => Flow::Next,
        (_, Some(target)) => Flow::Branch(target),
    };
    (instruction.len(), flow)
}

fn aarch64(pc: u64, word: u32) -> Flow {
    match word >> 24 {
        0x14..=0x17 => Flow::Jump(Some(offset(pc, word << 2, 28))),
        0x94..=0x97 => Flow::Call(offset(pc, word << 2, 28)),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(offset(pc, word >> 5 << 2, 21)),
        0x74 | 0x75 | 0xf4 | 0xf5 => Flow::Branch(offset(pc, word >> 5 << 2, 11)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(offset(pc, word >> 5 << 2, 16)),
        0xd6 | 0xd7 if word >> 21 & 1 == 0 => Flow::Jump(None),
        _ if word == 0xd503_201f => Flow::Padding,
        _ => Flow::Next,
    }
}

/// As if it had no condition.
fn arm(pc: u64, word: u32) -> Flow {
    let target = offset(pc.wrapping_add(8), word << 2, 26);
    let writes_pc = word & 0x0fff_fff0 == 0x012f_ff10
        || word & 0x0e10_8000 == 0x0810_8000
        || word & 0x0800_f000 == 0xf000 && word & 0x0d90_0000 != 0x0100_0000 && word & 0x0410_0000 != 0x0400_0000;
    match (word >> 28, word >> 24 & 15) {
        (15, 10 | 11) => Flow::Call(target.wrapping_add((word >> 23 & 2).into())),
        (_, 11) => Flow::Call(target),
        (_, 10) => Flow::Jump(Some(target)),
        _ if matches!(word, 0xe320_f000 | 0xe1a0_0000) => Flow::Padding,
        (..=14, _) if writes_pc => Flow::Jump(None),
        _ => Flow::Next,
    }
}

fn thumb(pc: u64, word: u32) -> (usize, Flow) {
    let (first, second, from) = (word & 0xffff, word >> 16, pc.wrapping_add(4));
    if first < 0xe800 {
        let flow = match first >> 8 {
            0xd0..=0xdd => Flow::Branch(offset(from, first << 1, 9)),
            0xe0..=0xe7 => Flow::Jump(Some(offset(from, first << 1, 12))),
            0xb1 | 0xb3 | 0xb9 | 0xbb => Flow::Branch(offset(from, first >> 3 & 0x40 | first >> 2 & 0x3e, 8)),
            _ if first >> 8 == 0xbd || first & 0xff80 == 0x4700 => Flow::Jump(None),
            _ if matches!(first, 0xbf00 | 0x46c0) => Flow::Padding,
            _ => Flow::Next,
        };
        return (2, flow);
    }
    let (sign, j1, j2, low) = (first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, (second & 0x7ff) << 1);
    let far =
        offset(from, sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | (first & 0x3ff) << 12 | low, 25);
    let flow = match (first >> 11, second & 0xd000) {
        (0x1e, 0xd000) => Flow::Call(far),
        (0x1e, 0xc000) => Flow::Call(far & !3),
        (0x1e, 0x9000) => Flow::Jump(Some(far)),
        (0x1e, 0x8000) if first >> 7 & 7 != 7 => {
            Flow::Branch(offset(from, sign << 20 | j2 << 19 | j1 << 18 | (first & 0x3f) << 12 | low, 21))
        }
        _ if first == 0xe8bd && second >> 15 == 1 || first & 0xff70 == 0xf850 && second >> 12 == 15 => Flow::Jump(None),
        _ => Flow::Next,
    };
    (4, flow)
}

/// `next` is the word after this one, which completes a far call.
fn riscv(pc: u64, word: u32, next: u32, is_32: bool) -> (usize, Flow) {
    // Gathers a field from its pieces: each has its lowest bit here, its length, and its lowest bit there.
    let field = |pieces: &[[u32; 3]]| pieces.iter().map(|&[at, len, to]| (word >> at & ((1 << len) - 1)) << to).sum();
    let jump = |link: u32, target| if link == 0 { Flow::Jump(Some(target)) } else { Flow::Call(target) };
    if word & 3 != 3 {
        let far = [[3, 3, 1], [11, 1, 4], [2, 1, 5], [7, 1, 6], [6, 1, 7], [9, 2, 8], [8, 1, 10], [12, 1, 11]];
        let near = [[3, 2, 1], [10, 2, 3], [2, 1, 5], [5, 2, 6], [12, 1, 8]];
        let flow = match word & 0xe003 {
            0xa001 => jump(0, offset(pc, field(&far), 12)),
            0x2001 if is_32 => jump(1, offset(pc, field(&far), 12)),
            0xc001 | 0xe001 => Flow::Branch(offset(pc, field(&near), 9)),
            _ if word & 0xf07f == 0x8002 => Flow::Jump(None),
            _ if word & 0xffff == 1 => Flow::Padding,
            _ => Flow::Next,
        };
        return (2, flow);
    }
    let target = word >> 7 & 31;
    let flow = match word & 0x7f {
        0x6f => jump(target, offset(pc, field(&[[21, 10, 1], [20, 1, 11], [12, 8, 12], [31, 1, 20]]), 21)),
        0x63 => Flow::Branch(offset(pc, field(&[[8, 4, 1], [25, 6, 5], [7, 1, 11], [31, 1, 12]]), 13)),
        0x17 if next & 0x7f == 0x67 && next >> 15 & 31 == target => {
            jump(next >> 7 & 31, offset(offset(pc, word & !0xfff, 32), next >> 20, 12))
        }
        0x67 if target == 0 => Flow::Jump(None),
        _ if matches!(word, 0x1020_0073 | 0x3020_0073) => Flow::Jump(None),
        _ if word == 0x13 => Flow::Padding,
        _ => Flow::Next,
    };
    (4, flow)
}
