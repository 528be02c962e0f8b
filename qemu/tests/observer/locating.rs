//! Finding the kernel by its bytes.

use crate::script::*;
use guprof_qemu::isa::USER;
use guprof_qemu::observer::Sighting;

/// Instructions of five bytes, which differ with the seed.
fn body(seed: u8) -> Vec<[u8; 5]> {
    (0..6).map(|index| [0xb8, seed, index, 1, 2]).collect()
}

fn with<'a>(body: &'a [[u8; 5]], last: &'a [u8]) -> Vec<&'a [u8]> {
    body.iter().map(|instruction| &instruction[..]).chain([last]).collect()
}

#[test]
fn a_kernel_that_a_loader_has_moved_is_found_from_its_first_instruction() {
    for bias in [0x3000_0000, 0x3000_0010] {
        let mut script = Script::new("main f");
        script.run_other(0x7c00, &[JMP_RAX]).bias = bias;
        script.run("main", &with(&body(1), NOP)).call("main+31", "f").ret("f");
        script.expect(&[("before", 0, 1), ("main", 1, 8), ("main f", 1, 1)], 0);
    }
}

#[test]
fn trap_code_at_a_second_address_is_the_kernels() {
    let mut script = Script::new("main trampoline");
    script.run("main", &with(&body(1), IRET)).run_user(0x1000, &[NOP]).trap().bias = 0x3f_0000_0000;
    script.run("trampoline", &with(&body(2), IRET)).stack(0x9000).run_user(0x1001, &[NOP]);
    script.expect(&[("main", 1, 7), ("trap", 1, 0), ("trap trampoline", 1, 7), ("user", 0, 2)], 0);
}

#[test]
fn a_loader_or_a_program_that_has_one_of_the_kernels_functions_is_not_the_kernel() {
    let (mut script, memcpy) = (Script::new("main memcpy"), body(2));
    let copy_at = |script: &mut Script, page: u64| {
        script.run_other(page, &[CALL_RAX]).run_other(page + 0x100, &with(&memcpy, RET));
        script.run_other(page + 2, &[JMP_RAX]);
    };
    copy_at(&mut script, 0x8000);
    script.call("main", "memcpy").run("memcpy", &with(&memcpy, RET)).iret("main+5").privilege = USER;
    copy_at(&mut script, 0x40_0000);
    script.expect(&[("before", 0, 9), ("main", 1, 2), ("main memcpy", 1, 7), ("user", 0, 9)], 0);
}

/// Two functions run as the file had them, and then the file is changed.
fn sighting(change: impl FnOnce(&mut [u8])) -> Sighting {
    let mut script = Script::new("main f");
    script.run_other(0x7c00, &[JMP_RAX]).run("main", &with(&body(1), NOP)).call("main+31", "f");
    script.run("f", &with(&body(2), RET));
    change(&mut script.kernel.code[0].bytes);
    script.play(record).sighting()
}

#[test]
fn a_patched_kernel_is_told_from_another_build_and_from_another_kernel() {
    assert_eq!(sighting(|text| text[0x100..0x105].fill(0x90)), Sighting::Ran);
    assert_eq!(sighting(|text| text[0x100..0x120].rotate_right(3)), Sighting::Differs { blocks: 1, of: 2 });
    assert_eq!(sighting(|text| text.fill(0)), Sighting::Replaced);
    let mut script = Script::new("main");
    assert_eq!(script.run_other(0x7c00, &[NOP]).play(record).sighting(), Sighting::NeverRan);
}
