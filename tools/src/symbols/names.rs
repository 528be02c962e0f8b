//! Names as people read and type them.

use super::futures::BODY_SUFFIXES;
use std::borrow::Cow;

/// Text with escapes in place of the characters that would steer a terminal or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The items that `typed` names: the function with exactly that name or, failing that, those that [`is_called`] so.
/// The copies and parts that a compiler made of a function come with it.
pub fn select<T: Copy, Names: IntoIterator<Item: AsRef<str>>>(
    items: impl Iterator<Item = T> + Clone,
    names: impl Fn(T) -> Names,
    typed: &str,
) -> Vec<T> {
    let those = |fits: &dyn Fn(&str) -> bool| {
        let either = |name: &str| fits(name) || fits(source_name(name));
        let found: Vec<T> =
            items.clone().filter(|&item| names(item).into_iter().any(|own| either(own.as_ref()))).collect();
        Some(found).filter(|found| !found.is_empty())
    };
    // Without debug information an `async fn` that never ends keeps its closure's name, and the others lose it.
    let other_names =
        BODY_SUFFIXES.map(|suffix| typed.strip_suffix(suffix).map_or([typed, suffix].concat(), Into::into));
    let by_path = |typed: &str| those(&|name| is_called(name, typed));
    let found = those(&|name| name == typed).or_else(|| by_path(typed));
    found.or_else(|| other_names.iter().find_map(|name| by_path(name))).unwrap_or_default()
}

/// A name without what the compiler added for a copy or a part: `crc.constprop.0` and `f(int) [clone .cold]`.
pub fn source_name(name: &str) -> &str {
    let name = name.split(" [clone .").next().unwrap_or(name);
    let is_suffix = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
    match name.split_once('.') {
        Some((stem, suffix)) if !stem.is_empty() && is_suffix(suffix) && is_of_a_compiler(suffix) => stem,
        _ => name,
    }
}

/// Go and assemblers put dots in the names themselves.
fn is_of_a_compiler(suffix: &str) -> bool {
    const WORDS: [&str; 11] = [
        "cold",
        "constprop",
        "isra",
        "part",
        "lto_priv",
        "localalias",
        "clone",
        "specialized",
        "__uniq",
        "__part",
        "cfi",
    ];
    suffix.split('.').next().is_some_and(|word| WORDS.contains(&word) || word.parse::<u64>().is_ok())
}

/// Whether `typed` is this name, or its last path segments, with or without generic arguments and parameters.
pub fn is_called(name: &str, typed: &str) -> bool {
    let ends = |name: &str| name.strip_suffix(typed).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    ends(name) || ends(&without_abi_tags(name)) || ends(&plain_path(name)) || is_called_with_dots(name, typed)
}

/// The same for Zig, D and Go, whose paths have dots, and whose generic arguments are in parentheses.
fn is_called_with_dots(name: &str, typed: &str) -> bool {
    let (name, mut depth) = (source_name(name), 0);
    if !name.contains('.') || name.contains("::") {
        return false;
    }
    let mut is_outside = |c: &char| {
        depth += i32::from(*c == '(') - i32::from(*c == ')');
        depth == 0 && !matches!(c, ')' | '!')
    };
    let path: String = name.chars().filter(&mut is_outside).collect();
    // D's attributes follow the parameters, and Zig numbers the copies of a generic function.
    let path = path.split(' ').next().and_then(|path| path.split("__anon_").next()).unwrap_or_default();
    [name, path].iter().any(|own| own.strip_suffix(typed).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')))
}

/// `label[abi:cxx11]()` as `label()`.
fn without_abi_tags(name: &str) -> Cow<'_, str> {
    let Some((first, rest)) = name.split_once("[abi:") else { return name.into() };
    [first].into_iter().chain(rest.split("[abi:").map(|piece| piece.split_once(']').map_or(piece, |it| it.1))).collect()
}

/// The crate and modules, or the namespaces, of a function. A method belongs to the module of its type.
pub fn module_path(name: &str) -> Vec<String> {
    let path = plain_path(name);
    let mut segments: Vec<&str> = path.split("::").filter(|segment| !segment.starts_with('{')).collect();
    segments.pop();
    let is_type = |&(index, segment): &(usize, &&str)| index > 0 && segment.starts_with(char::is_uppercase);
    let modules = segments.iter().enumerate().find(is_type).map_or(segments.len(), |(index, _)| index);
    segments[..modules].iter().map(|&segment| segment.into()).collect()
}

