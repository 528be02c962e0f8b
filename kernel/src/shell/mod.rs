//! The shell. Each serial port has one, as a thread, so `kgmon` can work on one while a test runs on the other.

mod editor;
mod terminal;

use crate::devices::power;
use crate::devices::serial::PORTS;
use crate::limits::{LINE_BYTES, SHELL_STACK_BYTES};
use crate::workloads::{WORKLOADS, Workload, painted};
use crate::{cpu, heap, thread, time};
use alloc::format;
use alloc::string::String;
use editor::{Editor, TooLong};
use guprof_x86::Console;
use terminal::Terminal;

const NAME: &str = "shell";
const PROMPT: &[u8] = b"guprof> ";

const HELP: [&str; 7] = [
    "kgmon [-Bbhpr] ...   control the profiler; `kgmon --help` says more",
    "run_test NAME [N]    run a workload and check its result",
    "heap                 show how much of the heap is in use",
    "stack N              show how much of a painted stack a recursion N deep uses",
    "crash HOW            panic, fault, hang, triple-fault or reboot",
    "help, poweroff",
    "A line may hold several commands, with `;` between them. The workloads, each with its usual N:",
];

/// Starts a shell on each port.
pub fn start(cpus: usize) {
    for (number, port) in PORTS.iter().enumerate().filter(|(_, port)| port.is_present()) {
        port.open();
        thread::spawn(NAME, SHELL_STACK_BYTES, shell, (cpus << 8 | number) as u64).expect("no memory for a shell");
    }
}

extern "C" fn shell(cpus_and_port: u64) -> u64 {
    let (cpus, port) = (cpus_and_port >> 8, &PORTS[cpus_and_port as u8 as usize]);
    let (mut terminal, mut editor) = (Terminal::new(port), Editor::<LINE_BYTES>::new());
    let plural = if cpus == 1 { "" } else { "s" };
    terminal.say(format_args!("\r\nguprof's reference kernel, on {cpus} CPU{plural}. Type `help` for the commands."));
    terminal.write(PROMPT);
    loop {
        match editor.press(port.read(), &mut |echo| port.write(echo)) {
            None => continue,
            Some(Ok(line)) => run_line(line, &mut terminal),
            Some(Err(TooLong)) => {
                terminal.say(format_args!("error: the line is too long; the limit is {LINE_BYTES} characters"));
            }
        }
        terminal.write(PROMPT);
    }
}

/// Runs every command, even after one has failed, so that a closing `kgmon -h` is not missed.
fn run_line(line: &str, terminal: &mut Terminal) {
    if line.contains(';') && line.contains("kgmon") {
        terminal.detach();
    }
    for command in line.split(';') {
        if let Err(error) = run_command(command.trim_ascii(), terminal) {
            terminal.say(format_args!("error: {error}"));
        }
    }
    terminal.attach();
}

fn run_command(command: &str, terminal: &mut Terminal) -> Result<(), String> {
    let (name, arguments) = first_word(command);
    match (name, arguments) {
        ("kgmon", _) => match guprof_x86::kgmon(arguments, terminal) {
            // A recording may have started, and does not know which thread this is.
            0 => thread::rename(NAME),
            status => return Err(format!("kgmon ended with status {status}")),
        },
        ("run_test", _) => run_test(arguments, terminal)?,
        ("crash", _) => crash(arguments, terminal)?,
        ("heap", "") => terminal.say(format_args!("heap: {} bytes in use", heap::used())),
        ("stack", _) => {
            let calls = arguments.parse().ok().filter(|&calls| calls <= painted::MOST_CALLS);
            let calls = calls.ok_or_else(|| format!("stack takes a number from 0 to {}", painted::MOST_CALLS))?;
            terminal.say(format_args!("stack: {} bytes used", painted::stack_used(calls)?));
        }
        ("help", _) => help(terminal),
        ("poweroff", "") => {
            terminal.attach();
            power::off();
        }
        ("heap" | "poweroff", _) => return Err(format!("{name} takes no arguments")),
        ("", _) => {}
        _ => return Err(format!("unknown command `{name:.24}`; `help` lists the commands")),
    }
    Ok(())
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}

fn help(terminal: &mut Terminal) {
    HELP.iter().for_each(|line| terminal.say(format_args!("{line}")));
    for Workload { name, usual, about, .. } in &WORKLOADS {
        terminal.say(format_args!("  {name:9}{usual:>7}   {about}"));
    }
}

#[inline(never)]
fn run_test(arguments: &str, terminal: &mut Terminal) -> Result<(), String> {
    let (name, size) = first_word(arguments);
    let Some(&Workload { usual, most, run, .. }) = WORKLOADS.iter().find(|workload| workload.name == name) else {
        return Err(match name {
            "" => "run_test needs the name of a workload; `help` lists them".into(),
            _ => format!("unknown workload `{name}`; `help` lists the workloads"),
        });
    };
    let size = match size.parse() {
        _ if size.is_empty() => usual,
        Ok(size) if size <= most => size,
        _ => return Err(format!("{name} takes a number from 0 to {most}, not `{size}`")),
    };
    let start = time::now();
    let result = run(size).map_err(|why| format!("{name} failed: {why}"))?;
    let ticks = time::now().wrapping_sub(start);
    terminal.say(format_args!("{name}({size}) = {result}"));
    terminal.say(format_args!("{name}: {ticks} ticks"));
    Ok(())
}

/// Dies on request, to show what the tools make of that.
fn crash(how: &str, terminal: &mut Terminal) -> Result<(), String> {
    let die: fn() -> ! = match how {
        "panic" => || panic!("the shell was told to panic"),
        // SAFETY: the fault's handler does not return.
        "fault" => || unsafe { core::arch::asm!("mov al, [{}]", "ud2", in(reg) 1u64 << 40, options(noreturn)) },
        "hang" => cpu::stop,
        "triple-fault" => power::triple_fault,
        "reboot" => power::reboot,
        _ => return Err("crash takes panic, fault, hang, triple-fault or reboot".into()),
    };
    terminal.attach();
    die()
}
