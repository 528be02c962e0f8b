//! No guest makes the observer panic, or grow without bound.

use crate::report::Report;
use crate::script::*;
use guprof_qemu::observer::{Error, Observer};
use guprof_qemu::stream::{self, word};

fn play_at_random(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let input: Vec<_> = (0..random.usize(40..3000)).map(|_| random.u8(..)).collect();
        let fails = |bytes: &usize| std::panic::catch_unwind(|| crate::hostile::play(&input[..*bytes])).is_err();
        if fails(&input.len()) {
            let shortest = (0..input.len()).find(fails).unwrap_or(input.len());
            panic!("seed {seed} fails at the end of {:?}", &input[shortest.saturating_sub(24)..shortest]);
        }
    }
}

#[test]
fn blocks_in_any_order_give_a_sound_profile() {
    play_at_random(0..500);
}

#[test]
fn words_that_the_plugin_never_sends_are_refused() {
    let declaration = Script::new("main").run("main", &[NOP; 20]).words[1..4].to_vec();
    for words in [&[7 << 32 | stream::RUN][..], &[15], &[word(stream::CPU, 64)], &declaration] {
        assert_eq!(Observer::new(Script::new("main").kernel).feed(words), Err(Error::Damaged), "{words:x?}");
    }
}

#[test]
fn paths_that_find_no_room_keep_their_calls_and_self_counts() {
    let mut script = Script::new("main f g");
    for site in 0..20 {
        script.call(&format!("main+{}", 5 * site), "f").call("f", "g").ret("g").ret("f+5");
    }
    let mut observer = script.observer(20);
    record(&mut observer);
    observer.feed(&script.words).unwrap();
    let (cramped, roomy) = (Report::new(&script.kernel, observer.profile()), script.report());
    let cpu = &cramped.profile.cpus[0];
    assert!(cpu.nodes.len() < 20 && !cpu.unplaced.is_empty());
    assert_eq!(cramped.functions(cpu), roomy.functions(&roomy.profile.cpus[0]));
}

#[test]
fn calls_that_never_return_are_forgotten_and_counted() {
    let mut script = Script::new("main f");
    let call = script.relative(0xe8, "f+1", "f");
    script.call("main", "f").run("f", &[NOP, &call]);
    script.words.extend([*script.words.last().unwrap(); 1].repeat(300_000));
    let report = script.report();
    assert_eq!(report.paths()["main f f"].0, 300_000);
    assert!(report.profile.cpus[0].totals.losses.too_deep > 0);
}

mod long {
    #[test]
    fn blocks_in_any_order_give_a_sound_profile() {
        super::play_at_random(500..10_000);
    }
}
