//! The columns, the legend and the caveats of each question.

use super::Measure::{Bytes, Count, Longest, Total};
use super::{Answer, Column, Entry, Form, Measure, Place, Question, Trail};
use crate::model::answers::{Answers, InterruptsOff, Lock, PathId, StackUse, Tally, ThreadTotal, Timed, Wait};
use crate::model::{ThreadName, View};
use crate::reports::units::counted;
use crate::reports::warnings;
use std::cmp::Reverse;

/// A lock has this many of its waiters' paths listed, and as many of its holders', and then that of the longest.
const WORST_PATHS: usize = 3;

const fn column(key: &'static str, title: &'static str, measure: Measure) -> Column {
    Column { key, title, measure, is_rare: false }
}

const NOT_ENDED: Column = Column { is_rare: true, ..column("not_ended", "Not ended", Count) };

const THREADS: Form = Form {
    id: "threads",
    title: "Threads",
    name: ("name", "Thread"),
    columns: &[
        column("count", "Threads", Count),
        column("self", "On CPU", Total),
        column("off_cpu", "Off CPU", Total),
        column("runnable", "For a CPU", Total),
        column("waits", "Waits", Count),
    ],
    order: 1,
    lists: &["blocked"],
    legend: "Threads of one name share a line. `on CPU` is their work, with the traps and interrupts that they took. \
             `for a CPU` is the part of `off CPU` in which they could have run. <unnamed> has the threads \
             with no name, and what each CPU ran before its first switch.",
};

const WAITS: Form = Form {
    id: "waits",
    title: "Waits",
    name: ("path", "Path that blocked"),
    columns: &[
        column("count", "Waits", Count),
        column("off_cpu", "Off CPU", Total),
        column("runnable", "For a CPU", Total),
        column("max", "Longest", Longest),
        NOT_ENDED,
        Column { is_rare: true, ..column("max_not_ended", "So far", Longest) },
    ],
    order: 1,
    lists: &[],
    legend: "A wait lasts from a thread's leaving the CPU until it runs again. `for a CPU` is the part in which it \
             could have run. Threads wait side by side, so the sum may exceed the elapsed time. A wait that the \
             start or the halt cut short is left out of those. The observer counts the threads that were still \
             blocked, or had exited, as `not ended`, with the longest wait `so far`.",
};

const INTERRUPTS_OFF: Form = Form {
    id: "interrupts-off",
    title: "Interrupts off",
    name: ("path", "Path that turned them off"),
    columns: &[
        column("count", "Count", Count),
        column("total", "Total", Total),
        column("max", "Longest", Longest),
        NOT_ENDED,
    ],
    order: 2,
    lists: &["functions"],
    legend: "Each time lasts from turning interrupts off, or from a handler's entry, until they are on again. \
             The observer also counts one that had not ended when recording did.",
};

const LOCKS: Form = Form {
    id: "locks",
    title: "Locks",
    name: ("name", "Lock"),
    columns: &[
        column("acquisitions", "Acquired", Count),
        column("contended", "Waited", Count),
        column("wait", "Total wait", Total),
        column("max_wait", "Longest wait", Longest),
        column("hold", "Total hold", Total),
        column("max_hold", "Longest hold", Longest),
    ],
    order: 2,
    lists: &["wait_paths", "hold_paths"],
    legend: "Locks of one name share a line. `waited` counts the acquisitions that found the lock taken. A hold \
             belongs to the path that acquired the lock.",
};

const STACKS: Form = Form {
    id: "stacks",
    title: "Stacks",
    name: ("thread", "Thread"),
    columns: &[column("bytes", "Bytes", Bytes)],
    order: 0,
    lists: &[],
    legend: "The most stack that a thread of each name used, and the path on which it did. The observer gives the \
             stacks that only traps' handlers use to <handlers>.",
};

const LATENCY: Form = Form {
    id: "latency",
    title: "Latency over the whole run",
    name: ("name", "Name"),
    columns: &[
        column("calls", "Calls", Count),
        column("min", "Min", Longest),
        column("median", "Median", Longest),
        column("p99", "P99", Longest),
        column("max", "Max", Longest),
    ],
    order: 4,
    lists: &[],
    legend: "These times are by the machine's clock, so they have interrupts and time off the CPU in them. `median` \
             and `p99` are good to 1%. A call that the start or the halt cut short is left out.",
};

