//! From the linker's names to the source's.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

/// A mangled name can expand without bound. Real ones grow by far less than this factor, taken together.
const MOST_GROWTH: usize = 200;

/// The source form of a Rust, C++ or D name. Hashes and LLVM's `.llvm.N` go; suffixes such as `.cold` stay.
pub fn demangle(linkage_name: &str) -> String {
    demangle_all([linkage_name]).remove(0)
}

/// [`demangle`] for many names at once, which starts `c++filt` only once for each language.
pub fn demangle_all<'a>(linkage_names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<String> = linkage_names.into_iter().map(|name| rust(without_llvm_suffix(name))).collect();
    filter(&mut names, "auto", |name| name.starts_with("_Z"));
    let is_d = |rest: &str| rest == "main" || rest.starts_with(|c: char| c.is_ascii_digit());
    filter(&mut names, "dlang", |name| name.strip_prefix("_D").is_some_and(is_d));
    // The crate misreads about one name in twenty, so it only stands in where binutils are missing.
    for name in names.iter_mut().filter(|name| name.starts_with("_Z")) {
        let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok();
        if let Some(text) = symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok()) {
            *name = text;
        }
    }
    names
}

/// Puts the names of one language through `c++filt`, if that is there.
fn filter(names: &mut [String], style: &str, is_mangled: impl Fn(&str) -> bool) {
    let is_word = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let mut mangled: Vec<&mut String> = names.iter_mut().filter(|name| is_mangled(name) && is_word(name)).collect();
    let filtered = cxxfilt(style, mangled.iter().flat_map(|name| [name, "\n"]).collect()).unwrap_or_default();
    if filtered.lines().count() == mangled.len() {
        mangled.iter_mut().zip(filtered.lines()).for_each(|(name, line)| **name = line.into());
    }
}

fn without_llvm_suffix(name: &str) -> Cow<'_, str> {
    match name.split_once(".llvm.") {
        Some((stem, suffix)) => [stem, suffix.trim_start_matches(|c: char| c.is_ascii_hexdigit())].concat().into(),
        None => name.into(),
    }
}

fn rust(name: Cow<'_, str>) -> String {
    // The crate also takes some C names for Rust's, and C++ variables in a namespace, which read the same.
    let is_mangled = name.starts_with("_R") || name.starts_with("_Z");
    let mut text = String::new();
    let is_rust = is_mangled && rustc_demangle::try_demangle(&name).is_ok_and(|rust| write!(text, "{rust:#}").is_ok());
    if is_rust { text } else { name.into() }
}

fn cxxfilt(style: &str, lines: String) -> Option<String> {
    let most = MOST_GROWTH * lines.len();
    if lines.is_empty() {
        return None;
    }
    let mut command = Command::new("c++filt");
    let mut child = command
        .args(["-n", "-s", style])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (mut input, output) = (child.stdin.take()?, child.stdout.take()?);
    std::thread::spawn(move || input.write_all(lines.as_bytes()));
    let mut text = String::new();
    let is_whole = output.take(most as u64).read_to_string(&mut text).is_ok_and(|len| len < most);
    _ = child.kill();
    _ = child.wait();
    is_whole.then_some(text)
}
