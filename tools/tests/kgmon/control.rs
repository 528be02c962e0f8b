//! The flags, as the host's kgmon takes them and as they are typed at a kernel, over each kind of line.

use crate::mock::{Mock, MockProfiler, Shell, typed};
use crate::relay::bridge;
use crate::sample::{assert_has, listing, load, profile, saved};
use crate::support::{fail, succeed, text};
use guprof::{Clock, Error, Options, TraceMode};
use rustix::pty::{self, OpenptFlags};
use std::fs::File;
use std::io::Read;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

const OFF: &str = "kgmon: kernel profiling is off.";
const LOW: &str = "kgmon: kernel profiling is running.";
const HIGH: &str = "kgmon: kernel profiling is running (high resolution).";

#[test]
fn flags_act_in_one_order_on_the_host_and_at_the_prompt() {
    let cases: [(&str, &str, &[&str]); 12] = [
        ("", HIGH, &[]),
        ("-B", HIGH, &[]),
        ("-h", OFF, &["halt"]),
        ("-p", HIGH, &["halt", "dump", "start"]),
        ("-r", HIGH, &["halt", "reset", "start"]),
        ("-rp", HIGH, &["halt", "dump", "reset", "start"]),
        ("-p -h", OFF, &["halt", "dump"]),
        ("-bBhpr", OFF, &["halt", "dump", "reset"]),
        ("-Brb", HIGH, &["halt", "reset", "start"]),
        ("-br", LOW, &["halt", "reset", "start"]),
        ("-b -r -p", LOW, &["halt", "dump", "reset", "start"]),
        ("-h -hh", OFF, &["halt"]),
    ];
    let data = profile(20, 1);
    for (flags, report, history) in cases {
        let mock = Mock::new(&data);
        assert_eq!(succeed(&mut mock.kgmon(flags)), format!("{report}\n"), "{flags}");
        assert_eq!(mock.state().history, history, "{flags}");
        if flags.contains('p') {
            assert_eq!(saved(&mock.scratch), data);
        } else {
            assert_eq!(listing(mock.scratch.folder()), [""; 0]);
        }

        let mut profiler = MockProfiler::new(data.clone());
        let (printed, status) = typed(&mut profiler, flags);
        assert_eq!((printed.lines().last(), status), (Some(report), 0), "{flags}");
        assert_eq!(profiler.state().history, history, "{flags}");
    }
}

#[test]
fn a_halted_profiler_stays_halted_and_keeps_its_data() {
    let mock = Mock::new(&profile(20, 2));
    succeed(&mut mock.kgmon("-h"));
    for name in ["first", "second"] {
        assert_eq!(succeed(mock.kgmon("-p -o").arg(name)).trim(), OFF);
        assert_eq!(load(&mock.scratch.path(name)), profile(20, 2));
    }
    assert_eq!(succeed(&mut mock.kgmon("-r")).trim(), OFF);
    assert_has(&text(&mock.kgmon("-p").output().unwrap().stderr), "the profile is empty");
}

#[test]
fn options_reach_the_kernel() {
    let high = |adjust: fn(&mut Options)| {
        let mut options = Options::high_resolution();
        adjust(&mut options);
        options
    };
    let cases = [
        ("-rb", Options::sampling(1000)),
        ("-rb --rate 10000", Options::sampling(10_000)),
        ("-rb --rate=100", Options::sampling(100)),
        ("-rB --clock 8254", high(|options| options.clock = Clock::I8254)),
        ("-rB --trace", high(|options| options.trace = Some(TraceMode::KeepLatest))),
        ("-rB --trace --stop-when-full", high(|options| options.trace = Some(TraceMode::StopWhenFull))),
    ];
    let (mock, mut profiler) = (Mock::new(&profile(2, 3)), MockProfiler::new(profile(2, 3)));
    for (flags, options) in cases {
        succeed(&mut mock.kgmon(flags));
        // A dump resumes with the same options.
        succeed(&mut mock.kgmon("-p"));
        assert_eq!(mock.state().running, Some(options), "{flags}");
        assert_eq!(typed(&mut profiler, flags).1, 0);
        assert_eq!(profiler.state().running, Some(options), "{flags}");
    }
}

#[test]
fn a_refused_start_changes_nothing() {
    let cases = [
        ("-b", None, "then add -r"),
        ("-pB --clock 8254", None, "then add -r"),
        ("-rB", Some(Error::LowResolutionBuild), "--profiling high"),
        ("-prB --trace", Some(Error::NoTraceRing), "add `trace_ring` to its Config"),
    ];
    for (flags, refusal, remedy) in cases {
        let mock = Mock::new(&profile(2, 4));
        mock.state().refusal = refusal;
        assert_has(&fail(&mut mock.kgmon(flags)), remedy);
        let (printed, status) = typed(&mut mock.profiler.clone(), flags);
        assert_has(&printed, remedy);
        assert_eq!((status, mock.state().history.len()), (1, 0), "{flags}");
    }
}

