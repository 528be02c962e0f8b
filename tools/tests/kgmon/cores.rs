//! Finding the profiler in made-up memory images, wherever the kernel was linked, loaded and moved.

use crate::machine::{DESCRIPTOR, HIGH, MAGIC, Machine, PAGE, expected, link, scattered};
use crate::sample::assert_has;
use crate::support::{Scratch, fail};
use guprof_tools::sources::kgmon::{Regions, read_regions};
use std::fs;

fn read(scratch: &Scratch, core: &[u8]) -> Result<Regions, String> {
    fs::write(scratch.path("core"), core).unwrap();
    read_regions(&scratch.path("core"), &scratch.path("kernel"), MAGIC).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_profiler_is_found_wherever_it_is() {
    let scratch = Scratch::new();
    link(scratch.folder(), "guprof_memory");
    let root = Machine::ROOT;
    let huge = |level| {
        let mut machine = Machine::new(4, 0x4000_0000, |offset| offset);
        machine.map(HIGH + 0x4000_0000, 0, level);
        machine.core(&[root], false)
    };
    let cores = [
        ("scattered pages", Machine::new(4, 0, scattered).core(&[root], false)),
        ("five levels and a PCID", Machine::new(5, 0, scattered).core(&[root | 0x123], false)),
        ("moved", Machine::new(4, 0x1234_5000, scattered).core(&[root], false)),
        ("moved to the lower half", Machine::new(4, 0x80_8000_0000, scattered).core(&[root], false)),
        ("the first CPU cannot see the kernel", Machine::new(4, PAGE, scattered).core(&[0xe_0000, root], false)),
        ("paging information", Machine::new(4, 0, scattered).core(&[root], true)),
        ("paging information, moved", Machine::new(4, 0x20_0000, scattered).core(&[], true)),
        ("no page tables", Machine::new(4, 0, |offset| offset).core(&[], false)),
        ("2 MiB pages", huge(1)),
        ("1 GiB pages", huge(2)),
    ];
    for (case, core) in cores {
        let found = read(&scratch, &core);
        assert!(found == Ok(expected()), "{case}: {:?}", found.err());
    }
}

#[test]
fn a_damaged_core_is_refused_or_read_right() {
    let scratch = Scratch::new();
    link(scratch.folder(), "guprof_memory");
    let core = Machine::new(4, 0, scattered).core(&[Machine::ROOT], false);
    for len in [4, 63, 100, 300, 0x5_0000] {
        assert!(read(&scratch, &core[..len]).is_err());
    }
    assert_has(&read(&scratch, &core[..0x5_0000]).unwrap_err(), "cut short");
    for at in (16..250).step_by(2) {
        let mut damaged = core.clone();
        damaged[at..at + 2].fill(0xff);
        assert!(read(&scratch, &damaged).ok().is_none_or(|found| found == expected()), "at {at}");
    }

    let mut greedy = Machine::new(4, 0, |offset| offset);
    greedy.memory[DESCRIPTOR as usize + 8..][..8].fill(0x7f);
    assert_has(&read(&scratch, &greedy.core(&[Machine::ROOT], false)).unwrap_err(), "holds no profiler");
}

#[test]
fn a_wrong_file_is_named() {
    let scratch = Scratch::new();
    link(scratch.folder(), "something_else");
    fs::write(scratch.path("core"), Machine::new(4, 0, scattered).core(&[], false)).unwrap();
    fs::write(scratch.path("packed"), "KDUMP   and so on, and so forth").unwrap();
    let cases = [
        ("-M core", "add -N KERNEL"),
        ("-M kernel -N kernel", "the kernel's file goes with -N"),
        ("-M packed -N kernel", "use dump-guest-memory without -z"),
        ("-M core -N kernel", "profiling is not configured"),
    ];
    for (flags, message) in cases {
        assert_has(&fail(scratch.tool("kgmon").arg("-p").args(flags.split(' '))), message);
    }
}
