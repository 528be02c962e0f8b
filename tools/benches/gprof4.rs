//! How long the full text report of a large profile takes, beside GNU gprof on the same files.

use anyhow::{Context, Result, ensure};
use guprof::dump::{BuildId, Header, Machine, Node, NodeKind, Samples, Source, Totals};
use guprof::profile::{Cpu, Profile};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

const GPROF4: &str = env!("CARGO_BIN_EXE_gprof4");
const FUNCTIONS: u64 = 50_000;
const ARCS_PER_FUNCTION: u64 = 10;
const TEXT: u64 = 0x1000_0000;
const FUNCTION_BYTES: u64 = 32;

/// What one run of a program took.
struct Cost {
    /// Processor time, which other work on the machine disturbs less than it does the wall clock.
    seconds: f64,
    megabytes: f64,
}

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    println!(
        "gprof4: the flat profile and call graph\n\n{:>9} {:>9}  {:<22} {:>8} {:>6}",
        "functions", "arcs", "", "seconds", "MB"
    );
    let row = |functions: u64, what: &str, program: &str, arguments: &[&str]| -> Result<Cost> {
        let cost = measure(folder, program, arguments)?;
        let arcs = functions * ARCS_PER_FUNCTION;
        println!("{functions:>9} {arcs:>9}  {what:<22} {:>8.2} {:>6.0}", cost.seconds, cost.megabytes);
        Ok(cost)
    };
    let bare = ["--no-companion", "kernel", "sampled.out"];

    make_files(folder, FUNCTIONS)?;
    let gnu = row(FUNCTIONS, "GNU gprof", "gprof", &bare[1..])?;
    let small = row(FUNCTIONS, "gprof4, the same file", GPROF4, &bare)?;
    let small_tree = row(FUNCTIONS, "gprof4, a call tree", GPROF4, &["kernel", "tree.out"])?;
    make_files(folder, 10 * FUNCTIONS)?;
    let large = row(10 * FUNCTIONS, "gprof4", GPROF4, &bare)?;
    let large_tree = row(10 * FUNCTIONS, "gprof4, a call tree", GPROF4, &["kernel", "tree.out"])?;

    println!("\nTimes faster than GNU gprof: {:.1} (target: at least 5)", gnu.seconds / small.seconds);
    println!("Memory: {:.0} MB (target: under 500)", small.megabytes.max(small_tree.megabytes));
    let growth = [large.seconds / small.seconds, large_tree.seconds / small_tree.seconds];
    println!(
        "Time at 10 times the size: {:.1} times, and {:.1} with a call tree (target: near 10)",
        growth[0], growth[1]
    );
    Ok(())
}

fn measure(folder: &Path, program: &str, arguments: &[&str]) -> Result<Cost> {
    run(folder, "/usr/bin/time", &[&["-f", "%U %S %M", "-o", "cost", program], arguments].concat())?;
    let numbers = std::fs::read_to_string(folder.join("cost"))?;
    let numbers = numbers.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok(Cost { seconds: numbers[0] + numbers[1], megabytes: numbers[2] * 1024.0 / 1e6 })
}

fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<()> {
    let status = Command::new(program).args(arguments).current_dir(folder).stdout(Stdio::null()).status();
    ensure!(status.with_context(|| format!("cannot run {program}"))?.success(), "{program} {arguments:?} failed");
    Ok(())
}

/// Writes `kernel`, and two profiles of one random call graph: `sampled.out` and `tree.out`.
fn make_files(folder: &Path, functions: u64) -> Result<()> {
    let function = |index: u64| {
        let name = format!("_RNvNtCs1234_6kernel10module{:04}14function{index:06}", index / 100);
        format!(".globl {name}\n.type {name}, @function\n{name}: .fill {FUNCTION_BYTES}, 1, 0x90\n")
    };
    std::fs::write(folder.join("kernel.s"), (0..=functions).map(function).collect::<String>())?;
    let link = format!("-Wl,-e0,-Ttext={TEXT:#x},--defsym=guprof_anchor={TEXT:#x},--build-id=0x01020304");
    run(folder, "cc", &["-nostdlib", "-static", "-no-pie", &link, "kernel.s", "-o", "kernel"])?;

    let mut random = fastrand::Rng::with_seed(1);
    let address = |index: u64| TEXT + index * FUNCTION_BYTES;
    // Calls lead on to later functions, but for a few that lead back and make cycles.
    let mut arcs: BTreeSet<(u64, u64)> = (1..functions).map(|callee| (random.u64(..callee), callee)).collect();
    while (arcs.len() as u64) < functions * ARCS_PER_FUNCTION {
        let callee = random.u64(1..functions - 1);
        let caller = random.u64(..callee);
        arcs.extend(if caller.is_multiple_of(500) {
            vec![(caller, caller + 1), (caller + 1, caller)]
        } else {
            vec![(caller, callee)]
        });
    }

    let (mut sampled, mut tree) = (Cpu::default(), Cpu::default());
    let blank = Node { kind: NodeKind::Top, parent: None, folded_into: None, pc: 0, site: 0, calls: 0, ticks: 0 };
    tree.nodes = vec![blank, Node { kind: NodeKind::Found, parent: Some(0), pc: TEXT, ..blank }];
    // The latest node of each function. Arcs come in order of caller, so a caller has one by then.
    let mut latest = vec![1; functions as usize];
    for (caller, callee) in arcs {
        let call = Node { pc: address(callee), site: address(caller) + 8, calls: random.u64(1..10_000), ..blank };
        sampled.nodes.push(Node { kind: NodeKind::Arc, ..call });
        let (parent, ticks) = (Some(latest[caller as usize]), random.i64(1..1_000_000));
        latest[callee as usize] = tree.nodes.len() as u32;
        tree.nodes.push(Node { kind: NodeKind::Call, parent, ticks, ..call });
    }
    sampled.samples = (0..functions).map(|index| Samples { pc: address(index), count: random.u64(1..100) }).collect();
    sampled.totals.elapsed = sampled.samples.iter().map(|samples| samples.count).sum();
    let elapsed = tree.nodes.iter().map(|node| node.ticks as u64).sum();
    tree.totals = Totals { elapsed, interrupts: 1, ..Totals::default() };

    for (file, cpu, source, rate) in
        [("sampled.out", sampled, Source::Samples, 100), ("tree.out", tree, Source::Tsc, 1 << 30)]
    {
        let header = Header {
            build: BuildId::gnu(&[1, 2, 3, 4]),
            anchor: TEXT,
            text_start: TEXT,
            text_end: address(functions),
            source,
            ticks_per_second: rate,
            machine: Machine::InvariantTsc,
            call_cost: 0,
            starts: 1,
            ..Header::default()
        };
        let profile = Profile { header, cpus: vec![cpu], ..Profile::default() };
        guprof_tools::files::store::save(&folder.join(file), &profile.encode(), 0)?;
    }
    Ok(())
}
