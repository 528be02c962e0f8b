//! No format shows an impossible number, and all give one function the same time.

use crate::gprof2dot::assert_drawn;
use crate::made::{Kernel, Run, STRIDE, TOP, flat_lines, graph_entries};
use crate::support::{Report, Scratch, succeed};
use guprof::dump::{Node, NodeKind, Samples, Source, Unplaced};
use prost::Message;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

/// Self and inclusive times by name, with no zeros.
type Times = BTreeMap<String, (i64, i64)>;

/// One profile, with the flags that choose a view of it.
struct Subject<'a> {
    scratch: &'a Scratch,
    kernel: &'a Path,
    flags: &'a str,
}

impl Subject<'_> {
    fn print(&self, more: &str) -> String {
        let words = self.flags.split_whitespace().chain(more.split_whitespace());
        succeed(self.scratch.tool("gprof4").arg(self.kernel).args(words))
    }

    fn assert_possible(&self) {
        let report = Report::parse(&self.print("--format json"));
        assert_json(&report);
        let (all, work) = (by_label(&report, false), by_label(&report, true));
        // Two functions of one name may call each other, and a format that has only names counts that time once.
        let shared: BTreeSet<_> = functions(&report)
            .map(label)
            .filter(|name| functions(&report).filter(|row| label(row) == *name).count() > 1)
            .collect();
        let assert_same = |format: &str, mut found: Times, expected: &Times| {
            let mut expected = expected.clone();
            for times in [&mut found, &mut expected] {
                times.retain(|name, times| *times != (0, 0) && !["<path unknown>", "<cycle>"].contains(&&**name));
                times.iter_mut().filter(|(name, _)| shared.contains(*name)).for_each(|(_, times)| times.1 = 0);
            }
            assert_eq!(found, expected, "{format} differs from the JSON");
        };
        let stacks = self.print("--format folded");
        let stacks = stacks.lines().filter_map(|line| line.rsplit_once(' '));
        let folded = of_stacks(
            stacks.map(|(stack, ticks)| (stack.split(';').map(Into::into).collect(), ticks.parse().unwrap())),
        );
        assert_same("folded", folded, &all.iter().map(|(name, &times)| (name.replace(';', ","), times)).collect());
        assert_same("pprof", self.pprof(), &all);
        assert_same("callgrind", callgrind(&self.print("--format callgrind")), &all);
        let (table, flame) = html(&self.print("--format html"));
        assert_same("the HTML table", table, &all);
        assert_same("the HTML flame graph", flame, &work);

        let text = self.print("-b");
        let numbers = |words: &[&str]| words.iter().map_while(|word| word.parse::<f64>().ok()).collect::<Vec<_>>();
        let shares: Vec<f64> = flat_lines(&text).iter().filter_map(|line| line[0].parse().ok()).collect();
        assert!(shares.iter().all(|share| *share <= 100.0), "{text}");
        for line in graph_entries(&text).iter().flat_map(|entry| &entry.1) {
            let numbers = numbers(&line.split(' ').collect::<Vec<_>>());
            let is_own_line =
                line.split(' ').take(3).filter(|word| word.contains('.')).count() == 3 && numbers.len() >= 3;
            assert!(!is_own_line || numbers[0] <= 100.0, "{line}\n{text}");
        }
        let trees =
            ["", "--bottom-up"].map(|way| self.print(&format!("-b --format tree --threshold 0 --depth 6 {way}")));
        for tree in &trees {
            let table = tree.lines().skip_while(|line| !line.ends_with("   name"));
            assert!(
                table
                    .filter_map(|line| line.split_whitespace().next()?.parse::<f64>().ok())
                    .all(|share| share <= 100.0),
                "{tree}"
            );
        }
        let svg = self.print("--format svg");
        let captions: Vec<&str> =
            svg.split("<title>").skip(1).filter_map(|rest| rest.split_once("</title>")).map(|it| it.0).collect();
        let mut pages = vec![text.clone(), captions.join("\n")];
        pages.extend(trees);
        if !report.json["trace"].is_null() {
            assert_none_negative(&serde_json::from_str(&self.print("--format chrome")).unwrap());
            pages.extend(["replay", "latency"].map(|format| self.print(&format!("--format {format}"))));
        }
        for page in pages {
            let words: Vec<&str> = page.split([' ', '\n', '(', ')', ',']).collect();
            assert!(
                !words.iter().any(|word| word.starts_with('-') && word.trim_end_matches('%').parse::<f64>().is_ok()),
                "{page}"
            );
            assert!(
                words.iter().filter_map(|word| word.strip_suffix('%')?.parse::<f64>().ok()).all(|share| share <= 100.0),
                "{page}"
            );
        }
        assert_drawn(self.scratch, &text);
        self.assert_same_for_gnu_gprof(&report);
    }

    /// The export has functions alone, with their marks in them, and is rounded from 2^31 ticks.
    fn assert_same_for_gnu_gprof(&self, report: &Report) {
        let has_marks = |name: &str| {
            functions(report).any(|row| row["kind"] == "mark" && label(row).starts_with(&format!("{name}:")))
        };
        let plain: Vec<_> =
            report.rows.iter().filter(|row| row.address.is_some() && row.own > 0 && !has_marks(&row.name)).collect();
        if !plain.is_empty() && report.elapsed < 1 << 31 {
            self.print("--format gnu -o export");
            let export = self.scratch.report_on(self.kernel, &["export"]);
            let own = |address| export.rows.iter().find(|row| row.address == address).map(|row| row.own);
            plain.iter().for_each(|row| assert_eq!(own(row.address), Some(row.own), "{row:?}"));
        }
    }

    fn pprof(&self) -> Times {
        #[derive(Message)]
        struct Profile {
            #[prost(message, repeated, tag = "2")]
            samples: Vec<Sample>,
            #[prost(message, repeated, tag = "4")]
            locations: Vec<Location>,
            #[prost(message, repeated, tag = "5")]
            functions: Vec<Function>,
            #[prost(string, repeated, tag = "6")]
            strings: Vec<String>,
        }
        #[derive(Message)]
        struct Sample {
            #[prost(uint64, repeated, tag = "1")]
            frames: Vec<u64>,
            #[prost(int64, repeated, tag = "2")]
            values: Vec<i64>,
        }
        #[derive(Message)]
        struct Location {
            #[prost(uint64, tag = "1")]
            id: u64,
            #[prost(message, required, tag = "4")]
            line: Line,
        }
        #[derive(Message)]
        struct Line {
            #[prost(uint64, tag = "1")]
            function: u64,
        }
        #[derive(Message)]
        struct Function {
            #[prost(uint64, tag = "1")]
            id: u64,
            #[prost(int64, tag = "2")]
            name: i64,
        }
        self.print("--format pprof -o export");
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(std::fs::File::open(self.scratch.path("export")).unwrap())
            .read_to_end(&mut bytes)
            .unwrap();
        let profile = Profile::decode(&*bytes).unwrap();
        let names: BTreeMap<u64, &String> =
            profile.functions.iter().map(|it| (it.id, &profile.strings[it.name as usize])).collect();
        let names: BTreeMap<_, _> = profile.locations.iter().map(|it| (it.id, names[&it.line.function])).collect();
        assert!(profile.samples.iter().flat_map(|sample| &sample.values).all(|&value| value >= 0));
        of_stacks(
            profile
                .samples
                .iter()
                .map(|it| (it.frames.iter().rev().map(|id| names[id].clone()).collect(), it.values[1])),
        )
    }
}

