//! Paints the stack before each call, and prints how much of it the call changed.

#![no_std]
#![no_main]

use core::arch::{asm, global_asm};
use core::fmt::{self, Write};
use guprof_x86::{Clock, Config, Console, Options, Serial, Thread, TraceMode};

global_asm!(include_str!("boot.s"), main = sym kernel_main, options(att_syntax));

const PAINT: u64 = 0x5aa5_5aa5_5aa5_5aa5;
const WORDS: usize = 2048;

struct Port(Serial);

impl Write for Port {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

macro_rules! measure {
    ($port:ident, $name:expr, $call:expr) => {{
        let left: usize;
        unsafe {
            asm!("lea rdi, [rsp - 8 * {}]", "rep stosq", const WORDS, in("rax") PAINT, inout("rcx") WORDS => _, out("rdi") _);
        }
        let result = $call;
        unsafe {
            asm!("lea rdi, [rsp - 8 * {}]", "repe scasq", const WORDS, in("rax") PAINT, inout("rcx") WORDS => left, out("rdi") _);
        }
        _ = writeln!($port, "stack {} {}", 8 * (left + 1), $name);
        result
    }};
}

#[inline(never)]
fn step() {
    core::hint::black_box(());
}

/// The first round takes the longest way, which makes each path.
fn measure_events(port: &mut Port) {
    static THREADS: [Thread; 2] = [const { Thread::new() }; 2];
    for _ in 0..2 {
        measure!(port, "event call", step());
        measure!(port, "event mark", guprof_x86::mark!("mark"));
        measure!(port, "event idle", guprof_x86::idle!(()));
        measure!(port, "event switch", {
            guprof_x86::switch!(&THREADS[0], &THREADS[1]);
            guprof_x86::switch!(&THREADS[1], &THREADS[0]);
        });
        measure!(port, "event lock", {
            guprof_x86::lock_wait!(&THREADS);
            guprof_x86::lock_acquired!(&THREADS);
            guprof_x86::lock_released!(&THREADS);
        });
    }
}

const LINES: [&str; 18] = [
    "-rB",
    "",
    "-p",
    "-hp",
    "-rB --trace --precise --spans",
    "-p",
    "-B",
    "-B --freeze-on 0x10>1.5ms --skip 0x1000-0x2000",
    "-rb --rate 500",
    "-hpr",
    "--help",
    "--rate x",
    "-rB --clock 8254",
    "-rB --clock counter",
    "-rB --skip 0x1000-0x2000 --only 0x0-0xffffffffffffffff",
    "-hr --no-filter",
    "-rB --freeze-on 0x10>1.5ms",
    "@Q",
];

extern "C" fn kernel_main() -> ! {
    let mut port = Port(unsafe { Serial::new(0x3f8, 115_200) }.unwrap());
    let mut com2 = measure!(port, "Serial::new", unsafe { Serial::new(0x2f8, 115_200) }).unwrap();
    let config = Config::new(guprof_x86::memory!(1 << 20)).trace_ring(guprof_x86::memory!(1 << 16)).sampler(|_| {});
    let config = config.counter("bytes", 64, || 0);
    measure!(port, "init", unsafe { guprof_x86::init(config) }).unwrap();
    for (trace, clock) in [(None, Clock::Tsc), (Some(TraceMode::KeepLatest), Clock::Tsc), (None, Clock::I8254)] {
        let mut options = Options::high_resolution();
        (options.trace, options.clock) = (trace, clock);
        measure!(port, "start", guprof_x86::start(options)).unwrap();
        measure!(port, "dump", guprof_x86::dump(&mut port.0)).unwrap();
        measure!(port, "reset while recording", guprof_x86::reset()).unwrap();
        measure!(port, "halt", guprof_x86::halt()).unwrap();
        measure!(port, "reset", guprof_x86::reset()).unwrap();
    }
    for line in LINES {
        measure!(port, line, guprof_x86::kgmon(line, &mut port.0));
    }
    for mode in [
        "-rB",
        "-rB --spans",
        "-rB --trace --spans --precise",
        "-rB --clock 8254",
        "-rB --clock counter --trace --spans",
    ] {
        assert_eq!(guprof_x86::kgmon(mode, &mut port.0), 0);
        measure_events(&mut port);
        guprof_x86::halt().unwrap();
    }
    _ = writeln!(port, "serving");
    measure!(
        port,
        "serve",
        while port.0.read().is_none() {
            guprof_x86::serve(&mut com2)
        }
    );
    measure!(port, "rescue", guprof_x86::rescue(&mut port.0));
    _ = writeln!(port, "finished");
    loop {
        unsafe { asm!("hlt") };
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Port(unsafe { Serial::new(0x3f8, 115_200) }.unwrap()), "FAILED: {info}\nserving\nfinished");
    loop {
        unsafe { asm!("hlt") };
    }
}
