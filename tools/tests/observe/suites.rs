//! Commands that start several QEMUs, of which some are none of our business.

use crate::lab::{FIB_CALLS, Lab, QEMU, SHELL};
use std::fs;

/// The calls that fib(16) makes.
const MORE_CALLS: u64 = 3193;

#[test]
fn all_runs_of_the_named_kernel_are_summed_and_no_others() {
    let lab = Lab::new();
    lab.build("similar", "-DDEPTH=16");
    lab.script(
        "run",
        &format!("set -e; {QEMU} -kernel similar; {QEMU} & {QEMU} -kernel similar & {QEMU}; wait; {QEMU}"),
    );
    lab.observe("kernel -- ./run").assert(0, &["is left out"]);
    let report = lab.report(&[]);
    assert_eq!((report.row("fib").calls, &report.json["run"]["boots"]), (3 * FIB_CALLS, &3.into()));
    assert_eq!(lab.shell("ls gmon*"), "gmon.out\ngmon.out.guprof\n");
}

#[test]
fn with_none_named_each_kernel_gets_a_file() {
    let lab = Lab::new();
    lab.shell("mkdir deeper; objcopy -I elf64-little -O binary kernel flat");
    lab.build("deeper/kernel", "-DDEPTH=16");
    lab.script("run", &format!("set -e; {QEMU}; {QEMU} -kernel flat; (cd deeper; {QEMU}); {QEMU}"));
    lab.observe("--repeat 2 -- ./run").assert(0, &["flat, which has no symbols"]);
    assert_eq!(lab.report(&["gmon.out.kernel"]).row("fib").calls, 2 * FIB_CALLS);
    let deeper = lab.0.report_on(&lab.0.path("deeper/kernel"), &["gmon.out.kernel.2"]);
    assert_eq!((deeper.row("fib").calls, &deeper.json["spread"]["runs"]), (MORE_CALLS, &2.into()));
    assert!(!lab.has_profile());
    lab.observe(&format!("-- {QEMU} -kernel flat")).assert(1, &["has no symbols", "name the kernel's ELF file"]);
}

#[test]
fn a_qemu_that_is_not_ours_gets_its_own_arguments_and_is_not_ended() {
    let lab = Lab::new();
    lab.shell(
        "echo 'void _start(void) {}' >tiny.c; clang-14 --target=riscv64 -c tiny.c; ld.lld-14 -o tiny tiny.o; mkdir bin",
    );
    let real = lab.shell("command -v qemu-system-riscv64");
    lab.script("bin/qemu-system-aarch64", "echo \"$@\" >>heard");
    lab.script(
        "bin/qemu-system-riscv64",
        &format!("[ \"$2\" = tiny ] || exec {} \"$@\"; echo \"$@\" >>heard", real.trim()),
    );
    lab.script("run", &format!("set -e; qemu-system-aarch64 -enable-kvm; qemu-system-riscv64 -kernel tiny; {QEMU}"));
    let path = format!("{}:{}", lab.0.path("bin").display(), std::env::var("PATH").unwrap());
    crate::support::succeed(lab.command("kernel --exact -- ./run").env("PATH", path));
    assert_eq!(fs::read_to_string(lab.0.path("heard")).unwrap(), "-enable-kvm\n-kernel tiny\n");
    assert_eq!(lab.report(&[]).row("fib").calls, FIB_CALLS);
}

#[test]
fn until_spares_a_similar_kernel_that_runs_alongside() {
    let lab = Lab::new();
    lab.build("similar", "-DDEPTH=16");
    // The similar one starts once ours has been ended, passes `shell`, and then has to answer its keys.
    lab.script("run", &format!("{QEMU} {SHELL}; {QEMU} {SHELL} -kernel similar <keys >said"));
    lab.shell("printf wwwq >keys");
    lab.observe("kernel --until shell -- ./run").assert(0, &["saved gmon.out;"]);
    assert_eq!(lab.shell("cat said"), ">>>>");
}

#[test]
fn an_observe_within_another_leaves_the_work_to_it() {
    let lab = Lab::new();
    let runner = format!("{} observe -- {QEMU}", env!("CARGO_BIN_EXE_guprof"));
    lab.script("run", &format!("set -e; {runner}; {runner}"));
    lab.observe("-- ./run").assert(0, &["within another"]);
    assert_eq!(lab.report(&[]).row("fib").calls, 2 * FIB_CALLS);
}
