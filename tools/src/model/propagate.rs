//! Inclusive times without a call tree, estimated as gprof does: each call of a function is taken to cost the same.

use super::selection::Filter;
use super::settle::apportion;
use super::{Arc, Aside, Cost, Rest, RowId, RowKind, View};

/// Sums the self times and calls.
pub(super) fn gather(view: &mut View, filter: &Filter) {
    let model = view.model;
    for (recorded, part) in model.recorded_in(view.run, view.cpu) {
        for (lost, &row) in
            recorded.unplaced.iter().zip(&part.unplaced).filter(|lost| !model.rows[*lost.1].is_profilers)
        {
            let cost = &mut view.costs[row];
            cost.calls += lost.calls;
            cost.unplaced_calls += lost.calls;
        }
    }
    for (_, part) in model.parts(view.run, view.cpu) {
        for &(row, ticks, rest) in &part.ticks {
            view.costs[row].own += ticks;
            view.costs[row].rest.own += rest;
        }
        view.arcs.reserve(part.calls.len());
        for &(caller, callee, calls) in &part.calls {
            if calls == 0 || caller.is_some_and(|caller| filter.cuts(caller, callee)) {
                continue;
            }
            view.costs[callee].calls += calls;
            let arc = Arc { caller, callee, calls, ..Arc::default() };
            match model.rows[callee].kind {
                RowKind::Function | RowKind::Group => view.arcs.push(arc),
                RowKind::Mark(_) => view.mark_arcs.push(arc),
                _ => {}
            }
        }
    }
    Arc::merge(&mut view.arcs);
    Arc::merge(&mut view.mark_arcs);
}

/// A function, or a whole cycle. A cycle's time goes to its callers as one.
#[derive(Clone, Copy, Default)]
struct Component {
    /// Calls from outside it.
    calls: f64,
    own: f64,
    inclusive: f64,
    /// The part of its time that the filter keeps.
    kept: f64,
}

pub(super) fn estimate(view: &mut View, members: &[Vec<RowId>], filter: &Filter) {
    let mut component_of = vec![0; view.costs.len()];
    let mut components = vec![Component::default(); members.len()];
    for (index, rows) in members.iter().enumerate() {
        for &row in rows {
            component_of[row] = index;
            components[index].calls += view.costs[row].unplaced_calls as f64;
        }
    }
    let crosses = |arc: &Arc| arc.caller.is_none_or(|caller| component_of[caller] != component_of[arc.callee]);
    for arc in view.arcs.iter().filter(|arc| crosses(arc)) {
        components[component_of[arc.callee]].calls += arc.calls as f64;
    }
    let leaving = |row: RowId| View::arcs_from(&view.arcs, Some(row)).iter().filter(|arc| crosses(arc));

    // Callees first: each component is complete before a caller takes its share.
    let mut inclusive = vec![0.0; view.costs.len()];
    for (index, rows) in members.iter().enumerate() {
        for &row in rows.iter().filter(|&&row| !filter.excludes(row)) {
            let share = |arc: &Arc| {
                let callee = &components[component_of[arc.callee]];
                callee.inclusive * arc.calls as f64 / callee.calls
            };
            let (own, _) = view.costs[row].times();
            inclusive[row] = own + leaving(row).map(share).sum::<f64>();
            components[index].own += own;
            components[index].inclusive += inclusive[row];
        }
    }

    // Callers first: a component loses the share of its time that its callers lost.
    let mut calls_kept: Vec<f64> = components.iter().map(|component| component.calls).collect();
    for (index, rows) in members.iter().enumerate().rev() {
        let component = &mut components[index];
        let is_root_kept = rows.iter().any(|&row| filter.may_be_root(row));
        let outside: u64 = rows.iter().map(|&row| calls_from_nowhere(view, row)).sum();
        let lost_outside = if is_root_kept { 0.0 } else { outside as f64 };
        component.kept = if rows.iter().any(|&row| filter.is_chosen(row)) {
            1.0
        } else if component.calls == 0.0 {
            f64::from(is_root_kept)
        } else {
            ((calls_kept[index] - lost_outside) / component.calls).max(0.0)
        };
        for &row in rows {
            let lost = if filter.excludes(row) { 1.0 } else { 1.0 - component.kept };
            leaving(row).for_each(|arc| calls_kept[component_of[arc.callee]] -= lost * arc.calls as f64);
        }
    }

    let kept = |row: RowId| if filter.excludes(row) { 0.0 } else { components[component_of[row]].kept };
    for arc in view.arcs.iter_mut().filter(|arc| crosses(arc)) {
        let callee = &components[component_of[arc.callee]];
        let caller_kept = arc.caller.map_or(f64::from(filter.may_be_root(arc.callee)), kept);
        let share = arc.calls as f64 / callee.calls * if filter.is_chosen(arc.callee) { 1.0 } else { caller_kept };
        let precise = (callee.own * share, callee.inclusive * share);
        (arc.own, arc.inclusive) = (precise.0.round() as i64, precise.1.round() as i64);
        arc.rest = Rest::of(precise, arc.own, arc.inclusive);
    }
    for (row, cost) in view.costs.iter_mut().enumerate() {
        let precise = (cost.times().0 * kept(row), 0.0);
        if kept(row) != 1.0 {
            cost.own = precise.0.round() as i64;
        }
        cost.rest = Rest::of(precise, cost.own, cost.inclusive);
    }
    if filter.narrows() {
        drop_rows(view, filter, |row| kept(row) == 0.0);
    }
    make_whole(view, members, &component_of);
    for cycle in &mut view.cycles {
        let times = cycle.members.iter().map(|&row| view.costs[row].times());
        let precise = times.fold((0.0, 0.0), |sum, times| (sum.0 + times.0, sum.1 + times.1));
        let costs = cycle.members.iter().map(|&row| &view.costs[row]);
        (cycle.own, cycle.inclusive) = costs.fold((0, 0), |sum, cost| (sum.0 + cost.own, sum.1 + cost.inclusive));
        cycle.rest = Rest::of(precise, cycle.own, cycle.inclusive);
    }
    if !view.mark_arcs.is_empty() {
        let mut links = [&view.arcs[..], &view.mark_arcs].concat();
        Arc::merge(&mut links);
        view.links = Some(links);
    }
}

