//! Writes this command's own flags into its profile.

use crate::files::facts;
use clap::parser::ValueSource;
use guprof::profile::Profile;

/// The flags that choose when recording starts and stops.
const WINDOW: [&str; 4] = ["--from", "--until", "--halted", "--seconds"];

/// Notes the flags, and what they say of the part of the run that was recorded.
pub fn note(profile: &mut Profile) {
    let given = given().unwrap_or_default();
    let spelt = |is_wanted: fn(&str) -> bool| {
        let words =
            given.iter().filter(|(flag, _)| is_wanted(flag)).flat_map(|(flag, value)| [Some(flag), value.as_ref()]);
        words.flatten().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    };
    facts::note(profile, facts::FLAGS, spelt(|flag| flag != "--output"));
    let line = given.iter().find(|(flag, _)| flag == "--run").and_then(|(_, line)| line.as_ref());
    line.into_iter().for_each(|line| facts::note(profile, facts::LINE, line));
    let window = Some(spelt(|flag| WINDOW.contains(&flag))).filter(|window| !window.is_empty());
    let usual = if line.is_some() { "one line" } else { "the whole run" };
    facts::note(profile, facts::WINDOW, window.as_deref().unwrap_or(usual));
}

/// A word as it is typed at a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or(word.into(), Into::into)
}

/// Each flag with its value, in an order that does not depend on how they were typed.
fn given() -> Option<Vec<(String, Option<String>)>> {
    let words = std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "guprof");
    let command = super::command();
    let (name, matches) =
        command.clone().try_get_matches_from(words.map(|(_, word)| word)).ok()?.remove_subcommand()?;
    let mut given = Vec::new();
    for argument in command.find_subcommand(name)?.get_arguments() {
        let id = argument.get_id().as_str();
        if let Some(long) = argument.get_long().filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine)) {
            let values = matches.get_raw(id)?.map(|value| value.to_string_lossy().into_owned());
            given.extend(
                values.map(|value| (format!("--{long}"), argument.get_action().takes_values().then_some(value))),
            );
        }
    }
    Some(given)
}
