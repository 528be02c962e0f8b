//! Which symbols are functions, and what else the observer is told of a file.

use crate::shop::{PC, Shop, assert_says};
use guprof::dump::InstructionSet;
use guprof_qemu::observer::Image;

fn names(image: &Image) -> Vec<&str> {
    image.functions.iter().map(|function| function.name.as_str()).collect()
}

/// No symbol has a size, and only `typed` has a type. NASM names its local labels like `plain.loop`.
const ASSEMBLY: &str = "
    .long 0x1badb002, 0, -0x1badb002
    .globl _start
_start: mov $0x90000, %esp
    mov $10, %ebx
again: call typed
    call plain
    mov $pointed_at, %eax
    call *%eax
    dec %ebx
    jnz again
    out %al, $0xf4
hang: jmp hang
    .type typed, @function
typed: mov $20, %ecx
outer: mov $10, %edx
inner: dec %edx
    jnz inner
    dec %ecx
    jnz outer
    ret
plain: mov $5, %ecx
    jmp plain.test
plain.loop: dec %ecx
plain.test: test %ecx, %ecx
    jnz plain.loop
    jz done
    ret
done: ret
text: .asciz \"no code\"
    .p2align 4
pointed_at: nop
    ret
";

#[test]
fn a_32_bit_kernel_in_assembly_has_its_routines_and_no_labels() {
    let shop = Shop::new(&[("kernel.s", ASSEMBLY)]);
    shop.shell("as --32 kernel.s -o kernel.o; ld -m elf_i386 -N -Ttext=0x100000 kernel.o -o kernel 2>&1");
    shop.observe(&format!("kernel -- qemu-system-i386 {PC}"));
    let report = shop.report("kernel");
    let costs = ["typed", "plain", "pointed_at"].map(|name| (report.row(name).calls, report.row(name).own));
    assert_eq!(costs, [(10, 10 * (2 + 20 * 23)), (10, 10 * (6 + 5 * 3)), (10, 20)]);
    assert_eq!(report.rows.iter().filter(|row| row.address.is_some()).count(), 4, "{:?}", report.rows);
    assert_eq!(shop.report("kernel --no-companion -u").row("typed").calls, 10);

    shop.shell("echo 'other: ret' | as --32 -o other.o; ld -m elf_i386 -e0 other.o -o other");
    assert_says(&shop.refusal("other"), &["build"]);
}

#[test]
fn labels_are_told_from_routines_on_every_instruction_set() {
    let thumb = ".syntax unified\n.thumb";
    for (target, head, call, jump, branch, back) in [
        ("aarch64", "", "bl", "b", "cbz x0,", "ret"),
        ("aarch64", "", "bl", "b", "tbz x0, 1,", "eret"),
        ("riscv64 -march=rv64imac", "", "call", "j", "beqz a0,", "ret"),
        ("riscv32 -march=rv32ima", "", "jal", "j", "blt a0, a1,", "mret"),
        ("armv7a-none-eabi", "", "bl", "b", "beq", "pop {r4, pc}"),
        ("thumbv7m-none-eabi", thumb, "bl", "b", "cbz r0,", "bx lr"),
        ("thumbv7m-none-eabi", thumb, "bl", "b.w", "beq.w", "pop {r4, r8, pc}"),
    ] {
        let source = format!(
            "{head}\n.globl _start\n_start: {call} called\nrun_into: {branch} branched_to\n{jump} jumped_to\n\
             jumped_to: {back}\nbranched_to: {call} called\ncalled: {back}\nhandler: {back}\n"
        );
        let shop = Shop::new(&[("kernel.s", &source)]);
        let relax = if target.starts_with("riscv") { "-mno-relax" } else { "" };
        shop.shell(&format!("clang-14 --target={target} {relax} -c kernel.s; ld.lld-14 kernel.o -o kernel"));
        assert_eq!(names(&shop.image("kernel")), ["_start", "called", "handler"], "{source}");
    }
}

#[test]
fn x86_64_code_is_known_in_a_32_bit_container() {
    let source = "long sum(long *p, long n) { long s = 0; while (n--) s += p[n] * n; return s; } void _start(void) {}";
    let shop = Shop::new(&[("k.c", source)]);
    shop.shell(
        "gcc -nostdlib -static -O1 k.c -o k64; gcc -m32 -nostdlib -static -Os k.c -o k32
         objcopy -O elf32-i386 k64 multiboot; objcopy -O elf32-x86-64 k64 x32",
    );
    let sets = ["multiboot", "x32", "k32"].map(|file| shop.image(file).instruction_set);
    assert_eq!(sets, [InstructionSet::X86_64, InstructionSet::X86_64, InstructionSet::I386]);
}

