//! The replay and the latency report, on made-up traces.

use crate::kernels;
use crate::made::{HOOK, Made};
use crate::support::{Report, fail, succeed};
use crate::{gprof4, report, saved, squeezed};
use guprof::dump::NodeKind;
use serde_json::{Value, json};

fn short_run() -> Made {
    let mut made = Made::default();
    made.cpu(|cpu| {
        cpu.call("main", 1, |cpu| {
            cpu.call("read", 20, |cpu| cpu.root(NodeKind::Interrupt, 32, 5, |cpu| cpu.leaf("tick", 300)));
            cpu.marked("sum", "loop", 4000);
        });
    });
    made
}

#[test]
fn a_replay_is_indented_and_leaves_interrupts_out_of_durations() {
    let replay = report(&short_run(), &["--format", "replay"]);
    let expected = "
CPU 0
      at  duration      self  cpu  name
      10      4021         1    0  main
      21        20        20    0    read
      61       305         5    0      interrupt 32
      76       300       300    0        tick
     416      4000         0    0    sum
     426      4000      4000    0      sum:loop
";
    assert!(replay.ends_with(expected), "{replay}");
    assert!(replay.contains("CPU 0: 14 events over 4456 instructions, from the start; none was lost."));
}

#[test]
fn a_replay_of_a_wrapped_ring_says_what_it_lacks() {
    let replay = report(short_run().wrap(6), &["--format", "replay"]);
    assert!(replay.contains("6 earlier events were overwritten"), "{replay}");
    let lines = squeezed(&replay);
    assert!(lines.contains(&"386 >4000 0 0 main (start not seen)".into()), "{replay}");
    assert!(lines.contains(&"416 4000 0 0 sum".into()), "{replay}");
}

#[test]
fn a_replay_can_be_of_the_slowest_call_alone() {
    let replay = report(&kernels::server(), &["--format", "replay", "--slowest", "handle"]);
    let (_, call) = replay.split_once("The slowest call, in CPU 0: app::serve > app::handle\n").expect(&replay);
    let lines = squeezed(call);
    let without_moments: Vec<_> = lines[1..].iter().map(|line| line.split_once(' ').unwrap().1).collect();
    let expected = ["5050 20 0 app::handle", "5000 5000 0 json::parse", "30 30 0 net::send", "405 5 0 interrupt 32"];
    assert_eq!(without_moments[..4], expected);
    assert_eq!(without_moments.len(), 5);
    let shallow = report(&kernels::server(), &["--format", "replay", "--slowest", "handle", "--depth", "2"]);
    assert!(shallow.ends_with("net::send\n"), "{shallow}");
}

#[test]
fn the_latency_report_names_the_worst_call() {
    let text = report(&kernels::server(), &["--format", "latency"]);
    let lines = squeezed(&text);
    assert!(lines.contains(&"200 100 105 109 5000 5010 0 json::parse".into()), "{text}");
    assert!(lines.contains(&"4 405 405 405 405 435 0 interrupt 32".into()), "{text}");
    // Before it: 150 requests of 6 events, and 3 interrupts of 5.
    let on_timeline = 50 + 150 * (20 + 30) + 15 * 1045 + 3 * 405 + 20;
    let by_clock = on_timeline + (1 + 150 * 6 + 3 * 5 + 2) * HOOK;
    let worst = format!(
        "json::parse\n    took 5000 instructions at {by_clock} (timeline {on_timeline}), in CPU 0\n    \
         app::serve > app::handle > json::parse\n"
    );
    assert!(text.contains(&worst), "{text}");
    let top = report(&kernels::server(), &["--format", "latency", "--top", "1"]);
    assert!(top.contains("app::serve") && !top.contains("net::send") && top.contains("7 more rows"), "{top}");
}

