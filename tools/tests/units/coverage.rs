//! What ran and what never did, against gcov and against counts that follow from the source.

use crate::lab::{AARCH64, CORTEX_M, Lab, MACHINES, RISCV64, X86_64};
use crate::support::{fail, succeed, text};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const SOURCE: &str = include_str!("covered.c");
const SOURCES: &str = "-O0 covering.c covered.c";

fn line_of(word: &str) -> u64 {
    SOURCE.lines().position(|line| line.contains(&format!("/* {word} */"))).unwrap() as u64 + 1
}

/// A file's entry in `coverage`.
fn file(lab: &Lab, name: &str, profiles: &[&str]) -> Value {
    let report = lab.report(&[&["--lines", "--files", name], profiles].concat());
    report.json["coverage"]["files"][0].clone()
}

fn entry<'a>(list: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    list.as_array().unwrap().iter().find(|it| it[key] == value).unwrap_or_else(|| panic!("no {value} in {list}"))
}

fn counts(list: &Value, [key, count]: [&str; 2]) -> BTreeMap<String, u64> {
    list.as_array().unwrap().iter().map(|it| (it[key].to_string(), it[count].as_u64().unwrap())).collect()
}

/// The counts of each branch of a line, the lesser first.
fn ways(line: &Value) -> Vec<[u64; 2]> {
    let all: Vec<[u64; 2]> = serde_json::from_value(line["branches"].clone()).unwrap();
    all.into_iter().map(|[a, b]| [a.min(b), a.max(b)]).collect()
}

/// gcov's counts for covered.c as a host program.
fn by_gcov(lab: &Lab) -> Value {
    let script = "mkdir host && cd host && echo 'void covered(int); int main(void) { covered(20); }' >main.c &&
                  gcc --coverage -c ../covered.c && gcc --coverage main.c covered.o && ./a.out &&
                  gcov --json-format --stdout covered.o";
    serde_json::from_str::<Value>(&lab.shell(script)).unwrap()["files"][0].clone()
}

#[test]
fn at_o0_lines_and_calls_agree_with_gcov() {
    let lab = Lab::new(&X86_64, SOURCES);
    lab.shell("gcc -g -fno-pic -fno-stack-protector -c covered.c && ld.lld-14 -T kernel.ld -o kernel *.o");
    lab.observe("");
    let (ours, theirs) = (file(&lab, "covered.c", &[]), by_gcov(&lab));
    let mut lines = counts(&ours["by_line"], ["line", "runs"]);
    let mut truth = counts(&theirs["lines"], ["line_number", "count"]);
    let begins = |line: &str, words: &[&str]| {
        let source = SOURCE.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().trim();
        words.iter().any(|word| source.starts_with(word))
    };
    // gcov has no line for an epilogue or an inlined call, and a binary has no code for a label.
    lines.retain(|line, _| truth.contains_key(line) || !begins(line, &["}", "tally", "never_inlined"]));
    truth.retain(|line, _| lines.contains_key(line) || !begins(line, &["case", "default"]));
    assert_eq!(lines, truth);
    let mut calls = counts(&theirs["functions"], ["name", "execution_count"]);
    calls.extend([("\"tally\"".into(), 2), ("\"never_inlined\"".into(), 0)]);
    assert_eq!(counts(&ours["by_function"], ["name", "calls"]), calls);
}

#[test]
fn every_instruction_set_has_the_counts_of_lines_and_branches() {
    for (machine, unit) in MACHINES.iter().zip(["instructions", "loads"].iter().cycle()) {
        let lab = Lab::new(machine, SOURCES);
        lab.observe(&format!("--count {unit}"));
        let file = file(&lab, "covered.c", &[]);
        for (word, runs, branches) in [
            ("LOOP", 21, &[[1, 20]][..]),
            ("BOTH", 20, &[[4, 16]]),
            ("ONE WAY", 16, &[[0, 16]]),
            ("NEVER", 0, &[]),
            ("UNREACHED", 0, &[[0, 0]]),
            ("UNUSED", 0, &[]),
            ("UNUSED INLINE", 0, &[]),
            ("INLINED", 23, &[]),
            ("CALL", 1, &[]),
        ] {
            let line = entry(&file["by_line"], "line", line_of(word));
            assert_eq!((line["runs"].as_u64(), &ways(line)[..]), (Some(runs), branches), "{} {word}", machine.name);
        }
        assert_eq!(file["functions"], json!({"ran": 4, "of": 6}), "{}", machine.name);
    }
}

