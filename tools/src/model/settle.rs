//! Makes every time possible, once, so that all reports agree.
//!
//! A real CPU overlaps the hooks with the code around them, so taking their cost out can leave a path with less than
//! nothing. Such a path gets zero. The difference comes from the rest of its caller's time, which leaves the inclusive
//! times above as they were measured, and from the overhead only where no caller has enough.

use super::RowId;
use super::resolve::Part;
use guprof::profile::Cpu;
use std::collections::{BTreeMap, HashMap};

/// Splits `total` in proportion to the weights above zero, and loses none of it to rounding.
///
/// If `total` is no more than the weights' sum, no part is more than its weight. With no weights, the first has all.
pub(super) fn apportion(total: i64, weights: &[i64]) -> Vec<i64> {
    let sum: i128 = weights.iter().map(|&weight| i128::from(weight.max(0))).sum();
    let (mut so_far, mut given) = (0, 0);
    let part = |&weight: &i64| {
        so_far += i128::from(weight.max(0));
        let due = if sum == 0 { total } else { ((i128::from(total) * so_far + sum / 2) / sum) as i64 };
        due - std::mem::replace(&mut given, due)
    };
    weights.iter().map(part).collect()
}

/// The dump's nodes of one path of rows. Call sites differ between them, but no report of paths tells them apart.
#[derive(Default)]
struct Path {
    parent: Option<usize>,
    /// Indices into the times.
    members: Vec<usize>,
    children: Vec<usize>,
    own: i64,
    inclusive: i64,
}

/// Settles a measured tree.
pub(super) fn tree(part: &mut Part, cpu: &Cpu) {
    if part.overhead >= 0 && part.node_ticks.iter().chain(&part.unplaced_ticks).all(|&ticks| ticks >= 0) {
        return;
    }
    let mut times = [&part.node_ticks[..], &part.unplaced_ticks].concat();
    let rows = [&part.nodes[..], &part.unplaced].concat();
    let mut paths = paths(cpu, &rows, &times);
    let roots: Vec<usize> = (0..paths.len()).filter(|&path| paths[path].parent.is_none()).collect();
    let claims: Vec<i64> = roots.iter().map(|&root| paths[root].inclusive.max(0)).collect();
    let whole = (times.iter().sum::<i64>() + part.overhead).max(0);
    let placed = claims.iter().sum::<i64>().min(whole);
    roots.iter().zip(apportion(placed, &claims)).for_each(|(&root, ticks)| paths[root].inclusive = ticks);
    part.moved = (whole - placed - part.overhead).max(0);
    part.overhead = whole - placed;

    // Parents come first, so each path knows what it has to share out.
    for index in 0..paths.len() {
        let Path { members, children, own: measured, inclusive, .. } = std::mem::take(&mut paths[index]);
        let claims: Vec<i64> =
            [measured].into_iter().chain(children.iter().map(|&child| paths[child].inclusive)).collect();
        let shares = apportion(inclusive, &claims);
        children.iter().zip(&shares[1..]).for_each(|(&child, &ticks)| paths[child].inclusive = ticks);
        let claims: Vec<i64> = members.iter().map(|&member| times[member]).collect();
        members.iter().zip(apportion(shares[0], &claims)).for_each(|(&member, ticks)| times[member] = ticks);
        if shares[0] != measured {
            part.moved += (shares[0] - measured).max(0);
            part.changed.push(rows[members[0]]);
        }
    }
    part.unplaced_ticks = times.split_off(cpu.nodes.len());
    part.node_ticks = times;
}

/// Gathers the nodes, and after them what lost its path, parents first.
fn paths(cpu: &Cpu, rows: &[RowId], times: &[i64]) -> Vec<Path> {
    let (mut paths, mut numbers, mut path_of) = (Vec::<Path>::new(), HashMap::new(), Vec::<usize>::new());
    for (member, (&row, &ticks)) in rows.iter().zip(times).enumerate() {
        let node = cpu.nodes.get(member);
        let parent = node.and_then(|node| node.parent).map(|parent| path_of[parent as usize]);
        let path = *numbers.entry((parent, row, node.and_then(|node| node.thread()))).or_insert_with(|| {
            let path = paths.len();
            paths.push(Path { parent, ..Path::default() });
            parent.into_iter().for_each(|parent| paths[parent].children.push(path));
            path
        });
        paths[path].members.push(member);
        paths[path].own += ticks;
        path_of.push(path);
    }
    for path in (0..paths.len()).rev() {
        paths[path].inclusive += paths[path].own;
        if let Some(parent) = paths[path].parent {
            paths[parent].inclusive += paths[path].inclusive;
        }
    }
    paths
}

/// Settles self times that have no tree, such as those of a histogram with signed counters.
pub(super) fn flat(part: &mut Part) {
    if part.overhead >= 0 && part.ticks.iter().all(|&(_, ticks, _)| ticks >= 0) {
        return;
    }
    let mut sums: BTreeMap<RowId, i64> = BTreeMap::new();
    part.ticks.drain(..).for_each(|(row, ticks, _)| *sums.entry(row).or_default() += ticks);
    let claims: Vec<i64> = sums.values().copied().chain([part.overhead]).collect();
    let shares = apportion(claims.iter().sum::<i64>().max(0), &claims);
    part.moved = claims.iter().map(|&ticks| (-ticks).max(0)).sum();
    part.overhead = shares[sums.len()];
    for ((row, measured), ticks) in sums.into_iter().zip(shares) {
        part.ticks.push((row, ticks, 0.0));
        part.changed.extend((ticks != measured).then_some(row));
    }
}
