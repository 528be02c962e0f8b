//! A kernel in a thread: the real `kgmon` command, a small shell, and a socket that behaves as QEMU's does.

mod profiler;

pub use profiler::{MockProfiler, State};

use crate::support::{Scratch, text, wait_for};
use guprof::control::{Profiler, while_paused};
use guprof::kgmon::Buffers;
use guprof::profile::Profile;
use guprof::{Console, kgmon, wire};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

/// The longest line that the shell takes.
const MAX_LINE: usize = 300;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shell {
    /// Prompts, echoes and knows Ctrl-U.
    #[default]
    Full,
    /// Does none of that.
    Bare,
    /// Has no shell, and polls for requests.
    Absent,
    /// Like `Full`, on a line that all clients share at once.
    PartyLine,
    /// Like `Full`, but it goes on echoing for a while before it prompts, as a tty's interrupt handler does.
    Slow,
    /// Like `Full`, but `;` means nothing to it.
    OneCommand,
    /// Like `Full`, but `kgmon` reads nothing, as when an interrupt handler takes the UART's bytes.
    Deaf,
}

pub struct Mock {
    pub scratch: Scratch,
    pub profiler: MockProfiler,
    /// The commands other than `kgmon` that the shell ran.
    pub commands: Arc<Mutex<Vec<String>>>,
    sockets: Scratch,
}

impl Mock {
    pub fn new(profile: &Profile) -> Self {
        Self::with(Shell::Full, profile)
    }

    pub fn with(shell: Shell, profile: &Profile) -> Self {
        let profiler = MockProfiler::new(profile.clone());
        let mock = Self { scratch: Scratch::new(), profiler, commands: Arc::default(), sockets: Scratch::new() };
        let (sender, input) = mpsc::channel();
        let line = Line { input, next: None, clients: Arc::default(), is_deaf: shell == Shell::Deaf };
        let (listener, clients) = (UnixListener::bind(mock.socket()).unwrap(), line.clients.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                clients.lock().unwrap().push(client.try_clone().unwrap());
                let sender = sender.clone();
                let reader = thread::spawn(move || pass_on(client, &sender));
                if shell != Shell::PartyLine {
                    reader.join().unwrap();
                    clients.lock().unwrap().clear();
                }
            }
        });
        let mut kernel = Kernel { shell, line, profiler: mock.profiler.clone(), commands: mock.commands.clone() };
        thread::spawn(move || kernel.run());
        mock
    }

    pub fn socket(&self) -> PathBuf {
        self.sockets.path("port")
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.profiler.state()
    }

    /// The host's kgmon, with `flags` split at spaces.
    pub fn kgmon(&self, flags: &str) -> Command {
        self.kgmon_at(&self.socket(), flags)
    }

    pub fn kgmon_at(&self, port: &Path, flags: &str) -> Command {
        let mut command = self.scratch.tool("kgmon");
        command.arg("--port").arg(port).args(["--timeout", "120"]).args(flags.split_whitespace());
        command
    }

    /// Waits until the shell has dealt with all that an earlier client sent, and is back at its prompt.
    pub fn await_next_client(&self) {
        let mut client = UnixStream::connect(self.socket()).unwrap();
        client.set_nonblocking(true).unwrap();
        let mut seen = Vec::new();
        wait_for("the shell", || {
            self.state().skipped_ms += wire::PATIENCE_MS;
            client.write_all(b"\x15echo\r").unwrap();
            _ = client.read_to_end(&mut seen);
            text(&seen).contains("echo\r\n\r\n").then_some(())
        });
    }

    /// Lets the kernel's patience run out, until it records again.
    pub fn await_resumption(&self) {
        wait_for("the recording to resume", || {
            let mut state = self.state();
            state.skipped_ms += wire::PATIENCE_MS;
            state.running
        });
    }
}

fn pass_on(mut client: UnixStream, sender: &Sender<u8>) {
    let mut buffer = [0; 512];
    while let Ok(len @ 1..) = client.read(&mut buffer) {
        buffer[..len].iter().for_each(|&byte| _ = sender.send(byte));
    }
}

/// The kernel's end of the line. What it writes while nobody listens is lost.
struct Line {
    input: Receiver<u8>,
    next: Option<u8>,
    clients: Arc<Mutex<Vec<UnixStream>>>,
    is_deaf: bool,
}

impl Console for Line {
    fn write(&mut self, bytes: &[u8]) {
        self.clients.lock().unwrap().retain_mut(|client| client.write_all(bytes).is_ok());
    }

    fn read(&mut self) -> Option<u8> {
        self.next.take().or_else(|| self.input.recv_timeout(Duration::from_millis(5)).ok()).filter(|_| !self.is_deaf)
    }
}

