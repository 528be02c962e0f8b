//! The gmon.out of FreeBSD, 4.4BSD, earlier BSD and DJGPP: a header, the bins, then arcs to the end.

use super::{Call, Counter, Cursor, Gmon, Hints, Histogram, Layout};
use anyhow::{Result, bail, ensure};

pub const VERSION: u32 = 0x0005_1879;

const FOREIGN: &str = "it is not a gmon.out in any known layout; give a file that `kgmon -p` or a -pg program wrote";

/// The pointer size that the place of the version field shows. The old layout has no such field.
pub(super) fn pointer_bytes(bytes: &[u8]) -> Option<usize> {
    [8, 4].into_iter().find(|pointer| bytes.get(2 * pointer + 4..2 * pointer + 8) == Some(&VERSION.to_le_bytes()))
}

pub(super) fn parse(bytes: &[u8], hints: Hints) -> Result<Gmon> {
    let Some(pointer) = pointer_bytes(bytes) else { return parse_old(bytes, hints) };
    let mut cursor = Cursor(bytes);
    let mut field = |len| cursor.number(len, "the header");
    let (range, size) = (field(pointer)?..field(pointer)?, field(4)?);
    let (_version, rate, counter, _spare) = (field(4)?, field(4)?, field(4)?, field(8)?);
    // The observer writes this layout, with wide counters, for a 32-bit kernel too.
    let is_widened = pointer == 8 && range.end <= 1 << 32 && matches!(counter as i32, -32 | 32 | -64);
    ensure!(
        pointer == hints.pointer_bytes || is_widened,
        "it comes from a {}-bit program, but the executable is {}-bit; give the one that was profiled",
        pointer * 8,
        hints.pointer_bytes * 8
    );
    let Some(bin_bytes) = size.checked_sub(2 * pointer as u64 + 24) else {
        bail!("its header gives a size of {size} bytes, less than the header itself, so it is damaged");
    };
    // The field is spare in 4.4BSD, and some writers leave junk in it. On Windows only `gprof4 -s` fills it in.
    let stated = Counter::stated(counter as i32).filter(|&stated| !hints.is_windows || stated == Counter::I64);
    let counter = stated.or(hints.counter).unwrap_or(Counter::U16);
    let histogram = Histogram::new(range, counter, cursor.take(bin_bytes, "the histogram")?)?;
    finish(Layout::Bsd, rate as f64, histogram, cursor, Hints { pointer_bytes: pointer, ..hints })
}

fn parse_old(bytes: &[u8], hints: Hints) -> Result<Gmon> {
    let pointer = hints.pointer_bytes;
    let counter = hints.counter.unwrap_or(Counter::U16);
    let mut cursor = Cursor(bytes);
    let mut field = |len| cursor.number(len, "the header");
    let (Ok(low), Ok(high), Ok(size)) = (field(pointer), field(pointer), field(4)) else {
        bail!("it is too short to be a gmon.out: it is truncated, or another kind of file");
    };
    // With no magic number, only a plausible header tells this layout from any other file: the text is under
    // 4 GiB, and a bin covers from 1 to 256 bytes of it.
    let bins = size.saturating_sub(2 * pointer as u64 + 4) / counter.bytes() as u64;
    let text = high.saturating_sub(low);
    let is_text = bytes.iter().take(2 * pointer + 4).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    ensure!(!is_text && bins > 0 && text < 1 << 32 && (bins.saturating_sub(2)..=bins * 256).contains(&text), FOREIGN);

    // A 64-bit compiler pads the header to 24 bytes, unless it is packed. The bins then divide the text evenly.
    let divides = |header: u64| text.is_multiple_of(size.saturating_sub(header).max(1));
    let padding = if pointer == 8 && size >= 24 && (divides(24) || !divides(20)) { 4 } else { 0 };
    cursor.take(padding, "the header")?;
    let bin_bytes = size - (2 * pointer as u64 + 4 + padding);
    let histogram = Histogram::new(low..high, counter, cursor.take(bin_bytes, "the histogram")?)?;
    finish(Layout::OldBsd, 0.0, histogram, cursor, hints)
}

fn finish(layout: Layout, rate: f64, histogram: Histogram, mut arcs: Cursor, hints: Hints) -> Result<Gmon> {
    let (pointer, count_mask) = (hints.pointer_bytes, u64::MAX >> (64 - 8 * hints.count_bytes()));
    let mut calls = Vec::with_capacity(arcs.0.len() / (3 * pointer));
    while !arcs.0.is_empty() {
        let mut field = || arcs.number(pointer, "the last arc");
        calls.push(Call { from: field()?, to: field()?, count: field()? & count_mask });
    }
    Ok(Gmon { layout, rate, dimension: "seconds".into(), histograms: vec![histogram], calls })
}
