//! The profiler's memory in the reference kernel, and the dump of `make demo` on the wire.

#[allow(dead_code, reason = "only the profiler's share is of use here")]
#[path = "../../../kernel/src/limits.rs"]
mod limits;

use crate::at_most;
use crate::subject::decode;
use crate::support::{Booted, Level, Scratch, succeed};
use guprof::Error;
use guprof::record::layout::{Node, TraceEntry};
use guprof::record::{Arena, Inventory};
use guprof_qemu::Com;
use guprof_tools::symbols::Executable;

const KIB: f64 = 1024.0;
/// At 115200 baud.
const BYTES_A_SECOND: f64 = 11_520.0;

pub fn print() {
    let (mut kernel, scratch) = (Booted::start(Level::High, |_| {}), Scratch::new());
    let sent_after = |arguments: &[&str]| {
        succeed(kernel.kgmon(&scratch).args(arguments));
        std::fs::metadata(kernel.vm.log(Com::Two)).unwrap().len() as f64
    };
    let [_, before, after] = [&["-rB"][..], &["--run", "run_test all 20"], &["-hp"]].map(sent_after);
    let (wire, profile) = (after - before, decode(&kernel.run("kgmon -p")));

    let text = profile.header.text_start..profile.header.text_end;
    let symbols = Executable::open(&kernel.kernel).unwrap().symbols;
    let functions: Vec<_> =
        symbols.functions().map(|function| function.address).filter(|at| text.contains(at)).collect();
    let inventory = Inventory { text: text.clone(), functions: functions.into_iter(), marks: [].into_iter(), cpus: 1 };
    // SAFETY: with no memory, no arena is made.
    let Err(Error::TooLittleMemory(least)) = (unsafe { Arena::create(&mut [], &mut [], inventory) }) else {
        unreachable!()
    };

    let (given, least, text) =
        (limits::PROFILE_BYTES as f64 / KIB, least as f64 / KIB, (text.end - text.start) as f64 / KIB);
    let (paths, event) = (profile.cpus[0].nodes.len(), size_of::<TraceEntry>() as f64);
    println!("\nSizes in the reference kernel, whose text is {text:.0} KiB\n");
    println!("Memory for each CPU: {given} KiB, {}", at_most(given, 1024.0));
    println!("The least that `init` accepts: {least:.0} KiB, {}", at_most(least, (64.0 + text / 2.0).floor()));
    println!("The demo's call paths: {paths}, at {} bytes each", size_of::<Node>());
    let seconds = wire / BYTES_A_SECOND;
    println!("The demo's dump on the wire: {:.1} KiB or {seconds:.1} s, {}", wire / KIB, at_most(wire / KIB, 64.0));
    println!("A traced event: {event} bytes, {}", at_most(event, 16.0));
}
