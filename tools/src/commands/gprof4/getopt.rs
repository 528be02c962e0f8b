//! Rewrites the two forms of gprof's flags that clap cannot parse: `-pNAME` and `-k FROM/TO`.

use clap::Command;
use std::ffi::OsString;

pub(super) fn normalise(command: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let flag = |letter: char| {
        let has_letter = |arg: &&clap::Arg| {
            arg.get_short() == Some(letter) || arg.get_all_short_aliases().is_some_and(|all| all.contains(&letter))
        };
        command.get_arguments().find(has_letter).filter(|arg| arg.get_action().takes_values())
    };
    let mut words = words.into_iter();
    let mut rewritten = Vec::new();
    while let Some(word) = words.next() {
        if word == "--" {
            rewritten.push(word);
            break;
        }
        let letters = word.to_str().and_then(|word| word.strip_prefix('-')).filter(|rest| !rest.starts_with('-'));
        // In a bundle, whatever follows the first letter that takes a value is that value.
        let valued = letters.and_then(|letters| {
            let (at, arg) = letters.char_indices().find_map(|(at, letter)| Some((at, flag(letter)?)))?;
            Some((letters.split_at(at + 1), arg))
        });
        match valued {
            Some(((bundle, value), _)) if bundle.ends_with('k') => {
                rewritten.push(format!("-{bundle}").into());
                let first = if value.is_empty() { words.next() } else { Some(value.into()) };
                match first.as_ref().and_then(|first| first.to_str()?.split_once('/')) {
                    Some((from, to)) => rewritten.extend([from.into(), to.into()]),
                    None => rewritten.extend(first),
                }
            }
            Some(((bundle, value), arg)) if arg.is_require_equals_set() && !value.is_empty() => {
                rewritten.push(format!("-{bundle}={}", value.trim_start_matches('=')).into());
            }
            _ => rewritten.push(word),
        }
    }
    rewritten.extend(words);
    rewritten
}
