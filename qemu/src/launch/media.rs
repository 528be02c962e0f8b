//! The files from which a machine may get its code.

use super::arguments::Arguments;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// How a file reaches the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Medium {
    /// By `-kernel`.
    Kernel,
    /// By `-device loader` or `-bios`.
    Memory,
    /// As a disk, flash or a module, which other code must read.
    Store,
}

const DISKS: [&str; 10] = ["hda", "hdb", "hdc", "hdd", "cdrom", "fda", "fdb", "sd", "pflash", "mtdblock"];

impl Arguments {
    /// Each file as it is named, the likeliest to be the kernel first.
    pub(super) fn media(&self) -> Vec<(Medium, PathBuf)> {
        let last =
            |name, key| self.named(name).next_back().and_then(|it| it.value.clone()).or(self.setting("machine", key));
        let mut media: Vec<(Medium, OsString)> = Vec::new();
        media.extend(last("kernel", "kernel").map(|file| (Medium::Kernel, file)));
        for argument in &self.0 {
            let properties = argument.properties();
            let named = || ["file", "filename", "file.filename"].into_iter().find_map(|key| properties.get(key));
            let is_driver = |name| properties.main("driver").is_some_and(|driver| driver == name);
            media.extend(match argument.name() {
                "device" if is_driver("loader") => named().map(|file| (Medium::Memory, file)),
                "device" if is_driver("guest-loader") => properties.get("kernel").map(|file| (Medium::Store, file)),
                "drive" | "blockdev" | "fw_cfg" => named().map(|file| (Medium::Store, file)),
                name if DISKS.contains(&name) => argument.value.clone().map(|file| (Medium::Store, file)),
                _ => None,
            });
        }
        let firmware = last("bios", "firmware").filter(|file| file != "none" && file != "default");
        media.extend(firmware.map(|file| (Medium::Memory, file)));
        // Multiboot takes a list of modules, each with its arguments.
        let initrd = last("initrd", "initrd").unwrap_or_default();
        let modules =
            initrd.as_bytes().split(|&byte| byte == b',').filter_map(|it| it.split(|&byte| byte == b' ').next());
        media.extend(modules.filter(|it| !it.is_empty()).map(|file| (Medium::Store, OsStr::from_bytes(file).into())));
        media.sort_by_key(|&(medium, _)| medium);
        media.into_iter().map(|(medium, file)| (medium, file.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::arguments::parsed;
    use super::Medium::*;

    #[test]
    fn every_way_to_name_a_file_is_found() {
        let line = "-bios b -drive if=none,file=d,,1 -device loader,file=l -device loader,addr=0,data=1 -kernel old \
                    -kernel k -initrd m,n -S bare -blockdev driver=file,filename=f -append -kernel";
        let stores = ["d,1", "bare", "f", "m", "n"].map(|file| (Store, file));
        let expected = [&[(Kernel, "k"), (Memory, "l"), (Memory, "b")][..], &stores].concat();
        assert_eq!(parsed(line).media(), expected.iter().map(|&(it, file)| (it, file.into())).collect::<Vec<_>>());
        assert_eq!(parsed("-bios none -M virt,kernel=k").media(), [(Kernel, "k".into())]);
    }
}
