//! kgmon against the reference kernel under QEMU.

use crate::relay::{Faults, Relay};
use crate::sample::{assert_has, load, saved};
use crate::support::{Booted, Level, PATIENCE, Report, Scratch, fail, kernel, succeed, wait_for};
use guprof::dump::{EventKind, Frozen};
use guprof::profile::{Profile, Trace};
use guprof_qemu::{Accelerator, Com};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

const FIB_20_CALLS: u64 = 21_891;
const FIB_12_CALLS: u64 = 465;

struct Lab {
    booted: Booted,
    scratch: Scratch,
}

impl Lab {
    /// Boots with a second monitor, through which a test can ask for any kind of core.
    fn new(accelerator: Accelerator, cpus: u32) -> Self {
        let scratch = Scratch::new();
        let booted = Booted::start(Level::High, |machine| {
            let monitor = format!("unix:{},server=on,wait=off", scratch.path("qmp").display());
            (machine.accelerator, machine.cpus, machine.extra) =
                (accelerator, cpus, vec!["-qmp".into(), monitor.into()]);
        });
        Self { booted, scratch }
    }

    fn kgmon(&self, flags: &str) -> Command {
        let mut kgmon = self.booted.kgmon(&self.scratch);
        kgmon.arg("-N").arg(&self.booted.kernel).args(["--timeout", &PATIENCE.as_secs().to_string()]);
        kgmon.args(flags.split_whitespace());
        kgmon
    }

    /// Starts with `flags`, runs `line`, halts and dumps.
    fn record(&self, flags: &str, line: &str) -> Profile {
        succeed(self.kgmon(flags).args(["--run", line]));
        succeed(&mut self.kgmon("-hp"));
        saved(&self.scratch)
    }

    fn report(&self) -> Report {
        self.scratch.report(Level::High, &[])
    }

