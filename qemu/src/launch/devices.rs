//! What a QEMU command line says about the machine's devices.

use super::arguments::Arguments;

/// Each of these gives the machine a disk, a network or a folder of the host's.
const HOST_TIMED: [&str; 16] = [
    "drive", "blockdev", "hda", "hdb", "hdc", "hdd", "cdrom", "fda", "fdb", "sd", "netdev", "nic", "net", "virtfs",
    "fsdev", "iscsi",
];

impl Arguments {
    /// Whether it names a device that answers in the host's time. Even with a clock that counts instructions, runs of
    /// such a machine differ.
    pub fn has_host_timed_device(&self) -> bool {
        self.0.iter().filter(|argument| HOST_TIMED.contains(&argument.name())).any(|argument| {
            // Flash is read as memory is.
            let is_flash = argument.properties().get("if").is_some_and(|bus| bus == "pflash");
            !is_flash && argument.value.as_ref().is_none_or(|value| value != "none")
        })
    }

    /// Whether the guest's timers count instructions at a fixed rate, and skip its idle time.
    pub fn has_exact_timers(&self) -> bool {
        let is = |key, values: &[&str]| {
            self.setting("icount", key).is_some_and(|it| values.iter().any(|value| it == *value))
        };
        is("shift", &["0"]) && is("sleep", &["off", "no", "false"])
    }

    /// The board and the kind of CPU, where they are given.
    pub fn board(&self) -> String {
        let main = |name, key| self.named(name).rev().find_map(|argument| argument.properties().main(key));
        let parts = [main("machine", "type"), main("cpu", "model")].into_iter().flatten();
        parts.map(|part| part.to_string_lossy().into_owned()).collect::<Vec<_>>().join(" with ")
    }

    /// The bytes of RAM, unless it is laid out in a way of its own.
    pub(crate) fn plain_ram_bytes(&self) -> Option<u64> {
        const DEFAULT: &str = "128";
        let mut size = None;
        for argument in &self.0 {
            let value = argument.value.as_ref().and_then(|value| value.to_str()).unwrap_or_default();
            match argument.name() {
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
}

#[cfg(test)]
mod tests {
    use super::super::arguments::parsed;

    #[test]
    fn disks_and_networks_are_told_from_flash_and_none() {
        for line in ["-drive file=a,if=virtio", "--hda a", "-m 1G -cdrom a.iso", "-nic user", "-netdev hubport,id=n"] {
            assert!(parsed(line).has_host_timed_device(), "{line}");
        }
        for line in ["", "-nic none", "-net none", "-drive if=pflash,file=code.fd", "-kernel drive", "-initrd hda"] {
            assert!(!parsed(line).has_host_timed_device(), "{line}");
        }
    }

    #[test]
    fn the_size_of_ram_is_read_only_where_it_is_plain() {
        let cases = [("", 128), ("-m 64", 64), ("-m 512m", 512), ("--m size=2G -smp 2", 2048)];
        for (line, mebibytes) in cases {
            assert_eq!(parsed(line).plain_ram_bytes(), Some(mebibytes << 20), "{line}");
        }
        for line in ["-m 1.5G", "-m 1G,slots=2", "-m 1G -m 2G", "-m 0", "-M q35,memory-backend=m", "-numa node"] {
            assert_eq!(parsed(line).plain_ram_bytes(), None, "{line}");
        }
    }
}
