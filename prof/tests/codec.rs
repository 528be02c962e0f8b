//! Seeded properties of the dump's codec and of the frames that carry it.

use guprof::dump::*;
use guprof::profile::Profile;
use guprof::wire::{self, Ask, Id, Numbers, Piece, Request, Summary};
use guprof::{Clock, Options, TraceMode, Trigger};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Numbers of every length, with the extremes.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), Just(1 << 63), (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)]
}

fn numbers<const N: usize>() -> impl Strategy<Value = [u64; N]> {
    proptest::array::uniform(number())
}

fn header() -> impl Strategy<Value = Header> {
    let build = prop_oneof![
        vec(any::<u8>(), 0..40).prop_map(|id| BuildId::gnu(&id)),
        any::<(u64, u32, u32)>().prop_map(|(start, len, crc)| BuildId::Text { start, len, crc }),
    ];
    let source = select(&[Source::Tsc, Source::Instructions, Source::I8254, Source::Samples]);
    let machine = select(&[Machine::InvariantTsc, Machine::VariantTsc, Machine::Emulator]);
    use InstructionSet::*;
    let recorder = (select(&[X86_64, I386, AArch64, RiscV64, RiscV32]), select(&[Origin::Kernel, Origin::Observer]));
    (build, source, machine, recorder, any::<[bool; 7]>(), numbers()).prop_map(
        |(build, source, machine, (instruction_set, origin), flags, numbers)| {
            let [rescued, intruded, unattached, precise, spans, threads, unrepeatable] = flags;
            let [anchor, text, ticks_per_second, call_cost, starts] = numbers;
            let (text_start, text_end) = (text >> 13 << 12, (text >> 13 << 12) + 4096);
            Header {
                build,
                anchor,
                text_start,
                text_end,
                source,
                ticks_per_second,
                machine,
                call_cost,
                starts,
                rescued,
                intruded,
                unattached,
                precise,
                spans,
                threads,
                unrepeatable,
                instruction_set,
                origin,
            }
        },
    )
}

fn totals() -> impl Strategy<Value = Totals> {
    (any::<(u32, i64)>(), numbers(), numbers(), numbers()).prop_map(|((cpu, overhead), counts, lost, call_cost)| {
        let [elapsed, interrupts, switches] = counts;
        let [resyncs, too_deep, clock_steps, unwrapped_interrupts, dropped_interrupts, dropped_samples, dropped_spans] =
            lost;
        let losses = Losses {
            resyncs,
            too_deep,
            clock_steps,
            unwrapped_interrupts,
            dropped_interrupts,
            dropped_samples,
            dropped_spans,
        };
        Totals { cpu, elapsed, overhead, interrupts, switches, losses, call_cost }
    })
}

/// A node whose links [`link`] has yet to bring into range.
fn node() -> impl Strategy<Value = Node> {
    use NodeKind::*;
    let kind = select(&[
        Top, Idle, User, Interrupt, Unwrapped, Call, TailCall, Mark, Found, Repeat, Arc, Thread, Firmware, Trap, Before,
    ]);
    (kind, any::<[Option<u32>; 2]>(), numbers()).prop_map(|(kind, [parent, folded_into], [pc, site, calls, ticks])| {
        let site = if matches!(kind, Call | Arc) || kind.is_root() { site } else { 0 };
        Node { kind, parent, folded_into, pc, site, calls, ticks: ticks as i64 }
    })
}

fn event() -> impl Strategy<Value = Event> {
    use EventKind::*;
    (option::of(0..u32::MAX), any::<(u32, Index)>(), numbers()).prop_map(|(node, (thread, choice), [at, spent])| {
        let of_nodes = [Call, Return, Charge, Found, Abandon, Begin, End].map(|kind| kind(node));
        let kinds = [&of_nodes[..], &[SwitchOut(thread), SwitchIn(thread), Wake(thread), Start, Stop]].concat();
        Event { at, spent: spent as i64, kind: *choice.get(&kinds) }
    })
}

