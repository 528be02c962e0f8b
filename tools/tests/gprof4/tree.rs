//! `--format tree`.

use crate::made::{assert_says, typical};

/// Each line's first time, and its name with the rules before it.
fn branches(report: &str) -> Vec<(i64, String)> {
    let mut table = report.lines().skip_while(|line| !line.ends_with("   name"));
    let column = table.next().unwrap().len() - "name".len();
    let branch = |line: &str| {
        let time = line.split_whitespace().find_map(|word| word.parse().ok()).unwrap();
        (time, line[column..].to_owned())
    };
    table.map(branch).collect()
}

#[track_caller]
fn assert_tree(flags: &str, expected: &[(i64, &str)]) {
    let report = typical().text(&format!("--format tree {flags}"));
    let found = branches(&report);
    assert_eq!(found.iter().map(|(time, name)| (*time, name.as_str())).collect::<Vec<_>>(), expected, "{report}");
}

#[test]
fn top_down_shows_the_hierarchy() {
    assert_tree("-F a", &[(610, "a"), (530, "└ b"), (26, "  └ c")]);
    assert_tree("-F parse", &[(230, "parse"), (180, "├ parse:body"), (30, "│ └ c"), (35, "└ parse:header")]);
}

#[test]
fn small_branches_are_gathered_and_keep_their_time() {
    let expected = [
        (5890, "main"),
        (3980, "├ costly"),
        (3960, "│ └ shared"),
        (1000, "├ fib"),
        (900, "└ <3 more>"),
        (1500, "idle"),
    ];
    assert_tree("--threshold 15%", &expected);
    assert_tree("--depth 1", &[(5890, "main"), (110, "interrupt 32"), (1500, "idle")]);
}

#[test]
fn bottom_up_splits_self_time_by_caller() {
    let expected = [
        (4000, "shared"),
        (3960, "├ costly"),
        (3960, "│ └ main"),
        (40, "└ cheap"),
        (40, "  └ main"),
        (3500, "<13 more>"),
    ];
    assert_tree("--bottom-up --top 1", &expected);
}

#[test]
fn recursion_and_estimates_are_labelled() {
    let kernel = typical();
    assert_says(&kernel.text("--format tree"), &["1+176   ├ fib\n"]);
    assert_says(&kernel.text("--format tree --no-companion"), &["estimated from call counts"]);
}
