//! Getting the profile out: the `kgmon` command, and dumps from code.

use crate::sync::TryLock;
use crate::{Console, ENABLED, Error, engine, failure};
use guprof::control::{Profiler, while_paused};
use guprof::kgmon::{self, Buffers, Line};

// These would not fit the stack that guprof may use.
static BUFFERS: TryLock<Buffers> = TryLock::new(Buffers::EMPTY);
static SERVED_LINE: TryLock<Line> = TryLock::new(Line::EMPTY);

/// Runs the `kgmon` command with `arguments`, the rest of its line, and returns its exit status: 0, 20 in a build
/// without profiling, or 1 after any other failure, which it has printed.
///
/// The host's `kgmon` types this command too, so a kernel's shell need only pass such lines here. They are under 250
/// characters long. While the host takes a dump, this call reads from `console` itself, and returns when the host is
/// done or has been silent for five seconds.
///
/// ```
/// fn execute(line: &str, console: &mut dyn guprof_x86::Console) {
///     match line.split_once(' ').unwrap_or((line, "")) {
///         ("kgmon", arguments) => _ = guprof_x86::kgmon(arguments, console),
///         _ => console.write(b"error: unknown command\r\n"),
///     }
/// }
/// ```
#[inline(always)]
pub fn kgmon(arguments: &str, console: &mut dyn Console) -> u8 {
    overhead!("kgmon", fn(arguments: &str, console: &mut dyn Console) -> u8 { run_kgmon(arguments, console) })
}

fn run_kgmon(arguments: &str, console: &mut dyn Console) -> u8 {
    let error = match engine::control() {
        Ok(mut profiler) => match BUFFERS.try_lock() {
            Some(mut buffers) => return kgmon::command(arguments, console, &mut profiler, &mut buffers),
            None => Error::Busy,
        },
        Err(error) => error,
    };
    kgmon::refuse(arguments, console, error)
}

/// Serves the host's `kgmon` in a kernel that has no shell. Call it from the main or idle loop, at least once a
/// second, and give it a console that nothing else reads.
///
/// With no input waiting it reads `console` once and returns. Otherwise it runs one `kgmon` command. All of that is
/// overhead in the profile, `console`'s own code included.
///
/// ```no_run
/// # fn work() {}
/// // SAFETY: this is COM2, and nothing else uses it.
/// let mut port = unsafe { guprof_x86::Serial::new(0x2f8, 115_200) }.expect("no COM2");
/// loop {
///     work();
///     guprof_x86::serve(&mut port);
/// }
/// ```
#[inline(always)]
pub fn serve(console: &mut dyn Console) {
    overhead!("serve", fn(console: &mut dyn Console) { poll(console) })
}

#[inline(always)]
fn poll(console: &mut dyn Console) {
    let Some(first) = console.read() else { return };
    if !ENABLED {
        return kgmon::serve_line_on_stack(first, console, run_kgmon);
    }
    match SERVED_LINE.try_lock() {
        Some(mut line) => kgmon::serve_line(first, console, &mut line, run_kgmon),
        None => kgmon::serve_line_on_stack(first, console, |words, console| kgmon::refuse(words, console, Error::Busy)),
    }
}

/// Prints the dump, for `kgmon -p -M LOG` to take out of the saved output. It never reads from `console`.
///
/// A running recording is paused meanwhile, and the data stays. If [`crate::init`] or the last [`crate::start`]
/// failed, a line comes first by which the host says why.
///
/// ```no_run
/// # fn boot() {}
/// # fn example(console: &mut dyn guprof_x86::Console) -> Result<(), guprof_x86::Error> {
/// guprof_x86::start(guprof_x86::Options::high_resolution())?;
/// boot();
/// guprof_x86::halt()?;
/// guprof_x86::dump(console)
/// # }
/// ```
#[inline(always)]
pub fn dump(console: &mut dyn Console) -> Result<(), Error> {
    overhead!("dump", fn(console: &mut dyn Console) -> Result<(), Error> {
        failure::print(console);
        while_paused(&mut engine::control()?, |profiler| kgmon::print_dump(console, &|out| profiler.dump(out)))
    })
}

/// Halts the profiler by force and prints the dump. For panic handlers: it does not wait for whoever controls the
/// profiler, and for other CPUs only a few seconds.
///
/// It prints nothing in a build without profiling, or before `init`.
pub fn rescue(console: &mut dyn Console) {
    if let Some(profiler) = engine::seize() {
        // The kernel is dying, and a dump that stops short shows as such in the log.
        let _ = kgmon::print_dump(console, &|out| {
            profiler.dump(out);
            Ok(())
        });
    }
}