impl Question {
    pub(super) fn form(self) -> &'static Form {
        [&THREADS, &WAITS, &INTERRUPTS_OFF, &LOCKS, &STACKS, &LATENCY][self as usize]
    }

    pub(in crate::reports) fn answer(self, view: &View, answers: &Answers) -> Answer {
        let runnable = |ticks: u64| answers.has_wakes.then_some(ticks);
        let open = |figure: u64| answers.knows_ends.then_some(figure);
        let entries = match self {
            Self::Threads => each(&answers.threads, |total| thread(total, runnable(total.runnable), view)),
            Self::Waits => each(&answers.waits, |entry| wait(entry, runnable(entry.runnable.total), open)),
            Self::InterruptsOff => each(&answers.interrupts_off, |it| interrupts_off(it, open(it.open))),
            Self::Locks => each(&answers.locks, |entry| lock(entry, view)),
            Self::Stacks => each(&answers.stacks, stack),
            Self::Latency => each(&Some(&answers.timed).filter(|all| !all.is_empty()), |it| timed(it, view)),
        };
        let remark = entries.as_ref().and_then(|entries| remark(self, view, answers, entries.is_empty()));
        let remarks: Vec<String> = warnings::about(view, self).into_iter().chain(remark.map(Into::into)).collect();
        let remark = (!remarks.is_empty()).then(|| remarks.join(" ").into());
        Answer { form: self.form(), entries: entries.ok_or_else(|| what_it_takes(self, view)), remark }
    }
}

fn each<T>(items: &Option<impl AsRef<[T]>>, entry: impl Fn(&T) -> Entry) -> Option<Vec<Entry>> {
    Some(items.as_ref()?.as_ref().iter().map(entry).collect())
}

fn path(title: &str, path: PathId) -> Trail {
    Trail { key: "path", title: title.into(), place: Place::Path(path) }
}

fn of_threads(name: &str, id: Option<u32>) -> Entry {
    Entry { name: Some(name.into()), thread: id.map(|_| ThreadName { name: name.into(), id }), ..Entry::default() }
}

fn thread(total: &ThreadTotal, runnable: Option<u64>, view: &View) -> Entry {
    let Tally { count, total: off_cpu, .. } = total.off_cpu;
    let cells = vec![Some(total.count), Some(total.own as u64), Some(off_cpu), runnable, Some(count)];
    let mut blocked: Vec<_> = total.blocked.iter().collect();
    blocked.sort_by_key(|(_, tally)| Reverse(tally.max));
    let trail = |(&path, &tally): (&PathId, &Tally)| {
        let (count, time) = (tally.count, view.model.clock.show(tally.max as i64));
        let title = match count {
            1 => format!("Blocked at the end, for {time}, in"),
            _ => format!("Blocked at the end, {count} of them for up to {time}, in"),
        };
        Trail { key: THREADS.lists[0], title, place: Place::Ranked(path, tally) }
    };
    Entry { cells, trails: blocked.into_iter().map(trail).collect(), ..of_threads(&total.name, total.id) }
}

fn wait(wait: &Wait, runnable: Option<u64>, open: impl Fn(u64) -> Option<u64>) -> Entry {
    let Tally { count, total, max } = wait.off_cpu;
    let cells = vec![Some(count), Some(total), runnable, Some(max), open(wait.open.count), open(wait.open.max)];
    Entry { name: None, thread: wait.thread.clone(), cells, trails: vec![path("Blocked in", wait.path)] }
}

fn interrupts_off(entry: &InterruptsOff, open: Option<u64>) -> Entry {
    let Tally { count, total, max } = entry.tally;
    let (words, place) = if entry.is_longest_open {
        ("had not ended", Place::Nowhere)
    } else {
        ("ended in", Place::Function(entry.ended_in))
    };
    let end = Trail { key: "ended_in", title: format!("The longest, on CPU {}, {words}", entry.cpu), place };
    let ran = Trail {
        key: INTERRUPTS_OFF.lists[0],
        title: "In the longest ran".into(),
        place: Place::Ran(entry.ran.clone()),
    };
    let ran = Some(ran).filter(|_| !entry.ran.is_empty());
    Entry {
        name: None,
        thread: None,
        cells: vec![Some(count), Some(total), Some(max), open],
        trails: [path("Turned off in", entry.path), end].into_iter().chain(ran).collect(),
    }
}

