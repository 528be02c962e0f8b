//! What a QEMU command line says about the machine's devices.

use std::ffi::OsString;

/// Each of these gives the machine a disk, a network or a folder of the host's.
const HOST_TIMED: [&str; 16] = [
    "drive", "blockdev", "hda", "hdb", "hdc", "hdd", "cdrom", "fda", "fdb", "sd", "netdev", "nic", "net", "virtfs",
    "fsdev", "iscsi",
];

/// The flag's name if `word` is a flag, which QEMU takes with one dash or two.
fn flag(word: &OsString) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?;
    Some(name.strip_prefix('-').unwrap_or(name))
}

/// Each flag with the word after it.
pub(crate) fn flags(arguments: &[OsString]) -> impl Iterator<Item = (&str, &str)> {
    let value = |at: usize| arguments.get(at + 1).and_then(|word| word.to_str()).unwrap_or_default();
    arguments.iter().enumerate().filter_map(move |(at, word)| Some((flag(word)?, value(at))))
}

/// Whether QEMU's `arguments` name a device that answers in the host's time. Even with a clock that counts
/// instructions, runs of such a machine differ.
pub fn has_host_timed_device(arguments: &[OsString]) -> bool {
    // Flash is read as memory is.
    let is_inert = |value: &str| value == "none" || value.split(',').any(|option| option == "if=pflash");
    flags(arguments).any(|(flag, value)| HOST_TIMED.contains(&flag) && !is_inert(value))
}

/// The bytes of RAM, unless the arguments lay it out in a way of their own.
pub(crate) fn plain_ram_bytes(arguments: &[OsString]) -> Option<u64> {
    const DEFAULT: &str = "128";
    let mut size = None;
    for (flag, value) in flags(arguments) {
        match flag {
            "m" if size.is_none() => size = Some(value),
            "m" | "numa" | "mem-path" | "mem-prealloc" | "readconfig" => return None,
            _ if value.contains("memory") => return None,
            _ => {}
        }
    }
    let size = size.unwrap_or(DEFAULT).trim_start_matches("size=").to_ascii_uppercase();
    let (number, shift) = size.strip_suffix('G').map_or((size.trim_end_matches('M'), 20), |number| (number, 30));
    Some(u64::from(number.parse::<u32>().ok().filter(|&number| number > 0)?) << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn disks_and_networks_are_told_from_flash_and_none() {
        for line in ["-drive file=a,if=virtio", "--hda a", "-m 1G -cdrom a.iso", "-nic user", "-netdev hubport,id=n"] {
            assert!(has_host_timed_device(&words(line)), "{line}");
        }
        for line in ["", "-nic none", "-net none", "-drive if=pflash,file=code.fd", "-kernel drive", "-initrd hda"] {
            assert!(!has_host_timed_device(&words(line)), "{line}");
        }
    }

    #[test]
    fn the_size_of_ram_is_read_only_where_it_is_plain() {
        let cases = [("", 128), ("-m 64", 64), ("-m 512m", 512), ("--m size=2G -smp 2", 2048)];
        for (line, mebibytes) in cases {
            assert_eq!(plain_ram_bytes(&words(line)), Some(mebibytes << 20), "{line}");
        }
        for line in ["-m 1.5G", "-m 1G,slots=2", "-m 1G -m 2G", "-m 0", "-M q35,memory-backend=m", "-numa node"] {
            assert_eq!(plain_ram_bytes(&words(line)), None, "{line}");
        }
    }
}
