//! `kgmon` as typed by hand.

use super::arguments::{Arguments, USAGE};
use super::{Buffers, Line, flags, print_dump, start};
use crate::control::Profiler;
use crate::{Console, Error, Options};

#[inline(always)]
pub(super) fn run(words: &str, console: &mut dyn Console, profiler: &mut dyn Profiler, buffers: &mut Buffers) -> u8 {
    if matches!(words.as_bytes().trim_ascii(), b"-h" | b"-hp") {
        // Keeps the parser out of the profile. A failure shows when the halt is tried again.
        let _ = profiler.halt();
    }
    let Buffers { line, arguments, resume, .. } = &mut *buffers;
    if let Some(status) = understand(words, arguments, console, line) {
        return status;
    }
    let paused = pause(arguments, resume, profiler).and_then(|()| match arguments.dump {
        true => print_dump(console, &|out| profiler.dump(out)),
        false => Ok(()),
    });
    conclude(paused, console, profiler, buffers)
}

#[inline(never)]
pub(super) fn refuse(console: &mut dyn Console, error: Error) -> u8 {
    { Line::EMPTY }.fail(console, error)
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

/// Notes the recording that runs, and halts it if the command needs that. Fails, before anything has changed, if the
/// one that is asked for cannot be started.
#[inline(never)]
fn pause(arguments: &Arguments, resume: &mut Option<Options>, profiler: &mut dyn Profiler) -> Result<(), Error> {
    *resume = profiler.running().filter(|_| !arguments.flags.halt);
    if let Some(options) = arguments.start {
        // A new filter may hook the trigger's function, so that check must wait.
        let trigger = options.trigger.filter(|_| arguments.filter.is_none());
        profiler.check(&Options { trigger, ..options }, arguments.reset)?;
    }
    let stays = arguments.start.or(*resume) == profiler.running();
    if stays && !arguments.dump && !arguments.reset && arguments.filter.is_none() { Ok(()) } else { profiler.halt() }
}

/// Resets, filters and starts. After any failure, so far or here, it resumes instead.
#[inline(never)]
fn conclude(
    so_far: Result<(), Error>,
    console: &mut dyn Console,
    profiler: &mut dyn Profiler,
    buffers: &mut Buffers,
) -> u8 {
    let Buffers { line, arguments, resume, .. } = buffers;
    let next = if arguments.start.is_some() { &arguments.start } else { &*resume };
    let done = so_far.and_then(|()| {
        if arguments.reset {
            profiler.reset()?;
        }
        if let Some(filter) = &arguments.filter {
            filter.apply(profiler)?;
            next.as_ref().map_or(Ok(()), |options| profiler.check(options, false))?;
        }
        line.clear();
        line.add(flags::report(*next).as_bytes()).print(console);
        start(profiler, next)
    });
    let Err(error) = done else { return 0 };
    line.fail(console, error);
    start(profiler, resume).map_or_else(|error| line.fail(console, error), |()| 1)
}
