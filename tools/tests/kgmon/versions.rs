//! The files of each version of the format. They never change.

use crate::sample::{TEXT, load, node, profile};
use crate::support::{Scratch, root, succeed};
use guprof::dump::*;
use guprof::profile::{Block, Image, Profile, Trace};
use std::fs;

/// What the fixtures of version 1 hold: every kind of item, node and event.
fn version_1() -> Profile {
    use NodeKind::*;
    let mut data = profile(1, 0);
    data.header.text_end = TEXT + 0x100;
    data.skipped.push(TEXT + 0xe0..TEXT + 0xf0);
    data.marks.insert(TEXT + 0x28, "größe".into());
    let cpu = &mut data.cpus[0];
    cpu.nodes.extend([
        Node { site: TEXT + 9, ..node(Call, Some(0), TEXT + 0x20, 5_000_000_000, 700) },
        node(Mark, Some(1), TEXT + 0x28, 3, 40),
        node(TailCall, Some(1), TEXT + 0x40, 2, -1),
        Node { site: TEXT + 0x48, folded_into: Some(1), ..node(Call, Some(3), TEXT + 0x20, 6, 0) },
        node(Found, Some(0), TEXT + 0x60, 0, 11),
        node(Repeat, Some(5), TEXT + 0x40, 0, 12),
        node(Idle, None, 0, 1, 1000),
        node(User, None, 0, 2, 2000),
        node(Interrupt, None, 32, 4, 30),
        node(Unwrapped, None, 0, 1, 8),
    ]);
    cpu.unplaced.push(Unplaced { function: TEXT + 0x80, calls: 9, ticks: 90 });
    cpu.totals.losses = Losses {
        resyncs: 1,
        too_deep: 2,
        clock_steps: 3,
        unwrapped_interrupts: 4,
        dropped_interrupts: 5,
        dropped_samples: 6,
        dropped_spans: 0,
    };
    (cpu.totals.elapsed, cpu.totals.overhead, cpu.totals.interrupts, cpu.totals.switches) = (4000, 110, 4, 1);
    let kinds = {
        use EventKind::*;
        [
            Start,
            Found(Some(5)),
            Abandon(Some(5)),
            Call(Some(1)),
            Charge(None),
            Return(Some(1)),
            SwitchOut(1),
            SwitchIn(2),
            Stop,
        ]
    };
    let events =
        kinds.into_iter().zip(0..).map(|(kind, n)| Event { at: 1000 + 50 * n, spent: n as i64, kind }).collect();
    let window = TraceWindow { started_at: 900, lost_before: 7, lost_after: 8, frozen: Frozen::ByTrigger, thread: 2 };
    cpu.trace = Some(Trace { window, events });
    data.cpus[1].nodes.push(Node { site: TEXT + 0x29, ..node(Arc, None, TEXT + 0x40, 13, 0) });
    data.cpus[1].samples.push(Samples { pc: TEXT + 0x40, count: 14 });
    data
}

/// What those of version 2 hold: the same, and all that it added.
fn version_2() -> Profile {
    let mut data = version_1();
    let header = &mut data.header;
    (header.precise, header.spans, header.threads, header.unrepeatable) = (true, true, true, true);
    (header.instruction_set, header.origin) = (InstructionSet::RiscV64, Origin::Observer);
    data.names.extend([(7, "wörker".into()), (0x9000, "a lock".into())]);
    data.blocks.push(Block { pc: TEXT + 0x20, lengths: vec![2, 4, 4] });
    let cpu = &mut data.cpus[0];
    cpu.nodes.extend([
        node(NodeKind::Thread, None, 7, 0, 15),
        Node { site: 7, ..node(NodeKind::Trap, None, TEXT + 0x60, 2, 16) },
        node(NodeKind::Firmware, None, 0, 0, 17),
    ]);
    (cpu.totals.call_cost, cpu.totals.losses.dropped_spans) = ([57 * 256, 58 * 256], 9);
    cpu.overheads.extend([(Cause::Call, 100), (Cause::Span, 10)].map(|(cause, ticks)| Overhead {
        cause,
        count: 2,
        ticks,
    }));
    cpu.unsure.push(Unsure { function: TEXT + 0x40, ticks: 18 });
    cpu.threads.push(Thread { name: 7, count: 3, stack_bytes: 1900, deepest: Some(3) });
    let kinds = {
        use SpanKind::*;
        [OffCpu, Runnable, InterruptsOff, LockWait, LockHold]
    };
    let span = |kind| Span { kind, node: Some(1), lock: 0x9000, count: 2, total: 30, max: 20, ended_at: TEXT + 0x24 };
    cpu.spans.extend(kinds.map(span));
    cpu.block_runs.push(BlockRuns { node: Some(1), block: 0, count: 21 });
    let events = [EventKind::Begin(Some(4)), EventKind::End(Some(4)), EventKind::Wake(2)];
    cpu.trace.as_mut().unwrap().events.extend(events.map(|kind| Event { at: 2000, spent: 0, kind }));
    data.repeats.push(profile(3, 1));
    data
}