/// The items that versions 2 and 3 added.
fn later_item() -> impl Strategy<Value = Item<'static>> {
    use {Cause::*, SpanKind::*};
    let cause = select(&[Call, SlowCall, Mark, Interrupt, Idle, Switch, Cause::Span, Control]);
    let kind = select(&[OffCpu, Runnable, InterruptsOff, LockWait, LockHold]);
    let parts = (cause, kind, option::of(0..u32::MAX), numbers(), any::<Index>());
    parts.prop_map(|(cause, kind, node, [key, count, total, max, ended_at], choice)| {
        *choice.get(&[
            Item::Name { key, name: b"worker" },
            Item::Overhead(Overhead { cause, count, ticks: total as i64 }),
            Item::Unsure(Unsure { function: key, ticks: total }),
            Item::Thread(Thread { name: key, count, stack_bytes: max, deepest: node }),
            Item::Span(guprof::dump::Span { kind, node, lock: key, count, total, max, ended_at }),
            Item::Block { pc: key, lengths: &[1, 15, 4] },
            Item::BlockRuns(BlockRuns { node, block: max as u32, count }),
            Item::Repeat(&[7; 300]),
            Item::Unknown(127),
            Item::Unit(b"bytes"),
            Item::Image { build: BuildId::gnu(&key.to_le_bytes()), path: b"/\xff" },
            Item::Fact { name: b"qemu", value: &[b'7'; 300] },
            Item::Run(Run { wall: total, resets: count }),
            Item::Doubt(Doubt { kind: DoubtKind::FullPool, count, bound: total, place: key }, b"why"),
            Item::Label(Label { key, kind: NodeKind::Trap, entry: ended_at }),
            Item::Member(Member { key, id: count as u32, namesake: Namesake::Function(ended_at) }),
            Item::Member(Member { key, id: count as u32, namesake: Namesake::Program(max as u32) }),
            Item::OpenSpan(guprof::dump::Span { kind, node, lock: key, count, total, max, ended_at }),
            Item::Interrupted(Interrupted { thread: key, node: count as u32 }),
            Item::Masked(Spent { node, pc: key, ticks: total }),
            Item::Cost(Spent { node, pc: key, ticks: total }),
            Item::Branch(Branch { pc: key, taken: count, not_taken: total }),
            Item::Device { name: b"uart", count },
            Item::Latency(Latency {
                function: key,
                is_trap: count > max,
                least: total,
                most: max,
                worst: node,
                worst_at: ended_at,
            }),
            Item::Durations(Durations { from: total, count }),
        ])
    })
}

fn item() -> impl Strategy<Value = Item<'static>> {
    let frozen = select(&[Frozen::No, Frozen::Full, Frozen::ByKernel, Frozen::ByTrigger]);
    let name = select(vec![&b""[..], b"slow path", b"\xff\0", &[b'x'; 200]]);
    prop_oneof![
            1 => numbers().prop_map(|[start, end]| Item::Skipped { start, end }),
            1 => (number(), name).prop_map(|(pc, name)| Item::Mark { pc, name }),
            1 => totals().prop_map(Item::Cpu),
            6 => node().prop_map(Item::Node),
            1 => numbers().prop_map(|[function, calls, ticks]| Item::Unplaced(Unplaced { function, calls, ticks: ticks as i64 })),
            1 => numbers().prop_map(|[pc, count]| Item::Samples(Samples { pc, count })),
            1 => (numbers(), frozen, any::<u32>()).prop_map(|([started_at, lost_before, lost_after], frozen, thread)| {
                Item::Trace(TraceWindow { started_at, lost_before, lost_after, frozen, thread })
            }),
    4 => later_item(),
            3 => event().prop_map(Item::Event),
        ]
}

/// Makes every link lead to an earlier node of the same CPU.
fn link(items: &mut [Item<'_>]) {
    let mut count = 0;
    for item in items {
        match item {
            Item::Cpu(_) => count = 0,
            Item::Node(node) => {
                node.parent = node.parent.and_then(|parent| parent.checked_rem(count));
                node.folded_into = node.folded_into.and_then(|into| into.checked_rem(count));
                count += 1;
            }
            _ => {}
        }
    }
}

fn items() -> impl Strategy<Value = Vec<Item<'static>>> {
    (header(), vec(item(), 0..40)).prop_map(|(header, mut items)| {
        link(&mut items);
        [&[Item::Header(header)][..], &items, &[Item::End]].concat()
    })
}

