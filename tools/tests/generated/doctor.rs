//! What cannot work is named by `doctor`, with the flag.

use crate::cases::{LEAF, THUNK, build};
use crate::recipe::Compiler::{self, Clang, Gcc};
use crate::recipe::{Linker, Recipe};
use crate::support::{Scratch, text};

/// gcc's own flags for sleds, which guprof's files do not mend.
const UNMENDED: &str = "-fno-pie -mnop-mcount -specs=plain.specs";

/// Doctor's line about the sleds. `flags` come after `GUPROF_CFLAGS`.
fn finding(compiler: Compiler, flags: &str, file: (&str, &str)) -> String {
    let scratch = Scratch::new();
    let plain = "*invoke_as:\n-o %g.s\n as %(asm_options) %g.s %A\n";
    std::fs::write(scratch.path("plain.specs"), plain).unwrap();
    let recipe = Recipe { overrides: flags.into(), ..Recipe::new(compiler, Linker::Gnu, "-O2 -fno-pie") };
    build(&scratch, &recipe, &[file]);
    let findings = text(&scratch.tool("cargo-guprof").args(["doctor", "kernel"]).output().unwrap().stdout);
    findings.lines().find(|line| line.contains(" sleds  ")).expect(&findings).into()
}

mod long {
    use super::*;

    #[test]
    fn each_flag_that_spoils_the_sleds_is_named() {
        let source = format!(
            "{LEAF}__attribute__((cold)) NOINLINE void rare(void) {{ sink = 1; }}
            UNHOOKED void mcount(void) {{}}
            unsigned run(unsigned x) {{ if (x == 1) {{ rare(); return leaf(sink); }} return x + sink; }}"
        );
        for (compiler, flags, named) in [
            (Gcc, "-freorder-blocks-and-partition", "-freorder-blocks-and-partition"),
            (Gcc, "-fpatchable-function-entry=3", "-fpatchable-function-entry"),
            (Gcc, "-mno-fentry", "-mno-fentry"),
            (Clang, "-fbasic-block-sections=all", "-fbasic-block-sections"),
        ] {
            let line = finding(compiler, flags, ("a.c", &source));
            assert!(line.starts_with("FAIL") && line.contains(named), "{flags}: {line}");
        }
    }

    #[test]
    fn a_thunk_with_no_entry_sled_is_named() {
        let line = finding(Gcc, UNMENDED, ("a.cpp", THUNK));
        assert!(line.starts_with("FAIL") && line.contains("thunk") && line.contains("GUPROF_CFLAGS"), "{line}");
    }

    #[test]
    fn a_naked_function_is_named_with_the_attribute() {
        let source = "__attribute__((naked)) void bare(void) { __asm__(\"call run; ret\"); }
            unsigned run(unsigned x) { return x; }";
        for compiler in [Gcc, Clang] {
            let line = finding(compiler, "", ("a.c", source));
            assert!(line.starts_with("note") && line.contains("bare") && line.contains("xray_never"), "{line}");
        }
    }
}
