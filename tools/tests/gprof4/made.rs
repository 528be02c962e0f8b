//! Kernels and profiles whose every number a test chooses.

use crate::support::{Report, Scratch, fail, succeed};
use guprof::dump::{BuildId, Header, Machine, Node, NodeKind, Source, Totals};
use guprof::profile::{Cpu, Profile};
use std::process::Command;

/// Where the first function starts.
pub const TEXT: u64 = 0x10_0000;
/// The distance from one function to the next. Each fills three quarters of it.
pub const STRIDE: u64 = 64;

/// A scratch folder with an ELF file named `kernel` in it.
pub struct Kernel {
    pub scratch: Scratch,
    names: Vec<String>,
    build: u8,
}

impl Kernel {
    pub fn new(names: &[&str]) -> Self {
        Self::build(names, 1, "")
    }

    /// Its build id is `build` eight times over. `more` is assembly that follows the functions.
    pub fn build(names: &[&str], build: u8, more: &str) -> Self {
        let kernel = Self { scratch: Scratch::new(), names: names.iter().map(|&name| name.into()).collect(), build };
        let mut source = String::from(".text\n.file 1 \"src/made/kernel.rs\"\n");
        for index in 0..names.len() {
            // Each 16 bytes of function n come from one of the lines 10n + 1 to 10n + 3.
            source += &format!(".globl f{index}\n.type f{index}, @function\nf{index}:\n");
            source.extend((1..=3).map(|line| format!(".loc 1 {}\n.rept 16\nnop\n.endr\n", 10 * index + line)));
            source += &format!(".size f{index}, 48\n.balign {STRIDE}\n");
        }
        source += &format!("{more}\n.text\n.globl end_of_text\nend_of_text: nop\n");
        kernel.write("kernel.s", source);
        let link = format!(
            "-Wl,-e0,-Ttext={TEXT:#x},--defsym=guprof_anchor={TEXT:#x},--build-id=0x{}",
            format!("{build:02x}").repeat(8)
        );
        kernel.outside("gcc", &["-g", "-nostdlib", "-static", "-no-pie", &link, "kernel.s", "-o", "kernel"]);
        // The assembler would not take every name.
        let renames = names.iter().enumerate().map(|(index, name)| format!("--redefine-sym=f{index}={name}"));
        succeed(kernel.program("objcopy").args(renames).arg("kernel"));
        kernel
    }

    /// A kernel that is only a listing from nm, which is quicker to make when it is large.
    pub fn listed(names: Vec<String>) -> Self {
        let line =
            |(index, name): (u64, &String)| format!("{:016x} 0000000000000030 T {name}\n", TEXT + index * STRIDE);
        let listing: String = (0..).zip(&names).map(line).collect();
        let kernel = Self { scratch: Scratch::new(), names, build: 1 };
        kernel.write("kernel", format!("{listing}{TEXT:016x} A guprof_anchor\n"));
        kernel
    }

    #[track_caller]
    pub fn address(&self, name: &str) -> u64 {
        TEXT + STRIDE * self.names.iter().position(|own| own == name).expect("a function of this kernel") as u64
    }

    /// An empty profile, as `record --exact` would make it on one CPU.
    pub fn run(&self) -> Run<'_> {
        let header = Header {
            build: BuildId::gnu(&[self.build; 8]),
            anchor: TEXT,
            text_start: TEXT,
            text_end: TEXT + STRIDE * (self.names.len() as u64 + 4),
            source: Source::Instructions,
            ticks_per_second: 1_000_000_000,
            machine: Machine::Emulator,
            call_cost: 0,
            starts: 1,
            ..Header::default()
        };
        let profile = Profile { header, cpus: Vec::new(), ..Profile::default() };
        let mut run = Run { kernel: self, profile };
        run.next_cpu();
        run
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.scratch.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.scratch.path(name)).unwrap()
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.scratch.folder());
        command
    }

    /// The output of another program.
    #[track_caller]
    pub fn outside(&self, program: &str, arguments: &[&str]) -> String {
        succeed(self.program(program).args(arguments))
    }

    /// gprof4 with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.tool("gprof4");
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn text(&self, flags: &str) -> String {
        succeed(&mut self.command(&format!("kernel {flags}")))
    }

    #[track_caller]
    pub fn json(&self, flags: &str) -> Report {
        Report::parse(&self.text(&format!("--format json {flags}")))
    }

    /// What gprof4 says when it refuses a whole command line.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        fail(&mut self.command(line))
    }
}

/// A profile in the making. Nodes go to the latest CPU.
pub struct Run<'a> {
    kernel: &'a Kernel,
    pub profile: Profile,
}

/// The node that each CPU starts with.
pub const TOP: u32 = 0;

