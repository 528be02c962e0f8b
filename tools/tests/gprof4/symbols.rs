//! Every kind of file that symbols come from, and the names in them.

use crate::layouts::{bsd, old_bsd};
use crate::made::{Kernel, TEXT, TOP, assert_says, typical, typical_run};
use crate::support::{Report, succeed};
use guprof::dump::BuildId;

fn rows_with(kernel: &Kernel, line: &str) -> Report {
    Report::parse(&succeed(&mut kernel.command(&format!("--format json {line}"))))
}

#[test]
fn a_debug_file_serves_alone_by_flag_or_by_link() {
    let kernel = typical();
    kernel.outside("objcopy", &["--only-keep-debug", "--compress-debug-sections", "kernel", "kernel.debug"]);
    kernel.outside("objcopy", &["--strip-all", "kernel", "stripped"]);
    kernel.outside("objcopy", &["--add-gnu-debuglink=kernel.debug", "stripped", "linked"]);
    let expected = kernel.json("--lines");
    for line in ["kernel.debug", "-S kernel.debug stripped", "linked"] {
        let image = format!("\"image\": \"{}\"", line.rsplit(' ').next().unwrap());
        let report = succeed(&mut kernel.command(&format!("--format json --lines {line}")));
        assert_eq!(Report::parse(&report.replace(&image, "\"image\": \"kernel\"")), expected, "{line}");
    }
    kernel.write("other.debug", Kernel::build(&["main"], 2, "").read("kernel"));
    assert_says(&kernel.refusal("-S other.debug stripped"), &["0101010101010101", "0202020202020202"]);
}

#[test]
fn a_listing_serves_however_it_was_saved() {
    let kernel = typical();
    let times = |report: &Report| report.rows.iter().map(|row| (row.name.clone(), row.inclusive)).collect::<Vec<_>>();
    let expected = times(&kernel.json(""));
    let plain = kernel.outside("nm", &["kernel"]);
    let from_windows = format!("\u{feff}{}\r\n", plain.replace('\n', " \r\n"));
    let from_powershell: Vec<u8> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let from_a_terminal = plain.replace('\n', "\r");
    for listing in [
        kernel.outside("nm", &["-SnC", "kernel"]).into(),
        plain.into(),
        from_a_terminal.into(),
        from_windows.into(),
        from_powershell,
    ] {
        kernel.write("kernel.nm", listing);
        let report = rows_with(&kernel, "kernel.nm");
        assert_eq!(times(&report), expected);
        assert_says(&report.json["warnings"].to_string(), &["cannot be checked"]);
    }
}

#[test]
fn pe_and_djgpp_executables_give_their_names() {
    let kernel = Kernel::listed(Vec::new());
    let link = |flag: &str, target: &str, prefix: &str| {
        let function = |name: &str| format!(".globl {prefix}{name}\n{prefix}{name}: .fill 32, 1, 0x90\n");
        kernel.write("program.s", function("main") + &function("leaf"));
        kernel.outside("as", &[flag, "program.s", "-o", "program.o"]);
        let emulation = if flag == "--32" { "elf_i386" } else { "elf_x86_64" };
        kernel.outside("ld", &["-m", emulation, "-e0", "-Ttext=0x1000", "program.o", "-o", "program"]);
        kernel.outside("objcopy", &["-O", target, "program", "kernel"]);
    };
    let check = |file: Vec<u8>, times: [i64; 2]| {
        kernel.write("gmon.out", file);
        let report = kernel.json("");
        assert_eq!([report.row("main").own, report.row("leaf").own], times);
        report.json["ticks_per_second"].clone()
    };
    link("--64", "pei-x86-64", "");
    check(bsd(8, 16, 2, [1, 2, 3, 4]), [3, 7]);
    // MinGW leaves litter after a count's four bytes, and in the header's spare words.
    for litter in [1, 0xff] {
        let mut file = bsd(8, 32, 2, [1, 2, 3, 4]);
        file.last_chunk_mut::<4>().unwrap().fill(litter);
        check(file, [3, 7]);
        assert_eq!(kernel.json("").row("leaf").calls, 5);
    }
    link("--32", "pei-i386", "_");
    check(bsd(4, 16, 2, [1, 2, 3, 4]), [3, 7]);

    kernel.write("kernel", djgpp());
    assert_eq!(check(old_bsd(4, 12), [3, 40]), 18.2);
}

