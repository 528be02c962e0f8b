//! Symbols from the output of `nm`, with or without `-S` and `-C`, and from files like it, such as `System.map`.

use super::statics::Static;
use super::table::{Contents, Entry, is_annotation};
use encoding_rs_io::DecodeReaderBytes;
use std::io::Read;

/// Without a section table, the last function is taken to end within this many bytes.
const LAST_FUNCTION_BYTES: u64 = 1 << 16;

struct Line<'a> {
    digits: usize,
    address: u64,
    size: u64,
    class: char,
    name: &'a str,
}

/// Returns `None` if no line lists a symbol.
pub(super) fn read(bytes: &[u8]) -> Option<Contents> {
    let mut decoded = Vec::new();
    DecodeReaderBytes::new(bytes).read_to_end(&mut decoded).ok()?;
    let text = String::from_utf8_lossy(&decoded);
    let lines: Vec<Line> = text.split(['\r', '\n']).filter_map(parse_line).collect();
    let digits = lines.iter().map(|line| line.digits).max()?;
    let is_code =
        |line: &&Line| matches!(line.class, 'T' | 't' | 'W' | 'w' | 'i') && !is_annotation(line.name.as_bytes());
    let end = |line: &Line| line.address.saturating_add(if line.size == 0 { LAST_FUNCTION_BYTES } else { line.size });
    let limit = lines.iter().filter(is_code).map(end).max().unwrap_or(0);
    let has_sizes = lines.iter().any(|line| line.size != 0);
    let entry = |line: &Line| Entry {
        name: line.name.into(),
        address: line.address,
        size: line.size,
        limit,
        is_local: line.class == 't',
        is_function: line.size != 0 || !has_sizes,
        ..Entry::default()
    };
    let variables = lines.iter().filter(|line| "BbDdGgRrSsVv".contains(line.class));
    Some(Contents {
        statics: variables
            .map(|line| Static { name: line.name.into(), address: line.address, size: line.size })
            .collect(),
        entries: lines.iter().filter(is_code).map(entry).collect(),
        pointer_bytes: if digits > 8 { 8 } else { 4 },
        is_windows: lines.iter().any(|line| line.name.ends_with("__ImageBase")),
        anchor: lines.iter().find(|line| line.name == guprof::dump::ANCHOR_SYMBOL).map(|line| line.address),
        ..Contents::default()
    })
}

fn parse_line(line: &str) -> Option<Line<'_>> {
    fn word(text: &str) -> Option<(&str, &str)> {
        text.trim_start().split_once([' ', '\t'])
    }
    let (address, rest) = word(line)?;
    let (mut class, mut name) = word(rest)?;
    let mut size = 0;
    if class.len() > 1 {
        size = u64::from_str_radix(class, 16).ok()?;
        (class, name) = word(name)?;
    }
    let class = class.parse().ok().filter(char::is_ascii_alphabetic)?;
    let (digits, name) = (address.len(), name.trim());
    let address = u64::from_str_radix(address, 16).ok()?;
    (digits >= 4 && !name.is_empty()).then_some(Line { digits, address, size, class, name })
}
