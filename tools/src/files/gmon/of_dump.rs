//! The `gmon.out` of a dump, in FreeBSD's 64-bit layout.

use super::{Call, Counter, Gmon, Hints, Histogram, Layout, write};
use guprof::dump::{Address, BUCKET_BYTES, NodeKind, Origin, Source};
use guprof::profile::Profile;
use guprof_qemu::observer::OUTSIDE_PC;
use std::collections::BTreeMap;

/// The file for a checked profile, with `slide` taken off every address.
pub fn encode(profile: &Profile, slide: u64) -> Vec<u8> {
    let header = &profile.header;
    // The rate's field is signed and 32 bits wide, so a faster clock is divided down, and the buckets with it.
    let scale = header.ticks_per_second.div_ceil(i32::MAX as u64).max(1);
    let bin = |pc: u64| ((pc - header.text_start) / BUCKET_BYTES) as u32;
    let scaled = |(pc, ticks): (u64, i64)| (bin(pc), (ticks + scale as i64 / 2).div_euclid(scale as i64));
    let histogram = Histogram {
        range: header.text_start.wrapping_sub(slide)..header.text_end.wrapping_sub(slide),
        bin_count: bin(header.text_end),
        bins: profile.histogram().into_iter().map(scaled).collect(),
    };
    let calls = arcs(profile).into_iter().map(|((caller, callee), count)| Call {
        from: caller.map_or(0, |pc| pc.wrapping_sub(slide)),
        to: callee.wrapping_sub(slide),
        count,
    });
    let gmon = Gmon {
        layout: Layout::Bsd,
        rate: (header.ticks_per_second / scale) as f64,
        dimension: "seconds".into(),
        histograms: vec![histogram],
        calls: calls.collect(),
    };
    let counter = (header.source != Source::Samples).then_some(Counter::I32);
    let mut file = Vec::new();
    write(&mut file, &gmon, Hints { counter, ..Hints::new(8) })
        .expect("1 GiB of text and 64-bit counts fit the layout");
    file
}

/// Calls by an address in the caller, where that is known, and one in the callee.
fn arcs(profile: &Profile) -> BTreeMap<(Option<u64>, u64), u64> {
    // The file has no way to name other code than the main file's.
    let is_main = |pc: u64| {
        profile.header.origin == Origin::Kernel || pc != OUTSIDE_PC && Address::of(pc).is_some_and(|it| it.image == 0)
    };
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
        for (caller, callee, calls) in placed.chain(unplaced).filter(|&(_, to, calls)| calls > 0 && is_main(to)) {
            *arcs.entry((caller.filter(|&pc| is_main(pc)), callee)).or_default() += calls;
        }
    }
    arcs
}
