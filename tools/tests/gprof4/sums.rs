//! Several profiles of one build, summed.

use crate::made::{Kernel, TOP, assert_says, typical, typical_run};
use guprof::dump::Source;

#[test]
fn a_sum_loses_nothing_and_can_be_saved_and_added_to() {
    let kernel = typical();
    let mut run = kernel.run();
    let main = run.call(TOP, "main", 1, 1);
    run.call(main, "never_run", 2, 20);
    run.next_cpu();
    run.call(TOP, "fib", 1, 5);
    run.cpu().totals.losses.resyncs = 2;
    run.save("other.out");

    let sum = kernel.json("-s gmon.out other.out gmon.out");
    sum.assert_conserved();
    assert_eq!((sum.elapsed, sum.row("fib").calls, sum.row("parse:body").own), (20_026, 355, 300));
    assert_eq!(sum.arc("costly", "shared").unwrap()["inclusive"], 2 * 3960);
    assert_says(&sum.json["warnings"].to_string(), &["resynchronised 2 times"]);
    assert_eq!(kernel.json("gmon.sum"), sum);

    let size = kernel.read("gmon.sum.guprof").len();
    assert_eq!(kernel.json("-s gmon.sum gmon.out").elapsed, 30_026);
    assert!(kernel.read("gmon.sum.guprof").len() < size + 20);
}

#[test]
fn boots_at_other_addresses_and_with_a_rate_measured_anew_are_summed() {
    let kernel = Kernel::new(&["main"]);
    for (file, slide, rate) in [("first.out", 0, 2_400_000_000), ("second.out", 0x20_0000, 2_400_100_000)] {
        let mut run = kernel.run();
        run.on_tsc(rate);
        let header = &mut run.profile.header;
        [&mut header.anchor, &mut header.text_start, &mut header.text_end]
            .into_iter()
            .for_each(|address| *address += slide);
        let main = run.call_at(TOP, kernel.address("main") + slide, 1, 1000);
        run.mark(main, "loop", 1, 500);
        run.save(file);
    }
    let sum = kernel.json("second.out first.out");
    assert_eq!((sum.rows.len(), sum.row("main").inclusive), (2, 3000));
    assert_eq!(sum.json["ticks_per_second"], 2_400_050_000u64);
}

#[test]
fn profiles_of_other_builds_or_clocks_are_not_summed() {
    let kernel = typical();
    let refusal = |change: fn(&mut crate::made::Run)| {
        let mut run = typical_run(&kernel);
        run.on_tsc(2_000_000_000);
        run.save("gmon.out");
        change(&mut run);
        run.save("other.out");
        kernel.refusal("kernel gmon.out other.out")
    };
    let other_build = refusal(|run| run.profile.header.build = guprof::dump::BuildId::gnu(&[2; 8]));
    assert_says(&other_build, &["gmon.out and other.out", "different builds", "0101010101010101", "0202020202020202"]);
    assert_says(&refusal(|run| run.profile.header.source = Source::I8254), &["different clocks", "TSC", "8254"]);
    assert_says(&refusal(|run| run.on_tsc(1_000_000_000)), &["different clocks", "2.000 GHz", "1.000 GHz"]);
    assert_says(&kernel.refusal("--no-companion kernel gmon.out other.out"), &["different clocks"]);

    kernel.write("bare.out", kernel.read("gmon.out"));
    assert_says(&kernel.refusal("kernel gmon.out bare.out"), &["only one", "--no-companion"]);
    assert_eq!(kernel.json("--no-companion gmon.out bare.out").row("shared").own, 8000);
    refusal(|run| (run.profile.header.text_end, run.profile.header.source) = (0x20_0000, Source::I8254));
    assert_says(&kernel.refusal("--no-companion kernel gmon.out other.out"), &["different builds"]);
}
