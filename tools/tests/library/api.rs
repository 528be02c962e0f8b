//! The public API, as one line for each thing that a kernel may rely on.
//!
//! `released/` lists what release 0.1.0 had, and never changes. `api/` lists what has been added since. After adding
//! more, run `UPDATE_API=1 cargo test --test library api::` and read the change to `api/`.

use crate::kernels::{C_LIBRARY, kept, released};
use crate::support::{root, succeed};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

type Listing = BTreeSet<String>;

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text of each element that opens with `tag`.
fn elements<'a>(html: &'a str, tag: &'a str, end: &'a str) -> impl Iterator<Item = String> + 'a {
    html.split(tag).skip(1).map(move |rest| {
        let inside = rest.split(end).next().unwrap();
        let text: String = inside.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect();
        text.replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&#39;", "'")
            .replace("&quot;", "\"")
            .replace("&amp;", "&")
    })
}

/// What rustdoc shows of the checkout at `top`.
fn rust_api(top: &Path, name: &str) -> Listing {
    let mut cargo = Command::new("cargo");
    succeed(
        cargo
            .current_dir(top)
            .args(["doc", "--locked", "--no-deps", "-p", "guprof-x86", "--target-dir"])
            .arg(kept(name)),
    );
    let mut listing = Listing::new();
    for page in fs::read_dir(kept(name).join("doc/guprof_x86")).unwrap().map(|entry| entry.unwrap().path()) {
        let (item, html) = (page.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&page).unwrap_or_default());
        let own = html.split("id=\"blanket-implementations\"").next().unwrap();
        let inherent = own.split("id=\"trait-implementations\"").next().unwrap();
        let declaration: String = elements(own, "<pre class=\"rust item-decl\">", "</pre>").collect();
        let parts = declaration.lines().filter(|line| line.contains(char::is_alphabetic) && !line.contains("Show "));
        let methods = elements(inherent, "<h4 class=\"code-header\">", "</h4>");
        let traits = elements(own, "<h3 class=\"code-header\">", "</h3>");
        let lines = parts.map(|part| part.trim_end_matches([',', '{', ' ']).into()).chain(methods).chain(traits);
        listing.extend(lines.map(|line| format!("{item}: {}", one_line(&line))));
    }
    listing
}

/// The declarations and macros in the headers of the checkout at `top`. A struct is one line, so none can grow.
fn c_api(top: &Path) -> Listing {
    let preprocessed = |flags: &[&str]| {
        succeed(
            Command::new("gcc").args(["-E", "-P", "-ffreestanding"]).args(flags).arg(top.join("capi/include/guprof.h")),
        )
    };
    let mut depth = 0;
    let declarations = preprocessed(&[]);
    let declarations = declarations.split_inclusive(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ';' && depth == 0
    });
    let mut listing: Listing = declarations.filter(|text| text.contains("guprof_")).map(one_line).collect();
    for line in preprocessed(&["-dM"]).lines().filter(|line| line.starts_with("#define GUPROF_")) {
        let head = line.split(' ').nth(1).unwrap();
        listing.extend((!head.split('(').next().unwrap().ends_with('_')).then(|| format!("#define {head}")));
    }
    let assembly = preprocessed(&["-x", "assembler-with-cpp"]);
    let is_public = |line: &&str| line.starts_with(".macro") && !line.split(' ').nth(1).unwrap().ends_with('_');
    listing.extend(assembly.lines().filter(is_public).map(one_line));
    listing
}

fn assert_is_stored(name: &str, listing: &Listing) {
    let path = root().join("tools/tests/library/api").join(name);
    if std::env::var_os("UPDATE_API").is_some() {
        fs::write(&path, listing.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let stored: Listing = fs::read_to_string(path).unwrap().lines().map(String::from).collect();
    let (gone, new): (Vec<_>, Vec<_>) = (stored.difference(listing).collect(), listing.difference(&stored).collect());
    assert!(gone.is_empty() && new.is_empty(), "gone: {gone:#?}\nnew: {new:#?}\nif that is meant, set UPDATE_API=1");
}

fn assert_keeps_the_released(name: &str, listing: &Listing) {
    let released: Listing = fs::read_to_string(released(name)).unwrap().lines().map(String::from).collect();
    let gone: Vec<_> = released.difference(listing).collect();
    assert!(gone.is_empty(), "released, and now gone or changed: {gone:#?}");
    assert_is_stored(name, &(listing - &released));
}

#[test]
fn the_c_api_is_the_stored_one_and_keeps_the_released_one() {
    assert_keeps_the_released("c.txt", &c_api(root()));
}

mod long {
    use super::*;

    #[test]
    fn the_rust_api_is_the_stored_one_and_keeps_the_released_one() {
        assert_keeps_the_released("rust.txt", &rust_api(root(), "api"));
    }

    #[test]
    fn the_c_library_exports_its_headers_functions_and_the_stored_few_besides() {
        let mut nm = Command::new("nm");
        let symbols = succeed(nm.args(["--extern-only", "--defined-only", "-j"]).arg(C_LIBRARY.join("libguprof.a")));
        let exported: Listing =
            symbols.lines().filter(|line| !line.is_empty() && !line.ends_with(':')).map(String::from).collect();
        let function = |line: &String| Some(line.split_once('(')?.0.rsplit([' ', '*']).next()?.to_owned());
        let api = c_api(root());
        let declared: Listing = api.iter().filter(|line| line.ends_with(");")).filter_map(function).collect();
        assert_eq!(declared.difference(&exported).next(), None, "declared, and not exported");
        assert_is_stored("symbols.txt", &(&exported - &declared));
    }
}
