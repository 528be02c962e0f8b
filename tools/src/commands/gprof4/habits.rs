//! What to use in place of the flags of GNU gprof that gprof4 does not have.

use clap::error::{ContextKind, Error};

const COUNTS: &str = "use -p --sort calls, which lists every function's calls";
const SOURCE: &str = "use -A for annotated source, and -o FILE to save it";
const ORDER: &str = "use --format json, whose `functions` and `arcs` have what a link order needs";

/// The letter, the long name, and the advice.
const FLAGS: [(&str, &str, &str); 17] = [
    ("-B", "--call-graph", "use -q"),
    ("-C", "--exec-counts", COUNTS),
    ("-Z", "--no-exec-counts", "leave it out, as no such list is printed"),
    ("-m", "--min-count", "use --top N with --sort calls"),
    ("-i", "--file-info", "use -b -p --top 0, whose head describes the profile"),
    ("-J", "--no-annotated-source", "leave it out, as source is printed only for -A"),
    ("-x", "--all-lines", SOURCE),
    ("-y", "--separate-files", SOURCE),
    ("-t", "--table-length", "use --top N"),
    ("-r", "--function-ordering", ORDER),
    ("-R", "--file-ordering", ORDER),
    ("-T", "--traditional", "leave it out, or give GNU gprof the export from --format gnu"),
    ("-D", "--ignore-non-functions", "use -u"),
    ("-d", "--debug", "use --format json to see all that was read"),
    ("-O", "--file-format", "leave it out, as the layout is recognised; --counter and --rate give what a file lacks"),
    ("", "--static-call-graph", "use -z to list the functions that never ran"),
    ("", "--inline-file-names", "use --lines, or --group file"),
];

/// A line of advice, if this error is about one of those flags.
pub(super) fn advice(error: &Error) -> Option<String> {
    let typed = error.get(ContextKind::InvalidArg)?.to_string();
    let (.., advice) = FLAGS.iter().find(|&&(short, long, _)| typed == short || typed == long)?;
    Some(format!("{typed} is a flag of GNU gprof that gprof4 does not have; {advice}"))
}
