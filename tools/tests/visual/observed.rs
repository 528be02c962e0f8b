//! What only an observed profile tells, on a kernel whose threads end in a deadlock.

use crate::answers::columns;
use crate::lab::{Ended, Lab, QEMU};
use crate::squeezed;
use crate::support::{fail, succeed};
use serde_json::{Value, json};

const PROGRAM: &str = "__attribute__((noinline)) void work(void (*spin)(long)) { spin(100 * ROUNDS); }
    __attribute__((section(\".text.entry\"))) void entry(void *spin) { for (int at = 0; at < ROUNDS; at++) work(spin); }";

fn deadlock(flags: &str) -> Lab {
    let lab = Lab::new();
    std::fs::write(lab.0.path("kernel.c"), include_str!("deadlock.c")).unwrap();
    lab.build("kernel", "");
    lab.observe(&format!("kernel {flags} -- {QEMU}")).assert(0, &[]);
    lab
}

/// The same kernel, whose logger first runs two programs: `cat` calls `spin(300)` 3 times, and `wc` `spin(500)` 5 times.
pub fn with_programs() -> Lab {
    let lab = Lab::new();
    for (name, rounds, page) in [("cat", 3, "802"), ("wc", 5, "803")] {
        std::fs::write(lab.0.path("kernel.c"), PROGRAM).unwrap();
        lab.shell(&format!("sed -i 's/0x80./0x{page}/' kernel.ld"));
        lab.build(name, &format!("-DROUNDS={rounds}"));
    }
    std::fs::write(lab.0.path("kernel.c"), include_str!("deadlock.c")).unwrap();
    lab.shell("sed -i 's/0x80./0x800/' kernel.ld");
    lab.build("kernel", "-DPROGRAMS");
    lab
}

pub fn observe_programs(lab: &Lab, flags: &str) -> Ended {
    lab.observe(&format!(
        "kernel --with cat --with wc {flags} -- {QEMU} -device loader,file=cat -device loader,file=wc"
    ))
}

fn json(lab: &Lab, flags: &str) -> Value {
    serde_json::from_str(&succeed(&mut lab.gprof4(&format!("--format json {flags}")))).unwrap()
}

#[track_caller]
fn assert_says(lab: &Lab, flags: &str, parts: &[&str]) {
    let text = squeezed(&succeed(&mut lab.gprof4(flags))).join("\n");
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// The entries of a list whose `key` has this text in it.
fn having<'a>(list: &'a Value, key: &str, text: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().filter(|entry| entry[key].to_string().contains(text)).collect()
}

#[test]
fn what_had_not_ended_shows_where_threads_are_blocked_and_interrupts_stay_off() {
    let lab = deadlock("");
    let report = json(&lab, "");
    assert_eq!(report["warnings"], json!([]));
    let blocked = &having(&report["threads"], "name", "worker")[0]["blocked"];
    let paths = json!([
        [["worker", "lock_a", "block", "yield", "swtch"], 1],
        [["worker", "lock_b", "block", "yield", "swtch"], 1]
    ]);
    assert_eq!(columns(blocked, &["path", "count"]), paths);
    let wait = having(&report["waits"], "path", "lock_a")[0];
    assert_eq!(
        [&wait["count"], &wait["not_ended"], &wait["max_not_ended"]],
        [&json!(0), &json!(1), &blocked[0]["max"]]
    );
    assert!((106_000..report["wall"].as_u64().unwrap()).contains(&wait["max_not_ended"].as_u64().unwrap()), "{wait}");
    assert_says(&lab, "-b --format threads", &["blocked at the end, for ", "in worker > lock_a > block > yield"]);
    assert_says(&lab, "-b --format waits", &["not ended so far", "worker > lock_b > block > yield"]);

    let off = &report["interrupts_off"][0];
    assert_eq!(json!([off["path"], off["ended_in"], off["not_ended"]]), json!([["_start", "main", "hang"], null, 1]));
    assert_eq!(off["functions"][0], json!({"name": "spin", "self": 6001}));
    assert_eq!(off["functions"][1], json!({"name": "hang", "self": off["max"].as_u64().unwrap() - 6001}));
    assert_says(&lab, "-b --format interrupts-off", &["on CPU 0, had not ended\nin the longest ran spin 6001, hang "]);
}

#[test]
fn each_thread_has_lines_of_its_own_and_can_be_chosen_by_its_number() {
    let lab = deadlock("");
    assert_eq!(having(&json(&lab, "")["threads"], "name", "worker")[0]["count"], 2);
    let report = json(&lab, "--per-thread");
    let workers = having(&report["threads"], "name", "worker");
    assert_eq!(
        workers.iter().map(|it| json!([it["count"], it["waits"]])).collect::<Value>(),
        json!([[1, 10], [1, 10]])
    );
    for (worker, (calls, lock)) in workers.into_iter().zip([(101, "lock_b"), (100, "lock_a")]) {
        let id = &worker["id"];
        assert_eq!(having(&report["waits"], "path", lock)[0]["id"], *id);
        assert_eq!(report["stacks"].as_array().unwrap().iter().filter(|stack| stack["id"] == *id).count(), 1);
        let own = lab.report(&["--thread", &id.to_string()]);
        assert_eq!((own.row("spin").calls, own.elapsed.into()), (calls, worker["self"].clone()));
        assert_says(&lab, "--format threads --per-thread", &[&format!("worker, thread {id}\nblocked at the end")]);
    }
    assert!(fail(&mut lab.gprof4("--thread 99")).contains("has no thread 99"));
}

#[test]
fn latency_has_every_call_of_the_run_with_the_path_and_the_moment_of_the_worst() {
    let lab = deadlock("--latency spin --latency rare --trace-events 64");
    let report = json(&lab, "");
    let spin = having(&report["latency"], "name", "spin")[0];
    assert_eq!([&spin["calls"], &spin["min"], &spin["max"]], [202, 21, 100_001]);
    // The 101st and the 200th of 21, 21, 41, 41 ... 2001, 2001, 6001, 100001.
    for (key, truth) in [("median", 1021.0), ("p99", 2001.0)] {
        assert!((spin[key].as_f64().unwrap() / truth - 1.0).abs() <= 0.01, "{spin}");
    }
    let worst = &spin["worst"];
    assert_eq!(json!([worst["path"], worst["thread_name"]]), json!([["worker", "rare", "spin"], "worker"]));
    let after = report["wall"].as_u64().unwrap() - worst["at"].as_u64().unwrap();
    assert!((106_002..106_300).contains(&after), "{after}");

    assert_says(
        &lab,
        "-b --format latency",
        &["\n202 21 ", "on CPU 0: worker > rare > spin", "The rest is from the trace"],
    );
    assert_says(&lab, "-b --format latency --sort calls --top 1", &["spin\nthe slowest began at", "1 more row"]);
    assert_says(&lab, "-b --format latency -F rare", &["choose only among these lines"]);
    assert_eq!(columns(&json(&lab, "-E rare")["latency"], &["name"]), json!([["spin"]]));
    let twice = json(&lab, "gmon.out gmon.out");
    assert_eq!(columns(&twice["latency"], &["name", "calls"]), json!([["rare", 2], ["spin", 404]]));

    lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
    assert!(json(&lab, "")["latency"].is_null() && fail(&mut lab.gprof4("--format latency")).contains("--latency"));
}

/// The calls of `spin` and its self time, as each format has them with these flags.
fn spin_in_each_format(lab: &Lab, flags: &str) -> Vec<(&'static str, Option<u64>, Option<u64>)> {
    let text = |format: &str| succeed(&mut lab.gprof4(&format!("--format {format} {flags}")));
    let report = json(lab, &format!("--lines {flags}"));
    let of = |list: &Value| {
        having(list, "name", "spin")
            .first()
            .map_or([0; 2], |row| ["calls", "self"].map(|key| row[key].as_u64().unwrap()))
    };
    let ([calls, own], [traced_calls, traced_own]) = (of(&report["functions"]), of(&report["trace"]["functions"]));
    let folded = text("folded");
    let stacks = folded.lines().filter_map(|line| line.rsplit_once("spin ")?.1.parse::<u64>().ok());
    let chrome: Value = serde_json::from_str(&text("chrome")).unwrap();
    let slices = having(&chrome["traceEvents"], "name", "spin").into_iter().filter(|event| event["ph"] != "E");
    let replay = text("replay -b");
    vec![
        ("json", Some(calls), Some(own)),
        ("trace", Some(traced_calls), Some(traced_own)),
        ("folded", None, Some(stacks.sum())),
        ("chrome", Some(slices.count() as u64), None),
        ("replay", Some(replay.lines().filter(|line| line.ends_with(" spin")).count() as u64), None),
    ]
}

#[test]
fn images_and_what_ran_before_the_kernel_add_up_to_the_wall() {
    let lab = with_programs();
    observe_programs(&lab, "").assert(0, &[]);
    let report = json(&lab, "--group image");
    // The board's ROM has six instructions.
    let wall = report["work"].as_u64().unwrap() + 6;
    assert_eq!(["before_kernel", "elapsed", "wall"].map(|key| &report[key]), [6, wall, wall]);
    assert_says(&lab, "-b -p", &[" work + 6 before the kernel"]);
    let image = |name| having(&report["functions"], "image", name)[0];
    let figure = |name, key| image(name)[key].as_u64().unwrap();
    assert_eq!(["kernel", "cat", "wc"].map(|name| figure(name, "work")).iter().sum::<u64>(), wall - 6);
    for (name, calls, below) in [("cat", 1 + 3, 3 * 601), ("wc", 1 + 5, 5 * 1001)] {
        assert_eq!([figure(name, "calls"), figure(name, "inclusive") - figure(name, "self")], [calls, below]);
        assert_says(&lab, "-b -p --group image", &[&format!(" {} {calls} ", figure(name, "self"))]);
    }
    assert_says(&lab, "-b -p -F wc", &["Only the time in and below wc counts"]);
}

#[test]
fn a_selection_means_the_same_in_trees_and_in_traces() {
    let lab = with_programs();
    observe_programs(&lab, "--trace").assert(0, &[]);
    let threads = json(&lab, "--per-thread")["threads"].take();
    let second = format!("--thread {}", having(&threads, "name", "worker")[1]["id"]);
    // Each worker's hundred calls take 101,100 instructions.
    let (cat, wc) = (3 * 601, 5 * 1001);
    let all = 202_200 + 100_001 + 6001 + cat + wc;
    let cases = [
        ("-c 0", 210, all),
        ("-F rare", 1, 100_001),
        ("-F worker -E rare", 200, 202_200),
        ("-E worker -E cat", 6, 6001 + wc),
        ("-F wc", 5, wc),
        ("--thread worker", 201, 202_200 + 100_001),
        (&second, 100, 101_100),
        ("--thread logger -F rare", 0, 0),
    ];
    for (flags, calls, own) in cases {
        for (format, found_calls, found_own) in spin_in_each_format(&lab, flags) {
            assert_eq!((found_calls.unwrap_or(calls), found_own.unwrap_or(own)), (calls, own), "{format} with {flags}");
        }
    }
    // A deleted arc keeps its time, and loses its calls.
    let cut = spin_in_each_format(&lab, "-k rare spin");
    assert_eq!([cut[0].1, cut[1].1, cut[0].2, cut[1].2, cut[2].2], [209, 209, all, all, all].map(Some));
}
