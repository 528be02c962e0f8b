//! `core` and `alloc` with sleds, for a build that would take the toolchain's precompiled ones.
//!
//! Cargo's own `build-std` cannot serve there: it would apply to an xtask on the host too, and knows nothing of an
//! artifact dependency's target. So they are compiled once for each compiler, target and level, and kept.

use super::recipe;
use super::target::digest;
use super::toolchain::{self, Toolchain, cargo, cargo_knows, make_once, stdout_of};
use super::wrapper::Wrapper;
use crate::sources::tell;
use anyhow::{Context, Result};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Optimised as the toolchain's are.
const MANIFEST: &str = r#"
package = { name = "sysroot-user", edition = "2021" }
lib = { path = "lib.rs" }
profile.release = { codegen-units = 1, debug = "line-tables-only" }
workspace = {}
"#;

/// A kernel's LTO needs the bitcode. As rustflags, this also keeps the user's own out.
const RUSTFLAGS: &str = "-Cembed-bitcode=yes";

/// The folder to give rustc as `--sysroot`. `target` is a file that [`Wrapper`] wrote.
pub fn ensure(wrapper: &Wrapper, toolchain: &Toolchain, target: &Path) -> Result<PathBuf> {
    let compiler = (toolchain.rustc.ask(&["-vV"])?, toolchain.origin_of_core());
    let key = digest((compiler, fs::read(target)?, target.file_name(), wrapper.level.all_flags(), MANIFEST));
    let folder = toolchain::cache().unwrap_or(wrapper.folder.clone()).join(format!("sysroot-{key}"));
    let build = |draft: &Path| {
        let rust_src = toolchain.ensure_rust_src()?;
        // Cargo repeats this line for as long as the crate that waited for it is fresh.
        tell(format_args!("`core` is compiled with sleds once, and kept in {}", folder.display()));
        compile(wrapper, toolchain, target, &rust_src, draft).context("cannot compile `core` with sleds")
    };
    make_once(&folder, || folder.exists(), build)?;
    Ok(folder)
}

fn compile(wrapper: &Wrapper, toolchain: &Toolchain, target: &Path, rust_src: &Path, sysroot: &Path) -> Result<()> {
    let (project, name) = (sysroot.join("project"), super::target::name(target.as_os_str()));
    let libraries = sysroot.join("lib/rustlib").join(&name).join("lib");
    [&project, &libraries].into_iter().try_for_each(fs::create_dir_all)?;
    fs::write(project.join("Cargo.toml"), MANIFEST)?;
    fs::write(project.join("lib.rs"), "#![no_std]")?;

    let mut cargo = cargo();
    for (variable, _) in std::env::vars_os() {
        let is_a_setting = |name: &str| ["PROFILE", "BUILD", "UNSTABLE"].iter().any(|table| name.starts_with(table));
        if variable.to_str().and_then(|name| name.strip_prefix("CARGO_")).is_some_and(is_a_setting) {
            cargo.env_remove(variable);
        }
    }
    cargo.current_dir(&project).env("CARGO_TARGET_DIR", &project).env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS);
    cargo.env("RUSTC", &toolchain.rustc.0).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env(recipe::RUST_SRC_VARIABLE, rust_src);
    cargo.args(["build", "--release", "--message-format=json-render-diagnostics", "--target"]).arg(target);
    cargo.args([recipe::BUILD_STD, recipe::BUILD_STD_FEATURES]);
    cargo.args(cargo_knows(recipe::JSON_TARGETS)?.then_some(recipe::JSON_TARGETS));
    Wrapper { targets: vec![name], next: None, ..wrapper.clone() }.install(&mut cargo)?;

    for message in stdout_of(&mut cargo)?.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str).map(Path::new);
        for file in
            files.filter(|file| ["rlib", "rmeta"].map(|kind| Some(OsStr::new(kind))).contains(&file.extension()))
        {
            fs::rename(file, libraries.join(file.file_name().unwrap_or_default()))?;
        }
    }
    // rustc looks for its linker in the sysroot.
    for entry in fs::read_dir(toolchain.sysroot.join("lib/rustlib"))?.flatten() {
        if entry.path().join("bin").is_dir() {
            _ = symlink(entry.path(), sysroot.join("lib/rustlib").join(entry.file_name()));
        }
    }
    Ok(fs::remove_dir_all(project)?)
}