#[test]
fn a_kernel_without_profiling_gives_status_20() {
    let mock = Mock::new(&profile(2, 5));
    mock.state().absence = Some(Error::NotConfigured);
    for flags in ["", "-rB", "-hp"] {
        let output = mock.kgmon(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(20));
        assert_has(&text(&output.stderr), "profiling is not configured");
        assert_eq!(typed(&mut mock.profiler.clone(), flags).1, 20);
    }
    assert_eq!(succeed(mock.kgmon("--run").arg("echo still there")), "still there\n");

    mock.state().absence = Some(Error::NotInitialised);
    assert_has(&fail(&mut mock.kgmon("-B")), "call guprof's `init`");
}

#[test]
fn one_cpu_can_be_dumped() {
    let mut data = profile(20, 6);
    let mock = Mock::new(&data);
    assert_has(&fail(&mut mock.kgmon("-pr -c 2")), "no CPU 2; -c takes one of [0, 1]");
    assert_has(&fail(&mut mock.kgmon("-pr -c 1")), "-r would clear the CPUs that -c leaves out");
    succeed(&mut mock.kgmon("-p -c 1"));
    data.cpus.remove(0);
    assert_eq!(saved(&mock.scratch), data);
}

#[test]
fn any_shell_or_none_will_do() {
    for shell in [Shell::Bare, Shell::Absent] {
        let mock = Mock::with(shell, &profile(3000, 7));
        assert_eq!(succeed(&mut mock.kgmon("-prb")).trim(), LOW);
        assert_eq!(saved(&mock.scratch), profile(3000, 7));
    }
}

#[test]
fn tcp_and_the_variable_name_a_port() {
    let mock = Mock::new(&profile(500, 8));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut kgmon = mock.scratch.tool("kgmon");
    kgmon.env("KGMON_PORT", format!("tcp:{}", listener.local_addr().unwrap())).args(["-hp", "--timeout", "120"]);
    let socket = mock.socket();
    std::thread::spawn(move || {
        let stream = listener.accept().unwrap().0;
        bridge(stream.try_clone().unwrap(), stream, &socket);
    });
    assert_eq!(succeed(&mut kgmon).trim(), OFF);
    assert_eq!(saved(&mock.scratch), profile(500, 8));
}

/// A new pty's master, its slave, and the slave's path.
fn pty() -> (File, File, PathBuf) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let path = pty::ptsname(&master, []).unwrap().into_string().unwrap();
    let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    (master.into(), slave.into(), path.into())
}

#[test]
fn a_tty_is_set_raw_and_serves_one_kgmon_at_a_time() {
    let mock = Mock::new(&profile(2000, 9));
    let (master, slave, path) = pty();
    bridge(master.try_clone().unwrap(), master, &mock.socket());
    let both = ["a", "b"].map(|name| mock.kgmon_at(&path, "--baud 57600 -p -o").arg(name).spawn().unwrap());
    for (mut kgmon, name) in both.into_iter().zip(["a", "b"]) {
        assert!(kgmon.wait().unwrap().success());
        assert_eq!(load(&mock.scratch.path(name)), profile(2000, 9));
    }
    assert_eq!(rustix::termios::tcgetattr(&slave).unwrap().output_speed(), 57_600);

    slave.lock().unwrap();
    assert_has(&fail(&mut mock.kgmon_at(&path, "--timeout 0.2")), "has locked it");
    assert_has(&fail(&mut mock.kgmon_at(Path::new("/dev/null"), "")), "cannot open /dev/null");
}

#[test]
fn a_script_is_told_the_size_and_time_of_a_dump_on_a_real_line() {
    let mock = Mock::new(&profile(2000, 9));
    let (master, _slave, path) = pty();
    bridge(master.try_clone().unwrap(), master, &mock.socket());
    let said = text(&mock.kgmon_at(&path, "--baud 19200 -p").output().unwrap().stderr);
    // Each 50 bytes take 80 characters, of which 1,920 go in a second.
    let bytes = saved(&mock.scratch).encode().len();
    let (kilobytes, seconds) = (bytes as f64 / 1000.0, (bytes.div_ceil(50) * 80).div_ceil(1920));
    assert_has(&said, &format!("the dump has {kilobytes:.2} kB, which takes about {seconds} seconds at 19200 baud"));
}

#[test]
fn the_progress_bar_is_for_terminals_only() {
    let mock = Mock::new(&profile(500, 10));
    assert_eq!(text(&mock.kgmon("-p").output().unwrap().stderr), "");

    let (mut master, slave, _) = pty();
    let mut kgmon = mock.kgmon("-p").env("TERM", "xterm").env_remove("NO_COLOR").stderr(slave).spawn().unwrap();
    let mut shown = Vec::new();
    // The read fails once the slave is closed.
    _ = master.read_to_end(&mut shown);
    assert!(kgmon.wait().unwrap().success());
    assert_has(&text(&shown), "kgmon: dumping [");
}
