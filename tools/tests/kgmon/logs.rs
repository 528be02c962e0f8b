//! `-M LOG`, for logs as terminals and CI systems save them.

use crate::mock::{Mock, MockProfiler, typed};
use crate::relay::bridge;
use crate::sample::{assert_has, listing, profile, saved};
use crate::support::{Scratch, fail, succeed, text};
use guprof::profile::Profile;
use guprof::wire::{Frame, Summary};
use guprof_tools::sources::kgmon::Log;
use std::fs;
use std::io::Write;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

pub fn printed(profile: &Profile) -> String {
    format!("guprof> kgmon -p\r\n{}guprof> ", typed(&mut MockProfiler::new(profile.clone()), "-p").0)
}

fn kgmon(scratch: &Scratch, log: impl AsRef<[u8]>) -> Command {
    fs::write(scratch.path("log"), log).unwrap();
    let mut command = scratch.tool("kgmon");
    command.args(["-p", "-M", "log"]);
    command
}

fn last_dump(log: impl AsRef<[u8]>) -> Result<Vec<u8>, String> {
    Log::read(log.as_ref()).unwrap().dump(None).map_err(|error| error.to_string())
}

fn each_line(log: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    log.lines().map(change).collect::<String>().into()
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let data = profile(60, 1);
    let log = printed(&data);
    let cut = |line: &str, at: usize, between: &str| match line.split_at_checked(at) {
        Some((head, tail)) if line.starts_with("@D") => format!("{head}{between}{tail}\r\n"),
        _ => format!("{line}\r\n"),
    };
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{log}").encode_utf16().flat_map(bytes).collect();
    let forms: [(&str, Vec<u8>); 19] = [
        ("as sent", log.clone().into()),
        ("LF", each_line(&log, |line| format!("{line}\n"))),
        ("CR", each_line(&log, |line| format!("{line}\r"))),
        ("CR CR LF", each_line(&log, |line| format!("{line}\r\r\n"))),
        ("telnet", each_line(&log, |line| format!("{line}\r\0\n"))),
        ("minicom", each_line(&log, |line| format!("[2026-03-01 12:00:00.123] {line}\n"))),
        ("PuTTY", format!("=~=~=~=~=~=~= PuTTY log 2026.03.01 12:00:00 =~=~=~=~=~=~=\r\n{log}").into()),
        ("screen", each_line(&log, |line| format!("\x1b[?25l\x1b[K{line}\x1b[0m   \r\n"))),
        ("GitHub", each_line(&log, |line| format!("test\tRun make\t2026-03-01T12:00:00.1234567Z \x1b[36;1m{line}\n"))),
        ("journal", each_line(&log, |line| format!("Mar 01 12:00:00 ci qemu@1[77]: {line}#015\n"))),
        ("Docker", each_line(&log, |line| format!("{{\"log\":\"{line}\\r\\n\",\"stream\":\"stdout\"}}\n"))),
        ("one line of JSON", each_line(&log, |line| format!("{line}\\r\\n"))),
        ("PowerShell", utf16(u16::to_le_bytes)),
        ("big-endian", utf16(u16::to_be_bytes)),
        ("colour inside", each_line(&log, |line| cut(line, 30, "\x1b[1;31m"))),
        ("wrapped", each_line(&log, |line| cut(line, 56, "\n"))),
        ("a message inside", each_line(&log, |line| cut(line, 9, "tick 5\r\n12:00 irq@7 off\r\n12:01"))),
        ("twice each line", each_line(&log, |line| format!("{line}\n{line}\n"))),
        (
            "binary between",
            log.lines().flat_map(|line| [b"\xff\xfe\x1b]\x80@D\n", line.as_bytes(), b"\n"].concat()).collect(),
        ),
    ];
    let scratch = Scratch::new();
    for (form, log) in forms {
        let log = if form == "binary between" { [b"boot\n", &log[..]].concat() } else { log };
        let output = kgmon(&scratch, log).output().unwrap();
        assert!(output.status.success(), "{form}: {}", text(&output.stderr));
        assert_eq!(saved(&scratch), data, "{form}");
        fs::remove_file(scratch.path("gmon.out")).unwrap();
    }
}

#[test]
fn a_message_at_any_point_of_a_piece_does_no_harm() {
    let data = profile(10, 2);
    let log = printed(&data);
    let start = log.find("@D").unwrap();
    for at in start..start + 160 {
        for message in ["[1.5] disk0 ready\r\n", "x", "mail from root@host\r\nsecond line\r\n"] {
            assert_eq!(last_dump([&log[..at], message, &log[at..]].concat()), Ok(data.encode()), "{message:?} at {at}");
        }
    }
}

