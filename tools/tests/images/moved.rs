//! Code that runs far from its file's addresses: position-independent files, and UEFI applications.

use crate::shop::{C32, PC, Shop};

/// Loads the library twice and the program once, each at a page of its own choosing, and joins them.
const KERNEL: &str = r#"
    __asm__(".section .multiboot, \"a\"; .long 0x1badb002, 0, -0x1badb002\n.text\n"
            ".globl _start; _start: mov $0x90000, %esp; call main; out %al, $0xf4; hlt\n"
            ".data; library: .incbin \"libwork.so\"; program: .incbin \"program\"; end: .text");
    extern char library[], program[], end[];
    static void *load(char *file, char *end, char *place) {
        for (int at = 0; at < end - file; at++) place[at] = file[at];
        return place + *(int *)(file + 24);
    }
    void main(void) {
        void (*entry)(void *, int) = load(program, end, (char *)0x345000);
        entry(load(library, program, (char *)0x567000), 3);
        entry(load(library, program, (char *)0x200000), 4);
    }
"#;

const LIBRARY: &str = "static int step(int n) { return n < 2 ? n : step(n - 1) + step(n - 2); }
    int work(int n) { return step(n) * 0x12345 + 77; }";
const PROGRAM: &str = "void entry(int (*work)(int), int rounds) { while (rounds--) work(5); }";

#[test]
fn a_position_independent_program_and_its_library_are_found_wherever_they_lie() {
    let shop = Shop::new(&[("kernel.c", KERNEL), ("library.c", LIBRARY), ("program.c", PROGRAM)]);
    shop.shell(&format!(
        "{C32} -fpic -nostdlib -shared -e work library.c -o libwork.so
         {C32} -fpie -nostdlib -static-pie -e entry program.c -o program
         {C32} -c kernel.c; ld -m elf_i386 -N --section-start=.multiboot=0x100000 -Ttext=0x100010 kernel.o -o kernel 2>&1"
    ));
    shop.observe(&format!("kernel --with . -- qemu-system-i386 {PC}"));
    let report = shop.report("");
    assert_eq!(["entry", "work", "step"].map(|name| report.row(name).calls), [2, 7, 7 * 15]);
    assert_eq!(report.arc("entry", "work").unwrap()["calls"], 7);
    assert_eq!(report.json["warnings"], serde_json::json!([]));
    assert_eq!(shop.json("--lines --files library.c")["coverage"]["files"][0]["by_line"][1]["runs"], 7);
}

/// Finds `work` at its first call. Like glibc's, it keeps its frame in another register than the frame pointer.
const RESOLVER: &str = r#"
    __asm__(".globl resolve; .type resolve, @function; resolve: push %ebx; mov %esp, %ebx; and $-64, %esp\n"
            "sub $512, %esp; call find; mov %ebx, %esp; pop %ebx; add $8, %esp; jmp *%eax; .size resolve, . - resolve");
    static int own(int) __attribute__((alias("work")));
    __attribute__((used)) static void *find(void) { return ((void **)0x404000)[3] = own; }
"#;

#[test]
fn a_function_that_is_bound_at_its_first_call_has_all_calls_on_one_path() {
    let program = "int work(int); void entry(void *resolve) {
        ((void **)0x404000)[2] = resolve; for (int round = 0; round < 9; round++) work(5); }";
    let main = "void main(void) { load(program, end, (char *)0x400000);
        ((void (*)(void *))0x400100)(load(library, program, (char *)0x567000)); }";
    let kernel = [KERNEL.split("void main").next().unwrap(), main].concat();
    let shop =
        Shop::new(&[("kernel.c", &kernel), ("library.c", &[LIBRARY, RESOLVER].concat()), ("program.c", program)]);
    shop.shell(&format!(
        "{C32} -fpic -nostdlib -shared -e resolve library.c -o libwork.so
         {C32} -no-pie -nostdlib -e entry program.c libwork.so -o linked \
         -Wl,-z,lazy,-z,norelro,-Ttext-segment=0x300000,--section-start=.plt=0x400000,-Ttext=0x400100,--section-start=.got.plt=0x404000
         objcopy -O binary -j .plt -j .text -j .got.plt linked program
         {C32} -c kernel.c; ld -m elf_i386 -N --section-start=.multiboot=0x100000 -Ttext=0x100010 kernel.o -o kernel 2>&1"
    ));
    for flags in ["", "--trace --latency main"] {
        shop.observe(&format!("kernel --with . {flags} -- qemu-system-i386 {PC}"));
        let report = shop.report("");
        let calls = [("entry", "work"), ("entry", "resolve"), ("resolve", "find")];
        let calls = calls.map(|(caller, callee)| report.arc(caller, callee).map(|arc| arc["calls"].clone()));
        assert_eq!(calls, [9, 1, 1].map(|calls| Some(calls.into())), "{flags}");
        assert_eq!(report.json["warnings"], serde_json::json!([]));
    }
    assert_eq!(shop.gprof4("--format replay -F entry --depth 2").matches("work").count(), 9);
}

/// Each boots Debian's UEFI firmware.
mod long {
    use crate::shop::Shop;

    fn observes(target: &str, debug: [&str; 2], qemu: &str) {
        let shop = Shop::new(&[("application.c", include_str!("application.c"))]);
        shop.shell(&format!(
            "clang-14 --target={target}-windows -ffreestanding -g {} -c application.c -o application.obj
             lld-link-14 /subsystem:efi_application /entry:efi_main {} application.obj /out:application.efi",
            debug[0], debug[1]
        ));
        shop.observe(&format!("--timeout 300 -- {qemu} -display none -nic none -no-reboot -kernel application.efi"));
        let report = shop.report("--lines");
        assert_eq!(["efi_main", "clear", "fib"].map(|name| report.row(name).calls), [1, 30, 177]);
        assert_eq!(report.json["warnings"], serde_json::json!([]));
        let clear = report.row("clear");
        assert!(clear.inclusive > clear.own, "the firmware's service is not below its caller");
        assert_eq!(report.json["coverage"]["functions"], serde_json::json!({"ran": 3, "of": 4}));
    }

    #[test]
    fn a_uefi_application_with_a_pdb_is_the_main_file_on_x86_64() {
        observes("x86_64", ["-gcodeview", "/debug"], "qemu-system-x86_64 -bios /usr/share/ovmf/OVMF.fd");
    }

    #[test]
    fn a_uefi_application_with_dwarf_is_the_main_file_on_aarch64() {
        let qemu = "qemu-system-aarch64 -M virt -cpu cortex-a57 -bios /usr/share/qemu-efi-aarch64/QEMU_EFI.fd";
        observes("aarch64", ["-gdwarf", "/debug:dwarf"], qemu);
    }
}
