//! Gets the plugin into a QEMU that another program starts by name.
//!
//! A folder at the front of PATH has a script for each QEMU on PATH. The script runs this program again, which
//! asks the host whether to change the arguments, and becomes the real QEMU.

use super::link::SOCKET_VARIABLE;
use super::{Arguments, PLUGIN_NAME, SHIM};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// The first argument of this program when a script runs it.
const MARK: &str = "--as-qemu";

/// Whether a program of this file name is QEMU.
pub fn is_qemu(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"qemu-system-") || name == "qemu-kvm"
}

/// Writes the scripts into `folder`, which also holds the plugin.
pub fn write_scripts(folder: &Path, socket: &Path, is_exact: bool) -> io::Result<()> {
    let this = env::current_exe()?;
    let path = env::var_os("PATH").unwrap_or_default();
    for entry in env::split_paths(&path).filter_map(|place| fs::read_dir(place).ok()).flatten().flatten() {
        let (qemu, script) = (std::path::absolute(entry.path())?, folder.join(entry.file_name()));
        let runs = || fs::metadata(&qemu).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        if is_qemu(&entry.file_name()) && !script.exists() && runs() {
            let clock = if is_exact { "exact" } else { "real" };
            let words = [&this, Path::new(MARK), folder, socket, Path::new(clock), &qemu];
            let line =
                shlex::bytes::try_join(words.map(|word| word.as_os_str().as_bytes())).map_err(io::Error::other)?;
            let mut script = File::options().write(true).create_new(true).mode(0o700).open(script)?;
            script.write_all(&[b"#!/bin/sh\nexec ", &line[..], b" \"$@\"\n"].concat())?;
        }
    }
    Ok(())
}

/// If these arguments are a script's, becomes QEMU, and returns only why it could not.
pub fn take_over(arguments: &[OsString]) -> io::Result<()> {
    let [mark, folder, socket, clock, qemu, given @ ..] = arguments else { return Ok(()) };
    if mark != MARK {
        return Ok(());
    }
    let mut command = Command::new(qemu);
    // The real one may be a script too, which looks for its own name.
    let path = env::var_os("PATH").unwrap_or_default();
    command.env("PATH", env::join_paths(env::split_paths(&path).filter(|it| it != folder)).unwrap_or(path.clone()));
    // The host has its word before QEMU takes the terminal. Where the host has gone, QEMU still runs.
    let answer = (!Arguments::parse(given).is_query()).then(|| ask(socket, qemu, given).ok()).flatten();
    match answer.filter(|socket| !socket.is_empty()) {
        Some(socket) => command.args(observed(given, folder.as_ref(), clock == "exact")?).env(SOCKET_VARIABLE, socket),
        None => command.args(given),
    };
    Err(command.exec())
}

/// The socket that the plugin is to call, which is empty if this QEMU is none of the host's business.
fn ask(socket: &OsStr, qemu: &OsStr, given: &[OsString]) -> io::Result<OsString> {
    let line = serde_json::to_string(&(qemu, env::current_dir().unwrap_or_default().into_os_string(), given))?;
    let (mut host, mut answer) = (UnixStream::connect(socket)?, Vec::new());
    host.write_all(format!("{SHIM} {line}\n").as_bytes())?;
    host.read_to_end(&mut answer)?;
    Ok(OsStr::from_bytes(&answer).into())
}

/// The arguments with which a QEMU that starts in our own folder is observed. The plugin is in `scratch`.
pub fn observed(given: &[OsString], scratch: &Path, is_exact: bool) -> io::Result<Vec<OsString>> {
    Ok(Arguments::parse(given).lifted(scratch)?.rewritten(&scratch.join(PLUGIN_NAME), is_exact))
}