fn functions(report: &Report) -> impl Iterator<Item = &Value> {
    list(&report.json["functions"])
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().expect("a list").iter()
}

fn ticks(value: &Value) -> i64 {
    value.as_i64().filter(|&ticks| ticks >= 0).unwrap_or_else(|| panic!("{value} is no time"))
}

fn label(row: &Value) -> String {
    let aliases: Vec<&str> = list(&row["aliases"]).filter_map(Value::as_str).collect();
    let file = row["file"].as_str().map_or(String::new(), |file| format!(" ({file})"));
    let aliases = if aliases.is_empty() { String::new() } else { format!(" (also {})", aliases.join(", ")) };
    format!("{}{file}{aliases}", row["name"].as_str().unwrap())
}

fn by_label(report: &Report, only_work: bool) -> Times {
    let mut times = Times::new();
    for row in functions(report) {
        let (sum, keys) = (
            times.entry(label(row)).or_default(),
            if only_work { ["work", "inclusive_work"] } else { ["self", "inclusive"] },
        );
        *sum = (sum.0 + ticks(&row[keys[0]]), sum.1 + ticks(&row[keys[1]]));
    }
    times
}

fn assert_none_negative(value: &Value) {
    match value {
        Value::Array(values) => values.iter().for_each(assert_none_negative),
        Value::Object(values) => {
            assert!(values.values().filter_map(Value::as_f64).all(|number| number >= 0.0), "{value}");
            values.values().for_each(assert_none_negative);
        }
        _ => assert!(value.as_f64().is_none_or(|number| number >= 0.0)),
    }
}

