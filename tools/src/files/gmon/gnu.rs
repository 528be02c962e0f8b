//! GNU's gmon.out: a header, then tagged records.

use super::{Call, Counter, Cursor, Gmon, Hints, Histogram, Layout};
use anyhow::{Result, bail, ensure};

pub const MAGIC: &[u8] = b"gmon";
pub const VERSION: u32 = 1;
pub const HISTOGRAM: u8 = 0;
pub const ARC: u8 = 1;
const BASIC_BLOCKS: u8 = 2;

pub(super) fn parse(bytes: &[u8], hints: Hints) -> Result<Gmon> {
    let pointer = hints.pointer_bytes;
    parse_with(bytes, pointer).map_err(|error| match parse_with(bytes, 12 - pointer) {
        Ok(_) => anyhow::anyhow!(
            "it comes from a {}-bit program, but the executable is {}-bit; give the one that was profiled",
            (12 - pointer) * 8,
            pointer * 8
        ),
        Err(_) => error,
    })
}

fn parse_with(bytes: &[u8], pointer: usize) -> Result<Gmon> {
    let mut cursor = Cursor(&bytes[MAGIC.len()..]);
    let version = cursor.number(4, "the header")?;
    ensure!(
        version == u64::from(VERSION),
        "it is version {version} of GNU's layout; only little-endian version 1 is known"
    );
    cursor.take(12, "the header")?;

    let (histograms, calls) = (Vec::new(), Vec::new());
    let mut gmon = Gmon { layout: Layout::Gnu, rate: 0.0, dimension: "seconds".into(), histograms, calls };
    while let Some(&tag) = cursor.0.split_off_first() {
        match tag {
            HISTOGRAM => read_histogram(&mut cursor, pointer, &mut gmon)?,
            ARC => {
                let mut field = |len| cursor.number(len, "the last arc");
                gmon.calls.push(Call { from: field(pointer)?, to: field(pointer)?, count: field(4)? });
            }
            BASIC_BLOCKS => {
                let pairs = cursor.number(4, "a record of basic blocks")?;
                cursor.take(pairs * 2 * pointer as u64, "a record of basic blocks")?;
            }
            _ => bail!(
                "it has an unknown record, tag {tag}, at byte {}, so it is damaged",
                bytes.len() - cursor.0.len() - 1
            ),
        }
    }
    Ok(gmon)
}

fn read_histogram(cursor: &mut Cursor, pointer: usize, gmon: &mut Gmon) -> Result<()> {
    let mut field = |len| cursor.number(len, "a histogram");
    let (range, bins, rate) = (field(pointer)?..field(pointer)?, field(4)?, field(4)? as f64);
    let name = cursor.take(16, "a histogram")?[..15].split(|&byte| byte == 0).next().unwrap_or_default();
    let dimension = if name.is_empty() { "seconds".into() } else { String::from_utf8_lossy(name) };
    if gmon.histograms.is_empty() {
        (gmon.rate, gmon.dimension) = (rate, dimension.into());
    } else {
        ensure!(
            gmon.rate == rate && gmon.dimension == dimension,
            "its histograms differ in rate or unit, so it is damaged"
        );
    }
    gmon.histograms.push(Histogram::new(range, Counter::U16, cursor.take(bins * 2, "a histogram")?)?);
    Ok(())
}
