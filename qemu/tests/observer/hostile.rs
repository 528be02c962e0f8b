//! Plays any bytes as a guest and its user: blocks in any order, with any addresses, between starts and halts.
//! The fuzz target shares this file.

use guprof::control::{Options, TraceMode, Trigger};
use guprof::dump::InstructionSet;
use guprof::profile::Profile;
use guprof_qemu::isa::{Context, Entry};
use guprof_qemu::observer::{Code, Function, Image, Observer, Watched};
use guprof_qemu::stream::{self, Declaration, PAGE_BYTES, word};

const TEXT: u64 = 0x10_0000;
/// The text is made of cells of two instructions, which are also the blocks.
const CELLS: usize = 32;
const CELL_BYTES: u64 = 8;
/// The first two are the kernel's, and its code is noise at the others.
const BIASES: [u64; 4] = [0, 0x4000_0000, 0x7000_0000, u64::MAX - TEXT - 100];

/// Four bytes each: calls, jumps, branches, returns, a trap's return, a halt, masks, and changes of the stack.
fn instructions(set: InstructionSet) -> [u32; 16] {
    match set {
        InstructionSet::X86_64 => [
            0x9066_6666,
            0x0008_e866,
            0xffd8_e866,
            0xd0ff_6666,
            0xe0ff_6666,
            0x10eb_6666,
            0xf074_6666,
            0xc366_6666,
            0xc3f3_6666,
            0xcf48_6666,
            0xf466_6666,
            0xfa66_6666,
            0xfb66_6666,
            0x9d66_6666,
            0x5066_6666,
            0xc489_4866,
        ],
        InstructionSet::AArch64 => [
            0xd503_201f,
            0x9400_0003,
            0x97ff_fff7,
            0xd63f_0000,
            0xd61f_0000,
            0x1400_0005,
            0x54ff_ffa0,
            0xd65f_03c0,
            0xd65f_03c0,
            0xd69f_03e0,
            0xd503_207f,
            0xd503_42df,
            0xd503_42ff,
            0xd51b_4220,
            0xaa00_03fe,
            0x9100_001f,
        ],
        _ => [
            0x0000_0013,
            0x00c0_00ef,
            0xfddf_f0ef,
            0x0005_00e7,
            0x0005_0067,
            0x0140_006f,
            0xfe00_0ae3,
            0x0000_8067,
            0x0000_8067,
            0x3020_0073,
            0x1050_0073,
            0x3004_7073,
            0x3004_6073,
            0x3005_1073,
            0x0005_0093,
            0x0005_0113,
        ],
    }
}

