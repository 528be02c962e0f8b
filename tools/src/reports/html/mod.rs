//! The HTML report: one file that holds the page in `web/page` and the profile as JSON.

mod answers;
mod cover;
mod coverage;
mod data;
mod flame;
mod graph;
mod latency;
mod rows;
mod scopes;
mod source;
mod summary;
mod trace;

use super::labels::{escaped, title};
use crate::model::View;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, json};
use std::io::Write;
use std::path::PathBuf;

macro_rules! page {
    ($file:expr) => {
        include_str!(concat!("../../../web/page/", $file))
    };
}

macro_rules! modules {
    ($($name:literal),*) => { [$((concat!("guprof/", $name, ".js"), page!(concat!($name, ".js")))),*] };
}

/// An import map gives each module its source as a `data:` URL, so the page needs no bundler.
const MODULES: &[(&str, &str)] = &modules!(
    "address", "chart", "charts", "colours", "data", "details", "dom", "format", "lanes", "latency", "lists", "main",
    "names", "paint", "search", "source", "state", "summary", "table"
);

/// The page can load nothing from anywhere.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";

/// Writes the report on a view. If it covers several CPUs, threads or images, each can be chosen too.
/// Sources are also sought in `folders`.
pub fn write(out: &mut dyn Write, view: &View, folders: &[PathBuf]) -> Result<()> {
    let url = |source| format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source));
    let imports: Map<_, _> = MODULES.iter().map(|&(name, source)| (name.into(), url(source).into())).collect();
    // In JSON a `<` can only be inside a string, where this escape keeps it from ending the script.
    let script = |(id, json): (String, String)| {
        format!("<script type=\"application/json\" id=\"{id}\">{}</script>\n", json.replace('<', "\\u003c"))
    };
    let data: String = data::scripts(view, folders)?.into_iter().map(script).collect();
    Ok(write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title} · guprof</title>
<style>
{style}</style>
</head>
<body>
{body}{data}<script type="importmap">{imports}</script>
<script type="module">import "guprof/main.js";</script>
</body>
</html>
"#,
        title = escaped(&title(view)),
        style = page!("style.css"),
        body = page!("body.html"),
        imports = json!({ "imports": imports }),
    )?)
}