fn assert_json(report: &Report) {
    let json = &report.json;
    report.assert_conserved();
    assert_none_negative(json);
    let work = ticks(&json["work"]);
    assert!(work + ticks(&json["idle"]) + ticks(&json["overhead"]) <= report.elapsed);
    assert_eq!(functions(report).map(|row| ticks(&row["work"])).sum::<i64>(), work);
    assert_eq!(list(&json["overhead_events"]).map(|part| ticks(&part["overhead"])).sum::<i64>(), report.overhead);
    assert!(list(&json["overhead_causes"]).map(|cause| ticks(&cause["overhead"])).sum::<i64>() <= report.overhead);
    list(&json["cpus"]).for_each(|cpu| assert!(ticks(&cpu["overhead"]) <= ticks(&cpu["elapsed"])));
    for row in functions(report) {
        assert!(ticks(&row["self"]) <= ticks(&row["inclusive"]) && ticks(&row["inclusive"]) <= report.elapsed, "{row}");
        assert!(ticks(&row["work"]) <= ticks(&row["inclusive_work"]) && ticks(&row["inclusive_work"]) <= work, "{row}");
    }
    let inclusive: BTreeMap<_, _> =
        functions(report).map(|row| (row["id"].as_u64(), ticks(&row["inclusive"]))).collect();
    for arc in list(&json["arcs"]) {
        let ends = [&arc["caller_id"], &arc["callee_id"]].map(|id| inclusive.get(&id.as_u64()));
        assert!(ends.into_iter().flatten().all(|&whole| ticks(&arc["inclusive"]) <= whole), "{arc}");
    }
    let mut left: Vec<i64> =
        list(&json["paths"]).map(|path| ticks(&path["inclusive"]) - ticks(&path["self"])).collect();
    for path in list(&json["paths"]).filter(|path| !path["parent"].is_null()) {
        left[ticks(&path["parent"]) as usize] -= ticks(&path["inclusive"]);
    }
    assert!(left.iter().all(|&ticks| ticks == 0), "children do not fill their parents: {left:?}");
    let is_root = |row: &&Value| ["idle", "user", "interrupt"].iter().any(|kind| row["kind"] == *kind);
    for row in functions(report).filter(is_root) {
        let mut paths = list(&json["paths"]).filter(|path| path["id"] == row["id"]);
        assert!(paths.all(|path| path["parent"].is_null()), "{row} has a caller");
    }
}

fn of_stacks(stacks: impl Iterator<Item = (Vec<String>, i64)>) -> Times {
    let mut times = Times::new();
    for (stack, ticks) in stacks {
        assert!(ticks >= 0);
        times.entry(stack[stack.len() - 1].clone()).or_default().0 += ticks;
        stack
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|name| times.entry(name).or_default().1 += ticks);
    }
    times
}

