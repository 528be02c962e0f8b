//! Debug information that is in another file, describes discarded code, or names sources oddly.

use crate::shop::{C32, PC, Shop, assert_says};

const KERNEL: &str = r#"__asm__(".section .multiboot, \"a\"; .long 0x1badb002, 0, -0x1badb002\n.text\n"
    ".globl _start; _start: mov $0x90000, %esp; call main; out %al, $0xf4; hlt");
static inline __attribute__((always_inline)) void inner(void) {
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop"); /* SEVEN */
}
void main(void) {
    for (volatile int round = 0; round < 100; round++) {
        inner();
        __asm__ volatile("nop; nop; nop"); /* THREE */
    }
}
"#;

const LINK: &str = "ld -m elf_i386 -N --section-start=.multiboot=0x100000 -Ttext=0x100010 kernel.o -o kernel 2>&1";

fn observed(build: &str) -> Shop {
    let shop = Shop::new(&[("kernel.c", KERNEL)]);
    shop.shell(build);
    shop.observe(&format!("kernel -- qemu-system-i386 {PC}"));
    shop
}

#[track_caller]
fn assert_annotated(source: &str) {
    for (word, count) in [("SEVEN", "700"), ("THREE", "300")] {
        let line = source.lines().find(|line| line.contains(word)).expect(source);
        assert_eq!(line.split_whitespace().next(), Some(count), "{source}");
    }
}

#[test]
fn split_dwarf_is_read_from_its_files_and_missed_aloud() {
    for compiler in [C32, &format!("{C32} -gdwarf-4"), &C32.replace("gcc", "clang-14")] {
        let shop = observed(&format!("{compiler} -gsplit-dwarf -O1 -c kernel.c; {LINK}"));
        assert_eq!(shop.report("--inlined").row("inner").own, 700, "{compiler}");
        assert_annotated(&shop.gprof4("-A"));
        shop.shell("mv kernel.dwo gone");
        assert_says(&shop.gprof4("--inlined -b -p"), &["Warning", "kernel.dwo"]);
        shop.shell("llvm-dwp-14 gone -o kernel.dwp");
        assert_eq!(shop.report("--inlined").row("inner").own, 700, "{compiler}");
    }
}

#[test]
fn a_debug_link_is_followed_unless_it_leads_to_another_build() {
    for strip in ["--strip-debug", "--strip-all"] {
        let shop = observed(&format!(
            "{C32} -O1 -c kernel.c; {LINK}; objcopy --only-keep-debug --compress-debug-sections kernel kernel.debug
             objcopy {strip} --add-gnu-debuglink=kernel.debug kernel"
        ));
        assert_eq!(shop.report("--inlined").row("inner").own, 700, "{strip}");
        assert_annotated(&shop.gprof4("-A"));
        assert_says(&shop.gprof4("--format lcov"), &["DA:4,100\n"]);
        shop.shell("echo >>kernel.debug");
        assert_says(&shop.refusal("kernel -A"), &["kernel.debug is the debug file of another build"]);
    }
}

#[test]
fn discarded_code_is_not_taken_for_firmware_at_zero() {
    let source = "void discarded(void);
        static void finish(void) { __asm__ volatile(\"li t0, 0x100000; li t1, 0x5555; sw t1, (t0)\"); }
        void discarded(void) {
            __asm__ volatile(\".rept 100\\nnop\\n.endr\");
        }
        static inline __attribute__((always_inline)) void inner(void) {
            __asm__ volatile(\"nop; nop; nop; nop; nop; nop; nop\");
        }
        __attribute__((section(\".text.entry\"))) void _start(void) {
            inner();
            finish();
            for (;;) __asm__ volatile(\"wfi\");
        }";
    let script = "SECTIONS { . = 0; .text : AT(0x80000000) { *(.text.entry) *(.text*) } }";
    let shop = Shop::new(&[("kernel.c", source), ("kernel.ld", script)]);
    for version in [4, 5] {
        shop.shell(&format!(
            "clang-14 --target=riscv64 -march=rv64ima -mcmodel=medany -mno-relax -O1 -gdwarf-{version} \
             -ffunction-sections -c kernel.c
             ld.lld-14 --gc-sections -T kernel.ld kernel.o -o kernel"
        ));
        shop.observe("kernel -- qemu-system-riscv64 -M virt -bios none -display none -nic none -kernel kernel");
        assert_says(&shop.gprof4("--inlined --format folded"), &["_start;inner (inlined) 7\n"]);
        for flags in ["--inlined -z", "--lines", "--format lcov"] {
            let report = shop.gprof4(flags);
            assert!(["discarded", "kernel.c:4", "DA:4,"].iter().all(|word| !report.contains(word)), "{report}");
        }
    }
}

#[test]
fn sources_are_found_in_a_folder_whose_name_is_not_utf_8() {
    let shop = observed(&format!("f=$(printf 'caf\\351'); mkdir $f; mv kernel.c $f; {C32} -O1 -c $f/kernel.c; {LINK}"));
    assert_annotated(&shop.gprof4("-A"));
    shop.gprof4("--format lcov -o lcov.info");
    assert_says(&shop.shell("genhtml -o html lcov.info | tail -n 3"), &["100.0%"]);
}

#[test]
fn pprof_lists_each_lines_cost() {
    let shop = observed(&format!("{C32} -O1 -c kernel.c; {LINK}"));
    let listing = |flags: &str| {
        shop.gprof4(&format!("--format pprof -o export.pb.gz {flags}"));
        shop.shell("go tool pprof -list . export.pb.gz")
    };
    let inlined = listing("--inlined").split_whitespace().collect::<Vec<_>>().join(" ");
    assert_says(&inlined, &[" 700 700 4: ", " . 700 8: inner();", " 300 300 9: "]);
    assert_annotated(&listing("").replace("inner();", "SEVEN"));
}
