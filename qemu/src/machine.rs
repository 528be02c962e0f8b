//! A machine to boot, and QEMU's command line for it. Every flag here means the same from QEMU 7.2 on.

use crate::files::Files;
use crate::launch::{Arguments, escaped};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What runs the guest's instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Accelerator {
    /// QEMU's emulator, with the host's time.
    #[default]
    Emulated,
    /// The emulator, with a clock that counts instructions.
    Exact,
    /// The host's own CPU.
    Kvm,
}

/// A serial port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Com {
    /// At 0x3f8.
    One = 1,
    /// At 0x2f8.
    Two = 2,
}

/// A PC with two serial ports, no display and no network device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The kernel's ELF file.
    pub kernel: PathBuf,
    /// Whether QEMU loads the kernel itself. If not, `image` or `extra` names something to boot from.
    pub load_kernel: bool,
    /// An ISO or raw disk image to boot from, which is left unchanged.
    pub image: Option<PathBuf>,
    /// How many CPUs.
    pub cpus: u32,
    /// What runs them.
    pub accelerator: Accelerator,
    /// The port that `kgmon` uses.
    pub control: Com,
    /// Where the control port's socket goes, if not in the user's private folder.
    pub socket: Option<PathBuf>,
    /// If set, COM1 is on our standard streams, and QEMU ends with the guest.
    /// If not, both ports are logged, and QEMU keeps a dead guest's memory.
    pub interactive: bool,
    /// Keeps what tells of a guest's death: its traps, and its RAM even if it ends QEMU.
    pub post_mortem: bool,
    /// More arguments for QEMU.
    pub extra: Vec<OsString>,
}

impl Machine {
    /// One emulated CPU that boots `kernel`, with the control port on COM2.
    pub fn new(kernel: impl Into<PathBuf>) -> Self {
        Self {
            kernel: kernel.into(),
            load_kernel: true,
            image: None,
            cpus: 1,
            accelerator: Accelerator::default(),
            control: Com::Two,
            socket: None,
            interactive: false,
            post_mortem: false,
            extra: Vec::new(),
        }
    }

    /// Whether `extra` has this flag, which QEMU takes with one dash or two.
    pub fn has_flag(&self, flag: &str) -> bool {
        Arguments::parse(&self.extra).has(flag.trim_start_matches('-'))
    }

    /// See [`Arguments::has_host_timed_device`].
    pub fn has_host_timed_device(&self) -> bool {
        self.image.is_some() || Arguments::parse(&self.extra).has_host_timed_device()
    }

    /// Whether it has one emulated CPU, and `extra` does not say how time passes. Counting instructions then gives true times.
    pub fn suits_exact_clock(&self) -> bool {
        let objects = |[flag, value]: &[OsString; 2]| {
            let has = |wanted: &[&str]| value.to_string_lossy().split([',', '=', ':']).any(|it| wanted.contains(&it));
            match flag.to_str().and_then(|flag| flag.strip_prefix('-')).map(|name| name.trim_start_matches('-')) {
                Some("smp") => value != "1" && value != "cpus=1",
                Some("accel" | "machine" | "M") => has(&["kvm", "multi"]),
                _ => false,
            }
        };
        self.cpus == 1
            && self.accelerator != Accelerator::Kvm
            && !["-icount", "-enable-kvm", "-readconfig"].iter().any(|flag| self.has_flag(flag))
            && !self.extra.array_windows().any(objects)
    }

    /// The size of the RAM, if we are to hold it. Under KVM, shared memory would lose its huge pages, and be slower.
    pub(crate) fn ram_to_keep(&self) -> Option<u64> {
        let is_kvm = self.accelerator == Accelerator::Kvm || self.has_flag("-enable-kvm");
        Arguments::parse(&self.extra).plain_ram_bytes().filter(|_| self.post_mortem && !is_kvm)
    }

    /// Only the emulator's log tells a triple fault from a reboot, and the user may want that log for themselves.
    pub(crate) fn logs_faults(&self) -> bool {
        self.accelerator != Accelerator::Kvm && !["-d", "-D", "-enable-kvm"].iter().any(|flag| self.has_flag(flag))
    }