/// Rounds inclusive times so that they add up: a component's whole ticks are shared among its callers with none lost.
fn make_whole(view: &mut View, members: &[Vec<RowId>], component_of: &[usize]) {
    const WEIGHT: f64 = (1u64 << 40) as f64;
    let crosses = |arc: &Arc| arc.caller.is_none_or(|caller| component_of[caller] != component_of[arc.callee]);
    let entering = view.arcs.iter().enumerate().filter(|(_, arc)| arc.times().1 > 0.0 && crosses(arc));
    let mut entering: Vec<(usize, usize)> = entering.map(|(index, arc)| (component_of[arc.callee], index)).collect();
    entering.sort_unstable();
    let mut precise: Vec<f64> = view.costs.iter().map(|cost| cost.times().0).collect();
    view.costs.iter_mut().for_each(|cost| cost.inclusive = cost.own);

    // Callees first, as above.
    for arcs in entering.chunk_by(|a, b| a.0 == b.0) {
        let rows = &members[arcs[0].0];
        let whole: i64 = rows.iter().map(|&row| view.costs[row].inclusive).sum();
        let claims: Vec<f64> = arcs.iter().map(|&(_, index)| view.arcs[index].times().1).collect();
        let claimed: f64 = claims.iter().sum();
        let there: f64 = rows.iter().map(|&row| precise[row]).sum();
        let all = there.max(claimed);
        // Calls that are on no arc keep their share, but the error in a fraction does not.
        let unclaimed = if all - claimed > all * 1e-6 { all - claimed } else { 0.0 };
        let weights: Vec<i64> = claims.iter().chain([&unclaimed]).map(|claim| (claim / all * WEIGHT) as i64).collect();
        for ((&(_, index), claim), flow) in arcs.iter().zip(claims).zip(apportion(whole, &weights)) {
            let arc = &mut view.arcs[index];
            let claim = claim * there / all;
            let own = arc.times().0.min(claim);
            arc.inclusive =
                (i128::from(flow) * i128::from(view.costs[arc.callee].inclusive) / i128::from(whole.max(1))) as i64;
            arc.rest_of_cycle = flow - arc.inclusive;
            arc.rest = Rest::of((own, claim), arc.own, flow);
            if let Some(caller) = arc.caller {
                view.costs[caller].inclusive += flow;
                precise[caller] += claim;
            }
        }
    }
    for (cost, inclusive) in view.costs.iter_mut().zip(precise) {
        cost.rest = Rest::of((cost.times().0, inclusive), cost.own, cost.inclusive);
    }
}

/// Notes the time that is no work.
pub(super) fn set_aside(view: &mut View) {
    let model = view.model;
    view.serving = view.costs[model.serving].inclusive;
    for (cost, _) in view.costs.iter_mut().zip(&model.rows).filter(|(_, row)| row.kind == RowKind::Idle) {
        cost.aside = Aside { own: cost.own, inclusive: cost.inclusive };
        view.idle += cost.inclusive;
    }
    if view.serving > 0 {
        let served = view.tree().nodes.iter().filter(|node| node.root == model.serving && node.row != model.cycle);
        for (row, aside) in served.map(|node| (node.row, node.aside)).collect::<Vec<_>>() {
            view.costs[row].aside.own += aside.own;
            view.costs[row].aside.inclusive += aside.inclusive;
        }
        for cycle in &mut view.cycles {
            cycle.aside = cycle.members.iter().map(|&row| view.costs[row].aside.inclusive).sum();
        }
    }
}

/// Takes out the rows that do not count, and the calls that they made of any but the chosen rows.
fn drop_rows(view: &mut View, filter: &Filter, is_dropped: impl Fn(RowId) -> bool) {
    for arcs in [&mut view.arcs, &mut view.mark_arcs] {
        arcs.retain_mut(|arc| {
            let is_outside = arc.caller.map_or(!filter.may_be_root(arc.callee), &is_dropped);
            arc.caller = arc.caller.filter(|_| !is_outside);
            let stays = !is_dropped(arc.callee) && (!is_outside || filter.is_chosen(arc.callee));
            view.costs[arc.callee].calls -= if stays { 0 } else { arc.calls };
            stays
        });
        Arc::merge(arcs);
    }
    for (row, cost) in view.costs.iter_mut().enumerate() {
        *cost = if is_dropped(row) { Cost::default() } else { Cost { cycle: None, ..*cost } };
    }
    view.cycles.retain(|cycle| !is_dropped(cycle.members[0]));
}

/// The calls of a row whose caller is not known.
fn calls_from_nowhere(view: &View, row: RowId) -> u64 {
    let roots = View::arcs_from(&view.arcs, None);
    let spontaneous = roots.binary_search_by_key(&row, |arc| arc.callee).map_or(0, |index| roots[index].calls);
    spontaneous + view.costs[row].unplaced_calls
}
