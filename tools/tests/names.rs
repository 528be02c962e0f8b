//! Names from real compilers: what a function is called, and which functions a typed name selects.

mod support;

use guprof_tools::symbols::{Executable, Language};
use std::process::Command;
use support::{Scratch, succeed};

/// Writes the files, runs the compiler's command line, and opens the `program` that it makes.
fn compiled(files: &[(&str, &str)], line: &str) -> Executable {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, text)| std::fs::write(scratch.path(name), text).unwrap());
    let mut words = line.split_whitespace();
    let mut compiler = Command::new(words.next().unwrap());
    let program = scratch.path("program");
    // From the checkout, so that rustup takes the pinned compiler.
    let word = |word: &str| if files.iter().any(|file| file.0 == word) { scratch.path(word) } else { word.into() };
    succeed(compiler.args(words.map(word)).arg("-o").arg(&program));
    Executable::open(&program).unwrap()
}

fn named<'a>(program: &'a Executable, typed: &str) -> Vec<&'a str> {
    let mut names: Vec<&str> = program.symbols.named(typed).iter().map(|symbol| &*symbol.name).collect();
    names.sort();
    names
}

#[test]
fn cpp_names_agree_with_cxxfilt() {
    let source = "
        struct Box { template <class T> Box(T, char) {} struct Lid {}; void take(Lid &&) {} };
        template <class... T> void pack(T &&...) {}
        template <unsigned N> void sized() {}
        int main() { Box box(1.0, 'c'); box.take({}); pack(); pack(1, box); sized<4>(); [](auto) {}(2); }";
    let program = compiled(&[("main.cpp", source)], "g++ main.cpp");
    let mangled: Vec<_> = program.symbols.iter().filter(|symbol| symbol.linkage_name.starts_with("_Z")).collect();
    let theirs = succeed(Command::new("c++filt").args(mangled.iter().map(|symbol| &symbol.linkage_name)));
    assert_eq!(mangled.iter().map(|symbol| &symbol.name).collect::<Vec<_>>(), theirs.lines().collect::<Vec<_>>());
    assert_eq!(named(&program, "Box::Box"), ["Box::Box<double>(double, char)"]);
    assert_eq!(named(&program, "pack"), ["void pack<>()", "void pack<int, Box&>(int&&, Box&)"]);
    assert_eq!(named(&program, "take"), ["Box::take(Box::Lid&&)"]);
    assert_eq!(program.language(), Language::C);
}

#[test]
fn a_source_name_selects_the_compilers_copies_and_no_other_function() {
    let source = "
        volatile int sink;
        void abort(void);
        __attribute__((noinline)) static int crc(int seed, int n) { while (n--) sink += seed; return sink; }
        __attribute__((noinline)) int crc_table(int n) { if (sink == 99) abort(); return crc(7, n); }
        int main(int n, char **) { return crc_table(n) + crc(7, n + 1); }";
    let program = compiled(&[("main.c", source)], "gcc -std=c2x -O2 -fipa-cp-clone -fno-ipa-sra main.c");
    assert_eq!(named(&program, "crc"), ["crc.constprop.0"]);
    assert_eq!(named(&program, "crc_table"), ["crc_table", "crc_table.cold"]);
    assert_eq!(named(&program, "crc_table.cold"), ["crc_table.cold"]);
}

#[test]
fn static_functions_of_one_name_know_their_files() {
    let files = [
        ("disk.c", "static void outb(void) {} void disk(void) { outb(); }"),
        ("main.c", "static void outb(void) {} int main(void) { outb(); }"),
    ];
    for (flags, file_of_disk) in [("", None), ("-g", Some("disk.c"))] {
        let program = compiled(&files, &format!("gcc {flags} disk.c main.c"));
        let sources = program.source_files();
        let files_of = |name: &str| {
            let found = program.symbols.iter().zip(&sources).filter(|(symbol, _)| symbol.name == name);
            found.map(|(_, file)| file.as_deref().and_then(|file| file.rsplit('/').next())).collect::<Vec<_>>()
        };
        assert_eq!(files_of("outb"), [Some("disk.c"), Some("main.c")]);
        assert_eq!(files_of("disk"), [file_of_disk]);
    }
}

