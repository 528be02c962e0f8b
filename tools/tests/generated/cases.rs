//! Programs and flags that were chosen, each because a compiler makes something awkward of it.

use crate::c::PRELUDE;
use crate::image::Image;
use crate::recipe::Compiler::{self, Clang, Gcc};
use crate::recipe::{Linker, Recipe};
use crate::support::{Report, Scratch, succeed};
use crate::truth::{Truth, Witness};
use crate::verdict::Verdict;
use crate::workshop::WORKSHOP;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use std::collections::BTreeMap;
use std::fs;

const TOOLCHAINS: [(Compiler, Linker); 4] =
    [(Gcc, Linker::Gnu), (Gcc, Linker::Lld), (Clang, Linker::Gnu), (Clang, Linker::Lld)];

pub const LEAF: &str =
    "NOINLINE unsigned leaf(unsigned x) { for (unsigned i = 0; i < x % 8; i++) sink = i; return x; }\n";

pub const THUNK: &str = "
    struct First { virtual void first() {} };
    struct Second { virtual unsigned call(unsigned x) { return 0; } virtual Second *self() { return this; } };
    struct Both : First, Second { NOINLINE unsigned call(unsigned x) override; NOINLINE Both *self() override; };
    unsigned Both::call(unsigned x) { sink = x; return x + 1; }
    Both *Both::self() { sink = 0; return this; }
    static Both both;
    Second *volatile second = &both;
    unsigned run(unsigned x) { for (int i = 0; i < 10; i++) x = second->self()->call(x); return x; }";

const INTERPRETER: &str = "NOINLINE void interpret(void) {
        for (;;) switch (script[counter++ % 32]) {
            case 0: return;  case 1: continue;  case 2: sink = 2; break;  case 3: sink += 7; break;
            case 4: sink ^= 3; break;  case 5: sink *= 9; break;
        }
    }
    unsigned run(unsigned x) { for (int i = 0; i < 10; i++) interpret(); return x; }";

/// Each file gets the prelude.
pub fn build(scratch: &Scratch, recipe: &Recipe, files: &[(&str, &str)]) -> Image {
    let files: Vec<_> = files.iter().map(|&(name, text)| (name, format!("{PRELUDE}{text}\n"))).collect();
    WORKSHOP.build(scratch, recipe, &files)
}

/// Checks that doctor finds nothing amiss, and that the report equals the log.
#[track_caller]
fn exact(recipe: &Recipe, files: &[(&str, &str)]) -> Report {
    println!("{recipe:?}");
    let scratch = Scratch::new();
    let image = build(&scratch, recipe, files);
    let findings = succeed(scratch.tool("cargo-guprof").args(["doctor", "kernel"]));
    assert!(findings.contains("ok    sleds") && findings.contains("ok    alignment"), "{findings}");
    let (log, report) = WORKSHOP.record(&scratch, &image, &[]);
    Verdict::new(&image, &Truth::follow(&image, Witness::Recorder(&[]), &log), &report).assert_equal_with_no_warning();
    report
}

fn with_each_toolchain(flags: &str, files: &[(&str, &str)]) -> [Report; 4] {
    TOOLCHAINS.map(|(compiler, linker)| exact(&Recipe::new(compiler, linker, flags), files))
}

/// The size and alignment of each section of data in an object file, and the size and place of each variable.
fn data_of(object: &[u8]) -> BTreeMap<String, (u64, u64)> {
    let elf = object::File::parse(object).unwrap();
    let is_data = |kind| {
        matches!(
            kind,
            SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::UninitializedData | SectionKind::Note
        )
    };
    let sections = elf.sections().filter(|section| is_data(section.kind()) && section.size() > 0);
    let sections = sections.map(|section| (section.name().unwrap().to_owned(), (section.size(), section.align())));
    let variables = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data);
    let variables = variables.map(|symbol| (symbol.name().unwrap().to_owned(), (symbol.size(), symbol.address())));
    let is_table =
        |name: &str| name.starts_with("xray_") || guprof::sleds::Table::ALL.iter().any(|table| table.section() == name);
    sections.chain(variables).filter(|(name, _)| !is_table(name)).collect()
}

mod long {
    use super::*;

