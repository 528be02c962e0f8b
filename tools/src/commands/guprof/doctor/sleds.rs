//! The sleds that a kernel's tables list, and whether the code at each is what the profiler expects to patch.

use crate::sources::image::Image;
use anyhow::Result;
use guprof::sleds::{CALL, Row};
use object::{Object, ObjectSegment};

pub struct Sled {
    pub address: u64,
    pub is_entry: bool,
    pub is_sound: bool,
}

pub fn list(image: &Image) -> Result<Vec<Sled>> {
    let elf = image.elf();
    let sled = |Row { at, shape, event, .. }| {
        let expected = shape.idle_code();
        let code = elf.segments().find_map(|segment| segment.data_range(at, expected.len() as u64).ok()?);
        Sled { address: at, is_entry: event == CALL, is_sound: code == Some(expected) }
    };
    Ok(image.sleds()?.into_iter().filter(|row| row.compiled).map(sled).collect())
}