#[test]
fn the_json_report_has_the_trace_for_all_cpus_or_one() {
    let send = |flags: &[&str]| -> (Value, Value) {
        let trace =
            Report::parse(&report(&kernels::server(), &[&["--format", "json"], flags].concat())).json["trace"].take();
        let functions = trace["functions"].as_array().unwrap();
        (trace["windows"].clone(), functions.iter().find(|row| row["name"] == "net::send").unwrap().clone())
    };
    let (windows, all) = send(&[]);
    assert_eq!(
        windows[1],
        json!({"cpu": 1, "from": 0, "to": 12080, "events": 9, "lost_before": 0, "lost_after": 0, "frozen": null})
    );
    assert_eq!([&all["count"], &all["calls"], &all["self"], &all["cut"]], [201, 201, 9000, 0]);
    let worst = json!({"at": 1020, "timeline": 1000, "cpu": 1, "thread": null, "depth": 2, "path": ["app::flush", "net::send"]});
    assert_eq!(all["duration"], json!({"min": 30, "median": 30, "p99": 30, "max": 3000, "worst": worst}));
    assert_eq!(all["wall"]["p99"], 30 + 405 + 6 * HOOK);
    let (windows, first) = send(&["-c", "0"]);
    assert_eq!((windows.as_array().unwrap().len(), &first["duration"]["max"]), (1, &json!(30)));
}

#[test]
fn a_profile_with_no_trace_is_refused_with_the_remedy() {
    let scratch = saved(kernels::server().untraced());
    for format in ["chrome", "replay", "latency"] {
        let complaint = fail(&mut gprof4(&scratch, "run", &["--format", format, "-o", "report"]));
        assert!(complaint.contains("run.out has no trace") && complaint.contains("--trace"), "{complaint}");
        assert!(!scratch.path("report").exists());
    }
    assert!(Report::parse(&succeed(&mut gprof4(&scratch, "run", &["--format", "json"]))).json["trace"].is_null());
}

#[test]
fn slowest_needs_a_replay_and_a_whole_call() {
    let scratch = saved(short_run().wrap(6));
    let complaint = |flags: &[&str]| fail(&mut gprof4(&scratch, "run", flags));
    assert!(complaint(&["--format", "replay", "--slowest", "main"]).contains("no whole call of `main`"));
    assert!(complaint(&["--format", "replay", "--slowest", "nobody"]).contains("is named `nobody`"));
    assert!(complaint(&["--format", "svg", "--slowest", "sum"]).contains("--format replay"));
}

#[test]
fn names_cannot_steer_a_terminal() {
    let mut made = Made::default();
    made.cpu(|cpu| cpu.marked("f\u{1b}[2J", "a\nb", 1));
    for format in ["replay", "latency"] {
        let text = report(&made, &["--format", format]);
        assert!(text.contains(r"f\u{1b}[2J:a\nb") && !text.contains('\u{1b}'), "{text}");
    }
}

/// The names in a latency table, in order.
fn latency_rows(made: &Made, flags: &[&str]) -> Vec<String> {
    let text = report(made, &[&["-b", "--format", "latency"], flags].concat());
    let lines = squeezed(&text).into_iter().skip_while(|line| !line.starts_with("count ")).skip(1);
    lines.take_while(|line| !line.is_empty()).map(|line| line.splitn(8, ' ').last().unwrap().into()).collect()
}

#[test]
fn latencies_are_sorted_by_the_column_that_is_asked_for() {
    let mut made = Made::default();
    made.cpu(|cpu| {
        [1, 1, 900].into_iter().for_each(|ticks| cpu.leaf("spiky", ticks));
        [400, 600, 600].into_iter().for_each(|ticks| cpu.leaf("slow", ticks));
        (0..4).for_each(|_| cpu.leaf("often", 2));
        cpu.call("interrupted", 500, |cpu| cpu.root(NodeKind::Interrupt, 32, 450, |_| {}));
    });
    let firsts = [("max", "spiky"), ("p99", "spiky"), ("median", "slow"), ("total", "slow"), ("count", "often")];
    for (by, first) in
        firsts.into_iter().chain([("min", "interrupted"), ("wall", "interrupted"), ("name", "interrupt 32")])
    {
        assert_eq!(latency_rows(&made, &["--sort", by])[0], first, "by {by}");
    }
    assert_eq!(latency_rows(&made, &["--wall"])[0], "interrupted");
    assert!(fail(&mut gprof4(&saved(&made), "run", &["--sort", "p99"])).contains("needs --format latency"));
}

