//! What a profile counts, and how the host tells the plugin of it.

use std::fmt;
use std::str::FromStr;

/// What a tick is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// An instruction that begins.
    #[default]
    Instructions,
    /// An instruction that reads memory, however much of it; or one turn of x86's `rep`.
    Loads,
    /// Likewise, one that writes.
    Stores,
    /// An access of memory that does not find all of its bytes in the CPU's modelled cache.
    DataMisses,
    /// Likewise for an instruction's own bytes, which have another cache.
    CodeMisses,
    /// A read or a write of a device's register, in memory or at a port.
    DeviceAccesses,
}

impl Unit {
    /// Each with its name, which is also the profile's word for it.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Instructions, "instructions"),
        (Self::Loads, "loads"),
        (Self::Stores, "stores"),
        (Self::DataMisses, "data-misses"),
        (Self::CodeMisses, "code-misses"),
        (Self::DeviceAccesses, "device-accesses"),
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The unit of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|unit| unit.1 == name).map(|unit| unit.0)
    }

    /// Whether it depends on a [`Cache`].
    pub fn is_modelled(self) -> bool {
        matches!(self, Self::DataMisses | Self::CodeMisses)
    }
}

/// The shape of a modelled cache. Its sets and the bytes of a line are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    /// How many sets of lines it has.
    pub sets: usize,
    /// The lines in each set.
    pub ways: usize,
    /// The bytes in each line.
    pub line: usize,
}

impl Cache {
    fn bytes(self) -> usize {
        self.sets * self.ways * self.line
    }

    /// As a report's head has it.
    pub fn describe(self) -> String {
        let size = match self.bytes() {
            bytes if bytes.is_multiple_of(1024) => format!("{} KiB", bytes / 1024),
            bytes => format!("{bytes} bytes"),
        };
        format!("{size}, {} way{} and lines of {} bytes", self.ways, if self.ways == 1 { "" } else { "s" }, self.line)
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self { sets: 64, ways: 8, line: 64 }
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{}", self.bytes(), self.ways, self.line)
    }
}

impl FromStr for Cache {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Result<Vec<usize>, _> = text.split(',').map(str::parse).collect();
        let Ok(&[bytes, ways, line]) = numbers.as_deref() else {
            return Err("give three whole numbers, as in 32768,8,64");
        };
        if !line.is_power_of_two() || !(4..=1024).contains(&line) {
            Err("LINE must be a power of two from 4 to 1024")
        } else if !(1..=1024).contains(&ways) {
            Err("WAYS must be from 1 to 1024")
        } else if bytes > 1 << 26 {
            Err("BYTES may be 67108864 at most")
        } else if !bytes.is_multiple_of(ways * line) || !(bytes / (ways * line)).is_power_of_two() {
            Err("BYTES must be WAYS times LINE times a power of two")
        } else {
            Ok(Self { sets: bytes / (ways * line), ways, line })
        }
    }
}