/// A DOS stub of two pages, then a COFF image with one section and two symbols. No tool here writes one.
fn djgpp() -> Vec<u8> {
    let halves = |numbers: &[u16]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<u8>>();
    let mut stub = [b"MZ".into(), halves(&[0, 2])].concat();
    stub.resize(1024, 0);
    let header = halves(&[0x14c, 1, 0, 0, 152, 0, 2, 0, 28, 0x107]);
    let section =
        [b".text\0\0\0".into(), halves(&[0x1000, 0, 0x1000, 0, 64, 0, 88, 0, 0, 0, 0, 0, 0, 0, 0x20, 0])].concat();
    let symbol = |name: &[u8; 8], address: u16| [name.into(), halves(&[address, 0, 1, 0, 2])].concat();
    let symbols = [symbol(b"_main\0\0\0", 0x1000), symbol(b"_leaf\0\0\0", 0x1020), halves(&[4, 0])].concat();
    [stub, header, vec![0; 28], section, vec![0x90; 64], symbols].concat()
}

#[test]
fn every_kind_of_name_is_demangled_and_none_is_dropped() {
    let names = [
        ("_ZN4demo4work17h0123456789abcdefE", "demo::work"),
        ("_ZN4demo4work17hfedcba9876543210E.llvm.4711", "demo::work"),
        ("_RNvCs1234_4demo4idle", "demo::idle"),
        ("_RNvCs1234_4demo4rare.cold", "demo::rare.cold"),
        ("_RINvCs1234_4demo4swapmEB2_.llvm.99", "demo::swap::<u32>"),
        ("_ZN3net6Socket4sendEPKci", "net::Socket::send(char const*, int)"),
        ("copy.part.0", "copy.part.0"),
        ("_Zebra", "_Zebra"),
    ];
    let kernel = Kernel::new(&names.map(|name| name.0));
    let mut run = kernel.run();
    (0..).zip(names).for_each(|(index, name)| _ = run.call(TOP, name.0, 1, 100 - index));
    run.save("gmon.out");
    let shown = |flags: &str| kernel.json(flags).rows.into_iter().map(|row| row.name).collect::<Vec<_>>();
    assert_eq!(shown("-u"), names.map(|name| name.1));
    assert_eq!(shown("--no-demangle"), names.map(|name| name.0));
    assert_eq!(shown("-F swap -F Socket::send"), [names[4].1, names[5].1]);
}

#[test]
fn two_names_for_one_address_are_both_shown() {
    let kernel = Kernel::build(&["memcpy"], 1, ".globl memmove\n.set memmove, f0");
    let mut run = kernel.run();
    run.call(TOP, "memcpy", 1, 10);
    run.save("gmon.out");
    assert_says(&kernel.text("-bpmemmove"), &["memcpy (also memmove)"]);
    assert_eq!(kernel.json("").json["functions"][0]["aliases"][0], "memmove");
}

#[test]
fn a_kernel_with_no_build_id_is_known_by_its_text() {
    let kernel = typical();
    let mut run = typical_run(&kernel);
    let crc = crc32fast::hash(&[0x90; 48]);
    for (crc, file) in [(crc, "gmon.out"), (!crc, "other.out")] {
        run.profile.header.build = BuildId::Text { start: TEXT, len: 48, crc };
        run.save(file);
    }
    assert_eq!(kernel.json("").json["warnings"], serde_json::json!([]));
    assert_says(&kernel.refusal("kernel other.out"), &[&format!("text-{crc:08x}"), &format!("text-{:08x}", !crc)]);
}