#[test]
fn the_mapping_symbols_of_arm_and_risc_v_are_no_functions() {
    let source = "
        volatile int sink;
        __attribute__((noinline)) int pick(int n) {
            switch (n) { case 0: return sink; case 1: return sink * 3; case 2: return sink + 123456789;
                         case 3: sink = 1; return 0; case 4: return -sink; default: return 9; }
        }
        int _start(void) { return pick(sink) + 1; }";
    for target in ["thumbv7m-none-eabi", "armv7a-none-eabi", "aarch64-none-elf", "riscv64-linux-gnu"] {
        let flags = "-O2 -mno-relax -Wno-unused-command-line-argument -static -nostdlib -fuse-ld=lld";
        let program = compiled(&[("main.c", source)], &format!("clang-14 --target={target} {flags} main.c"));
        assert_eq!(
            program.symbols.iter().map(|symbol| &symbol.name).collect::<Vec<_>>(),
            ["pick", "_start"],
            "{target}"
        );
        assert!(program.symbols.iter().all(|symbol| symbol.address % 2 == 0), "{target}");
    }
}

#[test]
fn an_async_fn_names_its_body_and_an_async_block_does_not() {
    let source = "
        use std::{hint::black_box, pin::{Pin, pin}, task::{Context, Waker}};
        #[inline(never)]
        async fn work(n: u32) { for i in 0..n { black_box(i); black_box(std::future::ready(())).await } }
        #[inline(never)]
        fn poll(future: Pin<&mut dyn Future<Output = ()>>) {
            _ = black_box(future).poll(&mut Context::from_waker(Waker::noop()));
        }
        #[inline(never)]
        fn plain() { poll(pin!(async { black_box(()) })) }
        #[inline(always)]
        async fn forever() { loop { black_box(std::future::pending::<()>()).await } }
        fn main() { poll(pin!(work(black_box(4)))); poll(pin!(forever())); plain() }";
    for flags in ["-O", "-O -Csymbol-mangling-version=v0", "-g", "-O -Cdebuginfo=line-tables-only"] {
        let program = compiled(&[("main.rs", source)], &format!("rustc --edition=2024 {flags} main.rs"));
        let is_body = |typed: &str| match &program.symbols.named(typed)[..] {
            [symbol] => rustc_demangle::demangle(&symbol.linkage_name).to_string().contains("closure"),
            several => panic!("{typed} names {several:?} with {flags}"),
        };
        assert_eq!(named(&program, "work"), ["main::work"], "{flags}");
        let found = ["work", "work::{closure#0}", "forever", "work::{future}", "plain"].map(is_body);
        assert_eq!(found, [true, true, true, false, false], "{flags}");
        assert_eq!(program.language(), Language::Rust);
    }
}

#[test]
fn a_name_is_found_as_its_source_spells_it() {
    let cpp = "namespace net { [[gnu::abi_tag(\"v2\")]] int label(int n) { return n; } } int main() { return net::label(0); }";
    let others =
        ["kernel.sched.tick", "kernel.sched.untick", "kernel.List(u8).push__anon_12", "_D6kernel3mem5allocFmZPv"];
    let assembly = others.map(|name| format!(".globl \"{name}\"\n\"{name}\": ret\n")).concat();
    let program = compiled(&[("main.cpp", cpp), ("others.s", &assembly)], "g++ -Wa,--noexecstack main.cpp others.s");
    for typed in ["label", "net::label", "net::label(int)"] {
        assert_eq!(named(&program, typed), ["net::label[abi:v2](int)"]);
    }
    for (typed, name) in [
        ("tick", "kernel.sched.tick"),
        ("sched.tick", "kernel.sched.tick"),
        ("List.push", "kernel.List(u8).push__anon_12"),
        ("alloc", "kernel.mem.alloc(ulong)"),
    ] {
        assert_eq!(named(&program, typed), [name]);
    }
}
