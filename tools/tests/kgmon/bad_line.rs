//! Noise, cuts, kills, bad disks and rivals: the profile arrives whole, or it stays in the kernel.

use crate::mock::{Mock, Shell};
use crate::relay::{Faults, Relay};
use crate::sample::{assert_has, listing, load, profile, saved};
use crate::support::{fail, succeed, text, wait_for};
use guprof::Error;
use std::fs;
use std::process::{Command, Stdio};
use std::thread;

/// The bytes that `flags` put on a sound line.
fn bytes_on_a_sound_line(nodes: u32, flags: &str) -> usize {
    let mock = Mock::new(&profile(nodes, 0));
    let relay = Relay::start(&mock.socket(), Faults::default());
    succeed(&mut mock.kgmon_at(&relay.socket(), flags));
    relay.bytes()
}

/// Runs the cases side by side, as they mostly wait.
fn for_each<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| check(case))));
}

#[test]
fn damaged_requests_never_do_what_was_not_asked() {
    for_each(0..8, |seed| {
        let data = profile(100, seed);
        let mock = Mock::new(&data);
        let relay = Relay::start(&mock.socket(), Faults { up_one_in: Some(30), seed, ..Faults::default() });
        succeed(&mut mock.kgmon_at(&relay.socket(), "-hp"));
        assert!(relay.damaged() > 0);
        assert_eq!(mock.state().history, ["halt", "dump"]);
        assert_eq!(saved(&mock.scratch), data);
    });
}

#[test]
fn a_worse_line_fails_clearly_and_loses_nothing() {
    for_each([(2, "no answer from the kernel", "2"), (15, "too noisy", "120")], |(one_in, message, timeout)| {
        let data = profile(3000, 1);
        let mock = Mock::new(&data);
        fs::write(mock.scratch.path("gmon.out"), "earlier").unwrap();
        // In the second case the dialogue gets going first, so that it is the pieces that meet the noise.
        let faults =
            Faults { down_one_in: Some(one_in), sound_until: 400 * usize::from(one_in > 2), ..Faults::default() };
        let relay = Relay::start(&mock.socket(), faults);
        assert_has(&fail(mock.kgmon_at(&relay.socket(), "-pr --timeout").arg(timeout)), message);
        assert_eq!(listing(mock.scratch.folder()), ["gmon.out"]);
        assert_eq!(fs::read(mock.scratch.path("gmon.out")).unwrap(), b"earlier");
        mock.await_resumption();
        assert_eq!(mock.state().profile, data);
    });
}

#[test]
fn after_a_kill_the_recording_resumes_and_the_next_kgmon_works() {
    for_each([false, true], |host_stays_silent| {
        let data = profile(3000, 3);
        let mock = Mock::new(&data);
        let relay = Relay::start(&mock.socket(), Faults { dead_after: Some(30_000), ..Faults::default() });
        let mut kgmon = mock.kgmon_at(&relay.socket(), "-pr").spawn().unwrap();
        wait_for("the middle of the dump", || (relay.bytes() >= 30_000).then_some(()));
        kgmon.kill().unwrap();
        kgmon.wait().unwrap();
        assert_eq!(listing(mock.scratch.folder()), [""; 0]);
        if host_stays_silent {
            mock.await_resumption();
        }
        assert_has(&succeed(&mut mock.kgmon("-p")), "running (high resolution)");
        assert_eq!(saved(&mock.scratch), data);
    });
}

#[test]
fn a_line_that_falls_silent_is_given_up() {
    let mock = Mock::new(&profile(3000, 4));
    let relay = Relay::start(&mock.socket(), Faults { dead_after: Some(30_000), ..Faults::default() });
    assert_has(&fail(&mut mock.kgmon_at(&relay.socket(), "-pr --timeout 2")), "no answer from the kernel");
    mock.await_resumption();
    assert_eq!(mock.state().profile, profile(3000, 4));
}

#[test]
fn a_hold_that_lapses_in_the_middle_is_taken_again() {
    let data = profile(3000, 5);
    let mock = Mock::new(&data);
    let faults = Faults { dead_after: Some(30_000), ..Faults::default() };
    let relay = Relay::start(&mock.socket(), faults);
    let kgmon = mock.kgmon_at(&relay.socket(), "-p").stderr(Stdio::piped()).spawn().unwrap();
    wait_for("the middle of the dump", || (relay.bytes() >= 30_000).then_some(()));
    mock.await_resumption();
    let newer = profile(3000, 6);
    mock.state().profile = newer.clone();
    relay.revive();
    assert_has(&text(&kgmon.wait_with_output().unwrap().stderr), "trying again");
    assert_eq!(saved(&mock.scratch), newer);
}

