//! The reports on threads, waits, interrupts off, locks and stacks, on made-up profiles.

use crate::kernels::{server, unix};
use crate::made::Made;
use crate::support::{fail, succeed};
use crate::{gprof4, report, saved, squeezed};
use guprof::dump::{Origin, SpanKind};
use serde_json::{Value, json};

const KEYS: [&str; 5] = ["threads", "waits", "interrupts_off", "locks", "stacks"];

fn json(made: &Made, flags: &[&str]) -> Value {
    serde_json::from_str(&report(made, &[&["--format", "json"], flags].concat())).unwrap()
}

/// The values of some keys in each entry of a list.
pub fn columns(list: &Value, keys: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|entry| keys.iter().map(|&key| entry[key].clone()).collect::<Value>()).collect()
}

#[track_caller]
fn assert_lines(made: &Made, format: &str, expected: &[&str]) {
    let text = report(made, &["-b", "--format", format]);
    let lines = squeezed(&text);
    assert!(lines.windows(expected.len()).any(|window| window == expected), "{text}");
}

#[test]
fn threads_of_one_name_are_summed_over_cpus_with_their_system_calls() {
    let report = json(&unix(3000), &[]);
    let expected = json!([["worker", 2, 8685, 0, 0], ["shell", 1, 3220, 1780, 500], ["logger", 0, 80, 0, 0]]);
    assert_eq!(columns(&report["threads"], &["name", "count", "self", "off_cpu", "runnable"]), expected);
    assert_lines(
        &unix(3000),
        "threads",
        &["threads on CPU off CPU for a CPU waits thread", "2 8685 0 0 0 worker", "1 3220 1780 500 2 shell"],
    );
}

#[test]
fn waits_are_listed_by_the_path_that_blocked_with_the_wait_for_a_cpu_apart() {
    let expected = json!([
        [["syscall entry", "disk::read", "sched::sleep"], 1, 1700, 500],
        [["shell::main", "sched::yield"], 1, 80, 0],
    ]);
    assert_eq!(columns(&json(&unix(3000), &[])["waits"], &["path", "count", "off_cpu", "runnable"]), expected);
    assert_lines(&unix(3000), "waits", &["1 1700 500 1700 syscall entry > disk::read > sched::sleep"]);
}

#[test]
fn with_no_wake_up_announced_the_wait_for_a_cpu_is_unknown_and_not_zero() {
    let mut made = unix(3000);
    made.untraced().cpus[0].spans.retain(|span| span.kind != SpanKind::Runnable);
    let json = json(&made, &[]);
    assert!(json["waits"][0]["runnable"].is_null() && json["threads"][0]["runnable"].is_null());
    let text = report(&made, &["-b", "--format", "waits"]);
    assert!(
        text.contains("announced no wake-ups")
            && squeezed(&text).contains(&"waits off CPU longest path that blocked".into()),
        "{text}"
    );
}

#[test]
fn times_with_interrupts_off_are_listed_longest_first_with_where_they_ended() {
    let keys = ["path", "count", "total", "max", "ended_in"];
    let (handler, read) = (json!([["interrupt 32"], 2, 150, 90, null]), json!(["syscall entry", "disk::read"]));
    assert_eq!(
        columns(&json(&unix(100), &[])["interrupts_off"], &keys),
        json!([[read, 1, 100, 100, "disk::read"], handler])
    );
    let lines = [
        "1 3000 3000 syscall entry > disk::read",
        "the longest, on CPU 0, ended in disk::read",
        "2 150 90 interrupt 32",
    ];
    assert_lines(&unix(3000), "interrupts-off", &lines);
    assert!(report(&unix(3000), &["--format", "interrupts-off", "-c", "2"]).contains("Only handlers are counted"));
}

#[test]
fn a_lock_is_named_by_its_symbol_or_its_given_name_and_has_its_worst_paths() {
    let locks = json(&unix(3000), &[])["locks"].take();
    let expected =
        json!([["QUEUE", 2, 1, 700, 300, 200], ["TABLE+0x8", 1, 0, 0, 100, 100], ["inode", 1, 0, 0, 30, 30]]);
    assert_eq!(columns(&locks, &["name", "acquisitions", "contended", "wait", "hold", "max_hold"]), expected);
    let holders = json!([[["worker::run"], 200], [["worker::run", "queue::push"], 100]]);
    assert_eq!(columns(&locks[0]["hold_paths"], &["path", "total"]), holders);
    assert_eq!(locks[1]["wait_paths"], json!([]));
    assert_lines(
        &unix(3000),
        "locks",
        &["2 1 700 700 300 200 QUEUE", "waited 1 time, for 700 instructions, in worker::run > queue::push"],
    );
}

#[test]
fn the_path_of_the_longest_hold_is_listed_however_little_it_held_in_all() {
    let mut made = Made::default();
    made.header.spans = true;
    let lock = made.variable("LOCK");
    made.cpu(|cpu| {
        for (name, times, ticks) in [("a", 9, 50), ("b", 8, 50), ("c", 7, 50), ("d", 6, 50), ("rare", 1, 70)] {
            (0..times)
                .for_each(|_| cpu.call(name, 0, |cpu| cpu.span(SpanKind::LockHold, lock, |cpu| cpu.leaf("f", ticks))));
        }
    });
    let holders = columns(&json(&made, &[])["locks"][0]["hold_paths"], &["path", "max"]);
    assert_eq!(holders, json!([[["a"], 50], [["b"], 50], [["c"], 50], [["rare"], 70]]));
    assert_lines(&made, "locks", &["held 1 time, for 70 instructions, with the longest of 70 instructions, in rare"]);
    assert!(report(&made, &["--format", "html"]).contains("with the longest of 70 instructions"));
}

