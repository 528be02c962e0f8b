//! Writes the reports that the tests in `web/test` look at.

use crate::kernels;
use crate::lab::{Lab, QEMU};
use crate::made::Made;
use crate::observed::{observe_programs, with_programs};
use crate::support::{Scratch, succeed};
use crate::{gprof4, in_browser};
use guprof::dump::{NodeKind, Origin, SpanKind, Totals, Unsure};

/// `web/test/browser.js` has the same.
const HOSTILE: [&str; 4] = [
    "</script><script>window.pwned=1</script>",
    "<img src=x onerror=window.pwned=1>",
    "a\"b'c&amp;]]><!--;",
    "bell\u{7}\u{1b}[31m\u{ffff}",
];

fn hostile() -> Made {
    let mut made = Made::default();
    made.cpu(|cpu| {
        HOSTILE.iter().for_each(|name| cpu.leaf(name, 100));
        cpu.marked("f", "two\nlines\0", 100);
    });
    made
}

fn write(scratch: &Scratch, name: &str, made: &Made, format: &str) {
    made.save(scratch.folder(), name);
    succeed(&mut gprof4(scratch, name, &["--format", format, "-o", &format!("{name}.{format}")]));
}

/// Writes `PAGE.html` from the profile that was saved as `name`.
fn write_with(scratch: &Scratch, name: &str, page: &str, flags: &[&str]) {
    succeed(gprof4(scratch, name, flags).args(["--format", "html", "-o", &format!("{page}.html")]));
}

#[test]
fn the_html_report_shows_a_profiles_numbers_and_doubts() {
    let scratch = Scratch::new();
    let mut lossy = Made::default();
    lossy.cpu(|cpu| (0..10).for_each(|_| cpu.leaf("f", 5))).wrap(4);
    write(&scratch, "wrapped", &lossy, "html");
    lossy.cpus[0].totals.losses.resyncs = 3;
    write(&scratch, "lossy", &lossy, "html");
    write(&scratch, "server", &kernels::server(), "html");
    write(&scratch, "hostile", &hostile(), "html");
    let mut empty = Made::default();
    empty.cpu(|cpu| cpu.leaf("f", 0)).untraced().cpus[0].totals = Totals::default();
    write(&scratch, "empty", &empty, "html");
    // Taking the hooks' cost out has left `tiny` below zero, and `halt` runs both as work and while idle.
    let mut doubtful = Made::default();
    doubtful.cpu(|cpu| {
        cpu.call("main", 900, |cpu| {
            [("tiny", -8), ("halt", 100), ("jumps", 40)].into_iter().for_each(|(name, ticks)| cpu.leaf(name, ticks))
        });
        cpu.root(NodeKind::Idle, 0, 0, |cpu| cpu.leaf("halt", 5000));
    });
    let jumps = doubtful.cpus[0].nodes[4].pc;
    doubtful.cpus[0].unsure.push(Unsure { function: jumps, ticks: 30 });
    write(&scratch, "doubtful", &doubtful, "html");
    write_with(&scratch, "server", "focused", &["-F", "handle"]);
    write_with(&scratch, "server", "excluded", &["-E", "handle"]);
    write_with(&scratch, "server", "bare", &["--no-companion"]);
    in_browser(&scratch, "report.js");
}

mod long {
    use super::*;

    #[test]
    fn the_html_report_shows_an_observed_kernels_source() {
        let lab = Lab::new();
        lab.observe(&format!("kernel -- {QEMU}")).assert(0, &[]);
        lab.shell("sed -i 's|THREE|</script><img src=x>|; s|SEVEN .*|& // and a remark that is far too long for the room that a laptop has for it|' kernel.c");
        succeed(&mut lab.gprof4("--format html -o observed.html"));
        in_browser(&lab.0, "source.js");
    }

    #[test]
    fn the_html_report_shows_images_single_threads_latencies_units_and_how_a_run_ended() {
        let lab = with_programs();
        let runs = [
            ("machine", "--trace --latency spin --latency rare", 0),
            ("devices", "--count device-accesses", 0),
            ("cut", "--from rare --until logger", 1),
        ];
        for (page, flags, status) in runs {
            observe_programs(&lab, flags).assert(status, &[]);
            succeed(&mut lab.gprof4(&format!("--format html -o {page}.html")));
        }
        in_browser(&lab.0, "machine.js");
    }

