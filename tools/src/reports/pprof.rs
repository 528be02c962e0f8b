//! pprof's gzipped protocol buffer. The messages are the part of its `profile.proto` that a call tree needs.

use super::stacks::{GAP, Stacks};
use super::text::head;
use crate::model::{LineTree, Tick, View};
use crate::symbols::printable;
use anyhow::Result;
use prost::Message;
use std::collections::{BTreeSet, HashMap};
use std::io::Write;

/// A string is an index into `strings`. An id is never zero.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The leaf first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    file: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    /// Tells pprof not to look the addresses up itself.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// It has no system name: pprof would take a name that equals it for C++, and cut its generic arguments out.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}

/// Writes the profile, and returns what the format could not hold.
pub fn write(out: &mut dyn Write, view: &View) -> Result<Vec<String>> {
    let (model, clock) = (view.model, &view.model.clock);
    let mut profile = Profile { strings: vec![String::new()], ..Profile::default() };

    // pprof shows the last type unless it is asked for another.
    let ticks = if clock.is_count() || clock.tick == Tick::Samples { clock.name() } else { "ticks" };
    let time = clock.is_time().then_some(("time", "nanoseconds"));
    for (name, unit) in [("calls", "count"), (ticks, "count")].into_iter().chain(time) {
        let value_type = ValueType { name: profile.string(name), unit: profile.string(unit) };
        profile.sample_types.push(value_type);
    }

    let lines = model.executable.lines()?;
    let LineTree { tree, frames, unsplit } = view.line_tree(&lines);
    let stacks = Stacks::new(&tree, |node| node.own != 0 || node.calls > 0);
    let id = |frame: Option<usize>| frame.map_or(1, |row| row as u64 + 2);
    stacks.each(|node, frames| -> Result<()> {
        let nanoseconds = time.map(|_| (node.own as f64 * 1e9 / clock.per_second).round() as i64);
        let values = [node.calls as i64, node.own].into_iter().chain(nanoseconds).collect();
        profile.samples.push(Sample { locations: frames.iter().rev().copied().map(id).collect(), values });
        Ok(())
    })?;
    let used: BTreeSet<_> =
        tree.nodes.iter().map(|node| Some(node.row)).chain(stacks.warning().map(|_| None)).collect();

    // An inlined function has no address, and is in the file of its lines.
    let files: HashMap<_, _> = frames.iter().filter_map(|&(row, position)| Some((row, position?.file))).collect();
    let mut functions = HashMap::new();
    for frame in used {
        let (row, position) = frame.map(|frame| frames[frame]).unzip();
        let address = row.and_then(|row| model.rows[row].address);
        let first = address.and_then(|address| lines.outermost_at(address));
        let position = position.flatten().or(first);
        let file = position.map(|position| position.file).or_else(|| files.get(&row?).copied());
        let function = *functions.entry((row, file)).or_insert_with(|| {
            let name = profile.string(&row.map_or(GAP.into(), |row| model.rows[row].label()));
            let (id, file) = (profile.functions.len() as u64 + 1, file.map_or(0, |file| profile.string(file)));
            profile.functions.push(Function { id, name, file, start_line: first.map_or(0, |first| first.line.into()) });
            id
        });
        let lines = vec![Line { function, line: position.map_or(0, |position| position.line.into()) }];
        let mapping = 1 + u64::from(row.and_then(|row| model.rows[row].image).unwrap_or(0));
        let address = row.and_then(|row| model.offset_of(row)).unwrap_or(0);
        profile.locations.push(Location { id: id(frame), mapping, address, lines });
    }
    for (number, image) in model.executable.images().enumerate() {
        let build = model.profile().map(|dump| if number == 0 { dump.header.build } else { dump.images[number].build });
        let (file, build_id) =
            (profile.string(&image.name), build.map_or(0, |build| profile.string(&build.to_string())));
        profile.mappings.push(Mapping { id: number as u64 + 1, file, build_id, has_functions: true });
    }

    let unsplit = (unsplit > 0).then(|| {
        format!("To keep the file small, {} on light paths are at their functions' first lines.", clock.show(unsplit))
    });
    let own: Vec<String> = stacks.warning().into_iter().chain(unsplit).collect();
    let said = super::warnings::of(view).into_iter().chain(own.clone()).map(|text| format!("Warning: {text}"));
    for comment in head::facts(view).into_iter().chain(said) {
        let comment = profile.string(&comment);
        profile.comments.push(comment);
    }
    let mut zipped = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.finish()?;
    Ok(own)
}

impl Profile {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.push(printable(text).into());
        self.strings.len() as i64 - 1
    }
}
