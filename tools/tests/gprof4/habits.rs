//! C programs, and the command lines of GNU gprof.

use crate::made::{Kernel, assert_says, flat_lines};
use crate::support::succeed;

/// A `gcc -pg` program of three files, each with a static `outb` that it calls a different number of times.
fn program() -> Kernel {
    let kernel = Kernel::listed(Vec::new());
    std::fs::create_dir_all(kernel.scratch.path("old")).unwrap();
    for (file, name, calls) in [("uart.c", "uart", 1), ("pic.c", "pic", 2), ("old/pic.c", "old_pic", 3)] {
        kernel.write(
            file,
            format!("static void outb(void) {{}}\nvoid {name}(void) {{ {} }}\n", "outb(); ".repeat(calls)),
        );
    }
    kernel
        .write("main.c", "void uart(void), pic(void), old_pic(void);\nint main(void) { uart(); pic(); old_pic(); }\n");
    kernel.outside("gcc", &["-g", "-pg", "main.c", "uart.c", "pic.c", "old/pic.c", "-o", "kernel"]);
    kernel.outside(kernel.scratch.path("kernel").to_str().unwrap(), &[]);
    kernel
}

/// The calls and the name of each row of the flat profile that has calls.
fn called(report: &str) -> Vec<String> {
    let rows = flat_lines(report).into_iter().filter(|line| line.len() > 6 && line[3].parse::<u64>().is_ok());
    let mut rows: Vec<String> = rows.map(|line| format!("{} {}", line[3], line[6..].join(" "))).collect();
    rows.sort();
    rows
}

#[test]
fn static_functions_of_one_name_are_told_apart_chosen_and_grouped_by_file() {
    let kernel = program();
    for (flags, expected) in [
        ("-poutb", &["1 outb (uart.c)", "2 outb (pic.c)", "3 outb (old/pic.c)"][..]),
        ("-puart.c", &["1 outb (uart.c)", "1 uart"]),
        ("-pold/pic.c:outb", &["3 outb (old/pic.c)"]),
        ("-puart.c:2", &["1 uart"]),
        ("-p:uart", &["1 uart"]),
        ("-p --group module", &["2 uart.c", "3 pic.c", "4 old/pic.c"]),
        ("-p --group file", &["2 uart.c", "3 pic.c", "4 old/pic.c"]),
    ] {
        assert_eq!(called(&kernel.text(&format!("-b {flags}"))), expected, "{flags}");
    }
    assert_eq!(called(&succeed(kernel.command("-b kernel").args(["-poutb (uart.c)"]))), ["1 outb (uart.c)"]);
    assert_says(&kernel.text("--diff -z gmon.out gmon.out"), &["outb (uart.c)", "outb (old/pic.c)"]);
    assert_says(&kernel.refusal("kernel -pnone.c"), &["no function or source file", "`none.c`"]);
}

#[test]
fn no_arguments_mean_a_out_and_gmon_out() {
    let kernel = program();
    assert_says(&kernel.refusal(""), &["no a.out here", "gprof4 KERNEL"]);
    kernel.write("a.out", kernel.read("kernel"));
    assert_says(&succeed(&mut kernel.command("")), &["gmon.out of a.out", "outb"]);
    assert_eq!(succeed(&mut kernel.command("-v")), succeed(&mut kernel.command("--version")));
}

#[test]
fn each_other_flag_of_gnu_gprof_gets_a_line_that_says_what_to_use() {
    let kernel = Kernel::listed(Vec::new());
    for flag in
        "-B -C -Cmain -bZ -m3 -i -J -x -y -t5 -r -R -T -D -d -Obsd --exec-counts=main --static-call-graph --traditional"
            .split(' ')
    {
        let said = kernel.refusal(&format!("{flag} kernel"));
        assert!(said.lines().count() == 1 && said.contains("GNU gprof"), "{flag}: {said}");
    }
    assert_says(&kernel.refusal("-c kernel"), &["GNU gprof's -c"]);
}
