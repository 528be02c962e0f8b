//! Keeps each layer of `src/` from using a later one.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 6] = ["files", "symbols", "sources", "model", "reports", "commands"];

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// The first of `layers` that the code names in a path from the crate's top, or through `super`.
fn layer_used<'a>(code: &str, layers: &[&'a str]) -> Option<&'a str> {
    let statements = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<String>();
    let names = |statement: &str, layer: &str| {
        let grouped = statement.split_once("crate::{").map_or("", |(_, group)| group);
        grouped.split(',').any(|path| path.trim().split([':', '}']).next() == Some(layer))
            || ["crate", "super"].iter().any(|top| statement.contains(&format!("{top}::{layer}")))
    };
    layers.iter().copied().find(|layer| statements.split(';').any(|statement| names(statement, layer)))
}

#[test]
fn no_layer_uses_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (index, layer) in LAYERS.iter().enumerate() {
        for file in files_below(&source.join(layer)) {
            let used = layer_used(&fs::read_to_string(&file).unwrap(), &LAYERS[index + 1..]);
            assert_eq!(used, None, "{} uses a later layer", file.display());
        }
    }
    let known = ["bin", "lib.rs"].iter().chain(&LAYERS).count();
    assert_eq!(fs::read_dir(source).unwrap().count(), known, "src/ has something that is in no layer");
}

#[test]
fn each_way_to_name_a_later_layer_is_noticed() {
    for code in ["use crate::model::View;", "use crate::{files,\n model};", "let _ = super::super::model::open();"] {
        assert_eq!(layer_used(code, &["model"]), Some("model"), "{code}");
    }
    assert_eq!(layer_used("// crate::model\nuse crate::files;", &["model"]), None);
}
