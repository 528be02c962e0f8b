//! The ways in which people build and run a kernel in Rust, each on a copy of the example.
//!
//! They share one build folder and one `core`. `make test-compilers` runs them with other releases of Rust.

mod long {
    use crate::lab::{Lab, assert_has};
    use crate::support::{PATIENCE, fail, root, succeed};
    use object::{Object, ObjectSection, ObjectSymbol};
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::sync::{Mutex, MutexGuard};

    const GUPROF: &str = env!("CARGO_BIN_EXE_cargo-guprof");

    /// Does what the byte at 8 MiB says, which QEMU's `loader` device can set.
    const FATES: &str = r#"
        #[used] #[unsafe(link_section = ".initcall")] static FIRST: u64 = 1;
        #[used] #[unsafe(link_section = ".initcall")] static SECOND: u64 = 2;
        #[used] #[unsafe(link_section = ".initcall")] static THIRD: u64 = 3;

        #[inline(never)]
        fn meet_fate() {
            match unsafe { (0x80_0000 as *const u8).read_volatile() } {
                1 => descend(black_box(5)),
                2 => panic!("out of cheese"),
                code @ 0x10.. => unsafe {
                    _ = guprof_x86::halt();
                    Port::new(0xf4).write(u32::from(code));
                    unreachable!();
                },
                _ => {}
            }
            black_box(());
        }

        #[inline(never)]
        fn descend(depth: u64) {
            if depth == 0 { stray() } else { descend(black_box(depth - 1)) }
            black_box(());
        }

        #[inline(never)]
        fn stray() {
            unsafe { (0xdead_0000_u64 as *mut u8).write_volatile(1) }
        }
    "#;

