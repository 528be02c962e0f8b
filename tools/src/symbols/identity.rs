//! Whether a file is the build that a kernel runs, and how far that kernel was moved.

use super::{Executable, binary};
use anyhow::{Result, bail};
use guprof::dump::{ANCHOR_SYMBOL, BuildId};
use object::{Object, ObjectSegment};

/// How a running kernel lines up with its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// A run-time address less its link-time address, wrapping.
    pub slide: u64,
    /// False if the file lacks what the build id is made from, as a listing does.
    pub is_verified: bool,
}

impl Executable {
    /// Lines this file up with a kernel of that build whose anchor is at that address. Another build is refused.
    pub fn place(&self, build: BuildId, anchor: u64) -> Result<Placement> {
        let name = &self.name;
        // The observer has no anchor, and gives the file's own addresses.
        let slide = if anchor == 0 { Some(0) } else { self.anchor.map(|linked| anchor.wrapping_sub(linked)) };
        let own = match build {
            BuildId::Gnu { .. } if self.image.is_empty() => None,
            BuildId::Gnu { .. } => Some(self.build_id().map_or("unknown".into(), |id| BuildId::gnu(id).to_string())),
            BuildId::Text { len: 0, .. } => self.code_id().map(|id| id.to_string()),
            BuildId::Text { start, len, .. } => self.text_id(start, len, slide.unwrap_or(0)),
        };
        match (own, slide) {
            (Some(own), _) if own != build.to_string() => bail!(
                "the profile comes from build {build}, but the build id of {name} is {own}; \
                 give the very file that was booted, or record again"
            ),
            (_, None) => bail!("{name} has no symbol {ANCHOR_SYMBOL}; give the kernel that was profiled, unstripped"),
            (own, Some(slide)) => Ok(Placement { slide, is_verified: own.is_some() }),
        }
    }

    /// The id that an observed profile has for this file.
    pub(super) fn own_build(&self) -> Option<BuildId> {
        self.build_id().map(BuildId::gnu).or_else(|| self.code_id())
    }

    /// The sum of every executable section and its address, for which the length is zero. `None` without code.
    fn code_id(&self) -> Option<BuildId> {
        let mut sum = None;
        for (_, address, bytes) in binary::parse(&self.image).ok()?.code().filter(|code| !code.2.is_empty()) {
            let sum = sum.get_or_insert_with(crc32fast::Hasher::new);
            sum.update(&address.to_le_bytes());
            sum.update(bytes);
        }
        Some(BuildId::Text { start: 0, len: 0, crc: sum?.finalize() })
    }

    /// The id of the text that a kernel summed, or `None` for a file that holds no code.
    fn text_id(&self, start: u64, len: u32, slide: u64) -> Option<String> {
        let file = binary::parse(&self.image).ok()?.file;
        let first = self.symbols.first()?.address;
        file.segments().find_map(|segment| segment.data_range(first, 1).ok()?)?;

        // Whatever part of the range the file lacks is left out, so a shorter build gets an id of its own.
        let from = start.wrapping_sub(slide);
        let mut sum = crc32fast::Hasher::new();
        let mut next = from;
        let end = from.saturating_add(len.into());
        for segment in file.segments() {
            let data = segment.data().unwrap_or_default();
            let low = segment.address().max(next);
            let high = segment.address().saturating_add(data.len() as u64).min(end);
            if low < high {
                // Between two segments, memory holds zeros.
                (next..low).step_by(4096).for_each(|at| sum.update(&[0; 4096][..(low - at).min(4096) as usize]));
                sum.update(&data[(low - segment.address()) as usize..(high - segment.address()) as usize]);
                next = high;
            }
        }
        Some(BuildId::Text { start, len, crc: sum.finalize() }.to_string())
    }
}
