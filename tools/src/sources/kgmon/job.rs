//! What one run of `kgmon` does.

use super::channel::{Limits, LineLost};
use super::memory::{self, Shortcut};
use super::recording::Filter;
use super::session::{Plan, Session};
use super::shell::{self, Run};
use super::target::{Kernel, Output};
use super::{Address, NoProfiler, Recording, exit_status, from_core, from_log, is_same_file, note};
use crate::files::store;
use anyhow::{Context, Result, bail, ensure};
use guprof::Options;
use guprof::kgmon::flags::Flags;
use guprof_qemu::Running;
use std::io;
use std::path::Path;

pub struct Job<'a> {
    /// `-B`, `-b` and `-h`.
    pub state: Flags,
    pub recording: &'a Recording,
    pub clears_filter: bool,
    pub resets: bool,
    pub dumps: bool,
    /// Only this CPU is dumped.
    pub cpu: Option<u32>,
    pub output: &'a Path,
    /// The kernel's file.
    pub kernel: Option<&'a Path>,
    /// A line for the kernel's shell.
    pub line: Option<&'a str>,
}

/// How to reach a running kernel.
pub struct Route {
    /// Without one, the kernel is one that guprof has started.
    pub address: Option<Address>,
    pub baud: u32,
    pub limits: Limits,
}

