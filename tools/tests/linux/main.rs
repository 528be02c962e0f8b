//! Debian's own Linux under the observer, from boot through 20,000 one-byte reads to power-off. `make test-linux`.

#[path = "../support/mod.rs"]
mod support;

use guprof_tools::files::store::{self, Companion};
use support::{Report, Scratch, succeed};

const READS: u64 = 20_000;

/// Each path that ends in a function, from its root, with its calls.
fn paths_to<'a>(report: &'a Report, name: &str) -> Vec<(Vec<&'a str>, u64)> {
    let nodes = report.json["paths"].as_array().unwrap();
    let path = |node: &'a serde_json::Value| {
        let ancestry = std::iter::successors(Some(node), |node| nodes.get(node["parent"].as_u64()? as usize));
        let mut names: Vec<_> = ancestry.map(|node| node["name"].as_str().unwrap()).collect();
        names.reverse();
        (names, node["calls"].as_u64().unwrap())
    };
    nodes.iter().filter(|node| node["name"] == name).map(path).collect()
}

fn follows(architecture: &str, path: &[&str]) {
    let (folder, scratch) = (support::debian_linux(architecture), Scratch::new());
    let (kernel, saved) = (folder.join("vmlinux"), folder.join("gmon.out"));
    succeed(
        scratch.tool("guprof").arg("observe").arg(&kernel).arg("-o").arg(&saved).arg("--").arg(folder.join("boot")),
    );

    let report = scratch.report_on(&kernel, &[saved.to_str().unwrap(), "-F", path[0]]);
    assert_eq!(paths_to(&report, "read_zero"), [(path.to_vec(), READS)]);

    let Ok(Companion::Found(profile)) = store::load_companion(&saved, &std::fs::read(&saved).unwrap()) else {
        panic!("no companion was saved");
    };
    let sum = |of: fn(&guprof::profile::Cpu) -> u64| profile.cpus.iter().map(of).sum::<u64>();
    let unplaced = sum(|cpu| cpu.unplaced.iter().map(|unplaced| unplaced.calls).sum());
    let calls = sum(|cpu| cpu.nodes.iter().map(|node| node.calls).sum()) + unplaced;
    let lost = sum(|cpu| cpu.totals.losses.resyncs + cpu.totals.losses.too_deep) + unplaced;
    println!("{architecture}: {lost} of {calls} calls lost their path; the profile is {}", saved.display());
    assert!(lost * 100_000 < calls);
}

#[test]
fn x86_64_linux_has_every_read_on_its_path_and_loses_few_paths() {
    let entry = ["entry_SYSCALL_64", "do_syscall_64", "x64_sys_call", "__x64_sys_read"];
    follows("amd64", &[&entry[..], &["ksys_read", "vfs_read", "read_zero"]].concat());
}

#[test]
fn arm64_linux_has_every_read_on_its_path_and_loses_few_paths() {
    let entry = ["el0t_64_sync", "el0t_64_sync_handler", "el0_svc", "do_el0_svc", "el0_svc_common.constprop.0"];
    let read = ["invoke_syscall", "__arm64_sys_read", "ksys_read", "vfs_read", "read_zero"];
    follows("arm64", &[entry, read].concat());
}

#[test]
fn a_dynamically_linked_programs_reads_are_on_one_path_from_main_to_the_module() {
    for (architecture, system_call) in [("amd64", "__x64_sys_read"), ("arm64", "__arm64_sys_read")] {
        let (folder, scratch) = (support::debian_linux(architecture), Scratch::new());
        let (kernel, mut observe) = (folder.join("vmlinux"), scratch.tool("guprof"));
        observe.arg("observe").arg(&kernel).arg("--with").arg(folder.join("reader"));
        succeed(observe.arg("--").arg(folder.join("boot")).args(["-initrd", "reader.cpio"]));

        let report = scratch.report_on(&kernel, &["-F", "init:main"]);
        let mut reads = paths_to(&report, "brd_submit_bio");
        // The module reads its disk's table of partitions as it loads.
        reads.retain(|(path, _)| !path.contains(&"load_module"));
        let [(path, 2000)] = &reads[..] else { panic!("{architecture}: {reads:?}") };
        assert!(path.starts_with(&["main", "read"]) && path[2].starts_with("trap to "), "{path:?}");
        assert!(path.contains(&system_call), "{path:?}");
        let rows = report.json["functions"].as_array().unwrap();
        let image = |name: &str| rows.iter().find(|row| row["name"] == name).and_then(|row| row["image"].as_str());
        let images = ["main", "read", system_call, "brd_submit_bio"].map(image);
        assert_eq!(images, ["init", "libc.so.6", "vmlinux", "brd.ko"].map(Some));
    }
}