/// As its readers do, this takes an inclusive time from the calls into a function, if there are any.
fn callgrind(text: &str) -> Times {
    #[derive(Default)]
    struct Function {
        name: String,
        own: i64,
        below: i64,
        from_callers: Option<i64>,
    }
    let mut functions: BTreeMap<&str, Function> = BTreeMap::new();
    let (mut caller, mut callee) = ("", None);
    for line in text.lines() {
        if let Some((key @ ("fn" | "cfn"), value)) = line.split_once('=') {
            let (id, name) = value.split_once(' ').unwrap_or((value, ""));
            functions.entry(id).or_default().name += name;
            (caller, callee) = if key == "fn" { (id, None) } else { (caller, Some(id)) };
        } else if line.starts_with(|c: char| c.is_ascii_digit()) {
            let ticks: i64 = line.split_once(' ').unwrap().1.parse::<u64>().unwrap() as i64;
            let function = functions.get_mut(caller).unwrap();
            *(if callee.is_some() { &mut function.below } else { &mut function.own }) += ticks;
            callee
                .take()
                .into_iter()
                .for_each(|id| *functions.get_mut(id).unwrap().from_callers.get_or_insert(0) += ticks);
        }
    }
    let mut times = Times::new();
    for function in functions.into_values().filter(|function| !function.name.is_empty()) {
        let sum = times.entry(function.name).or_default();
        *sum = (sum.0 + function.own, sum.1 + function.from_callers.unwrap_or(function.own + function.below));
    }
    times
}

/// The times in a page's table, and the widths in its flame graph.
fn html(page: &str) -> (Times, Times) {
    let [data, view] = ["report", "view-0"].map(|id| {
        let script = page.split_once(&format!("id=\"{id}\">")).unwrap().1.split_once("</script>").unwrap().0;
        serde_json::from_str::<Value>(script).unwrap()
    });
    let name = |row: i64| data["rows"]["name"][row as usize].as_str().unwrap().to_owned();
    let column =
        |part: &str, key: &str| list(&view["work"][part][key]).map(|it| it.as_i64().unwrap()).collect::<Vec<_>>();
    let mut table = Times::new();
    for ((row, own), inclusive) in
        column("functions", "row").into_iter().zip(column("functions", "self")).zip(column("functions", "inclusive"))
    {
        let sum = table.entry(name(row)).or_default();
        *sum = (sum.0 + own, sum.1 + inclusive);
    }
    let (mut stacks, mut open) = (Vec::<(Vec<String>, i64)>::new(), Vec::<usize>::new());
    for ((row, depth), length) in
        column("flame", "row").into_iter().zip(column("flame", "depth")).zip(column("flame", "length")).skip(1)
    {
        open.truncate(depth as usize - 1);
        let mut stack = open.last().map_or(Vec::new(), |&parent| stacks[parent].0.clone());
        open.last().into_iter().for_each(|&parent| stacks[parent].1 -= length);
        stack.push(name(row));
        open.push(stacks.len());
        stacks.push((stack, length));
    }
    (table, of_stacks(stacks.into_iter()))
}

const NAMES: [&str; 8] = ["p", "q", "r", "s", "t", "u", "v", "guprof_x86::serve"];
const ROOTS: [(NodeKind, u64); 5] = [
    (NodeKind::Idle, 0),
    (NodeKind::Interrupt, 32),
    (NodeKind::User, 0),
    (NodeKind::Thread, 7),
    (NodeKind::Unwrapped, 0),
];

/// A tree with every kind of root, whose times on a real clock are often below zero.
fn add_tree(run: &mut Run, kernel: &Kernel, random: &mut fastrand::Rng) {
    let least = if run.profile.header.source == Source::Instructions { 0 } else { -400 };
    let mut open: Vec<(u32, &str)> =
        ROOTS.iter().map(|&(kind, pc)| (run.root(kind, pc, random.u64(..3), random.i64(least..3000)), "")).collect();
    open.push((TOP, ""));
    for _ in 0..random.usize(1..30) {
        let ((parent, above), name) = (open[random.usize(..open.len())], NAMES[random.usize(..NAMES.len())]);
        let (calls, ticks) = (random.u64(1..100), random.i64(least..600));
        let is_function = run.cpu().nodes[parent as usize].kind == NodeKind::Call;
        if is_function && !above.contains("guprof") && random.u8(..6) == 0 {
            open.push((run.mark(parent, "m", calls, ticks), above));
        } else if name != above {
            open.push((run.call(parent, name, calls, ticks), name));
        } else if is_function {
            run.recurse(parent, parent, calls);
        }
    }
    if random.bool() {
        run.cpu().unplaced.push(Unplaced { function: kernel.address("q"), calls: 3, ticks: random.i64(least..600) });
    }
    let cpu = run.cpu();
    let sum: i64 = cpu.nodes.iter().map(|node| node.ticks).chain(cpu.unplaced.iter().map(|lost| lost.ticks)).sum();
    cpu.totals.overhead = (-sum).max(0) + random.i64(0..5000);
}

