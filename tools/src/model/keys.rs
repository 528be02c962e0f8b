//! What a profile's keys stand for: the traps and modes in its tree, and its threads.

use super::{Model, RowId, RowKind};
use crate::symbols::select;
use anyhow::{Result, bail, ensure};
use guprof::dump::{HANDLERS, Label, Member, Namesake, Node, NodeKind};
use guprof::profile::Profile;
use std::collections::{BTreeSet, HashMap};
use std::fmt;

/// The labels of one run, by key.
pub(super) struct Labels<'a> {
    by_key: HashMap<u64, &'a Label>,
    profile: &'a Profile,
}

impl<'a> Labels<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self { by_key: profile.labels.iter().map(|label| (label.key, label)).collect(), profile }
    }

    /// The row of a node with this kind and `pc`.
    pub fn row(&self, kind: NodeKind, pc: u64, rows: &mut super::rows::Rows) -> RowId {
        let Some(label) = self.by_key.get(&pc).filter(|_| kind != NodeKind::Thread) else {
            return rows.node(kind, pc, &self.profile.marks);
        };
        match (label.kind, label.entry, self.profile.names.get(&pc)) {
            (NodeKind::Trap, 0, cause) => rows.named(RowKind::Interrupt(0), cause.map_or("trap", String::as_str)),
            (NodeKind::Trap, entry, Some(cause)) => rows.trap(entry, &format!(" ({cause})")),
            (kind, entry, _) => rows.node(kind, entry, &self.profile.marks),
        }
    }
}

/// The threads that share a line of a report: those of one name, or one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadName {
    /// What they are called.
    pub name: String,
    /// The thread's number, if it is a single one.
    pub id: Option<u32>,
}

impl fmt::Display for ThreadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.id.map_or(Ok(()), |id| write!(f, ", thread {id}"))
    }
}

pub(super) fn members(profile: Option<&Profile>) -> HashMap<u64, Member> {
    profile.iter().flat_map(|profile| &profile.members).map(|&member| (member.key, member)).collect()
}

/// The last part of the path of a profile's image.
pub(super) fn file_name(profile: &Profile, image: u32) -> Option<String> {
    let name = profile.images.get(image as usize)?.path.rsplit(|&byte| byte == b'/').next()?;
    Some(String::from_utf8_lossy(name).into())
}

impl Model {
    /// What the threads with this key are called: the name that they were given, their program, or the function that
    /// they began in.
    pub fn thread_name(&self, key: u64) -> String {
        let given = self.profile().and_then(|profile| profile.names.get(&key));
        match (given, self.members.get(&key).map_or(Namesake::Function(key), |member| member.namesake)) {
            _ if key == HANDLERS => "<handlers>".into(),
            (Some(name), _) if key != 0 => name.clone(),
            (_, Namesake::Function(0)) => "<unnamed>".into(),
            (_, Namesake::Function(pc)) => self.function_name(pc),
            (_, Namesake::Program(image)) => self.profile().and_then(|it| file_name(it, image)).unwrap_or_default(),
        }
    }

    /// The number of the thread with this key, as a trace has it, if the key stands for a single one.
    pub fn thread_id(&self, key: u64) -> Option<u32> {
        self.members.get(&key).map(|member| member.id).filter(|&id| id != 0)
    }

    /// Whether the profile keeps threads of one name apart.
    pub fn has_single_threads(&self) -> bool {
        !self.members.is_empty()
    }

    /// The name of the function that contains a run-time address, or else the address.
    pub(super) fn function_name(&self, pc: u64) -> String {
        let address = pc.wrapping_sub(self.slide);
        match self.executable.symbols.function_at(address) {
            Some(symbol) => symbol.name.clone(),
            None if pc == u64::MAX => "<outside the kernel>".into(),
            None => format!("{address:#x}"),
        }
    }

    /// The keys of the threads with this name or, failing that, of the one with this number, and then that number. No
    /// match is an error.
    pub fn threads_named(&self, typed: &str) -> Result<(Vec<u64>, Option<u32>)> {
        let profile = self.name();
        ensure!(
            self.is_measured(),
            "{profile} has no call tree, so it cannot tell threads apart; record with kgmon -B"
        );
        let roots = self.recorded(None).flat_map(|(cpu, _)| &cpu.nodes).filter_map(Node::thread);
        let keys: BTreeSet<u64> = roots.chain(self.members.keys().copied()).collect();
        let named = select(keys.iter().copied(), |key| [self.thread_name(key)], typed);
        let id = match typed.parse() {
            _ if !named.is_empty() => return Ok((named, None)),
            Ok(id) if self.has_single_threads() => id,
            Ok(_) => bail!("{profile} knows threads only by name, and has none named `{typed}`; see --format threads"),
            Err(_) => bail!("{profile} has no thread named `{typed}`; --format threads lists them"),
        };
        let numbered: Vec<u64> = keys.into_iter().filter(|&key| self.thread_id(key) == Some(id)).collect();
        ensure!(!numbered.is_empty(), "{profile} has no thread {id}; --format threads --per-thread lists them");
        Ok((numbered, Some(id)))
    }
}
