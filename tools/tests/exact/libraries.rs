//! Real code, with the timer running: every function's calls and self time equal the instruction log's.

use crate::logged;
use crate::reading::assert_no_losses;

#[test]
fn json_deflate_and_tcp_equal_the_instruction_log() {
    let line = "run_test json 6; run_test deflate 1; run_test tcp 1; run_test marks 3; run_test counted 3";
    let (truth, report) = logged(&["--run", line]);
    let ran = truth.assert_matches(&report, &[]);
    assert!(ran > 100, "only {ran} functions ran");
    assert!(report.row("interrupt 32").calls > 5, "the timer did not run");

    let unhooked: i64 = truth.0.values().filter(|ran| !ran.hooked).map(|ran| ran.instructions).sum();
    assert_eq!(report.row("interrupt 32").own, unhooked, "the stubs' time is the interrupt's");
    assert_eq!(report.json["warnings"], serde_json::json!([]));
}

mod long {
    use super::*;

    #[test]
    fn every_other_event_equals_the_instruction_log_in_each_mode() {
        for mode in [&[][..], &["--spans"], &["--precise"], &["--trace", "--spans"]] {
            let line = "run_test events 30; run_test deep 400; run_test locks 20; run_test threads 2";
            let (mut truth, report) = logged(&[&["--run", line], mode].concat());
            println!("{mode:?}");
            // Code with no sleds counts as its caller's.
            truth.hand_over("events::seven", "each_event");
            truth.hand_over("swap_stacks", "thread::switch");
            // A new thread has no open call until its first function.
            truth.hand_over("first_return", "thread::switch");
            truth.discount("thread::switch", report.row("top level").own);
            // `sti`, `hlt` and `cli` are idle time.
            truth.discount("schedule", 3 * (report.row("idle").calls as i64 - 30));
            truth.assert_matches(&report, &[]);
            assert_eq!((report.row("each_event:announcing").calls, report.row("descend").calls), (30, 400));
            assert_no_losses(&report);
        }
    }
}