#[test]
fn latencies_are_narrowed_by_name_by_caller_and_by_thread() {
    let server = kernels::server();
    assert_eq!(latency_rows(&server, &["-psend", "-pparse"]), ["json::parse", "net::send"]);
    assert_eq!(latency_rows(&server, &["-F", "handle"]), ["app::handle", "json::parse", "net::send"]);
    let lines = squeezed(&report(&server, &["--format", "latency", "-E", "flush", "-psend"]));
    assert!(lines.iter().any(|line| line.starts_with("200 30 30 30 30 ")), "the slow call is below flush: {lines:?}");
    assert_eq!(latency_rows(&kernels::unix(3000), &["--thread", "logger"]), ["log::flush"]);
    for format in ["replay", "chrome"] {
        let text = report(&kernels::unix(3000), &["--format", format, "--thread", "shell"]);
        assert!(text.contains("disk::poll") && !text.contains("worker"), "{text}");
    }
}

#[test]
fn a_replay_can_pick_the_slowest_call_by_the_clock() {
    let mut made = Made::default();
    made.cpu(|cpu| {
        cpu.call("read", 10, |cpu| cpu.leaf("compute", 500));
        cpu.call("read", 10, |cpu| cpu.thread(2, "other", |cpu| cpu.leaf("hog", 9000)));
    });
    let by_duration = report(&made, &["--format", "replay", "--slowest", "read"]);
    assert!(by_duration.contains("compute") && !by_duration.contains("<off the CPU>"), "{by_duration}");
    let by_wall = report(&made, &["--format", "replay", "--slowest", "read", "--wall"]);
    assert!(by_wall.contains("<off the CPU>") && !by_wall.contains("compute"), "{by_wall}");
    assert!(by_wall.contains(&format!("by the clock, {} instructions", 10 + 9000 + 9 * HOOK)), "{by_wall}");
}

mod long {
    use super::*;

    #[test]
    fn reports_on_a_very_deep_stack_grow_no_faster_than_it() {
        const DEPTH: usize = 100_000;
        let mut made = Made::default();
        made.cpu(|cpu| {
            (0..DEPTH).for_each(|depth| cpu.enter(&format!("f{depth}"), 1));
            (0..DEPTH).for_each(|_| cpu.leave());
        });
        let scratch = saved(&made);
        for format in ["replay", "chrome", "svg", "latency"] {
            let text = succeed(&mut gprof4(&scratch, "run", &["--format", format]));
            assert!(text.contains("f50000") && text.len() < 1500 * DEPTH, "{format} takes {} bytes", text.len());
        }
    }
}

#[test]
fn a_selection_keeps_the_same_spans_in_the_trace_as_in_the_tables() {
    let cases: [(&[&str], &[&str]); 5] = [
        (&["--thread", "shell"], &["<waiting for a CPU>", "interrupts off"]),
        (&["--thread", "logger"], &[]),
        (&["-F", "queue::push"], &["holds QUEUE", "holds TABLE+0x8", "waits for QUEUE"]),
        (&["-E", "worker::run", "-E", "disk::read"], &["interrupts off", "interrupts off"]),
        (&["-c", "3"], &["holds inode"]),
    ];
    for (flags, expected) in cases {
        let read = |format| -> serde_json::Value {
            serde_json::from_str(&report(&kernels::unix(3000), &[flags, &["--format", format]].concat())).unwrap()
        };
        let (trace, tables) = (read("chrome"), read("json"));
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "span" && it["ph"] == "B");
        let mut names: Vec<_> = spans.map(|span| span["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        assert_eq!(names, expected, "{flags:?}");
        for (table, column, word) in [("locks", "acquisitions", "holds"), ("interrupts_off", "count", "interrupts")] {
            let counted: u64 = tables[table].as_array().unwrap().iter().map(|it| it[column].as_u64().unwrap()).sum();
            assert_eq!(names.iter().filter(|name| name.starts_with(word)).count() as u64, counted, "{flags:?}");
        }
    }
}
