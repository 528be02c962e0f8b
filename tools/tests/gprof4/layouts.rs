//! Every layout of gmon.out, written here byte by byte.

use crate::made::{Kernel, assert_says};

/// `main` lies at 0x1000 and `leaf` at 0x1020, and the text ends at 0x1040.
pub fn program(pointer: usize) -> Kernel {
    let kernel = Kernel::listed(Vec::new());
    let digits = 2 * pointer;
    kernel.write(
        "kernel",
        format!("{:0digits$x} T main\n{:0digits$x} t leaf\n{:0digits$x} T etext\n", 0x1000, 0x1020, 0x1040),
    );
    kernel
}

/// Numbers, each with its size in bytes.
fn bytes(fields: impl IntoIterator<Item = (i64, usize)>) -> Vec<u8> {
    fields.into_iter().flat_map(|(value, len)| value.to_le_bytes().into_iter().take(len)).collect()
}

fn arc(pointer: usize) -> [(i64, usize); 3] {
    [(0x1008, pointer), (0x1024, pointer), (5, pointer)]
}

/// The layout of FreeBSD and 4.4BSD, with four bins and five calls of `leaf`.
pub fn bsd(pointer: usize, counter_type: i64, width: usize, bins: [i64; 4]) -> Vec<u8> {
    let size = (2 * pointer + 24 + 4 * width) as i64;
    let header = [(0x1000, pointer), (0x1040, pointer), (size, 4), (0x51879, 4), (1024, 4), (counter_type, 4), (0, 8)];
    bytes(header.into_iter().chain(bins.map(|bin| (bin, width))).chain(arc(pointer)))
}

/// The old layout, with a bin for every four bytes: 3 ticks in `main` and 40 in `leaf`.
pub fn old_bsd(pointer: usize, header_bytes: usize) -> Vec<u8> {
    let header = [(0x1000, pointer), (0x1040, pointer), (header_bytes as i64 + 32, header_bytes - 2 * pointer)];
    let bins = (0..16).map(|bin| (if bin == 7 { 3 } else { 5 * i64::from(bin >= 8) }, 2));
    bytes(header.into_iter().chain(bins).chain(arc(pointer)))
}

/// GNU's layout with every kind of record, and with the histogram and the arc twice.
pub fn gnu(pointer: usize) -> Vec<u8> {
    let histogram = [
        bytes([(0, 1), (0x1000, pointer), (0x1040, pointer), (2, 4), (100, 4)]),
        b"seconds\0\0\0\0\0\0\0\0s".into(),
        bytes([(3, 2), (0xffff, 2)]),
    ];
    let arc = bytes([(1, 1), (0x1008, pointer), (0x1024, pointer), (0xffff_ffff, 4)]);
    let blocks = bytes([(2, 1), (1, 4), (0x1000, pointer), (9, pointer)]);
    [b"gmon".into(), bytes([(1, 4), (0, 4), (0, 8)]), histogram.concat().repeat(2), blocks, arc.repeat(2)].concat()
}

/// The self times of `main` and `leaf`, and the calls of `leaf`.
#[track_caller]
fn read(kernel: &Kernel, file: Vec<u8>, flags: &str) -> (i64, i64, u64) {
    kernel.write("gmon.out", file);
    let report = kernel.json(flags);
    report.assert_conserved();
    assert_eq!(report.row("main").inclusive, report.elapsed);
    (report.row("main").own, report.row("leaf").own, report.row("leaf").calls)
}

#[test]
fn freebsd_counters_of_every_width_and_sign() {
    for pointer in [4, 8] {
        let kernel = program(pointer);
        for bits in [8, 16, 32, 64] {
            let (width, large) = (bits as usize / 8, 1 << (bits - 1).min(48));
            assert_eq!(read(&kernel, bsd(pointer, bits, width, [1, 2, large, 4]), ""), (3, large + 4, 5));
            assert_eq!(read(&kernel, bsd(pointer, -bits, width, [1, -2, 100, 4]), ""), (0, 103, 5));
            assert_eq!(kernel.json("").json["moved"], 1);
        }
        assert_eq!(kernel.json("").json["ticks_per_second"], 1024);
    }
}