#[test]
fn thumb_has_conditional_returns_and_no_branches_in_its_data() {
    let lab = Lab::new(&CORTEX_M, "-O0 covering.S covered.c");
    lab.observe("");
    let (assembly, c) = (file(&lab, "covering.S", &[]), file(&lab, "covered.c", &[]));
    let line = |word: &str| {
        let index = include_str!("covering.S").lines().position(|line| line.contains(&format!("/* {word} */")));
        let line = entry(&assembly["by_line"], "line", index.unwrap() + 1);
        json!([line["runs"], line["branches"]])
    };
    assert_eq!(["IT", "RETURN", "LAST"].map(line), [json!([5, [[4, 1]]]), json!([5, [[3, 2]]]), json!([2, []])]);
    assert_eq!(assembly["branches"], json!({"ran": 4, "of": 4}));
    assert_eq!(ways(entry(&c["by_line"], "line", line_of("BOTH"))), [[4, 16]]);
}

#[test]
fn optimised_code_that_never_ran_is_never_said_to_have() {
    for compiler in ["gcc -O2", "gcc -Os", "clang-14 -O2"] {
        let lab = Lab::new(&X86_64, SOURCES);
        let flags = "-g -fno-pic -fno-stack-protector -mno-sse -Dcovered=many -c covered.c";
        let wrapper = "echo 'void many(int); void covered(int n) { many(n); }' >wrapper.c && gcc -c wrapper.c";
        lab.shell(&format!("{compiler} {flags} && {wrapper} && ld.lld-14 -T kernel.ld -o kernel *.o"));
        let report = lab.observe("");
        let file = file(&lab, "covered.c", &[]);
        let runs = |word| entry(&file["by_line"], "line", line_of(word))["runs"].as_u64().unwrap();
        assert_eq!(["NEVER", "UNUSED", "UNUSED INLINE"].map(runs), [0, 0, 0], "{compiler}");
        // A loop may be unrolled, so that several rounds are one visit.
        assert!((1..=23).contains(&runs("INLINED")), "{compiler}");
        let calls = |name| entry(&file["by_function"], "name", name)["calls"].as_u64().unwrap();
        assert_eq!(["many", "never_inlined", "unused"].map(calls), [1, 0, 0], "{compiler}");
        assert_eq!(report.json["coverage"]["inferred_branches"], 0);
    }
}

#[test]
fn data_is_no_code_and_repeats_and_tail_branches_count_once() {
    let lab = Lab::new(&X86_64, SOURCES);
    let source = ".globl covered\ncovered: mov $3, %esi\nagain: call odd\ndec %esi\njnz again\njmp over\n\
                  table: .byte 0x74, 0, 0x75, 0, 0xb8\nover: mov $0x80000, %edi\nmov $500, %ecx\nrep stosb\nret\n\
                  .globl text\ntext: .ascii \"truth\"\n.type odd, @function\nodd: test $1, %esi\njnz leaf\nret\n\
                  .type leaf, @function\nleaf: ret\n.section .text.gone, \"ax\"\ngone: jz gone\nret\n";
    std::fs::write(lab.scratch.path("bare.s"), source).unwrap();
    lab.shell("as -g bare.s -o covered.o && ld.lld-14 --gc-sections -T kernel.ld -o kernel *.o");
    lab.observe("");
    let file = file(&lab, "bare.s", &[]);
    let runs =
        [(2, 1), (3, 3), (4, 3), (5, 3), (6, 1), (8, 1), (9, 1), (10, 1), (11, 1), (15, 3), (16, 3), (17, 1), (19, 2)];
    assert_eq!(counts(&file["by_line"], ["line", "runs"]), runs.map(|(line, runs)| (line.to_string(), runs)).into());
    assert_eq!(entry(&file["by_line"], "line", 16)["branches"], json!([[2, 1]]));
    assert_eq!([&file["branches"], &file["functions"]], [&json!({"ran": 4, "of": 4}), &json!({"ran": 4, "of": 4})]);
}

