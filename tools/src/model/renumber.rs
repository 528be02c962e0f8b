//! Gives a profile's nodes, addresses, keys and images other numbers. Each item that holds one is listed here alone.

use super::keys::file_name;
use anyhow::{Result, ensure};
use guprof::dump::{Address, BuildId, DoubtKind, HANDLERS, Label, MAX_IMAGES, Member, Namesake, NodeKind, key};
use guprof::profile::{Cpu, Profile};
use std::collections::{HashMap, HashSet};
use std::mem::take;

/// Has all that names one of a CPU's nodes, but for the tree itself, name the one in its place among `numbers`. The
/// trace is dropped, as its events belong to the old tree.
pub(super) fn nodes(cpu: &mut Cpu, numbers: &[u32]) {
    let links = (cpu.spans.iter_mut().chain(&mut cpu.open_spans).map(|span| &mut span.node))
        .chain(cpu.threads.iter_mut().map(|thread| &mut thread.deepest))
        .chain(cpu.block_runs.iter_mut().map(|runs| &mut runs.node))
        .chain(cpu.masked.iter_mut().chain(&mut cpu.costs).map(|spent| &mut spent.node))
        .chain(cpu.latencies.iter_mut().map(|(latency, _)| &mut latency.worst));
    for node in links.flatten().chain(cpu.interrupted.iter_mut().map(|path| &mut path.node)) {
        *node = numbers[*node as usize];
    }
    cpu.trace = None;
}

/// Moves every address, as if the kernel had been loaded with its anchor at `anchor`.
pub(super) fn relocate(profile: &mut Profile, anchor: u64) {
    let distance = anchor.wrapping_sub(profile.header.anchor);
    if let BuildId::Text { start, .. } = &mut profile.header.build {
        *start = start.wrapping_add(distance);
    }
    words(profile, &|address| address.wrapping_add(distance), &|key| key);
}

/// What a key stands for, in terms that hold from one profile to the next.
#[derive(PartialEq, Eq, Hash)]
enum Meaning {
    Label(u8, u64, Option<String>),
    Member(u32, Namesake, Option<String>),
}

impl Meaning {
    fn of_label(profile: &Profile, label: &Label) -> Self {
        Self::Label(label.kind as u8, label.entry, profile.names.get(&label.key).cloned())
    }

    fn of_member(profile: &Profile, member: &Member) -> Self {
        Self::Member(member.id, member.namesake, profile.names.get(&member.key).cloned())
    }
}

/// Gives the images, labels and threads of `other` the numbers that they have in `first`, which gains those that it
/// lacks. Threads are the same if their numbers and their names are.
pub(super) fn align(first: &mut Profile, other: &mut Profile) -> Result<()> {
    if other.images.len() < 2 && other.labels.is_empty() && other.members.is_empty() {
        return Ok(());
    }
    let images = number_images(first, other)?;
    other.images = first.images.clone();
    let image = |old: u32| images.get(old as usize).copied().unwrap_or(old);
    let address = |word: u64| Address::of(word).map_or(word, |at| Address { image: image(at.image), ..at }.word());
    other.labels.iter_mut().for_each(|label| label.entry = address(label.entry));
    for member in &mut other.members {
        member.namesake = match member.namesake {
            Namesake::Function(pc) => Namesake::Function(address(pc)),
            Namesake::Program(old) => Namesake::Program(image(old)),
        };
    }
    let keys = number_keys(first, other);
    let word = |word: u64| keys.get(&word).copied().unwrap_or_else(|| address(word));
    words(other, &word, &word);
    Ok(())
}

fn number_images(first: &mut Profile, other: &Profile) -> Result<Vec<u32>> {
    if first.images.is_empty() {
        first.images.extend(other.images.first().cloned());
    }
    let identity = |profile: &Profile, at: u32| (file_name(profile, at), profile.images[at as usize].build.to_string());
    let known: HashMap<_, u32> = (1..first.images.len() as u32).map(|at| (identity(first, at), at)).collect();
    let builds: HashMap<_, _> = first.images.iter().map(|image| (image.path.clone(), image.build)).collect();
    let mut numbers = vec![0];
    for (image, at) in other.images.iter().zip(0..).skip(1) {
        ensure!(
            builds.get(&image.path).is_none_or(|&build| build == image.build),
            "they come from different builds of {}; compare them with --diff",
            String::from_utf8_lossy(&image.path)
        );
        numbers.push(known.get(&identity(other, at)).copied().unwrap_or_else(|| {
            first.images.push(image.clone());
            first.images.len() as u32 - 1
        }));
    }
    ensure!(first.images.len() <= MAX_IMAGES as usize, "together they have over {MAX_IMAGES} images");
    Ok(numbers)
}

