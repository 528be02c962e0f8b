//! The scripts of `docs/in-ci.md`, each on a project before and after a commit that makes it slower.

use crate::lab::{Lab, QEMU, SHELL};
use crate::support::{root, succeed, text};
use std::fs;
use std::path::Path;
use std::process::Command;

const MAKEFILE: &str = "\
kernel: kernel.c Makefile
\tclang-14 --target=riscv64 -march=rv64imac -mno-relax -mcmodel=medany -O1 -g -ffreestanding -w -DDEPTH=15 -c kernel.c
\tld.lld-14 -T kernel.ld -o kernel kernel.o
";

/// No target without an operating system need be installed, so this is built for the host's.
const CRATE: [(&str, &str); 3] = [
    ("Cargo.toml", "[package]\nname = 'hobby'\nedition = '2024'\n[profile.release]\npanic = 'abort'"),
    (
        ".cargo/config.toml",
        "build.target = 'x86_64-unknown-linux-gnu'
        [target.x86_64-unknown-linux-gnu]
        runner = 'qemu-system-x86_64 -display none -nic none -no-reboot -kernel'
        rustflags = ['-Crelocation-model=static', '-Ccode-model=kernel', '-Clink-args=-nostdlib -static -Tlinker.ld']",
    ),
    (
        "src/main.rs",
        r#"#![no_std]
        #![no_main]
        use core::hint::black_box;
        const DEPTH: u64 = 15;
        core::arch::global_asm!(include_str!("boot.s"), main = sym main, options(att_syntax));
        extern "C" fn main() { black_box(fib(black_box(DEPTH))); idle() }
        #[inline(never)]
        fn fib(n: u64) -> u64 { if n < 2 { n } else { black_box(fib(n - 1)) + black_box(fib(n - 2)) } }
        #[inline(never)]
        fn idle() { loop { unsafe { core::arch::asm!("hlt") } } }
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }"#,
    ),
];

/// The page's blocks of one language.
fn blocks<const N: usize>(language: &str) -> [String; N] {
    let page = fs::read_to_string(root().join("docs/in-ci.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(&format!("{language}\n")));
    blocks.map(String::from).collect::<Vec<_>>().try_into().expect("each block has its test")
}

/// A repository in `project`, whose `origin/main` has the files that were put there.
struct Project(Lab);

impl Project {
    fn new(furnish: impl FnOnce(&Lab)) -> Self {
        let project = Self(Lab::new());
        project.0.shell("mkdir -p project/src project/.cargo");
        furnish(&project.0);
        project.expect(0, "git init -q; git add .; git commit -qm first; git update-ref refs/remotes/origin/main HEAD");
        project
    }

    fn with_makefile() -> Self {
        Self::new(|lab| {
            let rules = format!("{MAKEFILE}qemu: kernel\n\t{QEMU}\nshell: kernel\n\t{QEMU} {SHELL}\n");
            fs::write(lab.0.path("project/Makefile"), rules).unwrap();
            lab.shell("cp kernel.c kernel.ld project");
        })
    }

    fn shell(&self, script: &str) -> Command {
        let tools = Path::new(env!("CARGO_BIN_EXE_guprof")).parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.0.0.path("project")).stdin(std::process::Stdio::null());
        shell.env("PATH", format!("{tools}:{}", std::env::var("PATH").unwrap()));
        shell.env("XDG_RUNTIME_DIR", self.0.0.folder()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@example.org");
        }
        for name in ["CARGO_TARGET_DIR", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "MAKEFLAGS"] {
            shell.env_remove(name);
        }
        shell
    }

    /// Runs a script, and returns all that it printed.
    #[track_caller]
    fn expect(&self, status: i32, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        let printed = text(&output.stdout) + &text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{script}\n{printed}");
        printed
    }

    fn slow_down(&self) {
        self.expect(0, r"git ls-files | xargs sed -i '/DEPTH/s/15/16/'; git commit -qam slower");
    }

    /// Runs a job on a commit that changes nothing, and then on the slower one.
    fn gate(&self, job: &str) -> [String; 2] {
        let passed = self.expect(0, job);
        self.expect(0, "git worktree remove --force ../base");
        self.slow_down();
        [passed, self.expect(3, job)]
    }

    fn comment(&self) -> String {
        fs::read_to_string(self.0.0.path("project/comment.md")).unwrap()
    }
}

#[test]
fn a_baseline_outlives_its_kernels_rebuild() {
    let ([record, compare, _, _, _], project) = (blocks("sh"), Project::with_makefile());
    assert!(project.expect(0, &record).contains("all 2 runs have the same calls"));
    project.expect(0, &compare);
    project.slow_down();
    assert!(project.expect(3, &compare).contains("over the limit of 2%"));
}

#[test]
fn a_makefile_kernels_pull_request_gets_the_pages_comment() {
    let ([_, _, job, _, _], project) = (blocks("sh"), Project::with_makefile());
    project.gate(&job);
    assert_eq!([project.comment()], blocks("markdown"));
}

#[test]
fn a_cargo_kernels_pull_request_fails_and_observe_can_be_its_runner() {
    let [_, _, _, job, _] = blocks("sh");
    let project = Project::new(|lab| {
        CRATE.iter().for_each(|(name, text)| fs::write(lab.0.path("project").join(name), text).unwrap());
        for name in ["linker.ld", "src/boot.s"] {
            fs::copy(root().join("examples/rust").join(name), lab.0.path("project").join(name)).unwrap();
        }
    });
    project.gate(&job);
    assert!(project.comment().contains("| 1973 → 3193 |"), "{}", project.comment());

    let runner = "rm gmon.out*; sed -i \"s/runner = '/&guprof observe --until idle -- /\" .cargo/config.toml";
    let report = succeed(&mut project.shell(&format!("{runner}; cargo run --release && gprof4 --format json")));
    assert_eq!(crate::support::Report::parse(&report).row("fib").calls, 3193);
}

#[test]
fn without_the_loop_that_polls_runs_of_a_line_are_equal() {
    let ([_, _, _, _, job], project) = (blocks("sh"), Project::with_makefile());
    let [passed, _] = project.gate(&job);
    assert!(passed.contains("differ by 0.00% of the work"), "{passed}");
}
