//! The parts of a report that its reader can choose: one CPU, thread or image. Each is a selection, as a flag makes.

use crate::model::answers::Answers;
use crate::model::{Selection, ThreadName, View};
use crate::symbols::printable;
use guprof::dump::Node;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The menu has the busiest names of threads, and as many single threads and images. Each costs a pass over the profile.
const MAX_LISTED: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    All,
    Cpu,
    Thread,
    Image,
}

impl Kind {
    /// Whether what `observe --latency` kept can be narrowed to such a scope.
    pub fn has_timed_calls(self) -> bool {
        matches!(self, Self::All | Self::Cpu)
    }
}

#[derive(Serialize)]
pub struct Scope {
    pub kind: Kind,
    key: String,
    name: String,
    cpu: Option<u32>,
    #[serde(skip)]
    pub selection: Selection,
    /// The part of the report's work that it has, roughly.
    #[serde(skip)]
    pub share: f64,
}

#[derive(Default, Serialize)]
pub struct Scopes {
    /// The whole report is the first.
    #[serde(rename = "scopes")]
    pub all: Vec<Scope>,
    unlisted: BTreeMap<Kind, String>,
    /// Whether the profile keeps apart any threads that share a name.
    #[serde(skip)]
    pub has_namesakes: bool,
    #[serde(skip)]
    by_name: HashMap<String, usize>,
    #[serde(skip)]
    by_id: HashMap<u32, usize>,
    #[serde(skip)]
    pub by_image: HashMap<u32, usize>,
}

impl Scopes {
    pub fn new(view: &View) -> Self {
        let mut scopes = Self::default();
        let cpu = view.cpu.map(|cpu| format!("CPU {cpu}"));
        scopes.add(Kind::All, "", cpu.as_deref().unwrap_or("Everything"), view.selection.clone(), 1.0);
        let cpus = view.model.cpus();
        for &cpu in cpus.iter().filter(|_| view.cpu.is_none() && cpus.len() > 1) {
            let selection = Selection { cpu: Some(cpu), ..view.selection.clone() };
            scopes.add(Kind::Cpu, &cpu.to_string(), &format!("CPU {cpu}"), selection, 1.0 / cpus.len() as f64);
        }
        scopes.add_threads(view);
        // Two choices of functions add up, where this one would have to narrow the other.
        if view.model.has_several_images() && view.selection.only.is_empty() {
            scopes.add_images(view);
        }
        scopes
    }

    /// The scope of the threads of one name, or of one thread, if the menu has it.
    pub fn of_thread(&self, thread: &ThreadName) -> Option<usize> {
        thread.id.map_or(self.by_name.get(&thread.name), |id| self.by_id.get(&id)).copied()
    }

    fn add(&mut self, kind: Kind, key: &str, name: &str, selection: Selection, share: f64) -> usize {
        let (key, name) = (printable(key).into(), printable(name).into());
        self.all.push(Scope { kind, key, name, cpu: selection.cpu, selection, share });
        self.all.len() - 1
    }

    fn add_images(&mut self, view: &View) {
        let (model, images) = (view.model, view.images());
        for total in images.iter().take(MAX_LISTED) {
            let selection = Selection { only: model.rows_of_image(total.image), ..view.selection.clone() };
            let name = model.executable.image(total.image).label();
            let scope = self.add(Kind::Image, name, name, selection, view.percent(total.inclusive) / 100.0);
            self.by_image.insert(total.image, scope);
        }
        if images.len() > MAX_LISTED {
            self.unlisted.insert(Kind::Image, format!("{} more with gprof4 -F", images.len() - MAX_LISTED));
        }
    }

    fn add_threads(&mut self, view: &View) {
        let model = view.model;
        let nodes = model.profile().into_iter().flat_map(|profile| &profile.cpus).flat_map(|cpu| &cpu.nodes);
        let mut keys: BTreeSet<u64> = nodes.filter_map(Node::thread).collect();
        keys.retain(|key| view.selection.threads.is_empty() || view.selection.threads.contains(key));
        let keys: Vec<_> = keys.into_iter().map(|key| (key, model.thread_name(key), model.thread_id(key))).collect();
        let numbered: BTreeSet<_> = keys.iter().filter_map(|(_, name, id)| Some((name, (*id)?))).collect();
        self.has_namesakes = numbered.iter().zip(numbered.iter().skip(1)).any(|(one, next)| one.0 == next.0);
        let mut unlisted = 0;
        for singly in [false, true].into_iter().filter(|&singly| !singly || model.has_single_threads()) {
            let mut totals =
                Answers::gather(view, singly).threads.filter(|totals| totals.len() > 1).unwrap_or_default();
            totals.retain(|total| total.id.is_some() == singly);
            unlisted += totals.len().saturating_sub(MAX_LISTED);
            for total in totals.into_iter().take(MAX_LISTED) {
                let thread = ThreadName { name: total.name, id: total.id };
                let own =
                    keys.iter().filter(|(_, name, id)| if singly { *id == thread.id } else { *name == thread.name });
                let threads: Vec<u64> = own.map(|key| key.0).collect();
                // The only thread of its name needs no second entry.
                let scope = self.all.iter().position(|scope| scope.selection.threads == threads).unwrap_or_else(|| {
                    let key = thread.id.map_or(thread.name.clone(), |id| id.to_string());
                    let selection = Selection { threads, thread_id: thread.id, ..view.selection.clone() };
                    self.add(Kind::Thread, &key, &thread.to_string(), selection, view.percent(total.own) / 100.0)
                });
                match thread.id {
                    Some(id) => self.by_id.insert(id, scope),
                    None => self.by_name.insert(thread.name, scope),
                };
            }
        }
        if unlisted > 0 {
            self.unlisted.insert(Kind::Thread, format!("{unlisted} more with gprof4 --thread"));
        }
    }
}
