//! Changes a QEMU command line so that the plugin sees every instruction, and in one order.

use crate::machine::escaped;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The name of the plugin's file, wherever it lies.
pub const PLUGIN_NAME: &str = "guprof-observer.so";

/// The flags whose value is changed, or is free text that may look like a flag.
const TAKE_A_VALUE: [&str; 7] = ["accel", "machine", "M", "cpu", "plugin", "append", "name"];

/// A command line for an observed QEMU.
#[derive(Debug, PartialEq, Eq)]
pub struct Rewritten {
    /// What follows the program's name.
    pub arguments: Vec<OsString>,
    /// The accelerator that was asked for, if that was not the emulator.
    pub turned_off: Option<String>,
}

/// Whether QEMU would only print something, as when a Makefile asks for its version.
pub fn is_query(arguments: &[OsString]) -> bool {
    arguments.iter().enumerate().any(|(index, word)| {
        let is_text = index > 0 && matches!(flag(&arguments[index - 1]), Some("append" | "name"));
        let last = properties(word).pop().unwrap_or_default();
        let asks = matches!(&last[..], b"help" | b"?") || word.to_string_lossy().contains("dumpdtb=");
        !is_text && (asks || matches!(flag(word), Some("h" | "help" | "version")))
    })
}

/// Puts the emulator in place of any other accelerator, on one thread, and adds the plugin.
pub fn rewrite(given: &[OsString], plugin: &Path, is_exact: bool) -> Rewritten {
    let mut arguments = Vec::new();
    let mut accelerators = Vec::new();
    let mut emulator = vec![b"tcg".to_vec(), b"thread=single".to_vec()];
    let mut words = given.iter();
    while let Some(word) = words.next() {
        let name = flag(word).unwrap_or_default();
        let Some(value) = TAKE_A_VALUE.contains(&name).then(|| words.next()).flatten() else {
            match name {
                "enable-kvm" => accelerators.push(b"kvm".to_vec()),
                _ => arguments.push(word.clone()),
            }
            continue;
        };
        let mut list = properties(value);
        match name {
            "accel" => {
                let first = list.remove(0);
                let accelerator = first.strip_prefix(b"accel=").unwrap_or(&first);
                emulator.extend(list.drain(..).filter(|it| accelerator == b"tcg" && !it.starts_with(b"thread=")));
                accelerators.push(accelerator.to_vec());
            }
            "machine" | "M" => {
                let asked = list.iter().filter_map(|it| it.strip_prefix(b"accel=")?.split(|&byte| byte == b':').next());
                accelerators.extend(asked.map(<[u8]>::to_vec));
                let of_kvm = [&b"accel="[..], b"kernel-irqchip", b"kernel_irqchip"];
                list.retain(|it| !of_kvm.iter().any(|start| it.starts_with(start)));
                list.iter_mut().filter(|it| *it == b"gic-version=host").for_each(|it| *it = b"gic-version=max".into());
            }
            "cpu" if list[0] == b"host" => list[0] = b"max".into(),
            "plugin" if list[0].ends_with(PLUGIN_NAME.as_bytes()) => list.clear(),
            _ => {}
        }
        if !list.is_empty() {
            arguments.extend([word.clone(), OsString::from_vec(list.join(&b','))]);
        }
    }
    let mut file = OsString::from("file=");
    file.push(escaped(plugin));
    arguments.extend(["-accel".into(), OsString::from_vec(emulator.join(&b',')), "-plugin".into(), file]);
    if is_exact {
        // QEMU merges these with the user's own, and the later value holds.
        arguments.extend(["-icount", "shift=0,sleep=off", "-rtc", "clock=vm"].map(OsString::from));
        if !given.iter().any(|word| flag(word) == Some("seed")) {
            arguments.extend(["-seed", "1"].map(OsString::from));
        }
    }
    let turned_off = accelerators.first().filter(|name| *name != b"tcg");
    Rewritten { arguments, turned_off: turned_off.map(|name| String::from_utf8_lossy(name).to_uppercase()) }
}

/// QEMU takes a flag with one dash or two.
fn flag(word: &OsStr) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?;
    Some(name.strip_prefix('-').unwrap_or(name))
}

/// Splits a value at its commas. Two in a row stand for a comma within a property, and stay as they are.
fn properties(value: &OsStr) -> Vec<Vec<u8>> {
    let (mut list, mut property) = (Vec::new(), Vec::new());
    let mut bytes = value.as_bytes().iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b',' if bytes.next_if_eq(&b',').is_some() => property.extend(b",,"),
            b',' => list.push(std::mem::take(&mut property)),
            _ => property.push(byte),
        }
    }
    list.push(property);
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn every_way_to_ask_for_kvm_is_turned_off_and_the_rest_is_kept() {
        for (given, kept, turned_off) in [
            ("-m 1G -enable-kvm -cpu host,+x2apic", "-m 1G -cpu max,+x2apic", Some("KVM")),
            ("--accel kvm,kernel-irqchip=on -accel tcg -smp 2", "-smp 2", Some("KVM")),
            ("-M q35,accel=kvm:tcg,kernel_irqchip=split,dtb=a,,b", "-M q35,dtb=a,,b", Some("KVM")),
            ("-machine accel=hvf -machine virt,gic-version=host", "-machine virt,gic-version=max", Some("HVF")),
            ("-machine accel=tcg:kvm -append -enable-kvm", "-append -enable-kvm", None),
            ("-plugin /cache/guprof-observer.so -plugin other.so -cpu", "-plugin other.so -cpu", None),
        ] {
            let arguments = words(&format!("{kept} -accel tcg,thread=single -plugin file=/a,,b.so"));
            let expected = Rewritten { arguments, turned_off: turned_off.map(Into::into) };
            assert_eq!(rewrite(&words(given), Path::new("/a,b.so"), false), expected);
        }
    }

    #[test]
    fn the_emulator_keeps_its_settings_but_not_its_threads() {
        let rewritten = rewrite(&words("-accel tcg,thread=multi,tb-size=64"), Path::new("p"), false);
        assert_eq!(rewritten.arguments, words("-accel tcg,thread=single,tb-size=64 -plugin file=p"));
    }

    #[test]
    fn a_question_to_qemu_is_told_from_a_boot() {
        for line in ["--version", "-help", "-M virt -cpu help", "-device virtio-net,?", "-M virt,dumpdtb=x"] {
            assert!(is_query(&words(line)), "{line}");
        }
        assert!(!is_query(&words("-kernel k -append help -name -h")));
    }
}
