//! On what `gcc -pg` programs write, gprof4 agrees with GNU gprof.

use crate::made::{Kernel, assert_says, flat_lines, graph_entries};

const PROGRAM: &str = "
static volatile unsigned long sink;
void work(long rounds) { for (long i = 0; i < rounds; i++) sink += i; }
void odd(int);
void even(int n) { work(100000); if (n) odd(n - 1); }
void odd(int n) { for (int i = 0; i < 50000; i++) sink++; work(1000); if (n) even(n - 1); }
int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
static void local(void) { work(10000000); }
int main(void) { for (int i = 0; i < 30; i++) { even(10); local(); } odd(3); sink = fib(27); return 0; }
";

/// Each line's name and calls, with its numbers.
type Lines = std::collections::BTreeMap<String, Vec<f64>>;

fn graph(report: &str) -> Lines {
    let per_second = if report.contains("Times are in ms") { 1e3 } else { 1.0 };
    let mut lines = Lines::new();
    for (name, entry) in graph_entries(report) {
        for line in entry {
            let (times, words): (Vec<&str>, Vec<&str>) =
                line.split(' ').partition(|word| word.contains('.') && word.parse::<f64>().is_ok());
            let seconds = times.iter().rev().take(2).map(|time| time.parse::<f64>().unwrap() / per_second);
            lines.insert(format!("{name}: {}", words.join(" ")), seconds.collect());
        }
    }
    lines
}

fn agree(flags: &[&str]) {
    let kernel = Kernel::listed(Vec::new());
    kernel.write("program.c", PROGRAM);
    kernel.outside("gcc", &[&["-g", "-pg", "program.c", "-o", "kernel"], flags].concat());
    kernel.outside(kernel.scratch.path("kernel").to_str().unwrap(), &[]);
    let (theirs, ours) = (kernel.outside("gprof", &["-b", "kernel"]), kernel.text("-b"));
    // Both round to a hundredth of a second, and GNU gprof's times are up to 0.2% too long.
    let is_near = |a: f64, b: f64| (a - b).abs() <= 0.0101 + 0.003 * a;

    let report = kernel.json("");
    assert!(report.elapsed > 0, "{theirs}");
    let own = ["main", "work", "odd", "even", "fib", "local"];
    for line in flat_lines(&theirs).iter().filter(|line| own.contains(&line[line.len() - 1])) {
        let row = report.row(line[line.len() - 1]);
        assert!(is_near(line[2].parse().unwrap(), row.own as f64 / 100.0), "{theirs}\n{ours}");
    }
    assert_eq!(own.map(|name| report.row(name).calls), [0, 364, 152, 182, 635_621, 30]);

    let (their_lines, our_lines) = (graph(&theirs), graph(&ours));
    let compared = their_lines
        .iter()
        .filter(|(line, _)| own.iter().any(|name| line.starts_with(name)) || line.starts_with("<cycle"));
    assert!(compared.clone().count() > 20, "{theirs}");
    for (line, times) in compared {
        let found = our_lines.get(line).filter(|found| found.len() == times.len());
        assert!(
            found.is_some_and(|found| times.iter().zip(found).all(|(&a, &b)| is_near(a, b))),
            "{line}\n{theirs}\n{ours}"
        );
    }
    assert_says(&kernel.text("-bp --lines"), &["Time by line", "program.c:3 "]);
}

#[test]
fn gnu_gprof_agrees_on_a_position_independent_program() {
    agree(&["-fpie", "-pie"]);
}

#[test]
fn gnu_gprof_agrees_on_a_program_at_a_fixed_address() {
    agree(&["-fno-pie", "-no-pie"]);
}

#[test]
fn gnu_gprof_agrees_on_a_32_bit_program() {
    agree(&["-m32"]);
}
