//! The tools and the library away from the checkout: installed from a git URL, and from `cargo package`'s crates.
//!
//! Dependencies come from the checkout's own build folder, so only guprof's crates are compiled again.

use crate::lab::{Lab, assert_has};
use crate::support::{PATIENCE, Report, build, root, succeed, text};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

const CRATES: [&str; 4] = ["guprof", "guprof-qemu", "guprof-x86", "guprof-tools"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A program that runs in the lab, with only the installed tools ahead of the usual `PATH`.
fn user(lab: &Lab, program: &str) -> Command {
    let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(program);
    command.current_dir(lab.folder()).env("PATH", path).env("XDG_RUNTIME_DIR", lab.folder());
    command
}

/// Runs `cargo install`, with the checkout's settings for dependencies and the quickest for guprof's own crates.
fn install(lab: &Lab, source: &[&str]) {
    let mut cargo = user(lab, "cargo");
    cargo.args(["install", "--locked", "--debug", "--root", ".", "--target-dir", "target"]).args(source);
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    let settings =
        ["debug=0", "package.miniz_oxide.opt-level=1", "package.guprof.opt-level=0", "package.guprof-qemu.opt-level=0"];
    cargo.args(settings.map(|setting| format!("--config=profile.dev.{setting}"))).env("CARGO_INCREMENTAL", "0");
    // Cargo would take the checkout's own build of these crates as fresh. A wrapper's path keeps the two apart.
    symlink("/usr/bin/env", lab.path("env")).unwrap();
    let output =
        cargo.env("RUSTC_WORKSPACE_WRAPPER", lab.path("env")).env("CARGO_TERM_COLOR", "never").output().unwrap();
    assert_has(&text(&output.stderr), &["Compiling guprof-tools", "Installed package"]);
}

/// Copies the Rust example into the lab, with `source` in place of its path to guprof, and profiles it there.
fn profile_the_example(lab: &Lab, source: &str, more_manifest: &str) {
    let example = lab.path("example");
    let files = succeed(
        Command::new("find")
            .current_dir(root().join("examples/rust"))
            .args([".", "-name", "target", "-prune", "-o", "-type", "f", "-print"]),
    );
    for file in files.lines() {
        fs::create_dir_all(example.join(file).parent().unwrap()).unwrap();
        fs::copy(root().join("examples/rust").join(file), example.join(file)).unwrap();
    }
    let manifest = fs::read_to_string(example.join("Cargo.toml")).unwrap();
    let moved = manifest.replace(r#"path = "../../arch""#, source);
    assert_ne!(moved, manifest);
    fs::write(example.join("Cargo.toml"), moved + more_manifest).unwrap();

    let guprof = |subcommand| {
        // Cargo would prefer a cargo-guprof in its own home to the one on the PATH.
        let mut command = user(lab, lab.path("bin/cargo-guprof").to_str().unwrap());
        command.current_dir(&example).env("CARGO_TARGET_DIR", kept("examples")).args(["guprof", subcommand]);
        command
    };
    let kernel = lab.path("kernel");
    fs::copy(build(guprof("build").arg("--release")), &kernel).unwrap();
    succeed(guprof("doctor").arg(&kernel));
    succeed(guprof("record").arg(&kernel).args(["--exact", "--timeout", &PATIENCE.as_secs().to_string()]));
    let report = Report::parse(&succeed(user(lab, "gprof4").current_dir(&example).arg("--format=json").arg(&kernel)));
    assert_eq!(report.row("fib").calls, 21_891);
    report.assert_conserved();
    assert!(succeed(user(lab, "kgmon").arg("--version")).contains(VERSION));
}

fn from_a_git_url() {
    let lab = Lab::new();
    // The same tree gives the same URL and commit, so that cargo's cache does not grow with each run.
    let repository = kept("guprof.git");
    _ = fs::remove_dir_all(&repository);
    succeed(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository));
    for arguments in [&["add", "--all"][..], &["commit", "--quiet", "--message=The working tree"]] {
        let mut git = Command::new("git");
        git.current_dir(root())
            .env("GIT_DIR", &repository)
            .env("GIT_WORK_TREE", root())
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "test"), ("EMAIL", "test@example.org"), ("DATE", "2000-01-01T00:00:00Z")];
            git.envs(identity.map(|(key, value)| (format!("GIT_{role}_{key}"), value)));
        }
        succeed(git.args(arguments));
    }
    let url = format!("file://{}", repository.display());
    install(&lab, &["--git", &url, "guprof-tools"]);
    profile_the_example(&lab, &format!("git = {url:?}"), "");
}

fn from_packages() {
    let lab = Lab::new();
    let mut package = Command::new("cargo");
    package.current_dir(root()).args(["package", "--locked", "--no-verify", "--allow-dirty", "--target-dir"]);
    succeed(package.arg(lab.path("target")).args(CRATES.map(|name| format!("--package={name}"))));
    let mut patches = String::from("\n[patch.crates-io]\n");
    for name in CRATES {
        succeed(user(&lab, "tar").arg("-xf").arg(format!("target/package/{name}-{VERSION}.crate")));
        let folder = lab.path(&format!("{name}-{VERSION}"));
        assert!(folder.join("LICENSE-MIT").is_file() && folder.join("LICENSE-APACHE").is_file());
        patches += &format!("{name} = {{ path = {folder:?} }}\n");
    }

    // The patches stand in for a registry that has the packages. Only their own entries in the lock file change.
    let tools = lab.path(&format!("guprof-tools-{VERSION}"));
    let manifest = fs::read_to_string(tools.join("Cargo.toml")).unwrap();
    fs::write(tools.join("Cargo.toml"), manifest + &patches).unwrap();
    succeed(user(&lab, "cargo").current_dir(&tools).args(["update", "--workspace"]));
    install(&lab, &["--path", tools.to_str().unwrap()]);
    profile_the_example(&lab, &format!("version = {VERSION:?}"), &patches);
}

mod long {
    use super::*;

    /// One test, since both ways build the example under one name.
    #[test]
    fn the_installed_tools_profile_a_copy_of_the_example() {
        from_a_git_url();
        from_packages();
    }
}
