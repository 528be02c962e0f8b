//! Writes `gmon.out` in FreeBSD's 64-bit layout: a header, the histogram, then the arcs.

use guprof::dump::{BUCKET_BYTES, NodeKind, Source};
use guprof::profile::Profile;
use std::collections::BTreeMap;

const HEADER_BYTES: usize = 40;
const VERSION: i32 = 0x0005_1879;

/// The file for a checked profile, with `slide` taken off every address.
pub fn encode(profile: &Profile, slide: u64) -> Vec<u8> {
    let header = &profile.header;
    // The rate's field is signed and 32 bits wide, so a faster clock is divided down, and the buckets with it.
    let scale = header.ticks_per_second.div_ceil(i32::MAX as u64).max(1);
    let rate = (header.ticks_per_second / scale) as i32;
    let mut buckets = profile.histogram();
    buckets.values_mut().for_each(|ticks| *ticks = (*ticks + scale as i64 / 2).div_euclid(scale as i64));

    let counter_type = counter_type(header.source, &buckets);
    let width = counter_type.unsigned_abs() as usize / 8;
    let offset = |pc: u64| HEADER_BYTES + ((pc - header.text_start) / BUCKET_BYTES) as usize * width;
    let size = offset(header.text_end);

    let mut file = Vec::new();
    file.extend([header.text_start, header.text_end].into_iter().flat_map(|pc| pc.wrapping_sub(slide).to_le_bytes()));
    file.extend([size as i32, VERSION, rate, counter_type].into_iter().flat_map(i32::to_le_bytes));
    file.resize(size, 0);
    for (pc, ticks) in buckets {
        file[offset(pc)..][..width].copy_from_slice(&ticks.to_le_bytes()[..width]);
    }
    for ((caller, callee), calls) in arcs(profile) {
        let caller = caller.map_or(0, |pc| pc.wrapping_sub(slide));
        file.extend([caller, callee.wrapping_sub(slide), calls].into_iter().flat_map(u64::to_le_bytes));
    }
    file
}

/// The bits in a counter, negated if it is signed.
fn counter_type(source: Source, buckets: &BTreeMap<u64, i64>) -> i32 {
    fn fit<T: TryFrom<i64>>(buckets: &BTreeMap<u64, i64>) -> bool {
        buckets.values().all(|&ticks| T::try_from(ticks).is_ok())
    }
    if source == Source::Samples && fit::<u16>(buckets) {
        16
    } else if fit::<i32>(buckets) {
        -32
    } else if fit::<u32>(buckets) {
        32
    } else {
        -64
    }
}

/// Calls by an address in the caller, where that is known, and one in the callee.
fn arcs(profile: &Profile) -> BTreeMap<(Option<u64>, u64), u64> {
    let mut arcs = BTreeMap::new();
    for cpu in &profile.cpus {
        let placed = cpu.nodes.iter().filter_map(|node| {
            let parent = node.parent.map(|parent| &cpu.nodes[parent as usize]);
            let parent_pc = parent.filter(|parent| !parent.kind.is_root()).map(|parent| parent.pc);
            // The return address of a call that never returns may lie in the next function.
            let caller = node.site.checked_sub(1).or(parent_pc);
            let is_call = matches!(node.kind, NodeKind::Call | NodeKind::TailCall | NodeKind::Arc);
            is_call.then_some((caller, node.pc, node.calls))
        });
        let unplaced = cpu.unplaced.iter().map(|unplaced| (None, unplaced.function, unplaced.calls));
        for (caller, callee, calls) in placed.chain(unplaced).filter(|&(.., calls)| calls > 0) {
            *arcs.entry((caller, callee)).or_default() += calls;
        }
    }
    arcs
}
