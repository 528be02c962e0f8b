//! `kgmon` as typed by hand.

use super::arguments::{Arguments, USAGE};
use super::{Buffers, Line, flags, print_dump};
use crate::control::Profiler;
use crate::{Console, Error, Options};

#[inline(never)]
pub(super) fn run(words: &str, console: &mut dyn Console, profiler: &mut dyn Profiler, buffers: &mut Buffers) -> u8 {
    if matches!(words.as_bytes().trim_ascii(), b"-h" | b"-hp") {
        // Keeps the parser out of the profile. A failure shows when the halt is tried again.
        let _ = profiler.halt();
    }
    let Buffers { line, arguments, .. } = buffers;
    if let Some(status) = understand(words, arguments, console, line) {
        return status;
    }
    let resume = profiler.running().filter(|_| !arguments.flags.halt);
    let next = if arguments.start.is_some() { &arguments.start } else { &resume };
    let done = carry_out(arguments, next, console, profiler).and_then(|()| {
        line.clear();
        line.add(flags::report(*next).as_bytes()).print(console);
        start(profiler, next)
    });
    let Err(error) = done else { return 0 };
    line.fail(console, error);
    start(profiler, &resume).map_or_else(|error| line.fail(console, error), |()| 1)
}

#[inline(never)]
pub(super) fn refuse(console: &mut dyn Console, error: Error) -> u8 {
    { Line::EMPTY }.fail(console, error)
}

fn start(profiler: &mut dyn Profiler, options: &Option<Options>) -> Result<(), Error> {
    options.map_or(Ok(()), |options| profiler.start(options))
}

/// Fills `arguments` in. Gives an exit status if there is no more to do.
#[inline(never)]
fn understand(words: &str, arguments: &mut Arguments, console: &mut dyn Console, line: &mut Line) -> Option<u8> {
    if let Err(mistake) = arguments.parse(words) {
        mistake.explain(line.complain()).print(console);
        return Some(1);
    }
    arguments.help.then(|| {
        console.write(USAGE.as_bytes());
        0
    })
}

/// Pauses, dumps, resets and filters, so that `next` can be started.
#[inline(always)]
fn carry_out(
    arguments: &Arguments,
    next: &Option<Options>,
    console: &mut dyn Console,
    profiler: &mut dyn Profiler,
) -> Result<(), Error> {
    if must_halt(arguments, next, profiler)? {
        profiler.halt()?;
    }
    if arguments.dump {
        print_dump(console, &|out| profiler.dump(out))?;
    }
    if arguments.reset {
        profiler.reset()?;
    }
    if let Some(filter) = &arguments.filter {
        filter.apply(profiler)?;
        next.as_ref().map_or(Ok(()), |options| profiler.check(options, false))?;
    }
    Ok(())
}

/// Fails, before anything has changed, if the recording cannot be started.
#[inline(never)]
fn must_halt(arguments: &Arguments, next: &Option<Options>, profiler: &dyn Profiler) -> Result<bool, Error> {
    if let Some(options) = arguments.start {
        // A new filter may hook the trigger's function, so that check must wait.
        let trigger = options.trigger.filter(|_| arguments.filter.is_none());
        profiler.check(&Options { trigger, ..options }, arguments.reset)?;
    }
    Ok(arguments.dump || arguments.reset || arguments.filter.is_some() || *next != profiler.running())
}
