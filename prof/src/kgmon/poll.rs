//! Serves the host's `kgmon` in a kernel that has no shell.

use super::line::{self, Line};
use crate::{Console, wire};

/// How many empty reads make a silence: about 0.2 s on a 16550, whose registers take a microsecond to read.
/// It is a count because a kernel without a profiler has no clock to lend.
const SILENCE: u32 = 200_000;

type Kgmon = fn(&str, &mut dyn Console) -> u8;

/// [`serve_line`], for a caller that has no line to lend.
#[inline(never)]
pub fn serve_line_on_stack(first: u8, console: &mut dyn Console, kgmon: Kgmon) {
    serve_line(first, console, &mut { Line::EMPTY }, kgmon);
}

/// Reads the rest of a line that began with `first`, and passes it to `kgmon`.
#[inline(always)]
pub fn serve_line(first: u8, console: &mut dyn Console, line: &mut Line, kgmon: Kgmon) {
    if let Some(arguments) = receive(first, console, line) {
        kgmon(arguments, console);
    }
}

/// Returns the arguments of a `kgmon` line, and answers any other.
#[inline(never)]
fn receive<'a>(first: u8, console: &mut dyn Console, line: &'a mut Line) -> Option<&'a str> {
    line.clear();
    let mut next = Some(first);
    let mut asked_again = false;
    // The bound keeps endless input, such as a missing port's, from taking the kernel's loop away.
    for _ in 0..1024 {
        match next {
            Some(byte) if line.receive(byte) => return arguments(line.text(), console),
            Some(_) => {}
            None if line.is_empty() || asked_again => break,
            None => {
                // The port's FIFO overran between two polls. Have the request sent again while somebody listens.
                line::report_damage(console);
                asked_again = true;
            }
        }
        next = (0..SILENCE).find_map(|_| console.read());
    }
    None
}

fn arguments<'a>(text: &'a [u8], console: &mut dyn Console) -> Option<&'a str> {
    let rest = text.strip_prefix(wire::COMMAND.trim_ascii_end().as_bytes());
    let arguments =
        rest.filter(|rest| matches!(rest, [] | [b' ', ..])).and_then(|rest| core::str::from_utf8(rest).ok());
    if arguments.is_none() {
        console.write(b"error: this kernel has no shell, and knows only kgmon\r\n");
    }
    arguments
}
