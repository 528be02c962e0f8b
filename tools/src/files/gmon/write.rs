//! Writes a gmon.out with no loss, in FreeBSD's layout or GNU's.

use super::{Gmon, Hints, Histogram, Layout, bsd, gnu};
use anyhow::{Context, Result, ensure};
use std::io::Write;

/// Writes a file for a program of which these things are known. Its repeats must have been merged.
///
/// Bins are as narrow as their values allow, but have 32 bits at least if a counter is hinted.
pub fn write(out: &mut dyn Write, gmon: &Gmon, hints: Hints) -> Result<()> {
    let mut file = File { out, pointer: hints.pointer_bytes };
    match &gmon.histograms[..] {
        [histogram] if gmon.layout != Layout::Gnu => file.bsd(gmon, histogram, hints),
        _ => file.gnu(gmon),
    }
}

struct File<'a> {
    out: &'a mut dyn Write,
    pointer: usize,
}

impl File<'_> {
    /// Writes numbers, each with its size in bytes.
    fn put(&mut self, fields: &[(u64, usize)]) -> Result<()> {
        Ok(fields.iter().try_for_each(|&(value, len)| self.out.write_all(&value.to_le_bytes()[..len]))?)
    }

    fn bsd(&mut self, gmon: &Gmon, histogram: &Histogram, hints: Hints) -> Result<()> {
        let pointer = self.pointer;
        // The bits in a counter, negated if it is signed.
        let types = [(16i64, 0..1 << 16), (-32, -1 << 31..1 << 31), (32, 0..1 << 32)];
        let mut types = types.into_iter().skip(hints.counter.is_some().into());
        let fitting = types.find(|(_, values)| histogram.bins.iter().all(|bin| values.contains(&bin.1)));
        let counter_type = fitting.map_or(-64, |(bits, _)| bits);
        let bin_bytes = counter_type.unsigned_abs() as usize / 8;
        let size = u32::try_from(2 * pointer + 24 + histogram.bin_count as usize * bin_bytes);
        let size = size.context("the histogram is too large for the BSD layout")?;
        // A rate that is no whole number came from the user or the kind of executable, and will again.
        let rate = if gmon.rate.fract() == 0.0 { gmon.rate as u64 } else { 0 };
        self.put(&[(histogram.range.start, pointer), (histogram.range.end, pointer), (size.into(), 4)])?;
        self.put(&[(bsd::VERSION.into(), 4), (rate, 4), (counter_type as u64, 4), (0, 8)])?;
        dense(histogram).into_iter().try_for_each(|ticks| self.put(&[(ticks as u64, bin_bytes)]))?;
        self.arcs(gmon, None, hints.count_bytes())
    }

    fn gnu(&mut self, gmon: &Gmon) -> Result<()> {
        let pointer = self.pointer;
        self.out.write_all(gnu::MAGIC)?;
        self.put(&[(gnu::VERSION.into(), 4), (0, 4), (0, 8)])?;
        let mut dimension = [0; 16];
        dimension[..15].iter_mut().zip(gmon.dimension.bytes()).for_each(|(place, byte)| *place = byte);
        dimension[15] = dimension[0];
        for histogram in &gmon.histograms {
            let mut left = dense(histogram);
            ensure!(
                left.iter().all(|&ticks| u32::try_from(ticks).is_ok()),
                "a bin does not fit GNU's layout; give the profiles to gprof4 together instead of saving their sum"
            );
            // Readers add up the records of one range, so a large bin takes several.
            loop {
                self.put(&[
                    (gnu::HISTOGRAM.into(), 1),
                    (histogram.range.start, pointer),
                    (histogram.range.end, pointer),
                ])?;
                self.put(&[(histogram.bin_count.into(), 4), (gmon.rate as u64, 4)])?;
                self.out.write_all(&dimension)?;
                for ticks in &mut left {
                    let part = (*ticks).min(u16::MAX.into());
                    *ticks -= part;
                    self.put(&[(part as u64, 2)])?;
                }
                if left.iter().all(|&ticks| ticks == 0) {
                    break;
                }
            }
        }
        self.arcs(gmon, Some(gnu::ARC), 4)
    }

    /// Readers add up repeated arcs, so a large count takes several.
    fn arcs(&mut self, gmon: &Gmon, tag: Option<u8>, count_bytes: usize) -> Result<()> {
        const MOST_REPEATS: u64 = 1 << 20;
        let field_bytes = if tag.is_some() { count_bytes } else { self.pointer };
        let most = u64::MAX >> (64 - 8 * count_bytes);
        let repeats: u64 = gmon.calls.iter().map(|call| call.count / most).sum();
        ensure!(repeats <= MOST_REPEATS, "the counts are too large for this layout; use --format json");
        for call in &gmon.calls {
            for part in 0..call.count.div_ceil(most) {
                self.out.write_all(tag.as_slice())?;
                let count = (call.count - part * most).min(most);
                self.put(&[(call.from, self.pointer), (call.to, self.pointer), (count, field_bytes)])?;
            }
        }
        Ok(())
    }
}

fn dense(histogram: &Histogram) -> Vec<i64> {
    let mut bins = vec![0; histogram.bin_count as usize];
    histogram.bins.iter().for_each(|&(index, ticks)| bins[index as usize] += ticks);
    bins
}
