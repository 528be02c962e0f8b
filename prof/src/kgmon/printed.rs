//! What a kernel prints when nobody answers: a dump, once and whole, or the reason that it has none.

use crate::wire::{DUMP_NOTICE, Failure, Frame, Piece, Summary};
use crate::{Console, Error};

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// Prints the dump that `write` writes.
#[inline(never)]
pub fn print_dump(console: &mut dyn Console, write: &dyn Fn(Sink<'_>) -> Result<(), Error>) -> Result<(), Error> {
    console.write(DUMP_NOTICE.as_bytes());
    console.write(b"; save this output and run `kgmon -p -M LOG`\r\n");
    let mut frame = Frame::EMPTY;
    // The summary comes from the very bytes that are printed: after a panic, a CPU may still be changing them.
    let summary = Summary::of(|sum| {
        let summed = |cut: Sink<'_>| {
            write(&mut |bytes| {
                sum(bytes);
                cut(bytes);
            })
        };
        Piece::cut(summed, |piece| piece.fill(&mut frame).send(console))
    })?;
    // Twice, as nobody can ask for it again.
    (0..2).for_each(|_| summary.fill(&mut frame).send(console));
    Ok(())
}

/// Prints a line by which the host can say why there is no profile.
#[inline(never)]
pub fn print_failure(console: &mut dyn Console, failure: Failure) {
    failure.fill(&mut { Frame::EMPTY }).send(console);
}
