//! Builds firmware of this folder for a board, and observes it.

use crate::support::{Report, Scratch, root, succeed, text};
use serde_json::Value;
use std::process::Command;

pub struct Board {
    pub cpu: &'static str,
    floats: &'static str,
    target: &'static str,
    machine: &'static str,
    code: u32,
    data: u32,
}

pub const M0: Board =
    Board { cpu: "cortex-m0", floats: "soft", target: "arm", machine: "microbit", code: 0, data: 0x2000_0000 };
/// The QEMU for AArch64 has the 32-bit CPUs too.
pub const M3: Board = Board { cpu: "cortex-m3", target: "aarch64", machine: "mps2-an385", ..M0 };
pub const M4: Board = Board { cpu: "cortex-m4", floats: "hard", machine: "mps2-an386", ..M0 };
pub const M33: Board = Board { cpu: "cortex-m33", machine: "mps2-an505", code: 0x1000_0000, data: 0x3800_0000, ..M4 };
pub const A15: Board = Board { cpu: "cortex-a15", machine: "virt", code: 0x4020_0000, data: 0x4030_0000, ..M0 };
pub const R5: Board = Board { cpu: "cortex-r5", target: "aarch64", machine: "integratorcp", data: 0x10_0000, ..M0 };

impl Board {
    /// Leaves `firmware` in a folder, and returns the start of a command that observes there.
    pub fn build(&self, source: &str, flags: &str) -> (Scratch, Command) {
        let (scratch, folder) = (Scratch::new(), root().join("tools/tests/arm"));
        let Self { cpu, floats, code, data, .. } = self;
        let run = |line: &str, file: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            succeed(Command::new(words[0]).args(&words[1..]).arg(folder.join(file)).current_dir(scratch.folder()))
        };
        let compile = "clang-14 --target=arm-none-eabi -O1 -g -ffreestanding -fno-optimize-sibling-calls -c -o object";
        run(&format!("{compile} -mcpu={cpu} -mfloat-abi={floats} {flags}"), source);
        run(&format!("ld.lld-14 -n -o firmware --defsym=CODE={code} --defsym=DATA={data} object -T"), "link.ld");
        let mut observe = scratch.tool("guprof");
        observe.args(["observe", "--timeout", "120"]);
        (scratch, observe)
    }

    pub fn qemu(&self) -> String {
        let Self { cpu, target, machine, .. } = self;
        format!("qemu-system-{target} -M {machine} -cpu {cpu} -kernel firmware -semihosting -display none -nic none")
    }
}

pub struct Run {
    scratch: Scratch,
    /// The board and the compiler's flags.
    what: String,
    printed: String,
    pub report: Report,
}

impl Run {
    pub fn new(board: &Board, source: &str, flags: &str) -> Self {
        Self::observed(board, source, flags, &[])
    }

    /// Nothing may be guessed in it. `flags` are the compiler's, and `options` those of `observe`.
    pub fn observed(board: &Board, source: &str, flags: &str, options: &[&str]) -> Self {
        let (scratch, mut observe) = board.build(source, flags);
        observe.args(["--exact", "--explain"]).args(options).arg("--");
        let output = observe.args(board.qemu().split(' ')).output().unwrap();
        let (what, printed) = (format!("{} {flags}", board.cpu), text(&output.stderr));
        assert!(
            output.status.success() && printed.contains("a certain rule explained every step"),
            "{what}: {printed}"
        );
        let report = scratch.report_on(&scratch.path("firmware"), &[]);
        report.assert_conserved();
        assert_eq!(report.json["warnings"], Value::Array(Vec::new()), "{what}");
        Self { scratch, what, printed, report }
    }

    pub fn gprof4(&self, flags: &[&str]) -> String {
        succeed(self.scratch.tool("gprof4").arg("firmware").args(flags))
    }

    /// The number that the firmware printed after this name.
    pub fn said(&self, name: &str) -> u64 {
        let digits = self.printed.lines().find_map(|line| line.strip_prefix(name)).expect(name);
        u64::from_str_radix(digits.trim(), 16).unwrap()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.report.json[key].as_array().expect(key)
    }

    /// One field of each entry of a list, sorted.
    pub fn column(&self, key: &str, field: &str) -> Vec<String> {
        let mut cells: Vec<_> = self.list(key).iter().map(|it| it[field].to_string().replace('"', "")).collect();
        cells.sort();
        cells
    }

    #[track_caller]
    pub fn assert_calls(&self, path: &str, calls: u64) {
        let (mut paths, mut seen) = (Vec::<String>::new(), 0);
        for node in self.list("paths") {
            let caller = node["parent"].as_u64().map(|parent| format!("{} > ", paths[parent as usize]));
            paths.push(caller.unwrap_or_default() + node["name"].as_str().unwrap());
            seen += if paths.last().unwrap() == path { node["calls"].as_u64().unwrap() } else { 0 };
        }
        assert_eq!(seen, calls, "{}: {path}, among {paths:#?}", self.what);
    }

    /// The depth of a stack is what the firmware found to be overwritten.
    #[track_caller]
    pub fn assert_painted(&self, thread: &str) {
        let stack = self.list("stacks").iter().find(|stack| stack["thread"] == thread).expect(thread);
        assert_eq!(stack["bytes"], self.said(thread), "{}: {stack}", self.what);
    }

    pub fn longest_with_interrupts_off(&self, function: &str) -> Option<u64> {
        let is_its =
            |span: &&Value| span["path"].as_array().and_then(|path| path.last()).is_some_and(|it| it == function);
        self.list("interrupts_off").iter().find(is_its)?["max"].as_u64()
    }
}
