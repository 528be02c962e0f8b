//! QEMU's command line, taken apart as QEMU does it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The flags that take no value, in any release from 7.2 on.
const SWITCHES: &str = "h help version S s snapshot mem-prealloc nographic portrait full-screen win2k-hack \
    no-fd-bootchk no-acpi no-hpet usb enable-kvm xen-attach xen-domid-restrict no-reboot no-shutdown daemonize \
    only-migratable nodefaults semihosting old-param no-user-config enable-sync-profile singlestep preconfig perfmap \
    jitdump async-teardown";
/// The flags whose value is free text, which may look like a flag.
const TEXTS: [&str; 2] = ["append", "name"];

/// A flag with its value, or a disk that is named with no flag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Argument {
    flag: Option<OsString>,
    pub value: Option<OsString>,
}

impl Argument {
    pub fn new(name: &str, value: impl Into<OsString>) -> Self {
        Self { flag: Some(format!("-{name}").into()), value: Some(value.into()) }
    }

    /// The flag with no dashes, in its longest spelling.
    pub fn name(&self) -> &str {
        match self.flag.as_deref().map(name_of) {
            Some(Some("M")) => "machine",
            Some(name) => name.unwrap_or_default(),
            None => "hda",
        }
    }

    pub fn is_text(&self) -> bool {
        TEXTS.contains(&self.name())
    }

    pub fn properties(&self) -> Properties {
        self.value.as_deref().map(Properties::parse).unwrap_or_default()
    }

    pub fn words(self) -> impl Iterator<Item = OsString> {
        self.flag.into_iter().chain(self.value)
    }
}

/// QEMU takes a flag with one dash or two.
fn name_of(word: &OsStr) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?;
    Some(name.strip_prefix('-').unwrap_or(name))
}

/// What follows QEMU's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments(pub(super) Vec<Argument>);

impl Arguments {
    /// Anything parses. What is wrong is for QEMU to say.
    pub fn parse(words: &[OsString]) -> Self {
        let (mut words, mut all) = (words.iter().cloned().peekable(), Vec::new());
        while let Some(word) = words.next() {
            let Some(name) = name_of(&word) else {
                all.push(Argument { flag: None, value: Some(word) });
                continue;
            };
            let is_switch = SWITCHES.split(' ').any(|switch| switch == name);
            // A later QEMU may have switches of its own.
            let value = words.next_if(|next| !is_switch && (TEXTS.contains(&name) || name_of(next).is_none()));
            all.push(Argument { flag: Some(word), value });
        }
        Self(all)
    }

    /// Whether it has the flag of this name, which has no dash in front.
    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    /// Whether QEMU would only print something, as when a Makefile asks for its version.
    pub fn is_query(&self) -> bool {
        self.0.iter().filter(|argument| !argument.is_text()).any(|argument| {
            let properties = argument.properties();
            let asks = properties.0.last().is_some_and(|last| matches!(&last[..], b"help" | b"?"));
            asks || properties.get("dumpdtb").is_some() || matches!(argument.name(), "h" | "help" | "version")
        })
    }

    pub(super) fn named(&self, name: &str) -> impl DoubleEndedIterator<Item = &Argument> {
        self.0.iter().filter(move |argument| argument.name() == name)
    }

    /// A property of a flag that QEMU merges, such as `-machine`: the last value holds.
    pub(super) fn setting(&self, name: &str, key: &str) -> Option<OsString> {
        self.named(name).rev().find_map(|argument| argument.properties().get(key))
    }
}

/// A value such as `virt,accel=tcg`, split at its commas. Two in a row stand for a comma within a property.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Properties(pub Vec<Vec<u8>>);

impl Properties {
    fn parse(value: &OsStr) -> Self {
        let (mut list, mut property) = (Vec::new(), Vec::new());
        let mut bytes = value.as_bytes().iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            match byte {
                b',' if bytes.next_if_eq(&b',').is_none() => list.push(std::mem::take(&mut property)),
                _ => property.push(byte),
            }
        }
        list.push(property);
        Self(list)
    }

    pub fn get(&self, key: &str) -> Option<OsString> {
        self.0.iter().rev().find_map(|property| value_of(property, key)).map(|value| OsString::from_vec(value.into()))
    }

    /// Likewise, for the key that the first property may leave out.
    pub fn main(&self, key: &str) -> Option<OsString> {
        let first = self.0.first().filter(|first| !first.contains(&b'='));
        self.get(key).or(first.cloned().map(OsString::from_vec))
    }

    pub fn remove(&mut self, keys: &[&str]) {
        self.0.retain(|property| keys.iter().all(|key| value_of(property, key).is_none()));
    }

    /// Removes what [`Self::main`] gives.
    pub fn remove_main(&mut self, key: &str) {
        if self.0.first().is_some_and(|first| !first.contains(&b'=')) {
            self.0.remove(0);
        }
        self.remove(&[key]);
    }

    pub fn replace(&mut self, old: &str, new: &str) {
        self.0.iter_mut().filter(|property| *property == old.as_bytes()).for_each(|property| *property = new.into());
    }

    pub fn joined(&self) -> OsString {
        let all: Vec<_> = self.0.iter().map(|it| escaped(Path::new(OsStr::from_bytes(it))).into_vec()).collect();
        OsString::from_vec(all.join(&b','))
    }
}

fn value_of<'a>(property: &'a [u8], key: &str) -> Option<&'a [u8]> {
    property.strip_prefix(key.as_bytes())?.strip_prefix(b"=")
}

/// A path as it is written in a property.
pub(crate) fn escaped(path: &Path) -> OsString {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b',').collect();
    OsString::from_vec(parts.join(&b",,"[..]))
}

#[cfg(test)]
pub(super) fn parsed(line: &str) -> Arguments {
    Arguments::parse(&line.split_whitespace().map(Into::into).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_told_from_a_flag_and_from_a_disk() {
        let arguments = parsed("-nographic a.img --M virt -append -S -future -s -kernel");
        let names: Vec<_> = arguments.0.iter().map(|it| (it.name(), it.value.is_some())).collect();
        let valued = [("nographic", false), ("hda", true), ("machine", true), ("append", true)];
        assert_eq!(names, [&valued[..], &[("future", false), ("s", false), ("kernel", false)]].concat());
    }

    #[test]
    fn a_question_to_qemu_is_told_from_a_boot() {
        for line in ["--version", "-help", "-M virt -cpu help", "-device virtio-net,?", "-M virt,dumpdtb=x"] {
            assert!(parsed(line).is_query(), "{line}");
        }
        assert!(!parsed("-kernel k -append help -name -h").is_query());
    }
}