/// What those of version 3 hold: the same again, and all that it added.
fn version_3() -> Profile {
    let (mut data, program) = (version_2(), Address { image: 1, offset: 0x40 }.word());
    (data.header.source, data.header.instruction_set, data.unit) =
        (Source::Counter, InstructionSet::Arm, "loads".into());
    let image = |build, path: &[u8]| Image { build, path: path.into() };
    data.images = vec![image(data.header.build, b"/os/kernel"), image(BuildId::gnu(b"a program"), b"/os/s\xe9")];
    data.facts.extend([("qemu".into(), "7.2.19".into()), ("end".into(), "cut short".into())]);
    data.run = Some(Run { wall: 4100, resets: 2 });
    let kinds = {
        use DoubtKind::*;
        [
            CutShort,
            LostPath,
            GuessedImage,
            UnknownCode,
            OtherBuild,
            MissingCpus,
            UnreadMasks,
            UnreadStacks,
            HostIdle,
            FullPool,
        ]
    };
    data.doubts.extend(kinds.map(|kind| (Doubt { kind, count: 3, bound: 40, place: program }, "a détail".into())));
    data.labels.push(Label { key: key(1), kind: NodeKind::Trap, entry: TEXT + 0x60 });
    let namesakes = [(2, Namesake::Function(TEXT + 0x20)), (3, Namesake::Program(1))];
    data.members.extend(namesakes.map(|(id, namesake)| Member { key: key(id), id, namesake }));
    data.branches.push(Branch { pc: TEXT + 0x26, taken: 20, not_taken: 1 });
    data.devices.insert("serial".into(), 22);
    let cpu = &mut data.cpus[0];
    cpu.nodes.extend([
        node(NodeKind::Before, None, 0, 0, 23),
        node(NodeKind::Call, Some(0), program, 1, 24),
        node(NodeKind::Call, Some(1), key(1), 1, 25),
    ]);
    cpu.spans.push(Span { kind: SpanKind::Halt, ..cpu.spans[0] });
    cpu.open_spans.push(Span { ended_at: 0, ..cpu.spans[2] });
    cpu.interrupted.push(Interrupted { thread: HANDLERS, node: 3 });
    cpu.masked.push(Spent { node: Some(1), pc: TEXT + 0x20, ticks: 26 });
    cpu.costs.push(Spent { node: None, pc: program, ticks: 27 });
    let latency = Latency { function: TEXT + 0x20, is_trap: true, least: 5, most: 900, worst: Some(1), worst_at: 28 };
    cpu.latencies.push((latency, vec![Durations { from: 5, count: 2 }, Durations { from: 896, count: 1 }]));
    data
}

#[test]
fn the_files_of_every_version_open_whole() {
    let versions: [_; VERSION as usize] = [("v1", version_1()), ("v2", version_2()), ("v3", version_3())];
    for (version, held) in versions {
        let (fixtures, scratch) = (root().join("tools/tests/kgmon/fixtures").join(version), Scratch::new());
        assert_eq!(load(&fixtures.join("profile.gmon")), held);
        succeed(scratch.tool("kgmon").args(["-p", "-M"]).arg(fixtures.join("console.log")));
        assert_eq!(load(&scratch.path("gmon.out")), held);
        assert_eq!(fs::read(scratch.path("gmon.out")).unwrap(), fs::read(fixtures.join("profile.gmon")).unwrap());
    }
}
