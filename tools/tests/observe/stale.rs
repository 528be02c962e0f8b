//! An image of an earlier build is told by the file that QEMU loads, however little has changed.

use crate::lab::{Lab, QEMU};
use crate::support::text;
use std::fs;

const BARE: &str = "qemu-system-riscv64 -machine virt -nographic";
/// In place of a boot loader, these put the flat binary of the script's argument into memory word by word.
const WORDS: &str = "$(od -An -v -tx8 -w8 $1.bin | \
    awk '{ printf \"-device loader,addr=0x8000%04x,data=0x%s,data-len=8 \", 8 * (NR - 1), $1 }')";

/// Builds `old` and `kernel`, which differ in one loop's bound, and a flat binary of each.
fn two_builds(edit: &str, link: &str) -> Lab {
    let lab = Lab::new();
    lab.shell(edit);
    for (name, bound) in [("old", 1000), ("kernel", 2000)] {
        lab.build(name, &format!("-DBOUND={bound}"));
        lab.shell(&format!(
            "ld.lld-14 {link} -T kernel.ld -o {name} kernel.o; objcopy -I elf64-little -O binary {name} {name}.bin"
        ));
    }
    lab
}

const IN_CODE: &str = "sed -i 's/sink < 100/sink < BOUND/' kernel.c";
const IN_DATA: &str =
    "sed -i 's/sink < 100/sink < bound/; s/^volatile unsigned sink;/& unsigned bound = BOUND;/' kernel.c";

#[track_caller]
fn assert_told_apart(lab: &Lab, boot: &str, detail: &str) {
    lab.observe(&format!("kernel -- {}", boot.replace("NAME", "old"))).assert(1, &["saved gmon.out.doubtful", detail]);
    assert!(!lab.has_profile());
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out.doubtful gmon.out.doubtful").output().unwrap();
    assert!(gate.status.code() == Some(1) && text(&gate.stderr).contains(detail), "{}", text(&gate.stderr));

    lab.observe(&format!("kernel -- {}", boot.replace("NAME", "kernel"))).assert(0, &[]);
    let report = lab.report(&[]);
    assert_eq!((report.row("leaf").calls, &report.json["warnings"]), (2000, &serde_json::json!([])));
    lab.shell("rm gmon*");
}

#[test]
fn a_changed_bound_shows_in_whatever_qemu_loads() {
    let lab = two_builds(IN_CODE, "");
    for flags in
        ["-bios none -kernel NAME", "-bios NAME.bin", "-bios none -device loader,file=NAME.bin,addr=0x80000000"]
    {
        assert_told_apart(&lab, &format!("{BARE} {flags}"), "its .text differs at 0x8000");
    }
}

#[test]
fn a_change_in_data_alone_shows_too() {
    let lab = two_builds(IN_DATA, "");
    for file in ["NAME", "NAME.bin"] {
        assert_told_apart(&lab, &format!("{QEMU} -kernel {file}"), "data differs at");
    }
}

#[test]
fn build_ids_are_named_where_both_files_have_one() {
    let id_last = "sed -i 's/}$/.note : { *(.note*) } }/' kernel.ld";
    let lab = two_builds(&format!("{IN_CODE}; {id_last}"), "--build-id");
    assert_told_apart(&lab, &format!("{QEMU} -kernel NAME"), "its build id is");
}

#[test]
fn a_disk_is_searched_even_if_the_kernel_is_in_pieces_on_it() {
    let lab = two_builds(IN_CODE, "");
    for name in ["old", "kernel"] {
        // A sector ends in the middle of the code, and the next piece lies before the first.
        let code = fs::read(lab.0.path(&format!("{name}.bin"))).unwrap();
        let mut disk = vec![0; 1 << 16];
        disk[8192 - 200..8192].copy_from_slice(&code[..200]);
        disk[4096..][..code.len() - 200].copy_from_slice(&code[200..]);
        fs::write(lab.0.path(&format!("{name}.img")), disk).unwrap();
    }
    let disk = "-drive file=$1.img,format=raw,if=none,id=d -device virtio-blk-device,drive=d";
    lab.script("run", &format!("{BARE} -bios none {WORDS} {disk}"));
    assert_told_apart(&lab, "./run NAME", "booted old.img");
}

#[test]
fn a_kernel_that_patches_its_own_code_is_not_another_build() {
    let lab = Lab::new();
    lab.shell(
        r#"sed -i 's|^APART void leaf|__attribute__((aligned(4096))) &|; s|^int main(void) {|& *(volatile short *)leaf = 0x4501;|' kernel.c
        sed -i 's|^APART void work|__attribute__((aligned(4096))) &|' kernel.c"#,
    );
    lab.build("kernel", "");
    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &["saved gmon.out;"]);
    let report = lab.report(&[]);
    assert_eq!((report.row("leaf").calls, &report.json["warnings"]), (100, &serde_json::json!([])));
}

#[test]
fn another_build_that_no_file_shows_gets_a_warning_that_is_saved() {
    let lab = two_builds(IN_CODE, "");
    lab.script("run", &format!("{BARE} -bios none {WORDS}"));
    lab.observe("kernel -- ./run old").assert(0, &["some code that ran is not that of kernel"]);
    let gate = lab.gprof4("--diff --fail-over 1% gmon.out gmon.out").output().unwrap();
    assert!(gate.status.code() == Some(1) && text(&gate.stderr).contains("another build"), "{}", text(&gate.stderr));
}