fn lock(lock: &Lock, view: &View) -> Entry {
    let Lock { wait, hold, .. } = lock;
    let lists = [(LOCKS.lists[0], "Waited", &lock.waiters), (LOCKS.lists[1], "Held", &lock.holders)];
    let trails = lists.into_iter().flat_map(|(key, verb, paths)| {
        let longest = (0..paths.len()).min_by_key(|&at| Reverse(paths[at].1.max)).filter(|_| paths.len() > 1);
        (0..paths.len()).filter(move |&at| at < WORST_PATHS || longest == Some(at)).map(move |at| {
            let ((path, tally), show) = (paths[at], |ticks: u64| view.model.clock.show(ticks as i64));
            let extreme =
                if longest == Some(at) { format!(", with the longest of {}", show(tally.max)) } else { String::new() };
            let title = format!("{verb} {}, for {}{extreme}, in", counted(tally.count, "time"), show(tally.total));
            Trail { key, title, place: Place::Ranked(path, tally) }
        })
    });
    let cells = [hold.count, wait.count, wait.total, wait.max, hold.total, hold.max].map(Some).into();
    Entry { name: Some(lock.name.clone()), thread: None, cells, trails: trails.collect() }
}

fn stack(stack: &StackUse) -> Entry {
    Entry {
        cells: vec![Some(stack.bytes)],
        trails: vec![path("Deepest in", stack.path)],
        ..of_threads(&stack.thread, stack.id)
    }
}

fn timed(timed: &Timed, view: &View) -> Entry {
    let (model, worst) = (view.model, timed.worst.clone());
    let thread = worst.thread.as_ref().map_or(String::new(), |thread| format!(" in {thread}"));
    let title = format!("The slowest began at {}{thread} on CPU {}:", model.clock.show(worst.at as i64), worst.cpu);
    Entry {
        name: Some(model.rows[timed.row].name.clone()),
        thread: None,
        cells: [timed.calls(), timed.min, timed.percentile(50), timed.percentile(99), timed.max].map(Some).into(),
        trails: vec![Trail { key: "worst", title, place: Place::Call(timed.path, worst) }],
    }
}

/// What the figures leave out.
fn remark(question: Question, view: &View, answers: &Answers, is_empty: bool) -> Option<&'static str> {
    let is_observed = view.model.is_observed();
    let is_handler = |entry: &InterruptsOff| {
        answers.paths.depth(entry.path) == 1 && !view.model.rows[answers.paths.rows(entry.path)[0]].is_code()
    };
    Some(match question {
        Question::Waits if is_empty && (is_observed || view.selection.narrows()) => {
            "No thread left the CPU and came back."
        }
        Question::Waits if is_empty => {
            "No thread left the CPU and came back. If one did, announce the kernel's context switches."
        }
        Question::Threads | Question::Waits if answers.has_wakes => return None,
        Question::Threads | Question::Waits if is_observed => {
            "The observer sees no wake-ups, so it cannot tell the wait for a CPU from the rest."
        }
        Question::Threads | Question::Waits => {
            "The kernel announced no wake-ups, so the wait for a CPU cannot be told from the rest."
        }
        Question::InterruptsOff if !is_observed && answers.interrupts_off.iter().flatten().all(is_handler) => {
            "Only handlers are counted here. For the rest, announce where the kernel turns interrupts off and on."
        }
        Question::Locks if is_empty && view.selection.narrows() => "No lock was acquired there.",
        Question::Locks if is_empty => {
            "No lock was announced. Announce in the kernel's lock where it waits, acquires and releases."
        }
        Question::Stacks if !is_observed => {
            "These are lower bounds: the stack is measured where a hooked function is entered, so its own frame, \
             functions with no hooks, and the profiler's use come on top."
        }
        Question::Latency if view.selection.narrows() || !view.selection.cut.is_empty() => {
            "The observer kept each function's calls together, so --thread, -F, -E and -k choose only among these lines."
        }
        _ => return None,
    })
}

fn what_it_takes(question: Question, view: &View) -> &'static str {
    let is_observed = view.model.is_observed();
    match question {
        Question::Latency => "No call was timed. Name a function that returns with `guprof observe --latency`.",
        _ if view.model.profile().is_none() => {
            "A bare gmon.out cannot tell. Give a profile that guprof recorded, with its .guprof file beside it."
        }
        _ if !view.model.is_measured() => "Timer samples cannot tell. Record with `kgmon -B`, not `-b`.",
        Question::Locks if is_observed => {
            "The observer cannot see locks. Add the recorder to the kernel, announce them, and record with --spans."
        }
        Question::InterruptsOff if is_observed => {
            "The observer needs a QEMU that lets it read registers, such as 10.0. Observe again with one."
        }
        Question::InterruptsOff | Question::Locks => {
            "This profile was recorded without --spans. Record again with `kgmon -B --spans` or `record --spans`."
        }
        Question::Stacks if is_observed => "The observer saw no stack pointer. Observe again with QEMU 10.0 or later.",
        Question::Threads | Question::Waits | Question::Stacks => {
            "This profile has no record of that. Build the kernel with this release of guprof, announce its context \
             switches, and record again."
        }
    }
}
