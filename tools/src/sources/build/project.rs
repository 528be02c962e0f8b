//! What is to be built, by cargo's own account: the reference kernel or the user's, and with which settings.

use super::recipe;
use super::toolchain::{cargo, cargo_knows, stdout_of};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::env::var_os;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const REFERENCE_KERNEL: &str = "guprof-kernel";

/// The flags that the user gave for cargo.
pub struct Flags(pub Vec<String>);

impl Flags {
    /// Removes each `NAME VALUE` and `NAME=VALUE`, and returns the values.
    pub fn take(&mut self, name: &str) -> Vec<String> {
        let (mut words, mut values) = (std::mem::take(&mut self.0).into_iter(), Vec::new());
        while let Some(word) = words.next() {
            match word.strip_prefix(name) {
                Some("") if words.len() > 0 => values.extend(words.next()),
                Some(rest) if rest.starts_with('=') => values.push(rest[1..].into()),
                // A one-letter flag may touch its value.
                Some(rest) if name.len() == 2 && !rest.is_empty() => values.push(rest.into()),
                _ => self.0.push(word),
            }
        }
        values
    }

    fn values(&self, name: &str) -> Vec<String> {
        Self(self.0.clone()).take(name)
    }

    fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.0.iter().any(|word| word == name) || !self.values(name).is_empty())
    }

    /// These flags again, for another cargo command.
    fn repeat(&self, name: &str) -> Vec<String> {
        self.values(name).iter().map(|value| format!("{name}={value}")).collect()
    }
}

/// Cargo's configuration in this folder.
pub struct Settings(Value);

impl Settings {
    /// `overrides` are cargo's `--config` flags.
    pub fn read(overrides: &[String]) -> Result<Self> {
        json(cargo().args(recipe::PRINT_CONFIG).args(overrides)).map(Self)
    }

    /// The values of a key, which may be a list.
    fn get(&self, table: &str, key: &str) -> Vec<OsString> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string().into(), OsString::from);
        match (var_os(format!("CARGO_{table}_{key}").to_uppercase().replace('-', "_")), &self.0[table][key]) {
            (Some(value), _) => vec![value],
            (None, Value::Null) => Vec::new(),
            (None, Value::Array(values)) => values.iter().map(text).collect(),
            (None, value) => vec![text(value)],
        }
    }

    /// The targets of `given`, or else of `build.target`.
    pub fn targets(&self, given: Vec<String>) -> Vec<OsString> {
        if given.is_empty() { self.get("build", "target") } else { given.into_iter().map(Into::into).collect() }
    }

    /// A wrapper around rustc that the user has set, such as sccache.
    pub fn wrapper(&self) -> Option<OsString> {
        var_os("RUSTC_WRAPPER").or_else(|| self.get("build", "rustc-wrapper").pop())
    }
}

fn json(command: &mut Command) -> Result<Value> {
    serde_json::from_str(&stdout_of(command)?).context("cargo printed no JSON")
}

/// A build, ready to be handed to cargo.
pub struct Project {
    /// The user's flags, after those that the project lacks.
    pub flags: Vec<String>,
    /// Cargo's usual target folder.
    pub target_folder: PathBuf,
    /// The kernel's targets, unless only a manifest names them.
    pub targets: Vec<OsString>,
    pub settings: Settings,
    /// It would take the toolchain's `core`, and `flags` compile one in its place.
    pub replaces_core: bool,
}

impl Project {
    /// Asks cargo about the current folder, or the one that `--manifest-path` names.
    pub fn find(mut given: Flags) -> Result<Self> {
        let overrides = given.repeat("--config");
        let mut metadata = cargo();
        metadata.args(["metadata", "--no-deps", "--format-version=1"]).args(given.repeat("--manifest-path"));
        let metadata = json(metadata.args(&overrides).args(given.repeat("-Z")));
        let metadata = metadata.context("run this in the folder of a kernel's crate")?;
        let settings = Settings::read(&overrides)?;
        let unstable = |key: &str| {
            !settings.get("unstable", key).is_empty()
                || given.values("-Z").iter().any(|flag| flag.split('=').next() == Some(key))
        };

        let mut flags = Vec::from_iter(cargo_knows(recipe::JSON_TARGETS)?.then(|| recipe::JSON_TARGETS.to_string()));
        let packages = metadata["packages"].as_array().map_or(&[][..], Vec::as_slice);
        if packages.iter().any(|package| package["name"] == REFERENCE_KERNEL) {
            let root = metadata["workspace_root"].as_str().unwrap_or(".");
            let defaults = [
                (&["-p", "--package"][..], format!("--package={REFERENCE_KERNEL}")),
                (&["--target"], format!("--target={root}/x86_64-target.json")),
                (&["-r", "--release", "--profile"], "--release".into()),
            ];
            flags.extend(defaults.into_iter().filter(|(names, _)| !given.has(names)).map(|(_, flag)| flag));
        }
        let targets = settings.targets(Flags([&flags[..], &given.0].concat()).take("--target"));
        ensure!(
            !targets.is_empty() || packages.iter().any(names_a_target),
            "this crate names no target, so cargo would build it for the host; add `--target x86_64-unknown-none` (or \
             your own), or set build.target in .cargo/config.toml. If it is a program that builds the kernel, such as \
             an xtask, put `cargo guprof exec` before the command that runs it"
        );
        // Cargo cannot compile `core` for a target that only a manifest names. The wrapper then brings its own.
        let replaces_core = !unstable("build-std") && !targets.is_empty();
        if replaces_core {
            flags.push(recipe::BUILD_STD.into());
            flags.extend((!unstable("build-std-features")).then(|| recipe::BUILD_STD_FEATURES.into()));
        }

        let usual = metadata["target_directory"].as_str().context("cargo named no target folder")?;
        let target_folder = std::path::absolute(given.take("--target-dir").pop().unwrap_or(usual.into()))?;
        flags.extend(given.0);
        Ok(Self { flags, target_folder, targets, settings, replaces_core })
    }
}

/// Whether a package has an artifact dependency for another target, or a target of its own.
fn names_a_target(package: &Value) -> bool {
    let mut dependencies = package["dependencies"].as_array().into_iter().flatten();
    // Cargo's metadata leaves out the keys that give a package a target.
    let manifest = package["manifest_path"].as_str().and_then(|path| fs::read_to_string(path).ok());
    dependencies.any(|dependency| dependency["artifact"]["target"].is_string())
        || manifest.is_some_and(|text| text.contains("per-package-target"))
}

#[cfg(test)]
mod tests {
    use super::Flags;

    #[test]
    fn flags_are_found_in_every_spelling() {
        let line = "--target-dir out --target=a --target b -Zbuild-std=core -Z x -pkernel --profiling=low -r";
        let mut flags = Flags(line.split(' ').map(String::from).collect());
        assert_eq!(flags.values("--target"), ["a", "b"]);
        assert_eq!(flags.values("-Z"), ["build-std=core", "x"]);
        assert!(flags.has(&["-p"]) && flags.has(&["-r"]) && !flags.has(&["--profile", "--release"]));
        assert_eq!(flags.take("--profiling"), ["low"]);
        assert_eq!(flags.take("--target-dir"), ["out"]);
        assert_eq!(flags.0.join(" "), "--target=a --target b -Zbuild-std=core -Z x -pkernel -r");
    }
}