    #[test]
    fn the_html_report_follows_a_reader_through_threads_cpus_and_windows() {
        let scratch = Scratch::new();
        let mut crowded = Made::default();
        crowded.cpu(|cpu| {
            for number in 1..=13 {
                cpu.thread(number, &format!("t{number}"), |cpu| {
                    (0..12).for_each(|depth| cpu.enter(&format!("level{depth}"), 100_000_000 + depth));
                    cpu.leaf("innermost", 900_000_000 + i64::from(number));
                    (0..12).for_each(|_| cpu.leave());
                });
            }
        });
        let mut full = kernels::unix(3000);
        (full.header.spans, full.cpus[0].totals.losses.dropped_spans) = (false, 548_518_876);
        crowded.header.threads = true;
        write(&scratch, "crowded", &crowded, "html");
        write(&scratch, "unix", &kernels::unix(3000), "html");
        write(&scratch, "full", &full, "html");
        (full.header.spans, full.header.origin) = (true, Origin::Observer);
        write(&scratch, "unread", &full, "html");
        let mut alike = Made::default();
        alike.header.spans = true;
        alike.cpu(|cpu| {
            let end = "read_inode read_block start_the_disk sleep_on_channel acquire push_off";
            for (path, ticks) in
                [(format!("main sys_read {end}"), 30), (format!("main sys_write {end}"), 20), ("main".into(), 10)]
            {
                path.split(' ').for_each(|name| cpu.enter(name, 1));
                cpu.span(SpanKind::InterruptsOff, 0, |cpu| cpu.leaf("spin", ticks));
                path.split(' ').for_each(|_| cpu.leave());
            }
        });
        write(&scratch, "alike", &alike, "html");
        write(&scratch, "busy", &kernels::busy(), "html");
        in_browser(&scratch, "reader.js");
    }

    #[test]
    fn the_html_report_of_a_large_profile_stays_small_and_says_what_it_folded() {
        let scratch = Scratch::new();
        let mut deep = Made::default();
        deep.cpu(|cpu| (0..100_000).for_each(|depth| cpu.enter(&format!("f{depth}"), 0)));
        write(&scratch, "forest", &kernels::forest(250_000, 1), "html");
        write(&scratch, "deep", &deep, "html");
        succeed(&mut gprof4(&scratch, "forest", &["--format", "json", "-o", "forest.json"]));
        in_browser(&scratch, "large.js");
    }
}

#[test]
fn svg_flame_graphs_have_true_widths_and_zoom_in_a_browser() {
    let scratch = Scratch::new();
    write(&scratch, "server", &kernels::server(), "svg");
    write(&scratch, "hostile", &hostile(), "svg");
    write(&scratch, "forest", &kernels::forest(20_000, 1), "svg");
    kernels::unix(3000).save(scratch.folder(), "unix");
    succeed(&mut gprof4(&scratch, "unix", &["--format", "svg", "--off-cpu", "-o", "off-cpu.svg"]));
    succeed(&mut gprof4(&scratch, "server", &["--format", "svg", "--no-companion", "-o", "bare.svg"]));
    succeed(&mut gprof4(&scratch, "server", &["--format", "svg", "-F", "handle", "-o", "focused.svg"]));
    let runs = [
        ("old", [("grew", 100), ("shrank", 400), ("same", 200), ("went", 300)]),
        ("new", [("came", 50), ("same", 200), ("shrank", 50), ("grew", 200)]),
    ];
    for (name, calls) in runs {
        let mut made = Made::default();
        made.cpu(|cpu| cpu.call("main", 0, |cpu| calls.iter().for_each(|&(name, ticks)| cpu.leaf(name, ticks))));
        made.save(scratch.folder(), name);
    }
    succeed(&mut gprof4(&scratch, "new", &["--format", "svg", "-o", "diff.svg", "--diff", "old.nm", "old.out"]));
    in_browser(&scratch, "flame.js");
}

#[test]
fn speedscope_reads_the_timeline() {
    let scratch = Scratch::new();
    let mut instant = Made::default();
    instant.cpu(|cpu| {
        cpu.call("outer", 0, |cpu| (0..3).for_each(|_| cpu.call("a", 0, |cpu| cpu.leaf("b", 0))));
        (0..2).for_each(|_| cpu.leaf("again", 7));
    });
    write(&scratch, "server", &kernels::server(), "chrome");
    write(&scratch, "hostile", &hostile(), "chrome");
    write(&scratch, "unix", &kernels::unix(3000), "chrome");
    write(&scratch, "instant", &instant, "chrome");
    write(&scratch, "wrapped", kernels::server().wrap(2), "chrome");
    in_browser(&scratch, "chrome.js");
}