impl Job<'_> {
    /// Takes dump `number` of a log, or the profile in a core.
    pub fn read_saved(&self, saved: &Path, number: Option<u32>) -> Result<()> {
        let kernel = self.check(Some(saved))?;
        ensure!(
            self.dumps && !self.changes_recording(),
            "a log or a core can only be dumped; use `kgmon -p -M {} -N KERNEL`",
            saved.display()
        );
        let dump = if memory::is_core(saved)? {
            ensure!(number.is_none(), "--dump is for logs; a core holds one profile");
            from_core(saved, self.kernel.context("a core needs the kernel's ELF file; add -N KERNEL")?)?
        } else {
            from_log(saved, number)?
        };
        self.output(kernel.as_ref()).save(&dump)
    }

    /// Works on a running kernel. Unless there is only a line to run, `report` is given the profiler's new state.
    pub fn control(&self, route: Route, report: impl FnOnce(Option<Options>)) -> Result<()> {
        let (recording, mut kernel) = (self.recording, self.check(None)?);
        let (address, booted) = self.find(route.address)?;
        let mut session = Session::open_at(&address, route.baud, route.limits)?;
        session.channel.baud.take_if(|_| booted.is_some());
        let booted_file = booted.as_ref().map(|booted| booted.kernel.as_path());
        if kernel.is_none() && recording.needs_names() {
            let file = booted_file.context("--only, --skip and --freeze-on need the kernel's names; add -N KERNEL")?;
            kernel = Some(Kernel::open(file)?);
        }
        let only_runs = self.line.is_some() && !(self.dumps || self.state.halt || self.changes_recording());
        let identity = match session.status() {
            // A kernel's shell takes a line whether or not it has a profiler.
            Err(error) if exit_status(&error) != 1 && only_runs => return self.run_line(&mut session, None),
            Err(error) if exit_status(&error) != 1 => {
                let kernel = kernel.or_else(|| Kernel::open(booted_file?).ok());
                return Err(kernel.map_or(error, |kernel| NoProfiler(kernel.0.language()).into()));
            }
            status => status?.0,
        };
        // Only the observer has no anchor.
        let has_other_clock = self.state.low || recording.clock.is_some_and(|clock| clock != guprof::Clock::Tsc);
        ensure!(
            identity.anchor != 0 || !(has_other_clock || recording.has_filter() || self.line.is_some()),
            "`guprof observe` counts every instruction of every function, and has no shell; use -B with no --clock, \
             --only, --skip or --run, and narrow the report with gprof4's -F or -E"
        );
        if kernel.is_none() && self.dumps {
            // The file may have been rebuilt since the boot, which is no reason to refuse the dump.
            kernel =
                booted_file.and_then(|file| Kernel::open(file).ok()).filter(|kernel| kernel.names(identity).is_ok());
        }
        let names = kernel.as_ref().map(|kernel| kernel.names(identity)).transpose()?;
        if let Some((booted, names)) = booted.as_ref().zip(names).filter(|_| self.dumps) {
            let file = self.kernel.unwrap_or(&booted.kernel);
            session.shortcut = booted.memory_socket.clone().and_then(|socket| Shortcut::new(socket, file, names.slide));
        }
        let start = recording.options(self.state, names)?;
        let filter = match names.filter(|_| recording.has_filter()) {
            Some(names) => Some(recording.filter(names, start.and_then(|options| options.trigger))?),
            None => self.clears_filter.then_some(Filter::EVERYTHING),
        };
        let is_unrepeatable = booted.is_some_and(|booted| booted.has_host_timed_device);
        let output = Output { is_unrepeatable, ..self.output(kernel.as_ref()) };
        let plan =
            Plan { dump: self.dumps.then_some(&output), reset: self.resets, filter, start, halt: self.state.halt };

        let line_is_first = self.state.halt || self.dumps || only_runs;
        if line_is_first {
            self.run_line(&mut session, kernel.as_ref())?;
        }
        if !only_runs {
            report(session.carry_out(&plan)?);
        }
        if line_is_first { Ok(()) } else { self.run_line(&mut session, kernel.as_ref()) }
    }

    /// Whatever can be refused without the kernel is refused before the kernel is touched.
    fn check(&self, saved: Option<&Path>) -> Result<Option<Kernel>> {
        self.recording.options(self.state, None)?;
        self.line.map_or(Ok(()), shell::check)?;
        if self.dumps {
            store::check_writable(self.output)?;
            let is_an_input = saved.into_iter().chain(self.kernel).any(|input| is_same_file(input, self.output));
            ensure!(!is_an_input, "-o names the file of -M or -N; choose another");
        }
        self.kernel.map(Kernel::open).transpose()
    }

    fn changes_recording(&self) -> bool {
        self.state.high || self.state.low || self.resets || self.clears_filter || self.recording.has_filter()
    }

    fn output<'a>(&'a self, kernel: Option<&'a Kernel>) -> Output<'a> {
        Output { cpu: self.cpu, resets: self.resets, ..Output::plain(self.output, kernel) }
    }

    /// Runs the line, if there is one. Should the kernel die and print its dump, that is saved.
    fn run_line(&self, session: &mut Session<'_>, kernel: Option<&Kernel>) -> Result<()> {
        let Some(line) = self.line.map(str::trim) else { return Ok(()) };
        let mut out = io::stdout();
        let mut run = Run::new(&mut session.channel, &mut out);
        let result = run.line(line);
        if let (Some(_), Ok(dump)) = (&run.panic, run.log.dump(None)) {
            let path = self.output.with_added_extension("rescued");
            match Output::plain(&path, kernel).save(&dump) {
                Ok(()) => note(format_args!("saved the dump that the kernel printed as {}", path.display())),
                Err(error) => note(format_args!("{error:#}")),
            }
        }
        match result {
            Err(error) if error.is::<LineLost>() && line.ends_with("poweroff") => Ok(()),
            other => other,
        }
    }

    /// The kernel's port, and its machine if guprof started that.
    fn find(&self, address: Option<Address>) -> Result<(Address, Option<Running>)> {
        if let Some(address) = address {
            let mut running = guprof_qemu::running().unwrap_or_default().into_iter();
            let booted = running.find(|vm| matches!(&address, Address::Path(path) if is_same_file(path, &vm.socket)));
            return Ok((address, booted));
        }
        let mut running = guprof_qemu::running()?;
        if let Some(kernel) = self.kernel.filter(|file| running.iter().any(|vm| is_same_file(file, &vm.kernel))) {
            running.retain(|vm| is_same_file(kernel, &vm.kernel));
        }
        match &running[..] {
            [] => {
                bail!("no kernel is running; start one with `cargo guprof boot KERNEL`, or give --port or KGMON_PORT")
            }
            [vm] => Ok((Address::Path(vm.socket.clone()), Some(vm.clone()))),
            several => {
                let line = |vm: &Running| format!("\n  --port {}  ({})", vm.socket.display(), vm.kernel.display());
                bail!(
                    "{} kernels are running; choose one:{}",
                    several.len(),
                    several.iter().map(line).collect::<String>()
                )
            }
        }
    }
}
