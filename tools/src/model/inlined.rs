//! Gives inlined functions rows and frames, by putting them into an observed profile as if they had been called.
//!
//! The observer counts each block on each path, and the debug information tells which inlined functions each
//! instruction lies in. So their times are as exact as any. Only their calls cannot be known, and stay zero.

use super::{Cause, Model, Naming, Recording, renumber, resolve};
use crate::files::Data;
use crate::symbols::{Executable, Lines, Position};
use anyhow::{Result, bail, ensure};
use guprof::dump::{Address, BlockRuns, Node, NodeKind, Origin, Source};
use guprof::profile::{Block, Cpu};
use std::collections::{BTreeSet, HashMap};

/// Inlined functions are made symbols from here up in their image, one byte each, where none has code.
const FIRST_ADDRESS: u64 = u64::MAX - MOST_FUNCTIONS as u64 - 1;
const MOST_FUNCTIONS: usize = 1 << 19;

/// A list of inlined functions, each within the one before. Zero is the empty list.
type Chain = usize;

impl Model {
    /// Like [`Self::new`], with inlined functions as rows. The trace and the repeats know nothing of them, and are lost.
    pub fn with_inlined(mut executable: Executable, mut recording: Recording, naming: &Naming) -> Result<Self> {
        let profile = match &mut recording.data {
            Data::Dump(profile) if profile.header.origin == Origin::Observer => profile,
            _ => bail!("only the observer sees inlined functions run; record {} with `guprof observe`", recording.name),
        };
        executable.join(profile, recording.name.as_ref(), &naming.with)?;
        let lines = executable.lines()?;
        let missing: BTreeSet<_> = profile.blocks.iter().filter_map(|block| lines.missing_file(block.pc)).collect();
        if !missing.is_empty() {
            recording.doubts.push(Cause::MissingDebugFiles(missing.into_iter().map(Into::into).collect()));
        }
        let mut chains = Chains::new(&lines);
        let mut blocks = Vec::new();
        let pieces: Vec<_> = profile.blocks.iter().map(|block| chains.split(block, &mut blocks)).collect();
        let counts_instructions = profile.header.source == Source::Instructions;
        profile.cpus.iter_mut().for_each(|cpu| expand(cpu, &mut chains, &pieces, counts_instructions));
        (profile.blocks, profile.repeats) = (blocks, Vec::new());

        ensure!(chains.functions.len() <= MOST_FUNCTIONS, "over {MOST_FUNCTIONS} inlined functions ran");
        let is_free = executable.symbols.last().is_none_or(|last| last.reach <= FIRST_ADDRESS);
        ensure!(is_free, "--inlined needs the last 512 KiB of the address space to be free of code");
        executable.symbols.append(chains.functions.into_iter().map(|((_, name, file), address)| {
            // A crate has many a `mod.rs`, so the last folder stays.
            let file = file.map(|file| &file[file.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1)..]);
            (address, name.into(), file)
        }));
        let mut model = resolve::model(executable, recording, naming)?;
        model.has_inlined = true;
        let is_made_up = |word: u64| Address::of(word).is_some_and(|address| address.offset >= FIRST_ADDRESS);
        for row in model.rows.iter_mut().filter(|row| row.address.is_some_and(is_made_up)) {
            (row.address, row.size, row.is_inlined) = (None, 0, true);
        }
        Ok(model)
    }
}

/// The instructions of a block that lie in one chain, one after another.
struct Piece {
    chain: Chain,
    block: u32,
    instructions: u64,
}

struct Chains<'a> {
    lines: &'a Lines,
    /// Each function's address, by its image, its name and, unless that is mangled and so says enough, its file.
    functions: HashMap<(u32, &'a str, Option<&'a str>), u64>,
    /// Of each chain: the chain before it, its last function, and an address within it.
    links: Vec<(Chain, u64, u64)>,
    /// By the first two of those, and the line at which the function was inlined.
    by_link: HashMap<(Chain, u64, Option<Position<'a>>), Chain>,
    by_address: HashMap<u64, Chain>,
}

impl<'a> Chains<'a> {
    fn new(lines: &'a Lines) -> Self {
        let (functions, by_link, by_address) = Default::default();
        Self { lines, functions, links: vec![(0, 0, 0)], by_link, by_address }
    }

