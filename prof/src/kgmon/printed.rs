//! What a kernel prints when nobody answers: a dump, once and whole, or the reason that it has none.

use crate::wire::{DUMP_NOTICE, Failure, Frame, PIECE_BYTES, Piece, Summary, Summing};
use crate::{Console, Error};

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// Prints the dump that `write` writes.
#[inline(never)]
pub fn print_dump(console: &mut dyn Console, write: &dyn Fn(Sink<'_>) -> Result<(), Error>) -> Result<(), Error> {
    console.write(DUMP_NOTICE.as_bytes());
    console.write(b"; save this output and run `kgmon -p -M LOG`\r\n");
    // The summary comes from the very bytes that are printed: after a panic, a CPU may still be changing them.
    let mut summing = Summing::new();
    Piece::cut(write, |piece, len| {
        summing.add(&piece.bytes[..len.min(PIECE_BYTES)]);
        piece.send(console);
    })?;
    let summary = summing.finish();
    // Twice, as nobody can ask for it again.
    (0..2).for_each(|_| print_summary(console, summary));
    Ok(())
}

#[inline(never)]
fn print_summary(console: &mut dyn Console, summary: Summary) {
    summary.fill(&mut { Frame::EMPTY }).send(console);
}

/// Prints a line by which the host can say why there is no profile.
#[inline(never)]
pub fn print_failure(console: &mut dyn Console, failure: Failure) {
    failure.fill(&mut { Frame::EMPTY }).send(console);
}