#[test]
fn the_reset_waits_until_the_files_are_whole() {
    let mock = Mock::new(&profile(500, 7));
    let (path, (sender, at_reset)) = (mock.scratch.path("gmon.out"), std::sync::mpsc::channel());
    mock.state().before_reset = Box::new(move || sender.send(load(&path)).unwrap());
    succeed(&mut mock.kgmon("-pr"));
    assert_eq!(at_reset.try_recv(), Ok(profile(500, 7)));
}

#[test]
fn a_full_disk_or_a_bad_folder_loses_nothing() {
    let (earlier, data) = (profile(10, 8), profile(3000, 9));
    let mock = Mock::new(&data);
    guprof_tools::files::store::save(&mock.scratch.path("gmon.out"), &earlier.encode(), 0).unwrap();

    // A limit on file size fails a write as a full disk does, and needs no privilege.
    let kgmon = mock.kgmon("-pr");
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$@""#, "sh"])
        .arg(kgmon.get_program())
        .args(kgmon.get_args());
    limited.current_dir(mock.scratch.folder()).env("XDG_RUNTIME_DIR", mock.scratch.folder());
    assert_has(&fail(&mut limited), "cannot write gmon.out");

    // Nobody can create a file in /proc, not even root.
    for place in ["/proc/gmon.out", "missing/gmon.out", "gmon.out/below", "."] {
        assert_has(&fail(mock.kgmon("-pr -o").arg(place)), "choose another place with -o");
    }
    assert_eq!(listing(mock.scratch.folder()), ["gmon.out", "gmon.out.guprof"]);
    assert_eq!(saved(&mock.scratch), earlier);
    assert_has(&succeed(&mut mock.kgmon("-p")), "running");
    assert_eq!(saved(&mock.scratch), data);
}

#[test]
fn kgmons_at_once_do_not_mix_their_replies() {
    for_each([Shell::Full, Shell::PartyLine], |shell| {
        let data = profile(3000, 10);
        let mock = Mock::with(shell, &data);
        for_each(["a", "b", "c"], |name| {
            assert_has(&succeed(mock.kgmon("-p -o").arg(name)), "running (high resolution)");
            assert_eq!(load(&mock.scratch.path(name)), data);
        });
    });
}

#[test]
fn a_profiler_that_stays_busy_is_reported() {
    let mock = Mock::new(&profile(2, 11));
    mock.state().absence = Some(Error::Busy);
    assert_has(&fail(&mut mock.kgmon("-p --timeout 2")), "another kgmon is at work");
}

mod long {
    use super::*;

    #[test]
    fn at_one_bad_byte_in_1000_only_the_damaged_pieces_come_again() {
        let sound = bytes_on_a_sound_line(3000, "-pr");
        for_each(0..8, |seed| {
            let data = profile(3000, 0);
            let mock = Mock::with(if seed < 6 { Shell::Full } else { Shell::Bare }, &data);
            let relay = Relay::start(&mock.socket(), Faults::noise(1000, seed));
            succeed(&mut mock.kgmon_at(&relay.socket(), "-pr"));
            assert_eq!(saved(&mock.scratch), data);
            assert!(mock.state().running.is_some() && mock.state().profile.cpus.is_empty());
            assert!(relay.damaged() > 50);
            assert!(relay.bytes() < sound * 3 / 2, "seed {seed}: {} bytes, and {sound} on a sound line", relay.bytes());
        });
    }

    #[test]
    fn a_cut_at_any_point_leaves_the_data_in_the_kernel_or_on_the_disk() {
        let (data, total) = (profile(8, 2), bytes_on_a_sound_line(8, "-pr"));
        let (mut kept, mut cleared) = (0, 0);
        // No line of the dialogue is shorter than this step.
        for dead_after in (0..total).step_by(11) {
            let mock = Mock::new(&data);
            let relay = Relay::start(
                &mock.socket(),
                Faults { dead_after: Some(dead_after), closes: true, ..Faults::default() },
            );
            let output = mock.kgmon_at(&relay.socket(), "-pr").output().unwrap();
            assert!(output.status.success() || text(&output.stderr).contains("lost the line"), "{output:?}");
            mock.await_next_client();
            if mock.state().history.contains(&"reset") {
                cleared += 1;
            } else {
                succeed(&mut mock.kgmon("-p"));
                kept += 1;
            }
            assert_eq!(saved(&mock.scratch), data, "cut after {dead_after} bytes");
        }
        assert!(kept > 20 && cleared > 5, "{kept} cuts came before the reset, and {cleared} after");
    }
}