#[test]
fn the_last_of_several_dumps_is_taken_unless_another_is_named() {
    let (scratch, dumps) = (Scratch::new(), [profile(30, 3), profile(10, 4), profile(20, 5)]);
    let log: String = dumps.iter().map(printed).collect();
    assert_has(&text(&kgmon(&scratch, &log).output().unwrap().stderr), "took the last of 3 dumps");
    assert_eq!(saved(&scratch), dumps[2]);
    succeed(kgmon(&scratch, &log).args(["--dump", "2"]));
    assert_eq!(saved(&scratch), dumps[1]);
    assert_has(&fail(kgmon(&scratch, &log).args(["--dump", "4"])), "--dump takes 1 to 3");

    // Even with nothing but the frames left.
    let bare = each_line(&log, |line| if line.starts_with('@') { format!("{line}\n") } else { String::new() });
    assert_eq!(last_dump(bare), Ok(dumps[2].encode()));
}

#[test]
fn an_earlier_dump_never_stands_in_for_one_that_is_cut_short() {
    let (first, last) = (printed(&profile(5, 6)), printed(&profile(5, 7)));
    let (begun, ended) = (last.find("; save").unwrap(), last.rfind("\r\n@E").unwrap());
    for len in begun..ended {
        assert_has(&last_dump(first.clone() + &last[..len]).unwrap_err(), "dump 2 of 2 is cut short");
    }
    assert_eq!(last_dump(first + &last[..ended]), Ok(profile(5, 7).encode()));
}

#[test]
fn a_flipped_bit_gives_the_right_dump_or_none() {
    let data = profile(5, 8);
    let (log, mut refused) = (printed(&data).into_bytes(), 0);
    for bit in 0..log.len() * 8 {
        let mut damaged = log.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        match last_dump(damaged) {
            Ok(dump) => assert_eq!(dump, data.encode()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1000);
}

#[test]
fn two_damaged_printings_make_one_whole() {
    let data = profile(30, 9);
    let without = |gone: usize| {
        let log = printed(&data);
        log.lines()
            .enumerate()
            .filter(|(index, _)| *index != gone)
            .map(|(_, line)| format!("{line}\n"))
            .collect::<String>()
    };
    assert_has(&last_dump(without(4)).unwrap_err(), "is damaged: 1 of its");
    assert_eq!(last_dump(without(4) + &without(6)), Ok(data.encode()));
}

#[test]
fn a_log_of_the_hosts_own_dialogue_holds_the_dump() {
    let (mock, scratch) = (Mock::new(&profile(2000, 10)), Scratch::new());
    let listener = UnixListener::bind(scratch.path("tap")).unwrap();
    let mut dumping = mock.kgmon_at(&scratch.path("tap"), "-p").stdout(Stdio::null()).spawn().unwrap();
    struct Tee(std::os::unix::net::UnixStream, fs::File);
    impl Write for Tee {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.1.write_all(bytes).and_then(|()| self.0.write_all(bytes)).map(|()| bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let host = listener.accept().unwrap().0;
    bridge(host.try_clone().unwrap(), Tee(host, fs::File::create(scratch.path("log")).unwrap()), &mock.socket());
    assert!(dumping.wait().unwrap().success());
    assert_eq!(last_dump(fs::read(scratch.path("log")).unwrap()), Ok(profile(2000, 10).encode()));
}

#[test]
fn a_log_may_come_through_a_pipe_and_have_endless_lines() {
    let (scratch, data) = (Scratch::new(), profile(60, 11));
    let mut kgmon = scratch.tool("kgmon").args(["-p", "-M", "/dev/stdin"]).stdin(Stdio::piped()).spawn().unwrap();
    // The reader's first part ends inside the dump.
    let log = ".".repeat((1 << 20) - 500) + &printed(&data).replace("\r\n", "\r");
    kgmon.stdin.take().unwrap().write_all(log.as_bytes()).unwrap();
    assert!(kgmon.wait().unwrap().success());
    assert_eq!(saved(&scratch), data);
}

#[test]
fn a_log_with_no_dump_gives_the_reason_that_the_kernel_printed() {
    let mut frame = guprof::wire::Frame::EMPTY;
    let line = guprof::wire::Failure::from(guprof::Error::NoSleds).fill(&mut frame).to_string();
    assert_has(&last_dump(format!("booting\n{line}\n")).unwrap_err(), &guprof::Error::NoSleds.to_string());
}

#[test]
fn what_is_no_log_or_claims_too_much_is_refused() {
    let scratch = Scratch::new();
    assert_has(&fail(&mut kgmon(&scratch, "")), "it holds no dump");
    assert_has(&fail(&mut kgmon(&scratch, "guprof> help\r\n")), "it holds no dump");
    assert_has(
        &fail(&mut kgmon(&scratch, Summary { len: u64::MAX, sum: 0 }.fill(&mut { Frame::EMPTY }).to_string())),
        "is damaged",
    );
    let mut kgmon = kgmon(&scratch, "");
    fs::File::create(scratch.path("log")).unwrap().set_len(5 << 30).unwrap();
    assert_has(&fail(&mut kgmon), "over the limit of 4 GiB");
    assert_eq!(listing(scratch.folder()), ["log"]);
}