    fn write_core(&self, name: &str, paging: bool) {
        let mut monitor = UnixStream::connect(self.scratch.path("qmp")).unwrap();
        let arguments =
            serde_json::json!({ "paging": paging, "protocol": format!("file:{}", self.scratch.path(name).display()) });
        write!(
            monitor,
            r#"{{"execute": "qmp_capabilities"}} {{"execute": "dump-guest-memory", "arguments": {arguments}}}"#
        )
        .unwrap();
        let replies = BufReader::new(monitor).lines().map(Result::unwrap);
        let reply = replies.filter(|line| line.starts_with(r#"{"return""#) || line.contains(r#""error""#)).nth(1);
        assert_has(&reply.unwrap(), "return");
    }
}

fn trace(profile: &Profile) -> &Trace {
    profile.cpus[0].trace.as_ref().expect("a trace")
}

/// How often the traces show the function `name` being called.
fn traced_calls(profile: &Profile, report: &Report, name: &str) -> u64 {
    let row = report.row(name);
    let code = row.address.unwrap()..row.address.unwrap() + row.size;
    let calls = profile.cpus.iter().flat_map(|cpu| {
        let events = cpu.trace.iter().flat_map(|trace| &trace.events);
        events.filter(
            |event| matches!(event.kind, EventKind::Call(Some(node)) if code.contains(&cpu.nodes[node as usize].pc)),
        )
    });
    calls.count() as u64
}

#[test]
fn a_skipped_function_gives_its_time_to_its_caller() {
    let lab = Lab::new(Accelerator::Exact, 1);
    lab.record("-rB", "run_test abc");
    let whole = lab.report();
    lab.record("-rB --skip c", "run_test abc");
    let filtered = lab.report();
    assert_eq!(filtered.named("c"), [&filtered.rows[0]; 0]);
    let gained = filtered.row("b").own - whole.row("b").own - whole.row("c").own;
    // The nops of an unhooked function's two sleds now count as the caller's.
    assert!((0..=3 * whole.row("c").calls as i64).contains(&gained), "{gained}");
    assert_has(&format!("{} {}", filtered.json["warnings"], filtered.json["notes"]), "filter");

    assert_has(&fail(&mut lab.kgmon("-B --only fib")), "then add -r");
    lab.record("-rB --only fib", "run_test fib 20");
    let only = lab.report();
    let called: Vec<_> = only.rows.iter().filter(|row| row.address.is_some() && row.calls > 0).collect();
    assert_eq!((called, only.row("fib").calls), (vec![only.row("fib")], FIB_20_CALLS));
    only.assert_conserved();
}

mod long {
    use super::*;

    #[test]
    fn a_hung_kernel_gives_its_profile_from_a_core() {
        let mut lab = Lab::new(Accelerator::Emulated, 1);
        succeed(lab.kgmon("-rB --trace --run").arg("run_test fib 20"));
        lab.booted.send(b"crash hang\r");
        wait_for("the hang", || lab.booted.vm.registers().ok().filter(|cpus| cpus.halted() && cpus.masked()));
        lab.write_core("plain", false);
        succeed(&mut lab.kgmon("-p -M plain"));
        let profile = saved(&lab.scratch);
        assert!(profile.header.rescued);
        let report = lab.report();
        assert_eq!((report.row("fib").calls, traced_calls(&profile, &report, "fib")), (FIB_20_CALLS, FIB_20_CALLS));
        report.assert_conserved();

        // This kernel maps all its RAM in one run, of which QEMU then describes only the first 640 KiB.
        lab.write_core("paged", true);
        assert_has(&fail(&mut lab.kgmon("-p -M paged")), "without -p");

        let mut other = lab.scratch.tool("kgmon");
        assert_has(
            &fail(other.args(["-p", "-M", "plain", "-N"]).arg(kernel(Level::Low))),
            "the very file that was booted",
        );
    }

    #[test]
    fn of_several_booted_kernels_one_is_chosen_by_its_file() {
        let scratch = Scratch::new();
        let kgmon = |level, flags: &[&str]| {
            let mut kgmon = scratch.tool("kgmon");
            kgmon.args(["--timeout", "300", "-N"]).arg(kernel(level)).args(flags);
            kgmon
        };
        /// QEMU ends with the command that booted it.
        struct Boot(std::process::Child);
        impl Drop for Boot {
            fn drop(&mut self) {
                _ = self.0.kill().and_then(|()| self.0.wait());
            }
        }
        let _boots = [Level::High, Level::Low].map(|level| {
            Boot(scratch.tool("cargo-guprof").arg("boot").arg(kernel(level)).stdout(Stdio::null()).spawn().unwrap())
        });
        wait_for("both kernels", || {
            let output = scratch.tool("kgmon").args(["--timeout", "0.1"]).output().unwrap();
            crate::support::text(&output.stderr).find("2 kernels are running; choose one")
        });
        assert_has(&fail(&mut kgmon(Level::Low, &["-B"])), "low-resolution profiling only");
        assert_has(&succeed(&mut kgmon(Level::High, &["-B"])), "running (high resolution)");
    }

    #[test]
    fn the_demos_dump_is_small_and_the_same_over_a_noisy_line_and_from_a_log() {
        let mut lab = Lab::new(Accelerator::Emulated, 1);
        let profile = lab.record("-rB", "run_test all");

        let dump_through = |faults, name| {
            let relay = Relay::start(&lab.booted.port(), faults);
            let mut kgmon = lab.scratch.tool("kgmon");
            succeed(kgmon.args(["-p", "--timeout", "300", "-o", name, "--port"]).arg(relay.socket()));
            assert_eq!(load(&lab.scratch.path(name)), profile);
            relay.damaged()
        };
        assert!(dump_through(Faults::noise(1000, 1), "noisy") > 5);

        let printed = lab.booted.run("kgmon -p").replace('\n', "\r\n");
        assert!(printed.len() <= 64 << 10, "{} bytes", printed.len());
        fs::write(lab.scratch.path("log"), printed).unwrap();
        succeed(&mut lab.kgmon("-p -M log -o logged"));
        assert_eq!(load(&lab.scratch.path("logged")), profile);
    }

    #[test]
    fn the_ring_keeps_the_latest_the_first_or_the_slow_call() {
        let lab = Lab::new(Accelerator::Exact, 1);
        // Cores are read much faster than a full ring comes over the line.
        let from_core = |flags: &str, line: &str| {
            succeed(lab.kgmon(flags).args(["--run", line]));
            succeed(&mut lab.kgmon("-h"));
            _ = fs::remove_file(lab.scratch.path("core"));
            lab.write_core("core", false);
            succeed(&mut lab.kgmon("-p -M core"));
            saved(&lab.scratch)
        };
        let latest = trace(&from_core("-rB --trace --only fib", "run_test fib 26")).window;
        assert!(latest.frozen == Frozen::No && latest.lost_before > 0 && latest.lost_after == 0, "{latest:?}");
        let first = trace(&from_core("-rB --stop-when-full", "run_test fib 26")).window;
        assert!(first.frozen == Frozen::Full && first.lost_before == 0 && first.lost_after > 0, "{first:?}");

        let profile = from_core("-rB --no-filter --freeze-on handle_request>2ms", "run_test outlier");
        let report = lab.report();
        assert_eq!(trace(&profile).window.frozen, Frozen::ByTrigger);
        assert_eq!((traced_calls(&profile, &report, "slow_path"), report.row("handle_request").calls), (1, 10_000));
        assert!(traced_calls(&profile, &report, "handle_request") <= 7001);
    }

    #[test]
    fn a_panic_gives_the_profile_and_the_trace_by_the_line_the_log_and_the_core() {
        let lab = Lab::new(Accelerator::Emulated, 2);
        let console = lab.booted.console.get_ref().try_clone().unwrap();
        std::thread::spawn(move || std::io::copy(&mut &console, &mut std::io::sink()));
        let complaint = fail(lab.kgmon("-rB --trace --only fib --run").arg("run_test fib 12; crash panic"));
        assert_has(&complaint, "the kernel panicked: panic: the shell was told to panic");
        let profile = load(&lab.scratch.path("gmon.out.rescued"));

        let log = lab.booted.vm.log(Com::One);
        wait_for("the last words", || fs::read_to_string(&log).unwrap().find("The kernel has stopped."));
        succeed(lab.kgmon("-p -M").arg(&log));
        assert_eq!(saved(&lab.scratch), profile);
        let report = lab.report();
        assert_eq!((report.row("fib").calls, traced_calls(&profile, &report, "fib")), (FIB_12_CALLS, FIB_12_CALLS));

        lab.write_core("core", false);
        succeed(&mut lab.kgmon("-p -M core"));
        assert_eq!(saved(&lab.scratch).cpus, profile.cpus);
    }
}