/// Samples, arcs that often make cycles, and all else that a sampling kernel counts.
fn add_samples(run: &mut Run, kernel: &Kernel, random: &mut fastrand::Rng) {
    let most = [3, 40, 100_000][random.usize(..3)];
    for name in NAMES {
        run.cpu().samples.push(Samples { pc: kernel.address(name), count: random.u64(..most) });
    }
    for _ in 0..random.usize(1..14) {
        let [pc, caller] = [0; 2].map(|_| kernel.address(NAMES[random.usize(..NAMES.len())]));
        let (site, calls) = (if random.u8(..6) == 0 { 0 } else { caller + STRIDE / 2 }, random.u64(1..100));
        run.push(Node { kind: NodeKind::Arc, parent: None, folded_into: None, pc, site, calls, ticks: 0 });
    }
    for (kind, pc) in ROOTS {
        run.root(kind, pc, random.u64(..3), random.i64(0..most as i64));
    }
    if random.bool() {
        let pc = kernel.address("p") + 4;
        run.profile.marks.insert(pc, "m".into());
        run.push(Node { kind: NodeKind::Arc, parent: None, folded_into: None, pc, site: 0, calls: 5, ticks: 0 });
    }
    if random.bool() {
        run.cpu().unplaced.push(Unplaced { function: kernel.address("q"), calls: 3, ticks: 0 });
        run.cpu().totals.losses.dropped_samples = random.u64(..most);
    }
}

fn assert_random_profiles_possible(seeds: std::ops::Range<u64>) {
    let kernel = Kernel::new(&NAMES);
    for seed in seeds {
        let (mut random, mut run) = (fastrand::Rng::with_seed(seed), kernel.run());
        let source =
            [Source::Tsc, Source::Samples, Source::I8254, Source::Instructions, Source::Samples][seed as usize % 5];
        run.on_tsc(1_000_000_000);
        run.profile.header.source = source;
        for cpu in 0..random.usize(1..4) {
            if cpu > 0 {
                run.next_cpu();
            }
            (if source == Source::Samples { add_samples } else { add_tree })(&mut run, &kernel, &mut random);
        }
        run.save("gmon.out");
        let views =
            ["--no-companion", "-F p -F q", "-E r", "-c 0", "-k p q", "--no-companion -F s", "--no-companion -E t"];
        for flags in ["", views[seed as usize % views.len()]] {
            eprintln!("seed {seed}, flags {flags:?}");
            Subject { scratch: &kernel.scratch, kernel: Path::new("kernel"), flags }.assert_possible();
        }
    }
}

#[test]
fn no_format_has_an_impossible_number_for_a_random_profile() {
    assert_random_profiles_possible(0..10);
}

mod long {
    use super::*;
    use crate::support::{Level, kernel};

    #[test]
    fn no_format_has_an_impossible_number_for_many_random_profiles() {
        assert_random_profiles_possible(10..60);
    }

    #[test]
    fn no_format_has_an_impossible_number_for_a_fresh_profile_from_any_clock() {
        let scratch = Scratch::new();
        let line = "run_test json; run_test threads 2; run_test marks 3; run_test nap 20; run_test syscalls 20";
        for recording in [&["--trace", "--real-time"][..], &["--exact"], &["--clock", "8254"], &["--low"]] {
            scratch.record(Level::High, line, recording);
            assert!(ticks(&scratch.report(Level::High, &[]).json["idle"]) > 0, "{recording:?} saw no idle time");
            for flags in ["", "--no-companion"] {
                eprintln!("recorded with {recording:?}, flags {flags:?}");
                Subject { scratch: &scratch, kernel: kernel(Level::High), flags }.assert_possible();
            }
        }
    }
}