    pub(crate) fn arguments(&self, files: &Files) -> Vec<OsString> {
        let mut line: Vec<OsString> = Vec::new();
        let mut add = |words: &str| line.extend(words.split(' ').map(OsString::from));
        // Paused, so that nothing happens before we listen.
        add("-S -no-user-config -display none -nic none -monitor none -no-reboot");
        add("-device isa-debug-exit,iobase=0xf4,iosize=4");
        add(&format!("-smp {}", self.cpus));
        let names_one = |word: &OsString| word.to_string_lossy().contains("accel=");
        if !(self.has_flag("-accel") || self.has_flag("-enable-kvm") || self.extra.iter().any(names_one)) {
            add(if self.accelerator == Accelerator::Kvm { "-accel kvm" } else { "-accel tcg" });
        }
        match self.accelerator {
            Accelerator::Emulated | Accelerator::Exact => {}
            // A migratable CPU hides the flag that says the TSC is invariant.
            Accelerator::Kvm => add("-cpu host,migratable=off"),
        }
        if !self.interactive {
            add("-no-shutdown");
        }
        if let Some((bytes, path)) = self.ram_to_keep().zip(files.ram()) {
            add(&format!(
                "-object memory-backend-file,id=guprof-ram,share=on,size={bytes},mem-path={}",
                path.display()
            ));
            add("-machine memory-backend=guprof-ram");
        }
        add("-qmp chardev:guprof-qmp -qmp chardev:guprof-memory");
        add("-serial chardev:guprof-com1 -serial chardev:guprof-com2");
        let monitors = [socket("qmp", &files.monitor(), None), socket("memory", &files.memory_socket(), None)];
        for device in monitors.into_iter().chain([Com::One, Com::Two].map(|com| self.port(com, files))) {
            line.extend(["-chardev".into(), device]);
        }
        if self.logs_faults() {
            let topics = if self.post_mortem { "cpu_reset,int" } else { "cpu_reset" };
            line.extend(["-d".into(), topics.into(), "-D".into(), files.traps().into()]);
        }
        if self.load_kernel {
            line.extend(["-kernel".into(), self.kernel.clone().into()]);
        }
        if let Some(image) = &self.image {
            let is_iso = image.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("iso"));
            let mut drive = OsString::from(if is_iso { "media=cdrom" } else { "snapshot=on" });
            // Spelt so, a name with a colon is not taken for a protocol.
            drive.push(",format=raw,file.driver=file,file.filename=");
            drive.push(escaped(image));
            line.extend(["-drive".into(), drive]);
        }
        line.extend(self.extra.iter().cloned());
        if self.accelerator == Accelerator::Exact {
            line.extend(Arguments::parse(&self.extra).exact_clock());
        }
        line
    }

    fn port(&self, com: Com, files: &Files) -> OsString {
        let log = match (self.interactive, com) {
            (false, _) => Some(files.log(com)),
            (true, Com::Two) => None,
            (true, Com::One) if self.control == Com::One => Some("/dev/stdout".into()),
            (true, Com::One) => return "stdio,id=guprof-com1".into(),
        };
        socket(&format!("com{}", com as u8), &files.socket(com), log.as_deref())
    }
}

fn socket(name: &str, path: &Path, log: Option<&Path>) -> OsString {
    let mut device = OsString::from(format!("socket,id=guprof-{name},server=on,wait=off,path="));
    device.push(escaped(path));
    if let Some(log) = log {
        device.push(",logappend=on,logfile=");
        device.push(escaped(log));
    }
    device
}

#[cfg(test)]
mod tests {
    use super::Machine;

    #[test]
    fn the_users_own_cpus_accelerator_or_clock_rule_the_exact_clock_out() {
        let suits = |line: &str| {
            Machine { extra: line.split_whitespace().map(Into::into).collect(), ..Machine::new("k") }
                .suits_exact_clock()
        };
        for line in ["", "-m 1G -smp 1", "-accel tcg", "-M q35 -append kvm"] {
            assert!(suits(line), "{line}");
        }
        for line in ["--smp 2", "-icount auto", "-enable-kvm", "-M q35,accel=kvm:tcg", "-accel tcg,thread=multi"] {
            assert!(!suits(line), "{line}");
        }
    }
}