struct Kernel {
    shell: Shell,
    line: Line,
    profiler: MockProfiler,
    commands: Arc<Mutex<Vec<String>>>,
}

thread_local! {
    /// For the plain function that polling takes.
    static POLLED: std::cell::OnceCell<MockProfiler> = const { std::cell::OnceCell::new() };
}

fn run_kgmon(arguments: &str, console: &mut dyn Console) -> u8 {
    command(arguments, console, &mut POLLED.with(|profiler| profiler.get().unwrap().clone()))
}

fn command(arguments: &str, console: &mut dyn Console, profiler: &mut MockProfiler) -> u8 {
    thread_local!(static BUFFERS: std::cell::RefCell<Buffers> = const { std::cell::RefCell::new(Buffers::EMPTY) });
    let absence = profiler.state().absence;
    match absence {
        Some(error) => kgmon::refuse(arguments, console, error),
        None => BUFFERS.with_borrow_mut(|buffers| kgmon::command(arguments, console, profiler, buffers)),
    }
}

impl Kernel {
    fn run(&mut self) {
        POLLED.with(|profiler| _ = profiler.set(self.profiler.clone()));
        let mut typed = Vec::new();
        while let Some(byte) = self.line.next.take().or_else(|| self.line.input.recv().ok()) {
            match (byte, self.shell) {
                (_, Shell::Absent) => {
                    self.line.next = Some(byte);
                    if let Some(first) = self.line.read() {
                        kgmon::serve_line_on_stack(first, &mut self.line, run_kgmon);
                    }
                }
                (b'\r' | b'\n', _) => {
                    self.show(b"\r\n");
                    let separator = if self.shell == Shell::OneCommand { '\n' } else { ';' };
                    text(&std::mem::take(&mut typed)).split(separator).for_each(|command| self.execute(command.trim()));
                    // The prompt then comes after the first of whatever is typed early.
                    if self.shell == Shell::Slow
                        && let Ok(early) = self.line.input.recv_timeout(Duration::from_millis(100))
                    {
                        if early.is_ascii_graphic() {
                            typed.push(early);
                            self.show(&[early]);
                        } else {
                            self.line.next = Some(early);
                        }
                    }
                    self.show(b"mock> ");
                }
                (wire::ERASE_LINE, shell) if shell != Shell::Bare => {
                    self.show(&b"\x08 \x08".repeat(std::mem::take(&mut typed).len()));
                }
                _ if typed.len() < MAX_LINE => {
                    typed.push(byte);
                    self.show(&[byte]);
                }
                _ => {}
            }
        }
    }

    fn show(&mut self, bytes: &[u8]) {
        if self.shell != Shell::Bare {
            self.line.write(bytes);
        }
    }

    fn execute(&mut self, command: &str) {
        let (name, rest) = command.split_once(' ').unwrap_or((command, ""));
        match name {
            "" => return,
            "kgmon" => {
                run_kgmon(rest, &mut self.line);
                return;
            }
            "echo" => self.line.write(format!("{}\r\n", rest.replace("ESC", "\x1b").replace("BEL", "\x07")).as_bytes()),
            "print" => self.line.write(rest.as_bytes()),
            "sleep" => {
                thread::sleep(Duration::from_millis(rest.parse().unwrap()));
                self.line.next = self.line.input.try_recv().ok();
                self.line.write(if self.line.next.is_some() { b"disturbed\r\n" } else { b"slept\r\n" });
            }
            "poweroff" | "reboot" => self.line.clients.lock().unwrap()[0].shutdown(Shutdown::Both).unwrap(),
            "hang" | "panic" => {
                if name == "panic" {
                    self.line.write(b"panic: out of cheese\r\n");
                    let print =
                        |profiler: &mut MockProfiler| kgmon::print_dump(&mut self.line, &|out| profiler.dump(out));
                    while_paused(&mut self.profiler, print).unwrap();
                }
                while self.line.input.recv().is_ok() {}
            }
            _ => return self.line.write(b"error: unknown command\r\n"),
        }
        self.commands.lock().unwrap().push(command.into());
        self.profiler.state().history.push("command");
    }
}

/// What `kgmon` prints when it is typed at a kernel, and its exit status.
pub fn typed(profiler: &mut MockProfiler, arguments: &str) -> (String, u8) {
    struct Printed(Vec<u8>);
    impl Console for Printed {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend(bytes);
        }
        fn read(&mut self) -> Option<u8> {
            panic!("a typed command reads nothing")
        }
    }
    let mut printed = Printed(Vec::new());
    let status = command(arguments, &mut printed, profiler);
    (text(&printed.0), status)
}