#[test]
fn runs_add_up_and_genhtml_merges_the_files_of_two_kernels() {
    let lab = Lab::new(&RISCV64, SOURCES);
    lab.observe("");
    let twice = file(&lab, "covered.c", &["gmon.out", "gmon.out"]);
    let line = entry(&twice["by_line"], "line", line_of("BOTH"));
    assert_eq!((line["runs"].as_u64(), ways(line)), (Some(40), vec![[8, 32]]));

    let summary = |files: &str| lab.shell(&format!("genhtml --branch-coverage -o html {files} 2>&1"));
    succeed(&mut lab.gprof4("--format lcov --files covered.c -o first.info"));
    let (once, said) = (file(&lab, "covered.c", &[]), summary("first.info"));
    for kind in ["lines", "functions", "branches"] {
        assert!(said.contains(&format!("({} of {} {kind})", once[kind]["ran"], once[kind]["of"])), "{said}");
    }
    assert!(!said.contains("WARNING"), "{said}");

    lab.shell("sed -i 's/covered(20)/covered(1002)/' covering.c");
    lab.build(SOURCES);
    lab.observe("");
    succeed(&mut lab.gprof4("--format lcov --files covered.c -o second.info"));
    assert!(summary("first.info second.info").contains("(6 of 6 functions)"));
    let page = lab.shell("find html -name covered.c.gcov.html | xargs grep BOTH");
    assert!(page.contains(" 1022 :"), "{page}");
}

#[test]
fn reports_name_what_was_missed_and_a_gate_holds_to_it() {
    let lab = Lab::new(&AARCH64, SOURCES);
    lab.observe("");
    let lines = file(&lab, "covered.c", &[])["lines"].clone();
    let [ran, of] = ["ran", "of"].map(|key| lines[key].as_u64().unwrap());
    let table = succeed(&mut lab.gprof4("--format coverage -z"));
    let row = table.lines().find(|line| line.ends_with(" covered.c")).expect(&table);
    assert_eq!(row.split_whitespace().take(2).collect::<Vec<_>>(), [ran, of].map(|count| count.to_string()));
    assert!(table.contains("never ran, line 15: unused\n"), "{table}");

    let source = succeed(&mut lab.gprof4("-A"));
    for (word, mark) in [("ONE WAY", "one way"), ("NEVER", "never"), ("UNUSED", "never"), ("BOTH", "       ")] {
        assert!(source.contains(&format!("{mark} {:6}  ", line_of(word))), "{word}: {source}");
    }
    assert!(succeed(&mut lab.gprof4("-Aunused")).contains(&format!("never {:6}  ", line_of("UNUSED"))));
    assert!(!succeed(&mut lab.gprof4("-Afib")).contains("never"));

    let gate = |limit: f64| {
        lab.gprof4(&format!("--format lcov --no-files ing.c --no-files *.h --fail-under {limit}")).output().unwrap()
    };
    let share = 100.0 * ran as f64 / of as f64;
    assert_eq!([share - 0.01, share + 0.01].map(|limit| gate(limit).status.code()), [Some(0), Some(3)]);
    assert!(text(&gate(100.0).stderr).contains(&format!("{ran} of {of} lines ran")));
    for (words, remedy) in [
        ("--fail-under 101", "from 0 to 100"),
        ("--fail-under 1 --files nothing", "--files '*'"),
        ("--fail-under 1 --no-companion", "guprof observe"),
        ("--format coverage -F fib", "whole profile"),
    ] {
        assert!(fail(&mut lab.gprof4(words)).contains(remedy), "{words}");
    }
    lab.shell("llvm-strip-14 --strip-debug kernel");
    assert!(fail(&mut lab.gprof4("--format lcov")).contains("debug information"));
    assert_eq!(lab.report(&[]).json["coverage"], Value::Null);
}
