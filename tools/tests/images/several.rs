//! Reports on a kernel and the programs, module and PE file that it loads.

use crate::shop::{C32, PC, Shop, assert_says};
use serde_json::Value;

/// Runs each file's text at the address for which it was linked.
const KERNEL: &str = r#"
    __asm__(".section .multiboot, \"a\"; .long 0x1badb002, 0, -0x1badb002\n.text\n"
            ".globl _start; _start: mov $0x90000, %esp; call main; out %al, $0xf4; hlt");
    #define RUN(name, place) { \
        extern char name##_start[], name##_end[]; \
        __asm__(".data; " #name "_start: .incbin \"" #name ".bin\"; " #name "_end: .text"); \
        for (int at = 0; at < name##_end - name##_start; at++) ((char *)place)[at] = name##_start[at]; \
        ((void (*)(void))place)(); }
    void main(void) { RUN(cat, 0x200000) RUN(wc, 0x200000) RUN(disk, 0x345000) RUN(loader, 0x401000) }
"#;

const PROGRAM: &str = "void work(void);
    static inline __attribute__((always_inline)) void twice(void) { work(); work(); }
    void entry(void) {
        for (int round = 0; round < ROUNDS; round++)
            twice();
    }
    void work(void) { for (volatile int step = 0; step < ROUNDS; step++) __asm__(\"mov $%c0, %%eax\" :: \"i\"(ROUNDS * 0x1010101) : \"eax\"); }
";

fn program(name: &str, rounds: u32) -> String {
    format!(
        "{C32} -DROUNDS={rounds} -c program.c -o {name}.o; ld -m elf_i386 -e entry -Ttext=0x200000 {name}.o -o user/{name}
         objcopy -O binary -j .text user/{name} {name}.bin\n"
    )
}

fn link_kernel() -> String {
    format!(
        "{C32} -c kernel.c; ld -m elf_i386 -N --section-start=.multiboot=0x100000 -Ttext=0x100010 kernel.o -o kernel 2>&1"
    )
}

fn built() -> Shop {
    let shop = Shop::new(&[("kernel.c", KERNEL), ("program.c", PROGRAM)]);
    shop.shell(&format!(
        "mkdir user; {}{}{}
         {C32} -DROUNDS=7 -c program.c -o user/disk.ko
         ld -m elf_i386 -e entry -Ttext=0x345000 user/disk.ko -o disk; objcopy -O binary -j .text disk disk.bin
         xz user/disk.ko
         clang-14 --target=i686-windows -g -gcodeview -DROUNDS=11 -c program.c -o loader.obj
         lld-link-14 /subsystem:efi_application /entry:entry /debug /safeseh:no loader.obj /out:user/loader.efi
         objcopy -O binary -j .text user/loader.efi loader.bin
         {}",
        program("cat", 3),
        program("wc", 5),
        program("unused", 4),
        link_kernel()
    ));
    shop
}

fn observed() -> Shop {
    let shop = built();
    shop.observe(&format!("kernel --with user -- qemu-system-i386 {PC}"));
    shop
}

/// The image and the calls of each function of this name.
fn calls(report: &Value, name: &str) -> Vec<(String, u64)> {
    let rows = report["functions"].as_array().unwrap().iter().filter(|row| row["name"] == name);
    let mut found: Vec<_> =
        rows.map(|row| (row["image"].as_str().unwrap().into(), row["calls"].as_u64().unwrap())).collect();
    found.sort();
    found
}

#[test]
fn every_report_names_the_functions_of_every_image() {
    let shop = observed();
    let expected =
        [("cat", 6), ("disk.ko.xz", 14), ("loader.efi", 22), ("wc", 10)].map(|(image, n)| (image.to_owned(), n));
    let report = shop.json("");
    assert_eq!((calls(&report, "work"), calls(&report, "main")), (expected.to_vec(), vec![("kernel".into(), 1)]));
    assert_eq!(report["warnings"], serde_json::json!([]));
    let is_it = |row: &&Value| row["name"] == "work" && row["image"] == "wc";
    let work = report["functions"].as_array().unwrap().iter().find(is_it).unwrap();
    assert_eq!(work["address"], shop.address("user/wc", "work"));
    for name in ["wc:work", "user/wc:work", "wc"] {
        assert_eq!(calls(&shop.json(&format!("-F {name}")), "work"), [("wc".into(), 10)]);
    }
    assert_eq!(calls(&shop.json("--inlined"), "twice"), expected.clone().map(|(image, _)| (image, 0)));

    for format in ["text", "text --lines", "tree", "folded", "callgrind", "svg"] {
        assert_says(
            &shop.gprof4(&format!("--format {format}")),
            &expected.clone().map(|it| format!("work ({})", it.0)).each_ref().map(String::as_str),
        );
    }
    let images = shop.report("--group image");
    let own: i64 = shop.report("-F wc").rows.iter().map(|row| row.own).sum();
    assert_eq!(images.row("wc").own, own);
    assert!(images.rows.iter().all(|row| row.name != "unused"));
    let source = shop.gprof4("-A");
    assert!(source.lines().any(|line| line.trim_start().starts_with("52 ") && line.contains("void work")), "{source}");

    shop.gprof4("--format gnu -o gnu.out");
    for flat in [shop.shell("gprof -b -p kernel gnu.out"), shop.gprof4("-b -p --no-companion kernel")] {
        assert!(flat.contains(" main") && !flat.contains("work\n") && !flat.contains("0x"), "{flat}");
    }
}

#[test]
fn images_are_found_where_they_moved_and_compared_one_by_one() {
    let shop = observed();
    shop.shell("mkdir old; cp -r kernel user gmon.out gmon.out.guprof old; rm gmon.out");
    shop.shell(&(program("wc", 6) + &link_kernel()));
    shop.observe(&format!("kernel --with user -- qemu-system-i386 {PC}"));
    let diff = shop.json("--diff old/gmon.out gmon.out");
    let changed =
        diff["functions"].as_array().unwrap().iter().filter(|row| row["name"] == "work" && row["status"] != "same");
    let changed: Vec<_> =
        changed.map(|row| format!("{} {} {}", row["image"], row["old"]["calls"], row["new"]["calls"])).collect();
    assert_eq!(changed, ["\"wc\" 10 12"]);
    assert_says(&shop.refusal("kernel gmon.out old/gmon.out"), &["different builds"]);

    shop.shell("mkdir attic; mv old/user/wc attic/renamed");
    assert_says(&shop.refusal("old/gmon.out"), &["user/wc, which is now build", "--with"]);
    assert_eq!(calls(&shop.json("old/gmon.out --with attic"), "work")[3], ("wc".into(), 10));
    shop.shell("mv user/cat kernel attic");
    assert_says(&shop.refusal(""), &["kernel", "which is not there", "--with"]);
    assert_says(&shop.refusal("attic/kernel -o user/wc"), &["overwrite"]);
    assert_eq!(calls(&shop.json("--with attic"), "work")[0], ("cat".into(), 6));
}

#[test]
fn a_pe_file_can_be_the_main_file() {
    let shop = built();
    shop.observe(&format!("user/loader.efi -- qemu-system-i386 {PC}"));
    assert_eq!(calls(&shop.json(""), "work"), [("loader.efi".into(), 22)]);
    assert_says(&shop.gprof4("--lines"), &["program.c:5"]);
}
