//! Writes the headers that differ from seed to seed: functions made of the steps in `kernel/steps.h`, and threads.

use crate::machines::DISTANCE;
use crate::recipe::{FEATURES, Recipe, SWITCHES, Thread};
use crate::support::{Scratch, root};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fs;

/// The kernel names its first five.
const KERNEL_FUNCTIONS: usize = 8;
const LIBRARY_FUNCTIONS: usize = 3;
const OWN_FUNCTIONS: usize = 3;

/// Puts all sources in the folder. Returns the names that the record's numbers stand for.
pub fn write(recipe: &Recipe, scratch: &Scratch) -> Vec<String> {
    let (mut rng, mut files) = (recipe.rng.clone(), Vec::new());
    for name in ["machine.h", "arm.h", recipe.machine.header, "steps.h", "kernel.c", "program.c", "link.ld"] {
        files.push((name.into(), fs::read_to_string(root().join("tools/tests/paths/kernel").join(name)).unwrap()));
    }
    let numbered = |stem: &str, count| (0..count).map(|nth| format!("{stem}_{nth}")).collect::<Vec<_>>();
    let (kernel, library) = (numbered("kernel", KERNEL_FUNCTIONS), numbered("library", LIBRARY_FUNCTIONS));
    files.push(("functions.h".into(), functions(&kernel, &[], &steps(recipe, true), &mut rng)));
    files.push(("library.h".into(), functions(&library, &[], &steps(recipe, false), &mut rng)));
    for program in recipe.programs() {
        let own = numbered(&program.to_string(), OWN_FUNCTIONS);
        let main = format!("#define MAIN main_{program}\n#define NAME_OF_MAIN NAME_main_{program}\n");
        let functions = functions(&own, &library, &steps(recipe, false), &mut rng);
        files.push((format!("{program}.h"), format!("{main}#define FIRST_FUNCTION {}\n{functions}", own[0])));
    }
    files.push(("threads.h".into(), threads(&recipe.threads, &mut rng)));

    let recorded =
        files.iter().flat_map(|(_, text)| ["ENTER(", "CALL(", "SWITCH("].map(|start| text.split(start).skip(1)));
    let recorded = recorded.flatten().filter_map(|rest| rest.split(',').next());
    let recorded = recorded.filter(|name| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'));
    let names = Vec::from_iter(BTreeSet::from_iter(recorded.chain(["main_a", "main_b"]).map(String::from)));
    files.push(("recipe.h".into(), settings(recipe, &names, &mut rng)));
    files.iter().for_each(|(name, text): &(String, _)| fs::write(scratch.path(name), text).unwrap());
    names
}

fn settings(recipe: &Recipe, names: &[String], rng: &mut Rng) -> String {
    let mut ways: Vec<_> = SWITCHES[..4].iter().filter(|way| recipe.has(way)).map(|way| way.to_uppercase()).collect();
    // Where a return cannot be used, a `longjmp` stands in.
    ways.resize(ways.len().max(1), "BY_RETURN".into());
    let is_slow = recipe.flags.contains("-O0");
    let values = [
        ("SHARED", format!("{:#x}", recipe.machine.shared())),
        ("PROGRAM", format!("{:#x}", recipe.machine.program)),
        ("DISTANCE", format!("{DISTANCE:#x}")),
        ("THREADS", (recipe.threads.len() + 1).to_string()),
        ("WAYS", ways.join(", ")),
        ("VARIANT", rng.u8(..).to_string()),
        ("BUDGET", (rng.usize(200..400) / recipe.thread_count() as usize).to_string()),
        // Longer than a change of threads takes, or none would get anywhere.
        ("PERIOD", (rng.u32(400..900) * if is_slow { 3 } else { 1 }).to_string()),
    ];
    let has = FEATURES.map(|name| format!("#define HAS_{} {}\n", name.to_uppercase(), u8::from(recipe.has(name))));
    let values = values.map(|(name, value)| format!("#define {name} {value}\n"));
    let (names, header) = (names.join(", NAME_"), recipe.machine.header);
    format!(
        "{}{}enum {{ NAME_{names} }};\n#include \"machine.h\"\n#include \"{header}\"\n",
        has.concat(),
        values.concat()
    )
}

/// The steps other than calls that this kernel's functions take.
fn steps(recipe: &Recipe, is_kernel: bool) -> Vec<&'static str> {
    let all = [
        ("CATCH", recipe.has("longjmp")),
        ("THROW", recipe.has("longjmp")),
        ("YIELD", recipe.has_threads()),
        ("SYSCALL", recipe.has("syscalls")),
        ("FAULT", recipe.has("faults")),
        ("RAISE", recipe.has("signals")),
        ("AWAIT_SIGNAL", recipe.has("signals") && recipe.has("timer")),
        ("HALT", recipe.has("halt") && is_kernel),
    ];
    all.into_iter().filter_map(|(step, is_wanted)| is_wanted.then_some(step)).collect()
}