    const XTASK: &str = r#"fn main() {
        let mut cargo = std::process::Command::new(std::env::var("CARGO").unwrap());
        assert!(cargo.current_dir("../kernel").args(["build", "--release"]).status().unwrap().success());
        println!("{}/x86_64-unknown-none/release/hobby", std::env::var("CARGO_TARGET_DIR").unwrap());
    }"#;

    /// A folder with the example in `kernel`. Its path is always the same, so that cargo finds its work done.
    struct Project {
        lab: Lab,
        folder: PathBuf,
        _turn: MutexGuard<'static, ()>,
    }

    impl Project {
        fn new() -> Self {
            static TURN: Mutex<()> = Mutex::new(());
            let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            let project = Self { lab: Lab::new(), folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join("flows"), _turn };
            let example = root().join("examples/rust");
            for file in succeed(Command::new("git").current_dir(&example).arg("ls-files")).lines() {
                let text = fs::read_to_string(example.join(file)).unwrap();
                let text = match file {
                    "Cargo.toml" => text.replace("../../arch", root().join("arch").to_str().unwrap()),
                    "src/main.rs" => text.replace("    sleep(3);\n", "    sleep(3);\n    meet_fate();\n") + FATES,
                    "linker.ld" => text.replace("    .data ", "    .initcall : { KEEP(*(.initcall)) }\n    .data "),
                    _ => text,
                };
                project.write(&format!("kernel/{file}"), &text);
            }
            project
        }

        /// Leaves a file that is right alone, or cargo would build it again.
        fn write(&self, name: &str, text: &str) {
            let path = self.folder.join(name);
            if fs::read_to_string(&path).ok().as_deref() != Some(text) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }

        fn package(&self, name: &str, more_manifest: &str, main: &str) {
            let manifest = format!("[workspace]\n[package]\nname = '{name}'\nedition = '2024'\n{more_manifest}");
            self.write(&format!("{name}/Cargo.toml"), &manifest);
            self.write(&format!("{name}/src/main.rs"), main);
        }

        fn run(&self, program: &str, folder: &str) -> Command {
            let mut command = self.lab.rust(program);
            command.current_dir(self.folder.join(folder)).env("CARGO_TARGET_DIR", self.folder.join("target"));
            command
        }

        fn exec(&self, folder: &str, line: &str) -> Command {
            let mut command = self.run(GUPROF, folder);
            command.arg("exec").args(line.split(' '));
            command
        }

        fn kernel(&self) -> PathBuf {
            succeed(&mut self.exec("kernel", "cargo build --release"));
            self.folder.join("target/x86_64-unknown-none/release/hobby")
        }

        fn record(&self, kernel: &Path, fate: u8) -> Command {
            let mut record = self.lab.recorder(kernel);
            record.args(["--exact", "--", "-device", &format!("loader,addr=0x800000,data={fate},data-len=1")]);
            record
        }

        /// Checks the lab's gmon.out.
        fn assert_profiled(&self, kernel: &Path) {
            let report = self.lab.report_on(kernel, &[]);
            report.assert_conserved();
            assert_eq!(report.row("fib").calls, 21_891);
            assert!(report.row("core::fmt::write").calls > 0, "`core` has no sleds");
        }
    }

    #[test]
    fn cargo_run_records_through_its_runner() {
        let project = Project::new();
        let mut run = project.exec("kernel", "cargo run --release -- --exact --timeout");
        run.arg(PATIENCE.as_secs().to_string()).arg("-o").arg(project.lab.path("gmon.out"));
        succeed(run.env("CARGO_TARGET_X86_64_UNKNOWN_NONE_RUNNER", format!("{GUPROF} record")));
        project.assert_profiled(&project.kernel());
    }

    #[test]
    fn an_xtask_finds_a_kernel_with_sleds_where_it_always_looks() {
        let project = Project::new();
        project.package("xtask", "", XTASK);
        let kernel = succeed(&mut project.exec("xtask", "--target x86_64-unknown-none cargo run"));
        succeed(&mut project.record(kernel.trim().as_ref(), 0));
        project.assert_profiled(kernel.trim().as_ref());
    }

    #[test]
    fn an_artifact_dependency_gets_sleds() {
        let project = Project::new();
        let needs = "[dependencies]\nhobby = { path = '../kernel', artifact = 'bin', target = 'x86_64-unknown-none' }";
        project.package("os", needs, r#"fn main() { println!("{}", env!("CARGO_BIN_FILE_HOBBY")) }"#);
        project.write("os/.cargo/config.toml", "unstable.bindeps = true");
        // It stands for the nightly compiler that such a project has.
        let kernel = succeed(project.exec("os", "cargo run").env("RUSTC_BOOTSTRAP", "1"));
        succeed(&mut project.record(kernel.trim().as_ref(), 0));
        project.assert_profiled(kernel.trim().as_ref());
    }

    #[test]
    fn the_linked_kernel_has_no_padding_in_a_table_and_no_sled_in_the_slow_path() {
        let bytes = fs::read(Project::new().kernel()).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let table = elf.section_by_name(".initcall").unwrap().data().unwrap().as_chunks().0;
        let mut table: Vec<u64> = table.iter().map(|word| u64::from_le_bytes(*word)).collect();
        table.sort_unstable();
        assert_eq!(table, [1, 2, 3]);

        let starts_with_a_sled = |symbol: &object::Symbol| {
            let section = elf.section_by_index(symbol.section_index().unwrap()).unwrap();
            section.data_range(symbol.address(), 2).unwrap() == Some(&[0xeb, 9])
        };
        let sleds_in = |start: &str| {
            let name = |symbol: &object::Symbol| format!("{:#}", rustc_demangle::demangle(symbol.name().unwrap()));
            let functions = elf.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text);
            let functions: Vec<_> =
                functions.filter(|symbol| name(symbol).trim_matches('<').starts_with(start)).collect();
            assert!(!functions.is_empty(), "no function starts with {start}");
            functions.into_iter().filter(starts_with_a_sled).count()
        };
        assert_eq!((sleds_in("guprof::record::"), sleds_in("guprof_x86::engine::"), sleds_in("hobby::fib")), (0, 0, 1));
    }

    #[test]
    fn an_exit_through_port_0xf4_leaves_the_profile_in_memory() {
        let project = Project::new();
        let kernel = project.kernel();
        succeed(&mut project.record(&kernel, 0x10));
        project.assert_profiled(&kernel);
        // A later QEMU does not tell the value.
        if guprof_qemu::version().unwrap().contains("version 7.") {
            assert_has(&fail(&mut project.record(&kernel, 0x11)), &["with code 17", "gmon.out.rescued"]);
        }
    }

    #[test]
    fn a_panic_in_a_handler_is_traced_to_the_fault_and_one_elsewhere_is_not() {
        let project = Project::new();
        let kernel = project.kernel();
        let story = fail(&mut project.record(&kernel, 1));
        let fault = "The first exception on CPU 0 was a page fault (vector 14, error code 0x2) on address 0xdead0000";
        let calls = "\n  interrupt 14\n  hobby::stray\n  hobby::descend (6 times)\n  hobby::meet_fate\n  hobby::boot\n";
        assert_has(&story, &["the kernel panicked", fault, ", in hobby::stray.", calls]);
        // The example has taken a page fault before, and returned from it.
        let story = fail(&mut project.record(&kernel, 2));
        assert!(
            story.contains("\n  hobby::meet_fate\n  hobby::boot\n") && !story.contains("first exception"),
            "{story}"
        );
    }

    #[test]
    fn guprof_can_be_added_beside_old_versions_of_the_usual_crates() {
        let project = Project::new();
        let old = "bitflags = '=2.0.0'\ncrc = '=3.0.0'";
        project.package(
            "old",
            &format!("[dependencies]\n{old}\nguprof-x86.path = {:?}", root().join("arch")),
            "fn main() {}",
        );
        _ = fs::remove_file(project.folder.join("old/Cargo.lock"));
        succeed(project.run("cargo", "old").arg("check"));
    }
}
