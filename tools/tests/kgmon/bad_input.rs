//! Mistakes on either command line, dead ports, and rubbish at the kernel.

use crate::mock::{Mock, MockProfiler, typed};
use crate::sample::{assert_has, listing, profile, saved};
use crate::support::{Scratch, fail, succeed};
use guprof::wire::{Ask, Id, Request};
use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

#[test]
fn a_bad_command_line_touches_neither_the_kernel_nor_the_files() {
    let mock = Mock::new(&profile(2, 1));
    fs::write(mock.scratch.path("gmon.out"), "earlier").unwrap();
    let cases = [
        ("-prx", "unexpected argument '-x'"),
        ("-pr extra", "unexpected argument 'extra'"),
        ("-r -c 0", "-p"),
        ("-r -o file", "-p"),
        ("-pr -c many", "invalid value 'many'"),
        ("-rB --clock hpet", "give tsc, 8254 or counter"),
        ("-rb --clock 8254", "--clock needs high resolution"),
        ("-rb --rate 99", "give a rate from 100 to 10000"),
        ("-rb --rate 10001", "give a rate from 100 to 10000"),
        ("-rB --rate 500", "--rate needs sampling"),
        ("-rb --trace", "need high resolution"),
        ("-pr --baud 0", "invalid value '0'"),
        ("-pr --timeout nan", "a positive number of seconds"),
        ("-pr -N missing", "missing"),
        ("-p -M missing", "cannot read missing"),
        ("-p -M .", "cannot take a dump from ."),
        ("-p -M gmon.out", "-o names the file of -M"),
        ("-pr -M gmon.out -o other", "can only be dumped"),
    ];
    for (flags, message) in cases {
        assert_has(&fail(&mut mock.kgmon(flags)), message);
    }
    assert_eq!(mock.state().history, [""; 0]);
    assert_eq!(listing(mock.scratch.folder()), ["gmon.out"]);
    assert_eq!(fs::read(mock.scratch.path("gmon.out")).unwrap(), b"earlier");
}

#[test]
fn a_bad_line_at_the_prompt_does_nothing() {
    let mut profiler = MockProfiler::new(profile(2, 2));
    let cases = [
        ("-rx", "unknown flag `-rx`"),
        ("-r \x1b[2J", "unknown flag `?[2J`"),
        ("-r -", "unknown flag"),
        ("-r --rate", "--rate takes"),
        ("-rB --only fib", "the host's kgmon takes names"),
        ("-rB --freeze-on add>1ms", "an address and a time"),
        ("-r -o file", "a flag of the host's kgmon"),
        (&format!("-r{}", " --skip 0x10".repeat(9)), "more than 8 ranges"),
    ];
    for (arguments, message) in cases {
        let (printed, status) = typed(&mut profiler, arguments);
        assert_has(&printed, message);
        assert_eq!(status, 1);
    }
    assert_has(&typed(&mut profiler, "--help").0, "usage: kgmon");
    assert_eq!(profiler.state().history, [""; 0]);
}

#[test]
fn a_dead_port_is_named() {
    let scratch = Scratch::new();
    let kgmon = |flags: &[&str]| fail(scratch.tool("kgmon").args(["-p", "--timeout", "0.5"]).args(flags));
    assert_has(&kgmon(&[]), "no kernel is running; start one with `cargo guprof boot KERNEL`");
    assert_has(&kgmon(&["--port", "missing"]), "cannot open missing: No such file");
    assert_has(&kgmon(&["--port", "tcp:127.0.0.1"]), "give the port as tcp:HOST:PORT");

    // A socket that is bound and does not listen refuses connections.
    let reserved = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    reserved.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let port = format!("tcp:{}", reserved.local_addr().unwrap().as_socket().unwrap());
    assert_has(&kgmon(&["--port", &port]), "nothing listens there");

    fs::write(scratch.path("file"), "kept").unwrap();
    assert_has(&kgmon(&["--port", "file"]), "neither a socket nor a tty");
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"kept");

    let _deaf = UnixListener::bind(scratch.path("deaf")).unwrap();
    assert_has(&kgmon(&["--port", "deaf"]), "no answer from the kernel on deaf");
    assert_eq!(listing(scratch.folder()), ["deaf", "file"]);
}

#[test]
fn a_port_that_talks_without_end_is_given_up() {
    let scratch = Scratch::new();
    for (name, talk) in [("lines", "double fault at 0x1234\r\n"), ("noise", "\u{ff}")] {
        let listener = UnixListener::bind(scratch.path(name)).unwrap();
        std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            while stream.write_all(talk.repeat(100).as_bytes()).is_ok() {}
        });
        let complaint = fail(scratch.tool("kgmon").args(["--timeout", "1", "--port", name]));
        assert_has(&complaint, "no answer");
        assert_has(&complaint, talk.trim());
    }
}

#[test]
fn help_has_examples() {
    let help = succeed(Scratch::new().tool("kgmon").arg("--help"));
    ["Examples:", "kgmon -rB", "--freeze-on", "KGMON_PORT"].iter().for_each(|part| assert_has(&help, part));
}

#[test]
fn no_flipped_bit_turns_a_request_into_another() {
    let request = Request { id: Id { host: 7, serial: 1 }, ask: Ask::Hold { check: None, reset: false, halt: true } };
    let (text, mut profiler) = (request.frame().to_string().into_bytes(), MockProfiler::new(profile(2, 3)));
    for bit in 0..text.len() * 8 {
        let mut damaged = text.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(typed(&mut profiler, &String::from_utf8_lossy(&damaged)).1, 1);
    }
    assert_eq!(profiler.state().history, [""; 0]);

    let newer = Request { ask: Ask::Unknown(2), ..request }.frame().to_string();
    let (answer, _) = typed(&mut profiler, &newer);
    let frame = guprof::wire::frames(answer.as_bytes()).next().unwrap();
    let reply = guprof::wire::Reply::from_frame(&frame, crate::support::text);
    assert_has(&format!("{reply:?}"), "use the same release");
}

#[test]
fn a_megabyte_of_rubbish_leaves_the_kernel_answering() {
    let mock = Mock::with(crate::mock::Shell::Bare, &profile(20, 4));
    let mut random = fastrand::Rng::with_seed(4);
    let words = ["kgmon ", "kgmon @Q", "\r", "--only ", "--rate=", "0x", ">", "--freeze-on ", "1s", "@", "é"];
    let mut rubbish = Vec::new();
    while rubbish.len() < 1 << 20 {
        rubbish.extend(random.choice(words).unwrap().bytes());
        rubbish.extend((0..random.usize(..4)).map(|_| random.u8(..)));
    }
    let mut client = UnixStream::connect(mock.socket()).unwrap();
    let mut answers = client.try_clone().unwrap();
    let reader = std::thread::spawn(move || answers.read_to_end(&mut Vec::new()));
    client.write_all(&rubbish).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    reader.join().unwrap().unwrap();
    succeed(&mut mock.kgmon("-p"));
    assert_eq!(saved(&mock.scratch), profile(20, 4));
}
