//! No guest makes the observer panic, or grow without bound.

use crate::report::Report;
use crate::script::*;
use guprof_qemu::observer::{Error, Observer};
use guprof_qemu::stream::{self, word};

fn play_at_random(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let input: Vec<_> = (0..random.usize(40..3000)).map(|_| random.u8(..)).collect();
        assert!(std::panic::catch_unwind(|| crate::hostile::play(&input)).is_ok(), "seed {seed}");
    }
}

#[test]
fn blocks_in_any_order_give_a_sound_profile() {
    play_at_random(0..500);
}

#[test]
fn words_that_the_plugin_never_sends_are_refused() {
    let declaration = Script::new("main").run("main", &[NOP; 20]).words[..3].to_vec();
    for words in [&[7 << 32 | stream::RUN][..], &[15], &[word(stream::CPU, 64)], &declaration] {
        assert_eq!(Observer::new(Script::new("main").kernel).feed(words), Err(Error::Damaged), "{words:x?}");
    }
}

#[test]
fn paths_that_find_no_room_keep_their_calls_and_self_counts() {
    let mut script = Script::new("main f g");
    for site in 0..20 {
        script
            .call(&format!("main+{}", 5 * site), "f", 0x9000)
            .call("f", "g", 0x8ff0)
            .ret("g", 0x8ff0)
            .ret("f+5", 0x9000);
    }
    let mut observer = Observer::with_room(script.kernel.clone(), 20);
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
    script.call("main", "f", 0x900_0000).run("f", &[NOP, &call]).send(stream::PUSHED, 0x8ff_fff8);
    let again = script.words[script.words.len() - 2..].to_vec();
    (0..300_000).for_each(|_| script.words.extend(&again));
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
