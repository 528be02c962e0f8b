//! Changes a QEMU command line so that the plugin sees every instruction, and in one order.

use super::arguments::{Argument, Arguments, Properties, escaped};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The name of the plugin's file, wherever it lies.
pub const PLUGIN_NAME: &str = "guprof-observer.so";

/// What a guest takes for the date when runs are to repeat.
const FIXED_DATE: &str = "2026-01-01T00:00:00";

impl Arguments {
    /// The accelerator that it asks for first, if that is not the emulator.
    pub fn other_accelerator(&self) -> Option<String> {
        let asked = self.0.iter().find_map(|argument| match argument.name() {
            "enable-kvm" => Some("kvm".into()),
            "accel" => argument.properties().main("accel"),
            "machine" => argument.properties().get("accel"),
            _ => None,
        })?;
        Some(asked.to_string_lossy().split(':').next()?.to_uppercase()).filter(|name| name != "TCG")
    }

    /// What to add so that the guest reads the same times in every run. QEMU merges these with the user's own, and
    /// the later value holds.
    pub fn exact_clock(&self) -> Vec<OsString> {
        let has_date = self.setting("rtc", "base").is_some_and(|base| base != "utc" && base != "localtime");
        let rtc = if has_date { "clock=vm".into() } else { format!("clock=vm,base={FIXED_DATE}") };
        ["-icount", "shift=0,sleep=off,align=off", "-rtc", &rtc].map(Into::into).into()
    }

    /// Puts the emulator in place of any other accelerator, on one thread, and adds the plugin.
    pub(super) fn rewritten(&self, plugin: &Path, is_exact: bool) -> Vec<OsString> {
        let mut words = Vec::new();
        let mut emulator = Properties(vec![b"tcg".into(), b"thread=single".into()]);
        for mut argument in self.0.iter().filter(|argument| argument.name() != "enable-kvm").cloned() {
            let given = argument.properties();
            let mut list = given.clone();
            match argument.name() {
                "accel" if list.main("accel").is_some_and(|name| name == "tcg") => {
                    list.remove_main("accel");
                    list.remove(&["thread"]);
                    emulator.0.append(&mut list.0);
                }
                "accel" => list.0.clear(),
                "machine" => {
                    list.remove(&["accel", "kernel-irqchip", "kernel_irqchip"]);
                    list.replace("gic-version=host", "gic-version=max");
                }
                "cpu" => list.replace("host", "max"),
                "plugin" if list.main("file").is_some_and(|it| it.as_bytes().ends_with(PLUGIN_NAME.as_bytes())) => {
                    list.0.clear();
                }
                _ => {}
            }
            if list != given {
                if list.0.is_empty() {
                    continue;
                }
                argument.value = Some(list.joined());
            }
            words.extend(argument.words());
        }
        let mut file = OsString::from("file=");
        file.push(escaped(plugin));
        words.extend(Argument::new("accel", emulator.joined()).words().chain(Argument::new("plugin", file).words()));
        if is_exact {
            words.extend(self.exact_clock());
            if !self.has("seed") {
                words.extend(Argument::new("seed", "1").words());
            }
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::super::arguments::parsed;
    use super::*;

    fn rewritten(arguments: &Arguments, is_exact: bool) -> String {
        arguments.rewritten(Path::new("/a,b.so"), is_exact).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn every_way_to_ask_for_kvm_is_turned_off_and_the_rest_is_kept() {
        for (given, kept, turned_off) in [
            ("-m 1G -enable-kvm -cpu host,+x2apic", "-m 1G -cpu max,+x2apic", Some("KVM")),
            ("--accel kvm,kernel-irqchip=on -accel tcg -smp 2", "-smp 2", Some("KVM")),
            ("-M q35,accel=kvm:tcg,kernel_irqchip=split,dtb=a,,b", "-M q35,dtb=a,,b", Some("KVM")),
            ("-machine accel=hvf -machine virt,gic-version=host", "-machine virt,gic-version=max", Some("HVF")),
            ("-machine accel=tcg:kvm -append -enable-kvm", "-append -enable-kvm", None),
            ("-accel thread=multi,accel=tcg -s", "-s", None),
            ("-plugin /cache/guprof-observer.so -plugin other.so -cpu", "-plugin other.so -cpu", None),
        ] {
            let expected = format!("{kept} -accel tcg,thread=single -plugin file=/a,,b.so");
            assert_eq!(rewritten(&parsed(given), false), expected);
            assert_eq!(parsed(given).other_accelerator().as_deref(), turned_off);
        }
    }

    #[test]
    fn the_emulator_keeps_its_settings_but_not_its_threads() {
        let line = rewritten(&parsed("-accel tcg,thread=multi,tb-size=64"), false);
        assert_eq!(line, "-accel tcg,thread=single,tb-size=64 -plugin file=/a,,b.so");
    }

    #[test]
    fn the_date_is_fixed_unless_the_user_gave_one() {
        for (given, is_fixed) in [("", true), ("-rtc base=localtime", true), ("-rtc base=1999-12-31", false)] {
            assert_eq!(rewritten(&parsed(given), true).contains(FIXED_DATE), is_fixed, "{given}");
        }
    }
}