    fn at(&mut self, address: u64) -> Chain {
        *self.by_address.entry(address).or_insert_with(|| {
            // The outermost frame is the compiled function.
            self.lines.frames(address).array_windows().rev().fold(0, |outer, [frame, caller]| {
                let name = frame.name.unwrap_or("<unnamed>");
                let is_path = name.starts_with("_R") || name.starts_with("_Z") || name.contains("::");
                let file = frame.file.filter(|_| !is_path);
                let image = Address::of(address).map_or(0, |address| address.image);
                let next = Address { image, offset: FIRST_ADDRESS.wrapping_add(self.functions.len() as u64) }.word();
                let link = (outer, *self.functions.entry((image, name, file)).or_insert(next), caller.position);
                *self.by_link.entry(link).or_insert_with(|| {
                    self.links.push((outer, link.1, address));
                    self.links.len() - 1
                })
            })
        })
    }

    fn split(&mut self, block: &Block, blocks: &mut Vec<Block>) -> Vec<Piece> {
        let instructions: Vec<_> =
            block.addresses().zip(&block.lengths).map(|(pc, &size)| (self.at(pc), pc, size)).collect();
        let piece = |run: &[(Chain, u64, u8)]| {
            blocks.push(Block { pc: run[0].1, lengths: run.iter().map(|instruction| instruction.2).collect() });
            Piece { chain: run[0].0, block: blocks.len() as u32 - 1, instructions: run.len() as u64 }
        };
        instructions.chunk_by(|a, b| a.0 == b.0).map(piece).collect()
    }
}

/// A tree that is being built, parents first.
#[derive(Default)]
struct Grown {
    nodes: Vec<Node>,
    inlined: HashMap<(u32, Chain), u32>,
}

impl Grown {
    /// Moves some of a compiled function's ticks to the node at the end of a chain within it, and returns that.
    fn charge(&mut self, compiled: u32, chain: Chain, chains: &Chains, ticks: u64) -> u32 {
        let home = self.within(compiled, chain, chains);
        // A damaged profile must not move more than there is.
        let moved = ticks.min(self.nodes[compiled as usize].ticks.max(0) as u64) as i64;
        self.nodes[compiled as usize].ticks -= moved;
        self.nodes[home as usize].ticks += moved;
        home
    }

    /// The node at the end of a chain, within a compiled function's node.
    fn within(&mut self, compiled: u32, chain: Chain, chains: &Chains) -> u32 {
        let (mut missing, mut node) = (Vec::new(), compiled);
        for link in std::iter::successors(Some(chain), |&link| Some(chains.links[link].0)).take_while(|&link| link != 0)
        {
            match self.inlined.get(&(compiled, link)) {
                Some(&known) => {
                    node = known;
                    break;
                }
                None => missing.push(link),
            }
        }
        for link in missing.into_iter().rev() {
            let (parent, pc, site) = (Some(node), chains.links[link].1, chains.links[link].2.wrapping_add(1));
            node = self.nodes.len() as u32;
            self.nodes.push(Node { kind: NodeKind::Call, parent, folded_into: None, pc, site, calls: 0, ticks: 0 });
            self.inlined.insert((compiled, link), node);
        }
        node
    }
}

fn expand(cpu: &mut Cpu, chains: &mut Chains, pieces: &[Vec<Piece>], counts_instructions: bool) {
    let (mut tree, mut numbers) = (Grown::default(), Vec::with_capacity(cpu.nodes.len()));
    for node in &cpu.nodes {
        let is_called = node.kind == NodeKind::Call && node.site != 0;
        let chain = if is_called { chains.at(node.site - 1) } else { 0 };
        let parent = node.parent.map(|parent| tree.within(numbers[parent as usize], chain, chains));
        numbers.push(tree.nodes.len() as u32);
        tree.nodes.push(Node { parent, folded_into: node.folded_into.map(|home| numbers[home as usize]), ..*node });
    }
    renumber::nodes(cpu, &numbers);
    for BlockRuns { node, block, count } in std::mem::take(&mut cpu.block_runs) {
        for piece in &pieces[block as usize] {
            let ticks = if counts_instructions { count.saturating_mul(piece.instructions) } else { 0 };
            let node = node.map(|compiled| tree.charge(compiled, piece.chain, chains, ticks));
            cpu.block_runs.push(BlockRuns { node, block: piece.block, count });
        }
    }
    for spent in &mut cpu.costs {
        let chain = chains.at(spent.pc);
        spent.node = spent.node.map(|compiled| tree.charge(compiled, chain, chains, spent.ticks));
    }
    cpu.nodes = tree.nodes;
}
