//! Builds small kernels around the harness, and records them, at a fraction of a second each.

use crate::image::Image;
use crate::recipe::{Compiler, HIGH_BASE, Linker, Recipe};
use crate::support::{PATIENCE, Report, Scratch, c_library, root, succeed, text, tool};
use object::{Object, ObjectSymbol};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// What `cargo guprof build` would add, for a crate that needs nothing of `core` at run time.
const RUST_FLAGS: &str = "--edition=2021 --crate-type=lib --emit=obj -Ccodegen-units=1 -Cpanic=abort -Cno-redzone \
    -Cdebug-assertions=off -Csymbol-mangling-version=v0 -Zinstrument-xray=always -Zmerge-functions=disabled \
    -Cllvm-args=-align-all-functions=4";
const C_FLAGS: &str = "-ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables -mno-red-zone -w";

/// Without an 8254 and SeaBIOS, little runs but the kernel.
const MACHINE: &str = "-machine microvm,acpi=off,pit=off,pic=off,rtc=off,isa-serial=off -m 64 -no-user-config \
    -nodefaults -display none -no-reboot -icount shift=0,sleep=off -device isa-debug-exit,iobase=0xf4 \
    -debugcon file:console -kernel kernel";

/// What all kernels share. It has its own copy of the tools, so that a long run outlasts a rebuild.
pub struct Workshop {
    folder: PathBuf,
    /// `GUPROF_CFLAGS` for gcc and for clang, and `GUPROF_LDFLAGS`.
    flags: [String; 3],
    rustc: PathBuf,
    stepping: &'static str,
}

pub static WORKSHOP: LazyLock<Workshop> = LazyLock::new(Workshop::new);

/// A program by its usual name, or the other version that a variable names.
fn program(variable: &str, usual: &str) -> String {
    std::env::var(variable).unwrap_or(usual.into())
}

fn compiler(compiler: Compiler) -> String {
    if compiler == Compiler::Clang { program("GUPROF_CLANG", "clang-14") } else { program("GUPROF_GCC", "gcc") }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace()
}

fn command(scratch: &Scratch, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(scratch.folder()).env("XDG_RUNTIME_DIR", scratch.folder());
    command.env_remove("KGMON_PORT").stdin(Stdio::null());
    command
}