/// Panics if the observer does, or makes a profile that is not sound.
pub fn play(input: &[u8]) {
    let Some(([setup, cells @ ..], moves)) = input.split_first_chunk::<{ 1 + CELLS }>() else { return };
    let set = [InstructionSet::X86_64, InstructionSet::AArch64, InstructionSet::RiscV64][usize::from(setup % 3)];
    let table = instructions(set);
    // Most cells begin with something that does not end a block.
    let pair = |&cell: &u8| {
        [table[usize::from(cell >> 4).max(9) % 9 + if cell >> 4 > 9 { 9 } else { 0 }], table[usize::from(cell & 15)]]
    };
    let bytes: Vec<_> = cells.iter().flat_map(pair).flat_map(u32::to_le_bytes).collect();
    let function = |index: u64| {
        let name = if index == 3 { "__x86_indirect_thunk" } else { "f" };
        // One starts in the middle of a cell, and there is a gap after another.
        let start = TEXT + 32 * index - if index == 5 { 4 } else { 0 };
        Function { start, end: start + if index == 6 { 16 } else { 32 }, name: name.into() }
    };
    let code = vec![Code { address: TEXT, load_address: TEXT + BIASES[1], bytes: bytes.clone() }];
    let kernel = Image {
        instruction_set: set,
        entry: TEXT,
        code,
        functions: (0..8).map(function).collect(),
        ..Image::default()
    };
    let mut observer = Observer::with_room(kernel.clone(), if setup & 4 == 0 { 1 << 16 } else { 40 });
    // The third place has a program, whose text is the kernel's turned round.
    let turned: Vec<_> = bytes.iter().cycle().skip(7 * CELL_BYTES as usize).take(bytes.len()).copied().collect();
    let mut program = kernel;
    program.code[0].bytes.clone_from(&turned);
    if setup & 16 != 0 {
        observer.offer(program.clone(), Box::new(move || Some(program.clone())));
    }
    observer.watch(Watched::Function(TEXT + 64)).unwrap();
    for (slot, text) in [&bytes, &turned].into_iter().enumerate() {
        let mut page = text.clone();
        page.resize(PAGE_BYTES, 0);
        let words = page.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        observer.feed(&Vec::from_iter([word(stream::PAGE, slot as u64)].into_iter().chain(words))).unwrap();
    }
    let mut options = Options::high_resolution();
    options.trace = (setup & 8 != 0).then_some(TraceMode::KeepLatest);
    options.trigger = options.trace.map(|_| Trigger { function: TEXT + 32, nanoseconds: 50 });
    observer.start(options).unwrap();

    for number in 0..4 * CELLS {
        let (cell, place) = (number % CELLS, number / CELLS);
        let offset = CELL_BYTES * cell as u64;
        let (pc, context) =
            ((TEXT + offset).wrapping_add(BIASES[place]), Context { privilege: [1, 1, 0, setup >> 6][place], mode: 8 });
        let mut block =
            Declaration { pc, context, slot: place as u16 / 2, offset: offset as u16, ..Default::default() };
        let from = if place < 2 { cell } else { (cell + 7) % CELLS };
        bytes[from * CELL_BYTES as usize..].chunks(4).take(2).for_each(|instruction| block.push(instruction));
        observer.feed(&block.words(number as u32)).unwrap();
    }
    let (mut words, mut last) = (Vec::new(), 0);
    for (index, &[kind, value]) in moves.as_chunks().0.iter().enumerate() {
        let number = u64::from(value);
        let sp = [0x9000, 0x9400, 0x5_0000, u64::MAX - 64][usize::from(value >> 6)].wrapping_add(8 * (number & 15));
        match kind {
            0..150 => {
                // The first four are the targets of the direct calls, jumps and branches.
                let near = [1, 2, CELLS as u64 - 4, 3, CELLS as u64 - 1, 0].get(usize::from(kind / 20));
                last =
                    near.map_or(number % if kind < 140 { 32 } else { 128 }, |step| last / 32 * 32 + (last + step) % 32);
                words.push(last << 32 | stream::RUN);
            }
            150..195 => words.push(word(stream::STACK, sp)),
            195..200 => words.push(word(stream::SPACE, number % 3)),
            200..215 => {
                let (is_synchronous, is_doubtful) = (value & 16 != 0, value & 32 != 0);
                let entry = Entry { cause: u16::from(value % 4), is_synchronous, is_doubtful, ..Entry::default() };
                words.extend([stream::entry_word(&entry), word(stream::BELOW, sp)]);
            }
            215..222 => words.push(word(stream::FROM, TEXT + CELL_BYTES * (number % 32))),
            222..225 => words.push(stream::WAIT),
            225..232 => words.push(word(stream::CUT, number % 4)),
            232..237 => words.push(word(stream::CPU, number % 3)),
            237..241 => words.push(word(stream::CLOCK + number % 2, number << (value % 56))),
            241..244 => words.push(word(stream::MASK, number % 2)),
            244..246 => words.push(stream::TRAP),
            246 => {
                // Any bytes at all, as a declaration or as words.
                let raw = &moves[2 * index..];
                let mut block = Declaration { pc: TEXT + number, ..Default::default() };
                raw.chunks(usize::from(value % 15 + 1)).take(3).for_each(|instruction| block.push(instruction));
                match value % 4 {
                    0 => words.extend(
                        raw[2..]
                            .as_chunks()
                            .0
                            .iter()
                            .take(4)
                            .map(|&bytes| u64::from_le_bytes(bytes) & !(0xffff_f000 << 32)),
                    ),
                    _ => words.extend(block.words(u32::from(value % 128))),
                }
            }
            _ => {
                // What comes after a damaged word is lost, and what came before stays right.
                _ = observer.feed(&std::mem::take(&mut words));
                match value % 16 {
                    0 => observer.halt(),
                    1 => observer.reset(),
                    2 => observer.start_at(TEXT + 64, options).unwrap(),
                    3 => observer.halt_at(TEXT + 128).unwrap(),
                    4 => check(&observer.profile()),
                    _ => observer.start(options).unwrap(),
                }
            }
        }
    }
    _ = observer.feed(&words);
    observer.halt();
    check(&observer.profile());
}

fn check(profile: &Profile) {
    assert!(Profile::decode(&profile.encode()).expect("the profile reads back") == *profile);
    for cpu in &profile.cpus {
        let ticks = cpu.nodes.iter().map(|node| node.ticks).chain(cpu.unplaced.iter().map(|it| it.ticks));
        assert_eq!(ticks.sum::<i64>(), cpu.totals.elapsed as i64, "the rows do not add up to the time");
        // Whatever became of the paths, a block's instructions are its own function's.
        for runs in &cpu.block_runs {
            let (pc, node) = (profile.blocks[runs.block as usize].pc, runs.node.map(|node| cpu.nodes[node as usize]));
            assert!(
                node.is_none_or(|node| !node.kind.is_root() && pc.wrapping_sub(node.pc) < 32),
                "{pc:#x} in {node:x?}"
            );
        }
    }
}