/// Defines functions that call each other, themselves and `others`. Each step is in two of them,
/// and once near the start, so that it is sure to be taken.
fn functions(names: &[String], others: &[String], steps: &[&str], rng: &mut Rng) -> String {
    let (callees, mut bodies) = ([names, others].concat(), vec![Vec::new(); names.len()]);
    let callee = |rng: &mut Rng, but: &str| {
        let indirect = rng.u8(..3) == 0;
        let allowed: Vec<_> = callees.iter().filter(|name| *name != but).collect();
        let [one, other] = [(); 2].map(|()| allowed[rng.usize(..allowed.len())]);
        if indirect { format!("either(DICE & 8, {one}, {other})") } else { one.clone() }
    };
    for (nth, step) in steps.iter().chain(steps).enumerate() {
        let argument = if *step == "CATCH" { format!(", {}", callee(rng, "")) } else { String::new() };
        bodies[if nth < steps.len() { rng.usize(..2) } else { rng.usize(..names.len()) }]
            .push(format!("{step}({}{argument})", rng.u8(..7)));
    }
    let mut text = format!("function {};\n", names.join(", "));
    for (index, (name, mut body)) in names.iter().zip(bodies).enumerate() {
        // So that each is reached.
        body.push(format!("CALL_ON({}, {})", rng.u8(..7), names[(index + 1) % names.len()]));
        body.extend(rng.bool().then(|| format!("CALL_ON({}, {})", rng.u8(..7), callee(rng, ""))));
        body.extend(rng.bool().then(|| format!("WORK({})", rng.u8(1..20))));
        rng.shuffle(&mut body);
        // A jump to a function's own start is a loop.
        body.extend(rng.bool().then(|| format!("JUMP_ON({}, {})", rng.u8(..7), callee(rng, name))));
        text += &format!(
            "\nFUNCTION({name}) {{\n    word here = ENTER({name}, caller);\n    {};\n}}\n",
            body.join(";\n    ")
        );
    }
    text
}

fn threads(threads: &[Thread], rng: &mut Rng) -> String {
    let (mut entries, mut spawns, mut defined) = (String::new(), String::new(), BTreeSet::new());
    for (thread, number) in threads.iter().zip(1..) {
        let entry = thread.entry.map_or("0".into(), |entry| format!("thread_{entry}"));
        let program = thread.program.map_or("NO_PROGRAM".into(), |name| format!("PROGRAM_{}", name.to_uppercase()));
        spawns += &format!("    spawn(here, {number}, {entry}, {program});\n");
        if thread.entry.is_some_and(|entry| defined.insert(entry)) {
            let life = match thread.program {
                Some(_) => "run_program(here)".into(),
                None => format!("live(here, kernel_{}), leave(here)", rng.usize(..KERNEL_FUNCTIONS)),
            };
            entries +=
                &format!("NOINLINE void {entry}(void) {{\n    word here = ENTER({entry}, 0);\n    {life};\n}}\n\n");
        }
    }
    format!("{entries}INLINE void spawn_threads(word here) {{\n{spawns}}}\n")
}