#[test]
fn thumb_code_is_marked_and_its_addresses_are_even() {
    let source = ".syntax unified\n.globl _start\n.thumb\n.thumb_func\n_start: ldr r0, =0x12345678\nbx lr\n.ltorg\n\
                  .arm\n.type wide, %function\nwide: bx lr\n";
    let shop = Shop::new(&[("k.s", source)]);
    shop.shell("clang-14 --target=armv7a-none-eabi -c k.s; ld.lld-14 -Ttext=0x8000 k.o -o k");
    let image = shop.image("k");
    assert_eq!((image.entry, image.functions[0].start), (0x8000, 0x8000));
    assert_eq!(image.thumb, [(0x8000, true), (0x8008, false)]);
}

#[test]
fn relocations_of_every_kind_are_found_in_code() {
    let source =
        ".globl start\n.p2align 3\nstart: .fill 8, 1, 0x90\n.quad start\nret\n.data\n.p2align 3\n.quad start\n";
    let shop = Shop::new(&[("k.s", source)]);
    shop.shell(
        "clang-14 -c k.s; clang-14 --target=x86_64-windows -c k.s -o k.obj; link='ld.lld-14 -e start k.o'
         $link -o plain; $link -q -o kept; $link -pie -z notext -o rela
         $link -pie -z notext --pack-dyn-relocs=relr -o relr
         lld-link-14 /subsystem:efi_application /entry:start k.obj /out:k.efi",
    );
    assert_eq!(shop.image("plain").relocated, []);
    for file in ["kept", "rela", "relr", "k.efi", "k.o"] {
        let image = shop.image(file);
        let word = image.code[0].address + 8..image.code[0].address + 16;
        assert_eq!((&image.relocated, image.is_module), (&vec![word], file == "k.o"), "{file}");
    }
}

#[test]
fn sleds_are_relocated_and_only_tables_like_those_of_linux_mean_patching() {
    let shop = Shop::new(&[("k.c", "void _start(void) {} void __fentry__(void) {}")]);
    shop.shell(
        "build='gcc -nostdlib -static -fno-pie -fcf-protection=none -pg -mfentry -mrecord-mcount -mnop-mcount k.c'
         $build -o sleds; $build -Wl,--defsym=__start___jump_table=_start -o linux",
    );
    let (image, start) = (shop.image("sleds"), shop.address("sleds", "_start"));
    assert_eq!((&image.relocated[0], image.patches_itself), (&(start..start + 5), false));
    assert!(shop.image("linux").patches_itself);
}

#[test]
fn a_stripped_library_has_its_exports_its_imports_and_its_unnamed_functions() {
    let source = "int import(int); int other(int); __attribute__((noinline)) static int hidden(int n) \
                  { return import(n) + other(n); } int export(int n) { return hidden(n) + 1; }";
    let shop = Shop::new(&[("l.c", source)]);
    for build in [
        "gcc -nostdlib -shared -fpic l.c -o l.so",
        "gcc -nostdlib -shared -fpic -fcf-protection -Wl,-z,ibtplt l.c -o l.so",
        "gcc -m32 -nostdlib -shared -fpic l.c -o l.so",
        "clang-14 --target=aarch64-linux -funwind-tables -fpic -c l.c; ld.lld-14 -shared l.o -o l.so",
        "clang-14 --target=riscv64-linux -mno-relax -funwind-tables -fpic -c l.c; ld.lld-14 -shared l.o -o l.so",
    ] {
        shop.shell(&format!("{build}; llvm-strip-14 l.so -o bare.so"));
        let (image, hidden) = (shop.image("bare.so"), format!("bare.so+{:#x}", shop.address("l.so", "hidden")));
        assert_says(&names(&image).join(" "), &["import@plt", "export", &hidden]);
        let calls = shop.shell("llvm-objdump-14 -d l.so");
        let entry = image.functions.iter().find(|function| function.name == "other@plt").expect(build);
        // This objdump names the entries for neither of those.
        if !build.contains("riscv") && !build.contains("ibt") {
            assert_says(&calls, &[&format!("{:x} <other@plt>:", entry.start)]);
        }
    }
}
