//! What one run of `kgmon` does with its flags.

use super::Arguments;
use crate::files::store;
use crate::sources::kgmon::channel::{Channel, Limits, LineLost};
use crate::sources::kgmon::recording::Filter;
use crate::sources::kgmon::session::{Plan, Session};
use crate::sources::kgmon::shell::{self, Run};
use crate::sources::kgmon::target::{Kernel, Output};
use crate::sources::kgmon::{Address, from_core, from_log, memory, note};
use anyhow::{Context, Result, bail, ensure};
use guprof::kgmon::flags::{self, Flags};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    // Whatever can be refused without the kernel is refused before the kernel is touched.
    arguments.recording.options(arguments.state(), None)?;
    arguments.run.as_deref().map_or(Ok(()), shell::check)?;
    if arguments.dump {
        store::check_writable(arguments.path())?;
        let same = |input: &PathBuf| {
            input.canonicalize().is_ok_and(|input| arguments.path().canonicalize().ok() == Some(input))
        };
        ensure!(
            !arguments.saved.iter().chain(&arguments.kernel).any(same),
            "-o names the file of -M or -N; choose another"
        );
    }
    let kernel = arguments.kernel.as_deref().map(Kernel::open).transpose()?;
    match &arguments.saved {
        Some(saved) => read_saved(arguments, saved, kernel.as_ref()),
        None => control(arguments, kernel),
    }
}

impl Arguments {
    fn state(&self) -> Flags {
        Flags { high: self.high, low: self.low, halt: self.halt, ..Flags::default() }
    }

    fn only_runs(&self) -> bool {
        let flags =
            [self.high, self.low, self.halt, self.dump, self.reset, self.no_filter, self.recording.has_filter()];
        self.run.is_some() && !flags.contains(&true)
    }

    fn path(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("gmon.out"))
    }

    fn output<'a>(&'a self, kernel: Option<&'a Kernel>) -> Output<'a> {
        Output { path: self.path(), cpu: self.cpu, resets: self.reset, kernel }
    }
}

fn read_saved(arguments: &Arguments, saved: &Path, kernel: Option<&Kernel>) -> Result<()> {
    let Arguments { high, low, reset, no_filter, .. } = *arguments;
    ensure!(
        arguments.dump && !(high || low || reset || no_filter || arguments.recording.has_filter()),
        "a log or a core can only be dumped; use `kgmon -p -M {} -N KERNEL`",
        saved.display()
    );
    let dump = if memory::is_core(saved)? {
        ensure!(arguments.dump_number.is_none(), "--dump is for logs; a core holds one profile");
        from_core(saved, arguments.kernel.as_deref().context("a core needs the kernel's ELF file; add -N KERNEL")?)?
    } else {
        from_log(saved, arguments.dump_number)?
    };
    arguments.output(kernel).save(&dump)
}

fn control(arguments: &Arguments, given: Option<Kernel>) -> Result<()> {
    let recording = &arguments.recording;
    let (address, booted) = find(arguments)?;
    let limits = Limits { answer: arguments.timeout, run: arguments.run_timeout };
    let mut session = Session(Channel::open(&address, arguments.baud, limits)?);

    let mut kernel = given;
    let mut plan = Plan { reset: arguments.reset, halt: arguments.halt, ..Plan::default() };
    if kernel.is_none() && recording.needs_names() {
        let booted =
            booted.as_deref().context("--only, --skip and --freeze-on need the kernel's names; add -N KERNEL")?;
        kernel = Some(Kernel::open(booted)?);
    }
    // A kernel's shell takes a line whether or not it has a profiler.
    let identity = match session.status() {
        Err(error) if super::exit_status(&error) != 1 && arguments.only_runs() => {
            return run_line(arguments, &mut session, None);
        }
        status => status?.0,
    };
    if kernel.is_none() && arguments.dump {
        // The file may have been rebuilt since the boot, which is no reason to refuse the dump.
        kernel = booted.and_then(|path| Kernel::open(&path).ok()).filter(|kernel| kernel.names(identity).is_ok());
    }
    let names = kernel.as_ref().map(|kernel| kernel.names(identity)).transpose()?;
    plan.start = recording.options(arguments.state(), names)?;
    plan.filter = match names.filter(|_| recording.has_filter()) {
        Some(names) => Some(recording.filter(names, plan.start.and_then(|options| options.trigger))?),
        None => arguments.no_filter.then_some(Filter::EVERYTHING),
    };
    let output = arguments.output(kernel.as_ref());
    plan.dump = arguments.dump.then_some(&output);

    let line_is_first = arguments.halt || arguments.dump || arguments.only_runs();
    if line_is_first {
        run_line(arguments, &mut session, kernel.as_ref())?;
    }
    if !arguments.only_runs() {
        let state = session.carry_out(&plan)?;
        // The work is done, so a closed pipe is no failure.
        let _ = writeln!(io::stdout(), "{}", flags::report(state));
    }
    if line_is_first { Ok(()) } else { run_line(arguments, &mut session, kernel.as_ref()) }
}

/// Runs the line of `--run`, if there is one. Should the kernel die and print its dump, that is saved.
fn run_line(arguments: &Arguments, session: &mut Session<'_>, kernel: Option<&Kernel>) -> Result<()> {
    let Some(line) = arguments.run.as_deref().map(str::trim) else { return Ok(()) };
    let mut out = io::stdout();
    let mut run = Run::new(&mut session.0, &mut out);
    let result = run.line(line);
    if let (Some(_), Ok(dump)) = (&run.panic, run.log.dump(None)) {
        let path = arguments.path().with_added_extension("rescued");
        match (Output { path: &path, cpu: None, resets: false, kernel }).save(&dump) {
            Ok(()) => note(format_args!("saved the dump that the kernel printed as {}", path.display())),
            Err(error) => note(format_args!("{error:#}")),
        }
    }
    match result {
        Err(error) if error.is::<LineLost>() && line.ends_with("poweroff") => Ok(()),
        other => other,
    }
}

/// The kernel's port, and its file if `cargo guprof boot` started it.
fn find(arguments: &Arguments) -> Result<(Address, Option<PathBuf>)> {
    let same = |a: &Path, b: &Path| a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b));
    if let Some(port) = arguments.port.as_deref().filter(|port| !port.is_empty()) {
        let address = Address::parse(port);
        let mut running = guprof_qemu::running().unwrap_or_default().into_iter();
        let booted = running.find(|vm| matches!(&address, Address::Path(path) if same(path, &vm.socket)));
        return Ok((address, booted.map(|vm| vm.kernel)));
    }
    let mut running = guprof_qemu::running()?;
    if let Some(kernel) = arguments.kernel.as_deref().filter(|file| running.iter().any(|vm| same(file, &vm.kernel))) {
        running.retain(|vm| same(kernel, &vm.kernel));
    }
    match &running[..] {
        [] => bail!("no kernel is running; start one with `cargo guprof boot KERNEL`, or give --port or KGMON_PORT"),
        [vm] => Ok((Address::Path(vm.socket.clone()), Some(vm.kernel.clone()))),
        several => {
            let line =
                |vm: &guprof_qemu::Running| format!("\n  --port {}  ({})", vm.socket.display(), vm.kernel.display());
            bail!("{} kernels are running; choose one:{}", several.len(), several.iter().map(line).collect::<String>())
        }
    }
}
