//! What observing costs: wall time beside the same run on one emulator thread, and memory.

#[path = "../tests/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "one board is enough")]
#[path = "../tests/arm/board.rs"]
mod board;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use support::{Level, Scratch};

/// Runs of each kind, taken in turn. The fastest counts, since other work on the machine only ever adds time.
const ROUNDS: usize = 5;
const UNITS: [&str; 5] = ["loads", "stores", "data-misses", "code-misses", "device-accesses"];
const SHELL_LINES: [&str; 4] = ["run_test all", "run_test all 200", "run_test fib", "run_test fib 36"];
const SHARED_LINE: &str = "run_test threads 512";

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    /// The most that QEMU held.
    qemu_megabytes: f64,
    /// The most that the process which we started held.
    own_megabytes: f64,
}

/// A word after `--` runs only the rows that have it in their names.
fn main() {
    let release = guprof_qemu::release(None).unwrap_or_default();
    println!("guprof observe on QEMU {release}, from its start to the saved profile\n");
    println!(
        "{:<32} {:>9} {:>11} {:>6} {:>12} {:>13}",
        "", "plain, s", "observed, s", "times", "observer, MB", "in QEMU, MB"
    );
    let kernel = support::kernel(Level::None);
    let qemu = "qemu-system-x86_64 -display none -nic none -serial stdio -no-reboot -device isa-debug-exit,iobase=0xf4";
    let qemu: Vec<&str> = qemu.split(' ').chain(["-kernel", kernel.to_str().unwrap()]).collect();
    for line in SHELL_LINES {
        compare(line, kernel, &[], &qemu, Some(line));
    }
    compare("four CPUs", kernel, &[], &[&qemu[..], &["-smp", "4"]].concat(), Some(SHARED_LINE));
    let firmware = board::M3.build("busy.c", "").0;
    let (firmware, qemu) = (firmware.path("firmware"), board::M3.qemu());
    let qemu = qemu.split(' ').map(|word| if word == "firmware" { firmware.to_str().unwrap() } else { word });
    compare("Cortex-M", &firmware, &[], &qemu.collect::<Vec<_>>(), None);
    for architecture in ["amd64", "arm64"] {
        let (folder, name) = (support::debian_linux(architecture), format!("Linux, {architecture}"));
        let (kernel, boot, init) = (folder.join("vmlinux"), folder.join("boot"), folder.join("init"));
        let boot = [boot.to_str().unwrap()];
        compare(&name, &kernel, &[], &boot, None);
        compare(&format!("{name}, --with"), &kernel, &["--with", init.to_str().unwrap()], &boot, None);
        for unit in UNITS.into_iter().filter(|_| architecture == "arm64") {
            compare(&format!("{name}, {unit}"), &kernel, &["--count", unit], &boot, None);
        }
    }
}

fn compare(name: &str, kernel: &Path, flags: &[&str], qemu: &[&str], line: Option<&str>) {
    if std::env::args().skip(1).any(|word| word != "--bench" && !name.contains(&word)) {
        return;
    }
    let scratch = Scratch::new();
    let timed = ["/usr/bin/time", "--quiet", "-f", "%M", "-o", "peak"];
    let rounds = (0..ROUNDS).map(|_| {
        let mut plain = Command::new(timed[0]);
        plain.args(&timed[1..]).args(qemu).args(["-accel", "tcg,thread=single"]);
        let mut observed = scratch.tool("guprof");
        observed.arg("observe").arg(kernel).args(flags).arg("--").args(timed).args(qemu);
        [plain, observed].map(|mut command| measure(&mut command, &scratch, line))
    });
    let rounds: Vec<_> = rounds.collect();
    let fastest = |kind: usize| rounds.iter().map(|round| round[kind]).min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let [plain, observed] = [0, 1].map(|kind| fastest(kind).unwrap());
    assert!(scratch.report_on(kernel, &["--top", "1"]).elapsed > 0);
    println!(
        "{name:<32} {:>9.2} {:>11.2} {:>6.2} {:>12.0} {:>+13.0}",
        plain.seconds,
        observed.seconds,
        observed.seconds / plain.seconds,
        observed.own_megabytes,
        observed.qemu_megabytes - plain.qemu_megabytes
    );
}

fn measure(command: &mut Command, scratch: &Scratch, line: Option<&str>) -> Cost {
    let start = Instant::now();
    command.current_dir(scratch.folder()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut console = BufReader::new(child.stdout.take().unwrap());
    if let Some(line) = line {
        console.skip_until(b'>').unwrap();
        write!(child.stdin.as_ref().unwrap(), "{line}; poweroff\r").unwrap();
    }
    let megabytes = |kibibytes: &str| kibibytes.trim().parse::<f64>().unwrap() * 1024.0 / 1e6;
    let status = format!("/proc/{}/status", child.id());
    let peak = || Some(megabytes(std::fs::read_to_string(&status).ok()?.split_once("VmHWM:")?.1.split_once("kB")?.0));
    std::thread::scope(|scope| {
        // A process that has ended tells nothing of its memory.
        let peaks = std::iter::from_fn(peak).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
        let watcher = scope.spawn(|| peaks.last());
        std::io::copy(&mut console, &mut std::io::sink()).unwrap();
        child.wait().unwrap();
        let seconds = start.elapsed().as_secs_f64();
        let qemu_megabytes = megabytes(&std::fs::read_to_string(scratch.path("peak")).unwrap());
        Cost { seconds, qemu_megabytes, own_megabytes: watcher.join().unwrap().unwrap_or(0.0) }
    })
}