#[test]
fn an_unstated_or_junk_counter_type_is_16_bits_unless_the_user_says() {
    let kernel = program(4);
    for junk in [0, 0x0022_ff48] {
        assert_eq!(read(&kernel, bsd(4, junk, 2, [1, 2, 40_000, 4]), ""), (3, 40_004, 5));
        assert_eq!(read(&kernel, bsd(4, junk, 4, [1, -2, 1 << 20, 4]), "--counter i32"), (0, (1 << 20) + 3, 5));
    }
}

#[test]
fn old_bsd_has_no_rate_unless_the_user_says() {
    for (pointer, header_bytes) in [(4, 12), (8, 20), (8, 24)] {
        let kernel = program(pointer);
        assert_eq!(read(&kernel, old_bsd(pointer, header_bytes), ""), (3, 40, 5));
        assert_says(&kernel.text(""), &["43 ticks", "not stated"]);
        assert_says(&kernel.text("--rate 100"), &["430.00 ms"]);
    }
}

#[test]
fn gnu_records_are_summed_past_their_own_widths() {
    for pointer in [4, 8] {
        assert_eq!(read(&program(pointer), gnu(pointer), ""), (6, 2 * 0xffff, 2 * 0xffff_ffff));
    }
}

#[test]
fn a_program_that_was_loaded_elsewhere_is_lined_up() {
    let kernel = Kernel::listed(Vec::new());
    kernel.write("kernel", "0000000000001000 0000000000000020 T main\n0000000000001020 0000000000000020 T leaf\n");
    let mut file = bsd(8, 16, 2, [1, 2, 3, 4]);
    for address in [0, 8, 48, 56] {
        file[address + 5] = 0x55;
    }
    assert_eq!(read(&kernel, file, ""), (3, 7, 5));
}

#[test]
fn a_saved_sum_of_any_layout_reads_as_its_parts_do() {
    for (pointer, file) in [(8, gnu(8)), (4, gnu(4)), (4, old_bsd(4, 12)), (8, bsd(8, 16, 2, [1, 2, 60_000, 4]))] {
        let kernel = program(pointer);
        let (main, leaf, calls) = read(&kernel, file, "");
        kernel.text("-s gmon.out gmon.out");
        kernel.text("-s gmon.sum gmon.out");
        assert_eq!(read(&kernel, kernel.read("gmon.sum"), ""), (3 * main, 3 * leaf, 3 * calls));
    }
}

#[test]
fn no_cut_or_changed_byte_crashes_a_reader() {
    use guprof_tools::files::{Data, Gmon, Hints};
    use guprof_tools::model::Recording;
    use guprof_tools::model::{Model, Naming};
    use guprof_tools::{reports, symbols::Executable};
    let listing = program(8).read("kernel");
    let mut accepted = 0;
    for file in [gnu(8), old_bsd(8, 24), bsd(8, -64, 8, [1, 2, 3, 4])] {
        let cuts = (0..file.len()).map(|len| file[..len].to_vec());
        let change = |at: usize, byte: u8| [&file[..at], &[byte], &file[at + 1..]].concat();
        for damaged in cuts.chain((0..file.len()).flat_map(|at| [0, 0x0f, 0x80, 0xff].map(|byte| change(at, byte)))) {
            let Ok(gmon) = Gmon::parse(&damaged, Hints::new(8)) else { continue };
            let recording = Recording { name: String::new(), data: Data::Gmon(gmon), doubts: Vec::new() };
            let Ok(model) = Model::new(Executable::parse("", listing.clone()).unwrap(), recording, &Naming::default())
            else {
                continue;
            };
            let (view, out, options) = (model.view(None), &mut std::io::sink(), Default::default());
            assert_eq!(view.costs.iter().map(|cost| cost.own).sum::<i64>(), view.elapsed);
            let sections = reports::text::Sections { flat: Some(Default::default()), graph: Some(Default::default()) };
            reports::text::write(out, &view, &sections, &options).unwrap();
            reports::tree::write(out, &view, Default::default(), &options).unwrap();
            accepted += 1;
        }
    }
    assert!(accepted > 500);
}
