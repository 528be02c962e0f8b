//! A scratch folder in which files are built, observed and reported on.

use crate::support::{Report, Scratch, fail, succeed};
use guprof_qemu::observer::Image;
use guprof_tools::symbols::Executable;
use std::process::Command;

/// A PC that ends when port 0xf4 is written.
pub const PC: &str = "-display none -nic none -no-reboot -device isa-debug-exit,iobase=0xf4 -kernel kernel";

/// Compiles for that PC.
pub const C32: &str = "gcc -m32 -g -ffreestanding -fno-pic -fno-stack-protector -fno-asynchronous-unwind-tables";

pub struct Shop(pub Scratch);

impl Shop {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let shop = Self(Scratch::new());
        files.iter().for_each(|(name, text)| std::fs::write(shop.0.path(name), text).unwrap());
        shop
    }

    #[track_caller]
    pub fn shell(&self, lines: &str) -> String {
        succeed(Command::new("sh").args(["-ec", lines]).current_dir(self.0.folder()))
    }

    /// The guest's own status does not count.
    #[track_caller]
    pub fn observe(&self, words: &str) {
        let mut command = self.0.tool("guprof");
        command.arg("observe").args(words.split_whitespace());
        command.env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/images-cache"));
        let said = crate::support::text(&command.output().unwrap().stderr);
        assert!(self.0.path("gmon.out").exists(), "{said}");
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = self.0.tool("gprof4");
        command.args(words.split_whitespace());
        command
    }

    #[track_caller]
    pub fn gprof4(&self, words: &str) -> String {
        succeed(&mut self.command(words))
    }

    #[track_caller]
    pub fn refusal(&self, words: &str) -> String {
        fail(&mut self.command(words))
    }

    #[track_caller]
    pub fn report(&self, words: &str) -> Report {
        Report::parse(&self.gprof4(&format!("--format json {words}")))
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> serde_json::Value {
        serde_json::from_str(&self.gprof4(&format!("--format json {words}"))).unwrap()
    }

    /// What the observer is told of a file.
    #[track_caller]
    pub fn image(&self, file: &str) -> Image {
        Executable::open_code(&self.0.path(file)).unwrap().observed().unwrap().0
    }

    /// A symbol's value, by nm.
    #[track_caller]
    pub fn address(&self, file: &str, symbol: &str) -> u64 {
        let listing = self.shell(&format!("nm {file}"));
        let line = listing.lines().find(|line| line.ends_with(&format!(" {symbol}"))).expect(&listing);
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}
