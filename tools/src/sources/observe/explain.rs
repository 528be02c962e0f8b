//! `--explain`: the steps that no certain rule explained, with their places.

use super::follower::Follower;
use crate::sources::tell;
use crate::symbols::{Executable, printable};
use guprof::dump::Address;
use guprof_qemu::observer::OUTSIDE_PC;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Lists them, the most frequent first.
pub(super) fn list_guesses(follower: &Follower) {
    let mut guesses: Vec<_> = follower.observer.guesses().collect();
    if guesses.is_empty() {
        return tell("a certain rule explained every step");
    }
    guesses.sort_by_key(|&(_, count)| Reverse(count));
    let (images, mut opened): (Vec<_>, _) = (follower.images().collect(), HashMap::new());
    let mut place = |word: u64| {
        let address = Address::of(word).filter(|_| word != OUTSIDE_PC);
        let Some((image, offset)) = address.and_then(|it| Some((images.get(it.image as usize)?, it.offset))) else {
            return "code in no file".to_owned();
        };
        let path = Path::new(OsStr::from_bytes(&image.path));
        let file = opened.entry(path).or_insert_with(|| Executable::open_code(path).ok());
        let function = file.as_ref().and_then(|file| file.symbols.function_at(offset));
        let function = function.map_or(String::new(), |it| format!("{}+{:#x}, at ", it.name, offset - it.address));
        printable(&format!("{function}{offset:#x} in {}", path.file_name().unwrap_or_default().display())).into()
    };
    let lines = guesses.into_iter().map(|(guess, count)| {
        let (times, from, to) = (if count == 1 { "time" } else { "times" }, place(guess.from), place(guess.to));
        format!("\n  {count} {times}: {}\n    from {from}\n    to   {to}", guess.rule)
    });
    tell(format_args!("these steps were guessed, from the boot on:{}", lines.collect::<String>()));
}