    #[test]
    fn templates_and_inline_methods_with_marks_link_from_two_files() {
        let header = "template <class T> NOINLINE T twice(T x) { GUPROF_MARK(\"mark\"); sink = x; return x + x; }
            struct Box { unsigned size; NOINLINE unsigned grow() { GUPROF_MARK(\"mark\"); return ++size; } };
            unsigned other(unsigned x);\n";
        let first =
            format!("{header}unsigned run(unsigned x) {{ Box box{{x}}; return twice(box.grow()) + other(x); }}");
        let second = format!("{header}unsigned other(unsigned x) {{ Box box{{x}}; return twice(box.grow()) + 1; }}");
        for report in with_each_toolchain("-O1 -fno-pie", &[("a.cpp", &first), ("b.cpp", &second)]) {
            let marks: Vec<_> = report.rows.iter().filter(|row| row.name.ends_with(":mark")).collect();
            assert_eq!(marks.iter().map(|mark| mark.calls).collect::<Vec<_>>(), [2, 2]);
        }
    }

    #[test]
    fn sleds_keep_no_dead_function_and_live_ones_keep_their_sleds() {
        let source = "void absent(void);
            void unused(void) { GUPROF_MARK(\"mark\"); absent(); }
            unsigned run(unsigned x) { GUPROF_MARK(\"mark\"); sink = x; return x; }";
        for report in with_each_toolchain("-O2 -fno-pie -ffunction-sections", &[("a.c", source)]) {
            assert_eq!([report.row("run").calls, report.row("run:mark").calls], [1, 1]);
        }
    }

    #[test]
    fn a_thunk_for_a_second_base_class_breaks_no_path() {
        for flags in ["-O2 -fno-pie", "-O0 -fpie -fcf-protection"] {
            for compiler in [Gcc, Clang] {
                exact(&Recipe::new(compiler, Linker::Gnu, flags), &[("a.cpp", THUNK)]);
            }
        }
    }

    #[test]
    fn a_jump_table_that_leads_to_the_entry_sled_makes_no_call() {
        for flags in ["-Os -fno-pie", "-O2 -fpie", "-O2 -fno-pie -fcf-protection"] {
            assert_eq!(
                exact(&Recipe::new(Clang, Linker::Lld, flags), &[("a.c", INTERPRETER)]).row("interpret").calls,
                10
            );
        }
    }

    #[test]
    fn a_jump_table_that_leads_to_the_entry_sled_makes_no_call_when_sampling() {
        for flags in ["-Os -fno-pie", "-O2 -fpie"] {
            let scratch = Scratch::new();
            let image = build(&scratch, &Recipe::new(Clang, Linker::Lld, flags), &[("a.c", INTERPRETER)]);
            assert_eq!(WORKSHOP.start_with(&scratch, &image, "-b").1.row("interpret").calls, 10, "{flags}");
        }
    }

    #[test]
    fn a_nested_function_has_its_caller() {
        let source = "unsigned run(unsigned x) {
                __attribute__((noipa)) void inner(unsigned y) { sink = x += y; }
                for (unsigned i = 0; i < 50; i++) inner(i);
                return x;
            }";
        for flags in ["-O2 -fno-pie", "-O0 -fpie -fcf-protection", "-Os -fno-pie -mcmodel=large"] {
            let report = exact(&Recipe::new(Gcc, Linker::Gnu, flags), &[("a.c", source)]);
            assert_eq!(report.json["arcs"].as_array().unwrap().iter().filter(|arc| arc["calls"] == 50).count(), 1);
        }
    }

    #[test]
    fn endbr64_is_its_own_functions_instruction() {
        let source = "NOINLINE unsigned next(unsigned x) { __asm__ volatile(\"\"); return x + 1; }
            unsigned run(unsigned x) { for (int i = 0; i < 10; i++) x = next(x); return x; }";
        for report in with_each_toolchain("-O2 -fno-pie -fcf-protection", &[("a.c", source)]) {
            assert_eq!(report.row("next").own, 10 * 3);
        }
    }

    #[test]
    fn cold_and_small_functions_are_aligned_in_every_code_model() {
        let source = format!(
            "{LEAF}NOINLINE __attribute__((cold)) unsigned rare(unsigned x) {{ return leaf(x + 1); }}
            NOINLINE __attribute__((cold)) unsigned rarer(unsigned x) {{ return rare(x) + 1; }}
            unsigned run(unsigned x) {{ return rarer(x) + 1; }}"
        );
        for model in ["-fno-pie -mcmodel=kernel", "-fno-pie -mcmodel=large", "-fpie", "-fPIC -mcmodel=large"] {
            exact(&Recipe::new(Gcc, Linker::Gnu, &format!("-Os {model}")), &[("a.c", &source)]);
            exact(
                &Recipe::new(Clang, Linker::Lld, &format!("-Os {model} --target=x86_64-unknown-none-elf")),
                &[("a.c", &source)],
            );
        }
    }

    #[test]
    fn a_naked_function_is_its_callers_and_breaks_no_path() {
        let source = "__attribute__((naked)) NOINLINE void bare(void) { __asm__(\"push %rbx; pop %rbx; ret\"); }
            unsigned run(unsigned x) { for (int i = 0; i < 10; i++) bare(); return x; }";
        for compiler in [Gcc, Clang] {
            let scratch = Scratch::new();
            let image = build(&scratch, &Recipe::new(compiler, Linker::Gnu, "-O2 -fno-pie"), &[("a.c", source)]);
            let report = WORKSHOP.record(&scratch, &image, &[]).1;
            assert!(report.named("bare").is_empty() && report.row("run").own > 10 * 4);
            assert_eq!(report.json["warnings"], serde_json::json!([]));
        }
    }

    #[test]
    fn time_in_unhooked_code_that_lost_its_caller_is_within_the_stated_bounds() {
        let vast = "UNHOOKED NOINLINE unsigned vast(unsigned x) {
                volatile char frame[1100000];
                frame[x % sizeof frame] = leaf(x);
                for (unsigned i = 0; i < 500; i++) sink = i;
                return leaf(x) + frame[x % sizeof frame];
            }";
        let callers = "NOINLINE unsigned middle(unsigned x) { return vast(x) + 1; }
            unsigned run(unsigned x) { return middle(x) + vast(x) + 1; }";
        let source = format!("{LEAF}{vast}\n{callers}");
        for compiler in [Gcc, Clang] {
            let scratch = Scratch::new();
            let image = build(&scratch, &Recipe::new(compiler, Linker::Gnu, "-O1 -fno-pie"), &[("a.c", &source)]);
            for skipped in [&[][..], &[image.address("middle")], &[image.address("leaf")]] {
                let (log, report) = WORKSHOP.record(&scratch, &image, skipped);
                let verdict = Verdict::new(&image, &Truth::follow(&image, Witness::Recorder(skipped), &log), &report);
                assert!(verdict.faults.is_empty(), "{skipped:?}: {:#?}\n{:#?}", verdict.faults, verdict.warnings);
                let is_warned = verdict.warnings.iter().any(|warning| warning.contains("lost its caller"));
                assert!(is_warned || !skipped.is_empty(), "{compiler:?} did not lose the path");
            }
        }
    }

    #[test]
    fn the_flags_leave_variables_notes_and_tables_as_a_plain_build_has_them() {
        let source = format!(
            "{PRELUDE}{LEAF}#define IN(name) __attribute__((used, section(name)))
            IN(\".initcall\") static unsigned (*const first)(unsigned) = leaf, (*const second)(unsigned) IN(\".initcall\") = leaf;
            IN(\".note.boot\") __attribute__((aligned(4))) static const unsigned note[5] = {{4, 4, 18}};
            IN(\"flags\") char a = 1, b IN(\"flags\") = 2;
            const char text[] = \"text\"; short counts[3] = {{1}}; long zero;"
        );
        for (compiler, flags) in
            [(Gcc, "-O2 -fno-pie"), (Gcc, "-Os -fpie"), (Clang, "-O2 -fno-pie"), (Clang, "-Os -fpie")]
        {
            let scratch = Scratch::new();
            fs::write(scratch.path("a.c"), &source).unwrap();
            let [plain, profiled] = [false, true].map(|is_profiled| {
                WORKSHOP.compile(&scratch, &Recipe::new(compiler, Linker::Gnu, flags), "a.c", is_profiled);
                data_of(&fs::read(scratch.path("a.c.o")).unwrap())
            });
            assert_eq!(plain[".initcall"], (16, 8));
            assert_eq!(profiled, plain, "{compiler:?} {flags}");
        }
    }
}
