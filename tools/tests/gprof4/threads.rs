//! Thread roots, and profiles that the observer made.

use crate::made::{Kernel, TOP, assert_says};
use guprof::dump::{HANDLERS, InstructionSet, Interrupted, NodeKind, Origin, Run, Source, Thread};
use serde_json::json;

#[test]
fn threads_are_merged_unless_one_is_chosen_with_the_traps_that_it_took() {
    let kernel = Kernel::new(&["main", "copy", "tick", "net::worker"]);
    let mut run = kernel.run();
    run.profile.names.insert(1, "flush".into());
    run.call(TOP, "copy", 1, 5);
    for (key, ticks) in [(1, 100), (kernel.address("net::worker"), 2000)] {
        let thread = run.root(NodeKind::Thread, key, 0, 0);
        run.call(thread, "copy", 1, ticks);
        let interrupt = run.root(NodeKind::Interrupt, 32, 1, 0);
        run.cpu().nodes[interrupt as usize].site = key;
        run.call(interrupt, "tick", 1, ticks / 10);
    }
    run.root(NodeKind::Idle, 0, 0, 9000);
    run.save("gmon.out");
    assert_eq!(kernel.text("--format folded"), "idle 9000\ncopy 2105\ninterrupt 32;tick 210\n");
    assert_eq!(kernel.text("--format folded --thread flush"), "copy 100\ninterrupt 32;tick 10\n");
    assert_says(&kernel.text("--thread worker"), &["thread net::worker", "Elapsed: 2200 instructions\n"]);
    assert_says(&kernel.refusal("kernel --thread none"), &["no thread named `none`"]);
    assert_says(&kernel.refusal("kernel --thread flush --no-companion"), &["cannot tell threads apart"]);
}

#[test]
fn an_observed_profile_needs_no_anchor_and_has_none_of_the_hooks_doubts() {
    let kernel = Kernel::new(&["main", "vectors", "guprof_x86::serve"]);
    kernel.outside("objcopy", &["--strip-symbol=guprof_anchor", "kernel"]);
    let mut run = kernel.run();
    let header = &mut run.profile.header;
    (header.origin, header.instruction_set, header.anchor) = (Origin::Observer, InstructionSet::AArch64, 0);
    run.call(TOP, "guprof_x86::serve", 1, 1 << 40);
    run.next_cpu();
    let trap = run.root(NodeKind::Trap, kernel.address("vectors") + 16, 3, 0);
    run.call(trap, "vectors", 3, 30);
    run.root(NodeKind::Firmware, 0, 0, 7);
    run.profile.cpus.iter_mut().for_each(|cpu| cpu.totals.interrupts = 0);
    run.save("gmon.out");
    let report = kernel.json("");
    report.assert_conserved();
    let facts = ["clock", "overhead", "recorder", "instruction_set", "warnings"].map(|key| &report.json[key]);
    assert_eq!(json!(facts), json!(["instructions", 0, "observer", "aarch64", []]));
    assert_eq!((report.row("trap to vectors+0x10").inclusive, report.row("firmware").own), (30, 7));

    run.cpu().totals.losses.resyncs = 2;
    run.save("gmon.out");
    let doubt = &kernel.json("").json["doubts"][0];
    assert_eq!(doubt["touches"], json!(["inclusive"]));
    assert_says(&doubt["text"].to_string(), &["The observer lost the path 2 times"]);
}

#[test]
fn the_head_has_the_wall_time_the_devices_and_the_modelled_cache() {
    let kernel = Kernel::new(&["main"]);
    let mut run = kernel.run();
    (run.profile.header.origin, run.profile.run) = (Origin::Observer, Some(Run { wall: 700, resets: 0 }));
    run.root(NodeKind::Before, 0, 0, 50);
    run.call(TOP, "main", 1, 650);
    run.next_cpu();
    run.call(TOP, "main", 1, 700);
    run.save("gmon.out");
    assert_says(&kernel.text("-bp"), &["= 1350 work + 50 before the kernel", "Wall:    700 instructions"]);
    let report = kernel.json("").json;
    assert_eq!(["elapsed", "wall", "before_kernel", "work"].map(|key| &report[key]), [1400, 700, 50, 1350]);

    run.profile.header.source = Source::Counter;
    (run.profile.unit, run.profile.devices) =
        ("device-accesses".into(), [("pic".into(), 50), ("uart".into(), 1350)].into());
    run.save("gmon.out");
    for format in ["text", "callgrind"] {
        assert_says(&kernel.text(&format!("--format {format}")), &["Devices: uart 1350, pic 50"]);
    }
    assert_says(&kernel.text("--format html"), &[r#""title":"Devices""#, r#""name":"uart""#, r#""cells":[1350]"#]);
    assert_eq!(kernel.json("").json["devices"][0], json!({"name": "uart", "accesses": 1350}));

    run.profile.unit = "data-misses".into();
    run.profile.facts.insert("cache".into(), "4 KiB".into());
    run.save("gmon.out");
    for format in ["text", "html", "callgrind"] {
        assert_says(&kernel.text(&format!("--format {format}")), &["data-misses, modelled in a cache of 4 KiB"]);
    }
}

#[test]
fn the_handlers_stack_has_a_line_of_its_own_with_the_path_that_was_interrupted() {
    let kernel = Kernel::new(&["main", "tick"]);
    let mut run = kernel.run();
    (run.profile.header.origin, run.profile.header.threads) = (Origin::Observer, true);
    let (main, trap) = (run.call(TOP, "main", 1, 10), run.root(NodeKind::Trap, kernel.address("tick"), 1, 0));
    let tick = run.call(trap, "tick", 1, 5);
    run.cpu().threads = vec![
        Thread { name: 0, count: 1, stack_bytes: 32, deepest: Some(main) },
        Thread { name: HANDLERS, count: 0, stack_bytes: 10_000, deepest: Some(tick) },
    ];
    run.cpu().interrupted.push(Interrupted { thread: HANDLERS, node: main });
    run.save("gmon.out");
    let text = kernel.text("-b --format stacks");
    assert_says(&text, &["10000  <handlers>\n      deepest in main > trap to tick > tick\n", " 32  <unnamed>\n"]);
    assert_eq!(kernel.json("").json["threads"].as_array().unwrap().len(), 1);
}