#[test]
fn a_stack_is_the_deepest_of_any_cpu_and_a_lower_bound_unless_observed() {
    let mut made = unix(3000);
    let expected = json!([
        ["shell", 912, ["syscall entry", "disk::read", "sched::sleep"]],
        ["worker", 480, ["worker::run", "queue::push"]],
    ]);
    assert_eq!(columns(&json(&made, &[])["stacks"], &["thread", "bytes", "path"]), expected);
    assert!(report(&made, &["-b", "--format", "stacks"]).contains("lower bounds"));
    assert!(json(&made, &[])["answer_notes"]["stacks"].to_string().contains("lower bounds"));
    made.header.origin = Origin::Observer;
    assert!(!report(&made, &["-b", "--format", "stacks"]).contains("lower bounds"));
}

#[test]
fn what_a_profile_cannot_tell_is_null_and_the_text_says_what_it_would_take() {
    let mut observed = unix(3000);
    observed.header.origin = Origin::Observer;
    let mut without_spans = unix(3000);
    without_spans.header.spans = false;
    let cases: [(Made, &[&str], &[&str], &str); 4] = [
        (server(), &[], &KEYS, "ecord again"),
        (unix(3000), &["--no-companion"], &KEYS, ".guprof file"),
        (without_spans, &[], &["interrupts_off", "locks"], "--spans"),
        (observed, &[], &["locks"], "Add the recorder"),
    ];
    for (made, flags, unknown, remedy) in cases {
        let json = json(&made, flags);
        for key in KEYS {
            let text = report(&made, &[&["--format", &key.replace('_', "-")], flags].concat());
            let said = [
                json.get(key).unwrap().is_null(),
                text.contains("not known"),
                json["answer_notes"][key].to_string().contains(remedy),
            ];
            assert_eq!(said, [unknown.contains(&key); 3], "{key}: {text}");
        }
    }
    let complaint = fail(&mut gprof4(&saved(&server()), "run", &["--format", "svg", "--off-cpu"]));
    assert!(complaint.contains("does not tell the time off the CPU"), "{complaint}");
}

#[test]
fn a_full_table_is_confessed_in_each_report() {
    let mut made = unix(3000);
    made.cpus[2].totals.losses.dropped_spans = 7;
    made.cpus[0].spans.iter_mut().filter(|span| span.kind == SpanKind::InterruptsOff).for_each(|span| span.node = None);
    let json = json(&made, &[]);
    assert_eq!(json["interrupts_off"][0]["path"], json!(["<path unknown>"]));
    for key in KEYS {
        let text = report(&made, &["-b", "--format", &key.replace('_', "-")]);
        assert!(text.contains("was full 7 times"), "{text}");
    }
    assert!(json["warnings"].to_string().contains("was full 7 times"));
    made.header.origin = Origin::Observer;
    assert!(report(&made, &["--format", "interrupts-off"]).contains("the longest time with them off may be missing"));
}

#[test]
fn a_cpu_a_thread_a_focus_or_top_narrows_the_answers() {
    let made = unix(3000);
    let names = |flags: &[&str], key: &str| columns(&json(&made, flags)[key], &["name"]);
    assert_eq!(names(&["-c", "3"], "locks"), json!([["inode"]]));
    assert_eq!(names(&["-F", "queue::push"], "locks"), json!([["QUEUE"], ["TABLE+0x8"]]));
    assert_eq!(columns(&json(&made, &["-F", "copy"])["threads"], &["name", "self"]), json!([["worker", 130]]));
    assert_eq!(columns(&json(&made, &["-E", "disk::read"])["waits"], &["off_cpu"]), json!([[80]]));
    assert_eq!(columns(&json(&made, &["-c", "0"])["threads"], &["name", "count"])[2], json!(["logger", 1]));
    assert_eq!(names(&["--thread", "shell"], "threads"), json!([["shell"]]));
    assert_eq!(columns(&json(&made, &["--thread", "worker"])["interrupts_off"], &["max"]), json!([[90]]));
    let text = report(&made, &["--format", "locks", "--top", "1"]);
    assert!(text.contains("2 more rows") && !text.contains("inode"), "{text}");
}

#[test]
fn summed_profiles_have_summed_totals_and_the_greater_maximum() {
    let scratch = saved(&unix(3000));
    unix(100).save(scratch.folder(), "other");
    let sum: Value =
        serde_json::from_str(&succeed(gprof4(&scratch, "run", &["--format", "json"]).arg("other.out"))).unwrap();
    assert_eq!(columns(&sum["interrupts_off"], &["count", "total", "max"])[0], json!([2, 3100, 3000]));
    assert_eq!(columns(&sum["locks"], &["name", "acquisitions"])[0], json!(["QUEUE", 4]));
}

#[test]
fn names_of_threads_and_locks_cannot_steer_a_terminal() {
    let mut made = Made::default();
    (made.header.threads, made.header.spans) = (true, true);
    let lock = made.named("l\u{1b}[2J");
    made.cpu(|cpu| {
        cpu.thread(1, "t\u{1b}[2J", |cpu| {
            cpu.deepest(1, 8);
            cpu.span(SpanKind::LockHold, lock, |cpu| cpu.leaf("f", 1));
        });
    });
    for format in ["threads", "locks", "stacks", "replay", "latency"] {
        let text = report(&made, &["--format", format]);
        assert!(text.contains(r"\u{1b}[2J") && !text.contains('\u{1b}'), "{text}");
    }
}