impl Workshop {
    fn new() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(program("GUPROF_WORKSHOP", "workshop"));
        _ = fs::remove_dir_all(&folder);
        match std::env::var_os("CAPI") {
            Some(built) => _ = succeed(Command::new("cp").arg("-r").arg(built).arg(&folder)),
            None => c_library(&folder),
        }
        let harness = root().join("tools/tests/generated/harness");
        let tools = ["guprof", "kgmon", "gprof4"].map(|name| tool(name).get_program().to_owned());
        succeed(Command::new("cp").args(tools).arg(harness.join("kernel.ld")).arg(&folder));
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&folder).args(words(C_FLAGS)).args(["-O2", "-fpie", "-Iinclude", "-c"]);
        succeed(gcc.args(["boot.S", "harness.c"].map(|name| harness.join(name))));

        let ask = |chosen, variable: &str| {
            let mut make = Command::new("make");
            make.args(["-s", "-f"]).arg(folder.join("guprof.mk")).arg(format!("CC={}", compiler(chosen)));
            succeed(make.arg(format!("--eval=ask: ; @echo $({variable})")).env_remove("MAKEFLAGS"))
        };
        let flags = [
            ask(Compiler::Gcc, "GUPROF_CFLAGS"),
            ask(Compiler::Clang, "GUPROF_CFLAGS"),
            ask(Compiler::Gcc, "GUPROF_LDFLAGS"),
        ];
        // rustup's proxy would take as long as the compiler does.
        let sysroot = succeed(Command::new(program("RUSTC", "rustc")).arg("--print=sysroot"));
        let help = succeed(Command::new("qemu-system-x86_64").arg("-help"));
        let stepping = if help.contains("one-insn-per-tb") { "-accel tcg,one-insn-per-tb=on" } else { "-singlestep" };
        Self { folder, flags, rustc: Path::new(sysroot.trim()).join("bin/rustc"), stepping }
    }

    /// The C compiler of `recipe`, with all its flags.
    fn cc(&self, recipe: &Recipe, is_profiled: bool) -> Command {
        let mut command = Command::new(compiler(recipe.compiler));
        command.args(words(C_FLAGS)).arg("-I").arg(self.folder.join("include"));
        match recipe.compiler {
            Compiler::Rustc => command.args(["-O2", "-fpie"]),
            _ if !is_profiled => command.args(words(&recipe.flags)).arg("-DGUPROF_OFF"),
            chosen => command.args(words(&recipe.flags)).args(words(&self.flags[chosen as usize])),
        };
        command.args(words(&recipe.overrides));
        command
    }

    /// Compiles the file `name` in `scratch` to `name.o`. Beside Rust, C gets no sleds.
    pub fn compile(&self, scratch: &Scratch, recipe: &Recipe, name: &str, is_profiled: bool) {
        let mut command = Command::new(&self.rustc);
        if name.ends_with(".rs") {
            command.env("RUSTC_BOOTSTRAP", "1").args(words(RUST_FLAGS)).args(words(&recipe.flags));
        } else {
            command = self.cc(recipe, is_profiled);
            command.arg("-c").args(if name.ends_with(".cpp") { &["-fno-exceptions", "-fno-rtti"][..] } else { &[] });
        }
        succeed(command.current_dir(scratch.folder()).args([name, "-o", &format!("{name}.o")]));
    }

    /// Leaves `kernel` in `scratch`, made of files with these names and texts. One of them defines `run`.
    pub fn build(&self, scratch: &Scratch, recipe: &Recipe, files: &[(&str, String)]) -> Image {
        for (name, source) in files {
            fs::write(scratch.path(name), source).unwrap();
            self.compile(scratch, recipe, name, true);
        }
        let mut options = vec![format!("--defsym=base={:#x}", recipe.base()), "--build-id=none".into()];
        options.extend(
            (recipe.has("-ffunction-sections") || recipe.compiler == Compiler::Rustc).then(|| "--gc-sections".into()),
        );
        // GNU ld would shorten the loads of addresses that do not fit 32 bits.
        options.extend((recipe.base() == HIGH_BASE).then(|| "--no-relax".into()));
        if recipe.compiler == Compiler::Rustc {
            // Unoptimised code refers to `core` for panics that never come.
            let object = fs::read(scratch.path("a.rs.o")).unwrap();
            let object = object::File::parse(&*object).unwrap();
            let absent = object.symbols().filter(ObjectSymbol::is_undefined).map(|symbol| symbol.name().unwrap());
            options.extend(
                absent.filter(|name| name.starts_with("_R")).map(|name| format!("--defsym={name}=__stack_chk_fail")),
            );
        }
        let mut linker = match recipe.linker {
            Linker::Lld => Command::new(program("GUPROF_LLD", "ld.lld-14")),
            Linker::Gnu if recipe.has("-flto") => {
                // For a bare-metal target, clang would have gcc link.
                let mut driver =
                    self.cc(&Recipe { flags: recipe.flags.replace("none-elf", "linux-gnu"), ..recipe.clone() }, true);
                options.iter_mut().for_each(|option| option.insert_str(0, "-Wl,"));
                driver.args(["-nostdlib", "-static"]);
                driver
            }
            Linker::Gnu => Command::new("ld"),
        };
        linker.current_dir(scratch.folder()).args(options).args(words(&self.flags[2])).args(["-o", "kernel"]);
        linker.args(files.iter().map(|(name, _)| format!("{name}.o")));
        succeed(
            linker
                .arg("-T")
                .args(["kernel.ld", "boot.o", "harness.o", "libguprof.a"].map(|name| self.folder.join(name))),
        );
        Image::read(&scratch.path("kernel"))
    }

    /// Runs the kernel in `scratch` with the functions at `skipped` left out, and returns QEMU's log and the report.
    pub fn record(&self, scratch: &Scratch, image: &Image, skipped: &[u64]) -> (Vec<u8>, Report) {
        let skips: String = skipped.iter().map(|address| format!(" --skip {address:#x}")).collect();
        self.start_with(scratch, image, &format!("-B{skips}"))
    }

    /// The same, with these flags of kgmon.
    pub fn start_with(&self, scratch: &Scratch, image: &Image, flags: &str) -> (Vec<u8>, Report) {
        let mut qemu = command(scratch, "timeout".as_ref());
        qemu.arg(PATIENCE.as_secs().to_string())
            .arg("qemu-system-x86_64")
            .args(words(MACHINE))
            .args(words(self.stepping))
            .args(words("-d exec,nochain -D /dev/stdout"));
        qemu.args(["-dfilter", &format!("{:#x}..{:#x}", image.work.start, image.work.end - 1)]);
        let ran = qemu.args(["-append", flags]).output().unwrap();
        let console = text(&fs::read(scratch.path("console")).unwrap_or_default());
        assert!(
            ran.status.code() == Some(1) && console.contains("dump"),
            "QEMU: {}\n{}{console}",
            ran.status,
            text(&ran.stderr)
        );

        self.run(scratch, "kgmon", "-p -M console -N kernel");
        (ran.stdout, Report::parse(&self.run(scratch, "gprof4", "--format json kernel")))
    }

    /// The observer's account of a run of that kernel in which its own recorder stays off.
    pub fn observe(&self, scratch: &Scratch) -> Report {
        let qemu = format!("qemu-system-x86_64 {MACHINE} -append -r");
        self.run(scratch, "guprof", &format!("observe kernel -o observed.out --until guprof_halt -- {qemu}"));
        Report::parse(&self.run(scratch, "gprof4", "--format json kernel observed.out"))
    }

    fn run(&self, scratch: &Scratch, tool: &str, arguments: &str) -> String {
        succeed(command(scratch, &self.folder.join(tool)).args(words(arguments)))
    }
}
