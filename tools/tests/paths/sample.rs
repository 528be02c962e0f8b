//! One seed's kernel in a folder: built, booted and observed.

use crate::recipe::Recipe;
use crate::source;
use crate::support::{PATIENCE, Report, Scratch, succeed};
use guprof::profile::Profile;
use guprof_tools::files::store::{self, Companion};
use object::{Object, ObjectSection};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

pub struct Sample<'a> {
    pub recipe: &'a Recipe,
    pub scratch: &'a Scratch,
    /// What the numbers in the kernel's record stand for.
    pub names: Vec<String>,
}

impl<'a> Sample<'a> {
    /// Leaves `kernel`, the programs, and the scripts `boot` and `observe`.
    pub fn build(recipe: &'a Recipe, scratch: &'a Scratch) -> Self {
        let (sample, machine) = (Self { recipe, scratch, names: source::write(recipe, scratch) }, recipe.machine);
        for name in recipe.programs() {
            let own = format!("-DOWN=\"{name}.h\"");
            sample.compile(&format!("{} -DIN_PROGRAM {own} program.c", machine.fixed));
            sample.link(&format!("-e main_{name} -o {name}"), machine.program, machine.program);
            let file = sample.read(&name.to_string());
            let program = object::File::parse(&*file).unwrap();
            assert!(program.section_by_name(".rodata").is_none_or(|data| data.size() == 0), "only code is loaded");
            let code = program.section_by_name(".text").unwrap().data().unwrap();
            fs::write(scratch.path(&format!("{name}.bin")), code).unwrap();
        }
        sample.compile(&format!("{} kernel.c", if recipe.has("move") { machine.movable } else { machine.fixed }));
        sample.link("-o kernel", machine.linked, machine.loaded);

        let given = recipe.programs().into_iter().filter(|_| recipe.has("with"));
        let with: String = given.map(|name| format!(" --with {name}")).collect();
        let qemu = format!("timeout --foreground {} {}", PATIENCE.as_secs(), machine.qemu);
        let devices = format!("-m {} -nodefaults -nic none -display none -serial file:record", machine.megabytes);
        sample.script("boot", &format!("{qemu} {devices} -kernel kernel \"$@\" || [ $? = 33 ]"));
        sample
            .script("observe", &format!("exec \"${{GUPROF:-guprof}}\" observe kernel --exact{with} \"$@\" -- sh boot"));
        sample
    }

    fn compile(&self, arguments: &str) {
        let Recipe { machine, flags, .. } = self.recipe;
        let common = "-c -o object -ffreestanding -fno-asynchronous-unwind-tables -Werror -include recipe.h";
        self.run(&format!("clang-14 {common} {} {flags} {arguments}", machine.flags));
    }

    fn link(&self, arguments: &str, linked: u64, loaded: u64) {
        let addresses = format!("--defsym=LINKED={linked} --defsym=LOADED={loaded}");
        self.run(&format!("ld.lld-14 --threads=1 --build-id {addresses} -T link.ld object {arguments}"));
    }

    fn script(&self, name: &str, line: &str) {
        fs::write(self.scratch.path(name), format!("#!/bin/sh\ncd \"$(dirname \"$0\")\" || exit\n{line}\n")).unwrap();
        fs::set_permissions(self.scratch.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().collect();
        succeed(Command::new(words[0]).args(&words[1..]).current_dir(self.scratch.folder()))
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.scratch.path(name)).expect(name)
    }

    pub fn observe(&self) -> Profile {
        let (folder, mut shell) = (self.scratch.folder(), Command::new("sh"));
        shell.env("GUPROF", env!("CARGO_BIN_EXE_guprof")).env("XDG_RUNTIME_DIR", folder);
        succeed(shell.env("XDG_CACHE_HOME", folder.join("cache")).arg(folder.join("observe")));
        match store::load_companion(&folder.join("gmon.out"), &self.read("gmon.out")).unwrap() {
            Companion::Found(profile) => *profile,
            _ => panic!("gmon.out has no companion"),
        }
    }

    pub fn report(&self, flags: &[&str]) -> Report {
        self.scratch.report_on(&self.scratch.path("kernel"), flags)
    }
}
