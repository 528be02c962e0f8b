//! Whatever cannot be observed gets its cause and its remedy, and leaves no profile.

use crate::lab::{Lab, QEMU};

#[test]
fn a_command_that_starts_no_qemu_is_named_and_keeps_its_status() {
    let lab = Lab::new();
    lab.script("run", "exit 7");
    lab.observe("kernel -- ./run").assert(7, &["never started QEMU"]);
    lab.observe("kernel -- no-such-program").assert(1, &["cannot run `no-such-program`", "install it"]);
    lab.observe(&format!("kernel -- {QEMU} -no-such-flag")).assert(1, &["its own message says why"]);
    lab.observe("kernel").assert(2, &["COMMAND"]);
    assert!(!lab.has_profile());
}

#[test]
fn a_file_that_cannot_be_followed_is_refused_before_the_guest_runs() {
    let lab = Lab::new();
    lab.shell("ld.lld-14 -s -T kernel.ld -o stripped kernel.o; nm kernel >listing; head -c 300 kernel >cut");
    lab.shell("echo 'void _start(void) {}' >tiny.c");
    for target in ["mipsel", "x86_64"] {
        lab.shell(&format!("clang-14 --target={target} -c tiny.c && ld.lld-14 -o {target} tiny.o"));
    }
    for (file, words) in [
        ("stripped", ["was stripped", "give the unstripped file"]),
        ("absent", ["cannot read absent", "No such file"]),
        ("cut", ["damaged or truncated", "cut"]),
        ("listing", ["not an ELF or PE file", "give the file"]),
        ("kernel.o", ["has not been linked", "give the linked kernel"]),
        ("mipsel", ["is code for Mips", "the observer follows"]),
        ("x86_64", ["this QEMU emulates riscv64", "qemu-system-x86_64"]),
        ("kernel --until nowhere", ["no function is named `nowhere`", "inlined"]),
        ("kernel --from never", ["`never` was never called", "give --from"]),
        ("kernel -o kernel", ["-o names the kernel", "choose another"]),
        ("kernel -o absent/out", ["cannot write", "-o"]),
    ] {
        lab.observe(&format!("{file} -- {QEMU}")).assert(1, &words);
    }
    assert!(!lab.has_profile());
}

#[test]
fn another_build_is_not_taken_for_the_one_that_ran() {
    let lab = Lab::new();
    lab.build("other", "-O0");
    lab.observe(&format!("other -- {QEMU}")).assert(1, &["other code ran in", "the very file"]);
    lab.shell("sed -i s/0x80000000/0x90000000/ kernel.ld");
    lab.build("elsewhere", "-O0");
    lab.observe(&format!("elsewhere -- {QEMU}")).assert(1, &["elsewhere", "that QEMU boots"]);
    assert!(!lab.has_profile());
}

#[test]
fn a_qemu_without_plugins_or_of_an_unknown_release_is_named() {
    let lab = Lab::new();
    let answers = |release| format!("[ \"$1\" = --version ] || exit 1; echo QEMU emulator version {release}");
    lab.script("qemu-system-riscv64", &answers("8.2.2"));
    lab.observe("kernel -- ./qemu-system-riscv64").assert(1, &["built without plugins", "--enable-plugins"]);
    lab.script("qemu-system-riscv64", &answers("14.0.1"));
    lab.observe("kernel -- ./qemu-system-riscv64").assert(1, &["QEMU 14.0", "from 7.2 to 11.1"]);
}

#[test]
fn a_qemu_that_loads_the_plugin_with_an_unknown_interface_is_ended() {
    let lab = Lab::new();
    let future = r#"#include <dlfcn.h>
        struct { const char *target; int oldest, version; _Bool is_system; int cpus; } info = {"riscv64", 1, 99, 1, 1};
        int main(int count, char **words) {
            int (*install)(long, void *) = dlsym(dlopen(words[count - 1] + 5, RTLD_LAZY), "qemu_plugin_install");
            return install(0, &info) + 50;
        }"#;
    std::fs::write(lab.0.path("future.c"), future).unwrap();
    // The plugin is bound as it is loaded, so the program has every function that it names.
    lab.script(
        "qemu-system-riscv64",
        r#"for last; do :; done
        nm -Du "${last#file=}" | sed -n 's/.* \(qemu_plugin.*\)/void \1(void) {}/p' >>future.c
        cc -rdynamic -o future future.c -ldl && exec ./future "$@""#,
    );
    lab.observe("kernel -- ./qemu-system-riscv64")
        .assert(1, &["version 99 of the plugin interface", "from 7.2 to 11.1"]);
}

#[test]
fn a_launcher_that_runs_cpus_on_several_threads_is_stopped() {
    let lab = Lab::new();
    let plugin = lab.observe("kernel -- false").said;
    let plugin = plugin.split_whitespace().last().unwrap();
    let qemu = QEMU.replace("qemu-system-riscv64", lab.shell("command -v qemu-system-riscv64").trim());
    lab.script("run", &format!("{qemu} {} -smp 2 -accel tcg,thread=multi -plugin {plugin}", crate::lab::SHELL));
    lab.observe("kernel -- ./run").assert(1, &["several threads", "thread=single"]);
    assert!(!lab.has_profile());
}
