//! `cargo guprof manuals`: man pages and shell completions, made from the very definitions that parse the flags.

use anyhow::{Context, Result};
use clap::{Args, Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

pub const EXAMPLES: &str = "\
Examples:
  cargo guprof manuals ~/.local/share     For you; then try `man kgmon`
  cargo guprof manuals /usr/local/share   For everybody";

#[derive(Args, Debug)]
pub struct Manuals {
    /// The `share` folder to write under
    #[arg(value_hint = ValueHint::DirPath)]
    folder: PathBuf,
}

impl Manuals {
    pub fn run(self) -> Result<()> {
        for tool in [
            super::command(),
            super::plain_command(),
            crate::commands::kgmon::Arguments::command(),
            crate::commands::gprof4::command(),
        ] {
            write(tool, &self.folder).with_context(|| format!("cannot write under {}", self.folder.display()))?;
        }
        Ok(writeln!(stdout(), "Man pages and completions for bash, fish and zsh are under {}", self.folder.display())?)
    }
}

fn write(tool: Command, share: &Path) -> Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let mut built = tool.clone().disable_help_subcommand(true);
    built.build();
    for command in built.get_subcommands().chain([&built]) {
        let page = Man::new(command.clone()).source(concat!("guprof ", env!("CARGO_PKG_VERSION")));
        fs::write(folder("man/man1")?.join(page.get_filename()), roff(&page)?)?;
    }

    let name = tool.get_name().to_owned();
    let scripts = [
        (Shell::Bash, "bash-completion/completions", name.clone()),
        (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
    ];
    for (shell, place, file) in scripts {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut tool.clone(), &name, &mut script);
        // For bash, clap_complete spells a name with a hyphen in two ways, and then completes no subcommand's flags.
        let script = String::from_utf8(script)?.replace("cargo__subcmd__guprof", "cargo__guprof");
        fs::write(folder(place)?.join(file), script)?;
    }
    Ok(())
}

/// The examples stand in columns, which roff keeps only where it does not fill lines.
fn roff(page: &Man) -> Result<String> {
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    let roff = String::from_utf8(roff)?.replace(".SH EXTRA\n", ".SH EXAMPLES\n.nf\n");
    Ok(roff.replace("\nExamples:\n", "\n").replace(".SH VERSION\n", ".fi\n.SH VERSION\n"))
}