impl Run<'_> {
    pub fn next_cpu(&mut self) {
        let totals = Totals { cpu: self.profile.cpus.len() as u32, interrupts: 1, ..Totals::default() };
        self.profile.cpus.push(Cpu { totals, ..Cpu::default() });
        self.root(NodeKind::Top, 0, 0, 0);
    }

    pub fn cpu(&mut self) -> &mut Cpu {
        self.profile.cpus.last_mut().unwrap()
    }

    /// Makes it a profile from a real CPU's TSC, whose hooks take 60 ticks a call.
    pub fn on_tsc(&mut self, per_second: u64) {
        let header = &mut self.profile.header;
        (header.source, header.machine) = (Source::Tsc, Machine::InvariantTsc);
        (header.ticks_per_second, header.call_cost) = (per_second, 60 * 256);
    }

    pub fn push(&mut self, node: Node) -> u32 {
        self.cpu().nodes.push(node);
        self.cpu().nodes.len() as u32 - 1
    }

    pub fn root(&mut self, kind: NodeKind, pc: u64, calls: u64, ticks: i64) -> u32 {
        self.push(Node { kind, parent: None, folded_into: None, pc, site: 0, calls, ticks })
    }

    /// A call from the second line of the parent.
    pub fn call(&mut self, parent: u32, name: &str, calls: u64, ticks: i64) -> u32 {
        self.call_at(parent, self.kernel.address(name), calls, ticks)
    }

    pub fn call_at(&mut self, parent: u32, pc: u64, calls: u64, ticks: i64) -> u32 {
        let above = self.cpu().nodes[parent as usize];
        let site = if above.kind.is_root() { 0 } else { above.pc / STRIDE * STRIDE + 24 };
        self.push(Node { kind: NodeKind::Call, parent: Some(parent), folded_into: None, pc, site, calls, ticks })
    }

    /// Calls from `parent` to the function of `ancestor`, which has their time.
    pub fn recurse(&mut self, parent: u32, ancestor: u32, calls: u64) {
        let pc = self.cpu().nodes[ancestor as usize].pc;
        let node = self.call_at(parent, pc, calls, 0);
        self.cpu().nodes[node as usize].folded_into = Some(ancestor);
    }

    pub fn mark(&mut self, function: u32, name: &str, calls: u64, ticks: i64) -> u32 {
        let pc = self.cpu().nodes[function as usize].pc + 16 + self.profile.marks.len() as u64;
        self.profile.marks.insert(pc, name.into());
        self.push(Node { kind: NodeKind::Mark, parent: Some(function), folded_into: None, pc, site: 0, calls, ticks })
    }

    /// Writes the profile and its companion, with elapsed times that add up.
    pub fn save(&mut self, name: &str) {
        for cpu in &mut self.profile.cpus {
            let placed = cpu.nodes.iter().map(|node| node.ticks).chain(cpu.unplaced.iter().map(|lost| lost.ticks));
            let samples =
                cpu.samples.iter().map(|samples| samples.count).sum::<u64>() + cpu.totals.losses.dropped_samples;
            cpu.totals.elapsed = (placed.sum::<i64>() + cpu.totals.overhead) as u64 + samples;
        }
        self.save_as_it_is(name);
    }

    pub fn save_as_it_is(&self, name: &str) {
        let slide = self.profile.header.anchor.wrapping_sub(TEXT);
        guprof_tools::files::store::save(&self.kernel.scratch.path(name), &self.profile.encode(), slide).unwrap();
    }
}

const TYPICAL: [&str; 11] = ["main", "a", "b", "c", "cheap", "costly", "shared", "fib", "parse", "tick", "never_run"];

/// A kernel whose gmon.out is [`typical_run`].
pub fn typical() -> Kernel {
    let kernel = Kernel::new(&TYPICAL);
    typical_run(&kernel).save("gmon.out");
    kernel
}

/// 10,000 ticks, with a chain, a shared callee, recursion, marks, an interrupt, idle time and overhead.
pub fn typical_run(kernel: &Kernel) -> Run<'_> {
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 10);
    let a = run.call(main, "a", 1, 80);
    let b = run.call(a, "b", 2, 504);
    run.call(b, "c", 4, 26);
    for (caller, ticks) in [("cheap", 40), ("costly", 3960)] {
        let caller = run.call(main, caller, 1, 20);
        run.call(caller, "shared", 100, ticks);
    }
    let fib = run.call(main, "fib", 1, 1000);
    run.recurse(fib, fib, 176);
    let parse = run.call(main, "parse", 5, 15);
    run.mark(parse, "header", 5, 35);
    let body = run.mark(parse, "body", 3, 150);
    run.call(body, "c", 3, 30);
    let interrupt = run.root(NodeKind::Interrupt, 32, 7, 40);
    run.call(interrupt, "tick", 7, 70);
    run.root(NodeKind::Idle, 0, 0, 1500);
    run.cpu().totals.overhead = 2500;
    run
}

/// The words of each line of the flat profile's table, ours or GNU gprof's.
pub fn flat_lines(report: &str) -> Vec<Vec<&str>> {
    let table = report.lines().skip_while(|line| !line.trim_start().starts_with("time ")).skip(1);
    table.map(|line| line.split_whitespace().collect::<Vec<_>>()).take_while(|words| !words.is_empty()).collect()
}

/// The names in the flat profile that are one word.
pub fn flat_names(report: &str) -> Vec<&str> {
    flat_lines(report).into_iter().map(|words| words[words.len() - 1]).filter(|name| !name.ends_with('>')).collect()
}

/// The entries of the call graph: each one's name, and its lines with single spaces and no indices.
pub fn graph_entries(report: &str) -> Vec<(String, Vec<String>)> {
    let Some((_, graph)) = report.split_once("children    called").and_then(|(_, rest)| rest.split_once('\n')) else {
        return Vec::new();
    };
    let is_index = |word: &str| word.starts_with(['[', '(']) && word[1..word.len() - 1].parse::<u32>().is_ok();
    let plain = |line: &str| line.split_whitespace().filter(|word| !is_index(word)).collect::<Vec<_>>().join(" ");
    let entry = |entry: &str| {
        let own = plain(entry.lines().find(|line| line.starts_with('['))?);
        let name = own.split(' ').skip_while(|word| word.starts_with(|c: char| c.is_ascii_digit())).collect::<Vec<_>>();
        Some((name.join(" "), entry.lines().map(plain).collect()))
    };
    graph.split("-----------------------------------------------\n").filter_map(entry).collect()
}

/// Asserts that a text holds every one of the parts.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
