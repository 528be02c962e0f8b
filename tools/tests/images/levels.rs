//! A guest above a hypervisor.

use crate::shop::Shop;

const AARCH64: [&str; 3] = [
    "--target=aarch64-none-elf -mgeneral-regs-only -mstrict-align",
    "0x40",
    "qemu-system-aarch64 -M virt,secure=on,virtualization=on -cpu cortex-a53 -semihosting",
];
const RISCV: [&str; 3] = [
    "--target=riscv64-none-elf -march=rv64ima -mcmodel=medany -mno-relax",
    "0x80",
    "qemu-system-riscv64 -M virt -bios none -cpu rv64,h=true",
];
const SVM: [&str; 3] =
    ["--target=i386-none-elf", "0x00", "qemu-system-i386 -cpu qemu32,+svm -device isa-debug-exit,iobase=0xf4"];

/// Each path, with its calls.
fn paths([flags, base, qemu]: [&str; 3], files: &str) -> Vec<(String, u64)> {
    let shop = Shop::new(&[("source.c", include_str!("hypervisor.c"))]);
    let host = if qemu.contains("riscv") { "000000" } else { "200000" };
    for (name, offset, define) in [("host", host, ""), ("guest", "400000", "-DGUEST")] {
        shop.shell(&format!(
            "echo 'SECTIONS {{ . = {base}{offset}; .text : {{ *(.multiboot) *(.text.entry) *(.text*) }} }}' >link.ld
             clang-14 {flags} {define} -O1 -w -ffreestanding -fno-pic -fno-optimize-sibling-calls -c source.c
             ld.lld-14 -T link.ld source.o -o {name}"
        ));
    }
    let devices = "-display none -monitor none -serial none -nic none -no-reboot";
    shop.observe(&format!("{files} --timeout 60 -- {qemu} {devices} -kernel host -device loader,file=guest"));
    let (report, mut paths) = (shop.json(""), Vec::<(String, u64)>::new());
    assert_eq!(report["warnings"], serde_json::json!([]), "{qemu}: {files}");
    for node in report["paths"].as_array().unwrap() {
        let name = node["name"].as_str().unwrap();
        let name = if name.starts_with("trap to ") { "trap" } else { name };
        let caller = node["parent"].as_u64().map_or("", |parent| &paths[parent as usize].0);
        paths.push((format!("{caller}/{name}"), node["calls"].as_u64().unwrap_or(0)));
    }
    paths
}

#[track_caller]
fn assert_has(paths: &[(String, u64)], wanted: &[(&str, u64)]) {
    wanted.iter().for_each(|&(path, calls)| assert!(paths.contains(&(path.into(), calls)), "{path}: {paths:?}"));
}

#[test]
fn a_call_of_a_hypervisor_stands_under_its_caller_whichever_is_the_main_file() {
    for machine in [AARCH64, RISCV] {
        for files in ["host --with guest", "guest --with host"] {
            let wanted =
                [("/_start/guest_main/ask/trap/vectors/serve/answer", 11), ("/_start/guest_main/ask/think", 10)];
            assert_has(&paths(machine, files), &wanted);
        }
    }
}

#[test]
fn so_does_that_of_one_that_was_not_given() {
    for machine in [AARCH64, RISCV, SVM] {
        let wanted = [("/_start/guest_main/ask/firmware", 11), ("/_start/guest_main/ask/think", 10)];
        assert_has(&paths(machine, "guest"), &wanted);
    }
}

#[test]
fn a_guest_that_was_not_given_stands_under_vmrun() {
    assert_has(&paths(SVM, "host"), &[("/_start/hypervisor/firmware", 11), ("/_start/hypervisor/serve/answer", 11)]);
}
