//! What the pages refer to exists: pages, headings, files, flags and warnings.

use crate::support::root;
use crate::{flags, pages, read};

/// The text outside blocks of code.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn links(page: &str) -> Vec<String> {
    prose(page).split("](").skip(1).map(|rest| rest.split(')').next().unwrap().into()).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&read(&page)) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&read(&target)).iter().any(|it| it == anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked: Vec<_> = links(&read(&root().join("README.md"))).iter().map(|link| root().join(link)).collect();
    let lost: Vec<_> = pages().into_iter().filter(|it| !linked.contains(it) && !it.ends_with("README.md")).collect();
    assert!(lost.is_empty(), "{lost:#?}");
}

#[test]
fn every_long_flag_that_follows_a_command_is_one_of_its_own() {
    let (commands, mut checked) = (flags::commands(), 0);
    // The others pass unknown flags on to cargo.
    let commands = commands.iter().filter(|(_, it)| !it.get_arguments().any(|it| it.is_trailing_var_arg_set()));
    for (name, command) in commands {
        for page in pages() {
            for rest in read(&page).split(&format!("{name} ")).skip(1) {
                let line = rest.split(['\n', '`', '|', '&', '#', '$', ';']).next().unwrap();
                let words = line.split(' ').take_while(|&word| word != "--");
                for flag in words.filter_map(|word| word.strip_prefix("--")) {
                    let is_known = command.get_arguments().any(|argument| argument.get_long() == Some(flag));
                    assert!(is_known, "{}: {name} has no --{flag}", page.display());
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 30, "only {checked} flags were found");
}

#[test]
fn the_page_of_warnings_has_every_cause_of_doubt_and_no_other() {
    let source = read(&root().join("tools/src/model/doubts.rs"));
    let variants = source.split_once("pub enum Cause {").unwrap().1.split_once("\n}").unwrap().0.lines();
    let names = variants.filter_map(|line| line.strip_prefix("    ")).filter(|it| it.starts_with(char::is_uppercase));
    let kebab = |line: &str| {
        let name = line.chars().take_while(char::is_ascii_alphabetic);
        let parts = name.map(|letter| if letter.is_uppercase() { format!("-{letter}") } else { letter.into() });
        parts.collect::<String>()[1..].to_lowercase()
    };
    let mut causes: Vec<_> = names.map(kebab).collect();

    let page = read(&root().join("docs/warnings.md"));
    let first_cells = page.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    let mut listed: Vec<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    causes.sort();
    listed.sort();
    listed.dedup();
    assert_eq!(listed, causes);
}