/// A dump that [`Profile::decode`] accepts.
fn sound_dump() -> impl Strategy<Value = Vec<u8>> {
    (header(), vec(any::<(u16, u64, u32, i32)>(), 0..30)).prop_map(|(header, calls)| {
        let top = Node { kind: NodeKind::Top, parent: None, folded_into: None, pc: 0, site: 0, calls: 0, ticks: 0 };
        let mut items = vec![Item::Header(header), Item::Cpu(Totals::default()), Item::Node(top)];
        items.extend(calls.into_iter().map(|(parent, pc, calls, ticks)| {
            let (parent, pc) = (Some(parent.into()), header.text_start + pc % 4096);
            Item::Node(Node {
                kind: NodeKind::Call,
                parent,
                pc,
                site: pc,
                calls: calls.into(),
                ticks: ticks.into(),
                ..top
            })
        }));
        items.push(Item::End);
        link(&mut items);
        encode(&items)
    })
}

fn encode(items: &[Item<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = |part: &[u8]| bytes.extend_from_slice(part);
    let mut encoder = Encoder::new(&mut out);
    items.iter().for_each(|&item| encoder.put(item));
    bytes
}

fn options() -> impl Strategy<Value = Option<Options>> {
    let trace = option::of(select(&[TraceMode::KeepLatest, TraceMode::StopWhenFull]));
    let trigger = option::of(numbers().prop_map(|[function, nanoseconds]| Trigger { function, nanoseconds }));
    option::of((any::<Option<u32>>(), select(&[Clock::Tsc, Clock::I8254, Clock::Counter]), trace, trigger).prop_map(
        |parts| {
            let mut options = Options::high_resolution();
            (options.rate, options.clock, options.trace, options.trigger) = parts;
            options
        },
    ))
}

struct Printed(Vec<u8>);

impl guprof::Console for Printed {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn read(&mut self) -> Option<u8> {
        None
    }
}

fn find_request(line: &[u8]) -> Option<Request> {
    let mut frame = wire::Frame::EMPTY;
    Some(Request { id: Request::find(line, &mut frame)?, ask: Ask::from_frame(&frame) })
}

fn request() -> impl Strategy<Value = Request> {
    let queue = || {
        vec(number(), 0..120).prop_map(|numbers| {
            let mut queue = Numbers::default();
            numbers.into_iter().for_each(|number| _ = queue.push(&[number]));
            queue
        })
    };
    let ask = prop_oneof![
        select(vec![Ask::Status, Ask::Measure, Ask::Reset]),
        (options(), any::<[bool; 2]>()).prop_map(|(check, [reset, halt])| Ask::Hold { check, reset, halt }),
        queue().prop_map(Ask::Fetch),
        (number(), any::<bool>(), queue()).prop_map(|(start, hooked, lengths)| Ask::Filter { start, hooked, lengths }),
        options().prop_map(Ask::Release),
    ];
    (any::<[u32; 2]>(), ask).prop_map(|([host, serial], ask)| Request { id: Id { host, serial }, ask })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn items_come_back_as_they_were(items in items()) {
        let bytes = encode(&items);
        let mut decoder = Decoder::new(&bytes)?;
        for item in items {
            prop_assert_eq!(decoder.item()?, item);
        }
        prop_assert!(decoder.is_finished());
    }

    #[test]
    fn a_profile_is_written_as_it_was_read(dump in sound_dump()) {
        prop_assert_eq!(Profile::decode(&dump)?.encode(), dump);
    }

    #[test]
    fn every_cut_and_every_addition_is_refused(dump in sound_dump(), extra in any::<u8>()) {
        for len in 0..dump.len() {
            prop_assert_eq!(Profile::decode(&dump[..len]), Err(DecodeError::Truncated));
        }
        prop_assert!(Profile::decode(&[&dump[..], &[extra]].concat()).is_err());
    }

    #[test]
    fn what_is_accepted_after_damage_is_safe_to_use(dump in sound_dump(), changes in vec(any::<(Index, u8)>(), 50)) {
        for (place, byte) in changes {
            let mut dump = dump.clone();
            *place.get_mut(&mut dump) = byte;
            let Ok(profile) = Profile::decode(&dump) else { continue };
            for (number, node) in profile.cpus.iter().flat_map(|cpu| (0..).zip(&cpu.nodes)) {
                prop_assert!(node.parent < Some(number) && node.folded_into < Some(number));
            }
            let text = profile.header.text_start..profile.header.text_end;
            prop_assert!(profile.histogram().keys().all(|pc| text.contains(pc)));
            prop_assert_eq!(Profile::decode(&profile.encode())?, profile);
        }
    }

    #[test]
    fn an_item_of_a_later_release_is_passed_over_and_counted(dump in sound_dump(), fields in vec(any::<u8>(), 0..99)) {
        let (items, end) = dump.split_at(dump.len() - 2);
        let later = Profile::decode(&[items, &[0xf1, 1, fields.len() as u8], &fields, end].concat())?;
        prop_assert_eq!(later, Profile { unknown_items: 1, ..Profile::decode(&dump)? });
        let needed = Profile::decode(&[items, &[0xf0, 1, fields.len() as u8], &fields, end].concat());
        prop_assert_eq!(needed, Err(DecodeError::Later));
    }

    #[test]
    fn fields_of_a_later_release_are_passed_over(dump in sound_dump(), fields in vec(any::<u8>(), 0..9)) {
        let (items, end) = dump.split_at(dump.len() - 2);
        let unsure = [20, 2 + fields.len() as u8, 64, 7];
        let later = Profile::decode(&[items, &unsure, &fields, end].concat())?;
        prop_assert_eq!(&later.cpus[0].unsure, &[Unsure { function: 64, ticks: 7 }]);
    }

    #[test]
    fn an_address_comes_back_with_its_image(image in 0..MAX_IMAGES, low in 0..1u64 << 48, is_high: bool) {
        let address = Address { image, offset: if is_high { !low } else { low } };
        prop_assert_eq!(Address::of(address.word()), Some(address));
        prop_assert_eq!(Address::of(key(low as u32)), None);
    }

    #[test]
    fn repeats_do_not_nest(dump in sound_dump()) {
        let run = Profile::decode(&dump)?;
        let repeated = Profile { repeats: vec![run.clone(); 2], ..run.clone() };
        prop_assert_eq!(&Profile::decode(&repeated.encode())?, &repeated);
        let nested = Profile { repeats: vec![repeated], ..run };
        prop_assert!(Profile::decode(&nested.encode()).is_err());
    }

    #[test]
    fn another_version_is_named(mut dump in sound_dump(), version in 4..128u8) {
        dump[0] = version;
        prop_assert_eq!(Profile::decode(&dump), Err(DecodeError::Version(version.into())));
    }

    #[test]
    fn a_request_fits_a_shells_line_and_comes_back_as_it_was(request in request(), before in "[ -~]{0,20}") {
        let line = format!("{}{}", wire::COMMAND, request.frame());
        prop_assert!(line.len() < 250);
        prop_assert_eq!(find_request((before + &line).as_bytes()), Some(request));
    }

    #[test]
    fn a_request_with_one_byte_changed_dropped_or_doubled_is_none(request in request(), place: Index, byte: u8) {
        let text = request.frame().to_string().into_bytes();
        let (head, [old, tail @ ..]) = text.split_at(place.index(text.len())) else { unreachable!() };
        for middle in [&[byte][..], &[], &[*old, *old]] {
            prop_assert!(find_request(&[head, middle, tail].concat()).is_none_or(|found| found == request));
        }
    }

    #[test]
    fn pieces_add_up_to_the_dump(dump in vec(any::<u8>(), 0..400), step in 1..70usize) {
        let write = |out: &mut dyn FnMut(&[u8])| {
            dump.chunks(step).for_each(out);
            Ok(())
        };
        let (summary, mut text) = (Summary::of(write)?, Printed(Vec::new()));
        Piece::cut(write, |piece, _| piece.send(&mut text))?;
        let pieces: Vec<_> = wire::frames(&text.0).filter_map(|frame| Piece::from_frame(&frame)).collect();
        prop_assert!(pieces.iter().map(|piece| u64::from(piece.number)).eq(0..summary.pieces()));
        let bytes: Vec<u8> = pieces.iter().flat_map(|piece| piece.bytes).take(dump.len()).collect();
        prop_assert!(summary.matches(&bytes) && bytes == dump);
    }
}
