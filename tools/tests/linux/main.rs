//! Debian's own Linux under the observer, from boot through 20,000 one-byte reads to power-off. `make test-linux`.

#[path = "../support/mod.rs"]
mod support;

use guprof_tools::files::store::{self, Companion};
use support::{Scratch, succeed};

const READS: u64 = 20_000;

fn follows(architecture: &str, path: &[&str]) {
    let (folder, scratch) = (support::debian_linux(architecture), Scratch::new());
    let (kernel, saved) = (folder.join("vmlinux"), folder.join("gmon.out"));
    succeed(
        scratch.tool("guprof").arg("observe").arg(&kernel).arg("-o").arg(&saved).arg("--").arg(folder.join("boot")),
    );

    let report = scratch.report_on(&kernel, &[saved.to_str().unwrap(), "-F", path[0]]);
    let nodes = report.json["paths"].as_array().unwrap();
    let ancestry = |node| {
        std::iter::successors(Some(node), |node: &&serde_json::Value| nodes.get(node["parent"].as_u64()? as usize))
    };
    let reads = nodes.iter().filter(|node| node["name"] == "read_zero");
    let reads =
        reads.map(|node| (ancestry(node).map(|node| node["name"].as_str().unwrap()).collect(), node["calls"].as_u64()));
    assert_eq!(reads.collect::<Vec<(Vec<_>, _)>>(), [(path.iter().copied().rev().collect(), Some(READS))]);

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
