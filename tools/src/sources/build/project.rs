//! What is to be built, by cargo's own account: the reference kernel or the user's, and with which settings.

use super::recipe;
use super::toolchain::{cargo, stdout_of};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::env::var_os;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

const REFERENCE_KERNEL: &str = "guprof-kernel";

/// The flags that the user gave for cargo.
pub struct Flags(pub Vec<String>);

impl Flags {
    /// Removes each `NAME VALUE` and `NAME=VALUE`, and returns the values.
    fn take(&mut self, name: &str) -> Vec<String> {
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

    /// Removes our own flag, which may stand anywhere among cargo's.
    pub fn take_level(&mut self) -> Option<String> {
        self.take("--profiling").pop()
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

/// A build, ready to be handed to cargo.
pub struct Project {
    /// The user's flags, after those that the project lacks.
    pub flags: Vec<String>,
    /// Cargo's usual target folder.
    pub target_folder: PathBuf,
    /// A wrapper around rustc that the user has set, such as sccache.
    pub wrapper: Option<OsString>,
}

impl Project {
    /// Asks cargo about the current folder, or the one that `--manifest-path` names.
    pub fn find(mut given: Flags) -> Result<Self> {
        let overrides = given.repeat("--config");
        let json = |text: String| serde_json::from_str::<Value>(&text).context("cargo printed no JSON");
        let mut metadata = cargo();
        metadata.args(["metadata", "--no-deps", "--format-version=1"]).args(given.repeat("--manifest-path"));
        let metadata = stdout_of(metadata.args(&overrides)).context("run this in the folder of a kernel's crate")?;
        let (metadata, config) =
            (json(metadata)?, json(stdout_of(cargo().args(recipe::PRINT_CONFIG).args(&overrides))?)?);
        let setting = |table: &str, key: &str| {
            let variable = format!("CARGO_{table}_{key}").to_uppercase().replace('-', "_");
            var_os(variable).or_else(|| match &config[table][key] {
                Value::Null => None,
                Value::String(text) => Some(text.into()),
                other => Some(other.to_string().into()),
            })
        };
        let unstable = |key: &str| {
            setting("unstable", key).is_some()
                || given.values("-Z").iter().any(|flag| flag.split('=').next() == Some(key))
        };

        let mut flags: Vec<String> = recipe::CARGO.iter().map(|&flag| flag.into()).collect();
        if !unstable("build-std") {
            flags.push(recipe::BUILD_STD.into());
            flags.extend((!unstable("build-std-features")).then(|| recipe::BUILD_STD_FEATURES.into()));
        }
        let packages = metadata["packages"].as_array().map_or(&[][..], Vec::as_slice);
        if packages.iter().any(|package| package["name"] == REFERENCE_KERNEL) {
            let root = metadata["workspace_root"].as_str().unwrap_or(".");
            let defaults = [
                (&["-p", "--package"][..], format!("--package={REFERENCE_KERNEL}")),
                (&["--target"], format!("--target={root}/x86_64-target.json")),
                (&["-r", "--release", "--profile"], "--release".into()),
            ];
            flags.extend(defaults.into_iter().filter(|(names, _)| !given.has(names)).map(|(_, flag)| flag));
        } else {
            ensure!(
                given.has(&["--target"])
                    || setting("build", "target").is_some()
                    || packages.iter().any(names_its_target),
                "this crate names no target, so cargo would build it for the host; add `--target x86_64-unknown-none` \
                 (or your own), or set build.target in .cargo/config.toml"
            );
        }

        let wrapper = var_os("RUSTC_WRAPPER").or_else(|| setting("build", "rustc-wrapper"));
        let usual = metadata["target_directory"].as_str().context("cargo named no target folder")?;
        let target_folder = std::path::absolute(given.take("--target-dir").pop().unwrap_or(usual.into()))?;
        flags.extend(given.0);
        Ok(Self { flags, target_folder, wrapper })
    }
}

/// Cargo's metadata leaves out the unstable keys that give a package a target of its own.
fn names_its_target(package: &Value) -> bool {
    let manifest = package["manifest_path"].as_str().and_then(|path| fs::read_to_string(path).ok());
    manifest.is_some_and(|text| text.contains("per-package-target"))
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
        assert_eq!(flags.take_level().as_deref(), Some("low"));
        assert_eq!(flags.take("--target-dir"), ["out"]);
        assert_eq!(flags.0.join(" "), "--target=a --target b -Zbuild-std=core -Z x -pkernel -r");
    }
}