/// A name of at most `width` characters. Generic arguments go first, the innermost first; then modules, a
/// trait's before a type's; then the middle.
pub fn shorten(name: &str, width: usize) -> Cow<'_, str> {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.into();
    }
    let mut short = String::new();
    for depth in (0..3).rev() {
        short = elide_arguments(name, depth, "<…>");
        if fits(&short) {
            return short.into();
        }
    }
    let whole = short.clone();
    for (first, last) in [(usize::MAX, 0), (1, 2), (1, 1), (0, 2), (0, 1)] {
        short = elide_modules(&whole, first, last);
        if fits(&short) {
            return short.into();
        }
    }
    let chars: Vec<char> = short.chars().collect();
    let head = width / 3;
    let tail = width.saturating_sub(head + 1);
    chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - tail..]).collect::<String>().into()
}

/// Keeps the `first` and the `last` segments of each path in a name, and only the last of a trait's.
fn elide_modules(name: &str, first: usize, last: usize) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:{}#".contains(c);
    let mut text = String::new();
    for piece in name.split_inclusive(|c| !is_in_path(c)) {
        let path = piece.trim_end_matches(|c| !is_in_path(c));
        let segments: Vec<&str> = path.split("::").collect();
        let (first, last) = if text.ends_with(" as ") { (0, 1) } else { (first, last) };
        // A closure, or the `::` before generic arguments, says nothing without the name before it.
        let unnamed =
            segments.iter().rev().take_while(|segment| segment.is_empty() || segment.starts_with('{')).count();
        let from = segments.len().saturating_sub(last + unnamed);
        if path.starts_with("::") || from <= first {
            text += path;
        } else {
            text.extend(segments[..first].iter().map(|segment| format!("{segment}::…::")));
            text += &segments[from..].join("::");
        }
        text += &piece[path.len()..];
    }
    text
}

/// Replaces the generic arguments that are nested more than `keep` deep. The brackets of `<T as Trait>` stay.
fn elide_arguments(name: &str, keep: usize, stand_in: &str) -> String {
    let mut text = String::new();
    // For each open bracket, whether it holds arguments.
    let mut open = Vec::new();
    let mut depth = 0;
    let mut previous = ' ';
    for c in name.chars() {
        let was_shown = depth <= keep;
        if c == '<' {
            let holds_arguments = previous.is_alphanumeric() || matches!(previous, '_' | ':');
            open.push(holds_arguments);
            depth += usize::from(holds_arguments);
        } else if c == '>' && previous != '-' {
            depth -= usize::from(open.pop() == Some(true));
        }
        match (was_shown, depth <= keep) {
            (true, true) => text.push(c),
            (true, false) => text.push_str(stand_in),
            _ => {}
        }
        previous = c;
    }
    text
}

/// `<a::T<u8> as b::Trait>::f::<u8>` as `a::T::f`, and `void n::f<int>(int)` as `n::f`.
pub fn plain_path(name: &str) -> String {
    let bare = elide_arguments(&without_abi_tags(name).replace("::<impl ", "::{impl}<"), 0, "")
        .replace("(anonymous namespace)::", "");
    let path = match bare.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) {
        Some((qualified, method)) => {
            // A type with no path, such as `u8` or `T`, is filed under its trait.
            let words = qualified.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':'));
            let owner = words.into_iter().find(|word| word.contains("::"));
            format!("{}::{method}", owner.unwrap_or("core"))
        }
        None => {
            let before_parameters = bare.split('(').next().unwrap_or_default();
            before_parameters
                .split(" [clone")
                .next()
                .and_then(|head| head.rsplit(' ').next())
                .unwrap_or_default()
                .into()
        }
    };
    path.split("::").filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("::")
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn a_name_loses_what_says_least_first() {
        let method = "<kernel::sync::lock::Lock<kernel::heap::Heap> as core::alloc::GlobalAlloc>::alloc";
        let cases = [
            (method, 70, "<kernel::sync::lock::Lock<…> as core::alloc::GlobalAlloc>::alloc"),
            (method, 55, "<kernel::sync::lock::Lock<…> as GlobalAlloc>::alloc"),
            (method, 45, "<kernel::…::Lock<…> as GlobalAlloc>::alloc"),
            (method, 31, "<Lock<…> as GlobalAlloc>::alloc"),
            (method, 15, "<Lock…c>::alloc"),
            ("kernel::net::tcp::poll::<u8>::{closure#0}", 28, "tcp::poll::<…>::{closure#0}"),
            ("kernel::net::tcp::poll::{closure#0}", 30, "kernel::…::poll::{closure#0}"),
        ];
        for (name, width, short) in cases {
            assert_eq!(shorten(name, width), short);
        }
    }
}