/// The key in `first` for each of `other`'s.
fn number_keys(first: &mut Profile, other: &Profile) -> HashMap<u64, u64> {
    let labels = first.labels.iter().map(|label| (Meaning::of_label(first, label), label.key));
    let members = first.members.iter().map(|member| (Meaning::of_member(first, member), member.key));
    let known: Vec<_> = labels.chain(members).collect();
    let taken: HashSet<u64> = known.iter().map(|known| known.1).chain([HANDLERS]).collect();
    let mut free = (0..).map(key).filter(|key| !taken.contains(key));
    let (mut known, mut keys): (HashMap<_, _>, HashMap<_, _>) = (known.into_iter().collect(), HashMap::new());
    let mut fresh = |meaning: Meaning, old: u64| {
        let is_new = !known.contains_key(&meaning);
        let new = *known.entry(meaning).or_insert_with(|| free.next().expect("fewer keys than numbers"));
        keys.insert(old, new);
        first.names.extend(other.names.get(&old).map(|name| (new, name.clone())));
        is_new.then_some(new)
    };
    for label in &other.labels {
        first.labels.extend(fresh(Meaning::of_label(other, label), label.key).map(|key| Label { key, ..*label }));
    }
    for member in &other.members {
        first.members.extend(fresh(Meaning::of_member(other, member), member.key).map(|key| Member { key, ..*member }));
    }
    keys
}

/// Maps each word that is an address, and each that is a root's or a thread's key. In an observed profile a word of
/// either kind may be the other too.
fn words(profile: &mut Profile, address: &dyn Fn(u64) -> u64, key: &dyn Fn(u64) -> u64) {
    let moved = |word: &mut u64| *word = address(*word);
    let moved_if_any = |word: &mut u64| *word = if *word == 0 { 0 } else { address(*word) };
    let rekeyed = |word: &mut u64| *word = key(*word);
    profile.skipped.iter_mut().flat_map(|range| [&mut range.start, &mut range.end]).for_each(moved);
    profile.marks = take(&mut profile.marks).into_iter().map(|(pc, name)| (address(pc), name)).collect();
    let spans = profile.cpus.iter().flat_map(|cpu| cpu.spans.iter().chain(&cpu.open_spans));
    let locks: HashSet<u64> = spans.map(|span| span.lock).collect();
    let named = |(old, name)| (if locks.contains(&old) { address(old) } else { key(old) }, name);
    profile.names = take(&mut profile.names).into_iter().map(named).collect();
    profile.blocks.iter_mut().for_each(|block| moved(&mut block.pc));
    profile.branches.iter_mut().for_each(|branch| moved(&mut branch.pc));
    profile.labels.iter_mut().for_each(|label| rekeyed(&mut label.key));
    profile.members.iter_mut().for_each(|member| rekeyed(&mut member.key));
    let doubts = profile.doubts.iter_mut().filter(|(doubt, _)| doubt.kind != DoubtKind::UnknownCode);
    doubts.for_each(|(doubt, _)| moved_if_any(&mut doubt.place));
    for cpu in &mut profile.cpus {
        for node in &mut cpu.nodes {
            if node.kind.is_root() && node.kind != NodeKind::Trap {
                rekeyed(&mut node.pc);
            } else {
                moved(&mut node.pc);
            }
            if node.kind.is_root() { rekeyed(&mut node.site) } else { moved_if_any(&mut node.site) }
        }
        cpu.unplaced.iter_mut().for_each(|lost| moved(&mut lost.function));
        cpu.samples.iter_mut().for_each(|samples| moved(&mut samples.pc));
        cpu.unsure.iter_mut().for_each(|unsure| moved(&mut unsure.function));
        cpu.masked.iter_mut().chain(&mut cpu.costs).for_each(|spent| moved(&mut spent.pc));
        cpu.latencies.iter_mut().for_each(|(latency, _)| moved(&mut latency.function));
        cpu.threads.iter_mut().for_each(|thread| rekeyed(&mut thread.name));
        cpu.interrupted.iter_mut().for_each(|path| rekeyed(&mut path.thread));
        let spans = cpu.spans.iter_mut().chain(&mut cpu.open_spans);
        spans.flat_map(|span| [&mut span.lock, &mut span.ended_at]).for_each(moved_if_any);
    }
}
