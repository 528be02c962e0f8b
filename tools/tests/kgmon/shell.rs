//! `--run`, and the one line with which `cargo guprof record` starts, runs and halts.

use crate::mock::{Mock, Shell};
use crate::relay::{Faults, Relay};
use crate::sample::{assert_has, listing, load, profile};
use crate::support::{PATIENCE, fail, succeed, text};
use guprof_tools::sources::kgmon::{Address, Limits, Recording, Session};
use std::path::Path;

fn mock() -> Mock {
    Mock::new(&profile(20, 1))
}

#[test]
fn the_output_is_shown_and_nothing_is_sent_while_the_line_runs() {
    assert_eq!(succeed(mock().kgmon("--run").arg("echo one; sleep 900; print two")), "one\nslept\ntwo\n");
}

#[test]
fn a_shell_with_no_prompt_and_no_echo_is_waited_for() {
    let mock = Mock::with(Shell::Bare, &profile(2, 1));
    let shown = succeed(mock.kgmon("--run").arg("echo one; sleep 500; echo two"));
    assert!(shown.starts_with("one\n") && shown.contains("two\n"), "{shown}");
}

#[test]
fn a_line_is_not_typed_before_a_late_prompt() {
    assert_eq!(succeed(Mock::with(Shell::Slow, &profile(2, 1)).kgmon("--run").arg("echo one")), "one\n");
}

#[test]
fn the_line_runs_after_a_start_and_before_a_halt_or_dump() {
    let cases: [(&str, &[&str]); 3] = [
        ("-rB", &["halt", "reset", "start", "command"]),
        ("-hp", &["command", "halt", "dump"]),
        ("-pr", &["command", "halt", "dump", "reset", "start"]),
    ];
    for (flags, history) in cases {
        let mock = mock();
        succeed(mock.kgmon(flags).args(["--run", "echo"]));
        assert_eq!(mock.state().history, history, "{flags}");
    }
}

#[test]
fn a_line_that_fails_or_cannot_be_typed_is_an_error() {
    let mock = mock();
    let cases = [
        ("frobnicate".into(), "unknown command"),
        ("kgmon -x".into(), "unknown flag"),
        ("echo a\recho b".into(), "control character"),
        (" ".into(), "empty"),
        (format!("echo {}", "x".repeat(400)), "too long"),
        ("x".repeat(100_000), "too long"),
    ];
    for (line, message) in cases {
        assert_has(&fail(mock.kgmon("--run").arg::<String>(line)), message);
    }
    assert_eq!(mock.commands.lock().unwrap().len(), 0);
    assert_has(&fail(Mock::with(Shell::Absent, &profile(2, 1)).kgmon("--run").arg("ls")), "has no shell");
}

#[test]
fn a_damaged_line_is_typed_again_and_runs_once() {
    let line = format!("echo {}", "0123456789".repeat(10));
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let line = &line;
            scope.spawn(move || {
                let mock = mock();
                let relay = Relay::start(&mock.socket(), Faults { up_one_in: Some(150), seed, ..Faults::default() });
                succeed(mock.kgmon_at(&relay.socket(), "--run").arg(line));
                // Noise that holds a line end of its own runs whatever stands before it, and no host can stop that.
                let mut commands = mock.commands.lock().unwrap();
                commands.retain(|command| !command.ends_with("Mb/s"));
                assert_eq!(*commands, [line.as_str()], "seed {seed}");
            });
        }
    });
}

#[test]
fn the_kernels_output_cannot_steer_the_terminal() {
    assert_eq!(succeed(mock().kgmon("--run").arg("echo aESC[2JbESC]0,titleBELc")).trim(), "abc");
}

#[test]
fn a_hang_is_given_up_and_a_panics_dump_is_saved() {
    assert_has(&fail(mock().kgmon("--run-timeout 0.5 --run").arg("hang")), "has not ended");

    let mock = mock();
    let complaint = fail(mock.kgmon("-hp --run").arg("panic"));
    assert_has(&complaint, "the kernel panicked: panic: out of cheese");
    assert_has(&complaint, "saved the dump");
    assert_eq!(listing(mock.scratch.folder()), ["gmon.out.rescued", "gmon.out.rescued.guprof"]);
    assert_eq!(load(&mock.scratch.path("gmon.out.rescued")), profile(20, 1));
}

#[test]
fn only_a_poweroff_may_close_the_line() {
    succeed(mock().kgmon("--run").arg("echo bye; poweroff"));
    assert_has(&fail(mock().kgmon("--run").arg("echo bye; reboot")), "lost the line");
}

#[test]
fn record_starts_runs_and_halts_in_one_line() {
    let mock = mock();
    let limits = Limits { answer: PATIENCE, run: PATIENCE };
    let mut session = Session::open(&Address::Path(mock.socket()), limits).unwrap();
    let (how, mut shown) = (Recording { rate: Some(250), ..Recording::default() }, Vec::new());
    session.record(&how, true, Path::new("unused"), "print working; sleep 2500;", &mut shown).unwrap();
    assert_eq!(text(&shown), "workingslept\n");
    assert_eq!(mock.state().history, ["halt", "reset", "start", "command", "command", "halt"]);
    assert_eq!(mock.state().recorded, Some(guprof::Options::sampling(250)));

    session.watch(|| anyhow::bail!("the machine is gone"));
    let error = session.record(&how, true, Path::new("unused"), "hang", &mut shown).unwrap_err();
    assert_eq!(error.to_string(), "the machine is gone");
}

#[test]
fn a_shell_that_takes_no_list_gets_its_commands_one_by_one() {
    for (low, how) in [(true, Recording::default()), (false, Recording { spans: true, ..Recording::default() })] {
        let mock = Mock::with(Shell::OneCommand, &profile(2, 1));
        let limits = Limits { answer: PATIENCE, run: PATIENCE };
        let (mut session, mut shown) = (Session::open(&Address::Path(mock.socket()), limits).unwrap(), Vec::new());
        session.record(&how, low, Path::new("unused"), "echo working", &mut shown).unwrap();
        assert_eq!(text(&shown), "working\n");
        assert_eq!(mock.state().history, ["halt", "reset", "start", "command"]);
    }
}

#[test]
fn a_console_that_gives_kgmon_nothing_is_named() {
    let mock = Mock::with(Shell::Deaf, &profile(2, 1));
    let mut kgmon = mock.scratch.tool("kgmon");
    assert_has(&fail(kgmon.args(["--timeout", "3", "-p", "--port"]).arg(mock.socket())), "takes the UART's bytes");
}
