//! Other machines than QEMU's PC.

use crate::kernels::{GCC, c_kernel, take_dump};
use crate::support::{Booted, Level, PATIENCE, Report, Scratch, kernel, succeed, text, wait_for};
use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

/// Bochs, with the test at COM1. It ends when this is dropped.
struct Bochs {
    process: Child,
    console: Option<BufReader<TcpStream>>,
}

impl Bochs {
    fn boot(scratch: &Scratch, kernel: &Path, cpu: &str) -> Self {
        fs::create_dir_all(scratch.path("iso/boot/grub")).unwrap();
        succeed(Command::new("objcopy").arg("--strip-debug").arg(kernel).arg(scratch.path("iso/boot/kernel")));
        fs::write(scratch.path("iso/boot/grub/grub.cfg"), "multiboot2 /boot/kernel\nboot\n").unwrap();
        let flags = "--install-modules=normal,multiboot2 --fonts= --locales= --themes= -o os.iso iso".split(' ');
        succeed(
            Command::new("grub-mkrescue").args(flags.map(|flag| flag.replace(',', " "))).current_dir(scratch.folder()),
        );

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let settings = format!(
            "megs: 128\ncpu: model={cpu}, ips=50000000, reset_on_triple_fault=0\ndisplay_library: term\nlog: bochs.log\n\
             ata0-master: type=cdrom, path=os.iso, status=inserted\nboot: cdrom\nspeaker: enabled=0\n\
             sound: driver=dummy\ncom1: enabled=1, mode=socket-client, dev={}\n",
            listener.local_addr().unwrap()
        );
        fs::write(scratch.path("bochsrc"), settings).unwrap();
        // Debian's build starts in its debugger.
        fs::write(scratch.path("commands"), "continue\nquit\n").unwrap();
        let output = File::create(scratch.path("output")).unwrap();
        let mut bochs = Command::new("bochs");
        bochs.current_dir(scratch.folder()).args(["-q", "-f", "bochsrc", "-rc", "commands"]).env("TERM", "dumb");
        let process =
            bochs.stdin(std::process::Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn();
        let mut bochs = Self { process: process.expect("bochs is installed"), console: None };
        let (console, _) = wait_for("Bochs to connect", || {
            assert!(
                bochs.process.try_wait().unwrap().is_none(),
                "{}",
                text(&fs::read(scratch.path("output")).unwrap())
            );
            listener.accept().ok()
        });
        console.set_read_timeout(Some(PATIENCE)).unwrap();
        bochs.console = Some(BufReader::new(console));
        bochs
    }

    fn read_until(&mut self, end: &str) -> String {
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(end.as_bytes()) {
            let read = self.console.as_mut().unwrap().read_exact(&mut byte);
            read.unwrap_or_else(|error| panic!("no {end:?} came ({error}) after:\n{}", text(&seen)));
            seen.extend(byte);
        }
        text(&seen)
    }

    fn run(&mut self, line: &str) -> String {
        self.console.as_mut().unwrap().get_mut().write_all(format!("{line}\r").as_bytes()).unwrap();
        self.read_until("guprof> ")
    }
}

impl Drop for Bochs {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn report(scratch: &Scratch, kernel: &Path, printed: &str) -> Report {
    succeed(&mut take_dump(scratch, kernel, printed));
    let report = scratch.report_on(kernel, &[]);
    report.assert_conserved();
    report
}

#[test]
fn the_reference_kernel_finds_its_cpus_where_the_firmware_has_only_an_xsdt() {
    let mut booted = Booted::start(Level::High, |machine| {
        (machine.cpus, machine.extra) = (2, vec!["-machine".into(), "microvm".into()]);
    });
    assert!(booted.banner.contains("on 2 CPUs"), "{}", booted.banner);
    let printed = booted.run("kgmon -rB; run_test threads 2; kgmon -hp");
    assert_eq!(report(&Scratch::new(), &booted.kernel, &printed).row("fib").calls, 2 * 21_891);
}

mod long {
    use super::*;

    #[test]
    fn bochs_gives_the_calls_and_instructions_that_qemu_does() {
        const LINE: &str =
            "kgmon -rB; run_test fib 15; run_test alloc 20; run_test json 1; run_test jumps 20; kgmon -hp";
        let (scratch, kernel) = (Scratch::new(), kernel(Level::High));
        let mut qemu = Booted::start(Level::High, |machine| machine.accelerator = guprof_qemu::Accelerator::Exact);
        let expected = report(&scratch, kernel, &qemu.run(LINE));
        let mut bochs = Bochs::boot(&scratch, kernel, "corei7_skylake_x");
        bochs.read_until("guprof> ");
        let printed = bochs.run(LINE);
        assert!(!printed.contains("error"), "{printed}");
        let found = report(&scratch, kernel, &printed);

        // The timer ticks at other places, so only what it and the console never run is compared.
        let counts = |report: &Report| -> Vec<_> {
            let is_work = |name: &str| ["workloads", "serde", "linked_list"].iter().any(|part| name.contains(part));
            let rows = report.rows.iter().filter(|row| is_work(&row.name));
            let mut counts: Vec<_> = rows.map(|row| (row.name.clone(), row.calls, row.own)).collect();
            counts.sort();
            counts
        };
        assert!(counts(&expected).len() > 20 && found.row("fib").calls == 1973);
        assert_eq!(counts(&found), counts(&expected));
    }

    #[test]
    fn cet_causes_no_fault_and_opening_a_port_loses_no_output() {
        let scratch = Scratch::new();
        let kernel = c_kernel(&scratch, "hardware.c", GCC);
        let printed = Bochs::boot(&scratch, &kernel, "tigerlake").read_until("finished");
        assert!(
            printed.contains("in the FIFO\r\nthis kernel runs with CET") && !printed.contains("FAILED"),
            "{printed}"
        );
        assert_eq!(report(&scratch, &kernel, &printed).row("step").calls, 1);
    }
}
