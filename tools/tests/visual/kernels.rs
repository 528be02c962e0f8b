//! The made-up kernels that several tests share.

#![allow(dead_code, reason = "the benchmark uses a part")]

use crate::made::Made;
use guprof::dump::NodeKind;
use guprof::dump::SpanKind::{InterruptsOff, LockHold, LockWait};

/// A server on two CPUs. Of 200 calls of `parse`, the 151st takes 5,000 ticks and the others from 100 to 109.
pub fn server() -> Made {
    let mut made = Made::default();
    made.cpu(|cpu| {
        cpu.call("app::serve", 50, |cpu| {
            for request in 0..200 {
                cpu.call("app::handle", 20, |cpu| {
                    cpu.leaf("json::parse", if request == 150 { 5000 } else { 100 + request % 10 });
                    cpu.call("net::send", 30, |cpu| {
                        if request % 50 == 0 {
                            cpu.root(NodeKind::Interrupt, 32, 5, |cpu| cpu.leaf("app::tick", 400));
                        }
                    });
                });
            }
        });
    });
    made.cpu(|cpu| {
        cpu.call("app::flush", 1000, |cpu| cpu.leaf("net::send", 3000));
        cpu.root(NodeKind::Idle, 0, 8000, |_| {});
    });
    made
}

/// A small Unix on four CPUs. Its shell reads a disk with interrupts off for `polling` ticks, and then sleeps in the
/// system call while a worker runs. That worker moves on to CPU 2, and another runs on CPU 3.
pub fn unix(polling: i64) -> Made {
    let mut made = Made::default();
    (made.header.threads, made.header.spans) = (true, true);
    let (queue, in_table, inode) = (made.variable("QUEUE"), made.variable("TABLE") + 8, made.named("inode"));
    let sleep = |cpu: &mut Made| {
        cpu.deepest(1, 912);
        cpu.thread(2, "worker", |cpu| {
            cpu.call("worker::run", 1000, |cpu| {
                cpu.deepest(1, 300);
                cpu.span(LockHold, queue, |cpu| cpu.leaf("queue::pop", 200));
                cpu.wake(1);
                cpu.leaf("worker::tidy", 500);
            });
        });
    };
    made.cpu(|cpu| {
        cpu.thread(1, "shell", |cpu| {
            cpu.call("shell::main", 100, |cpu| {
                cpu.root(NodeKind::Interrupt, 256, 40, |cpu| {
                    cpu.call("disk::read", 50, |cpu| {
                        cpu.span(InterruptsOff, 0, |cpu| cpu.leaf("disk::poll", polling));
                        cpu.call("sched::sleep", 10, sleep);
                    });
                });
                cpu.call("sched::yield", 20, |cpu| cpu.thread(3, "logger", |cpu| cpu.leaf("log::flush", 80)));
            });
        });
    });
    made.cpu(|cpu| cpu.root(NodeKind::Idle, 0, 30_000, |_| {}));
    made.cpu(|cpu| {
        cpu.root(NodeKind::Idle, 0, 20_000, |_| {});
        cpu.thread(2, "worker", |cpu| {
            cpu.call("worker::run", 4000, |cpu| {
                cpu.call("queue::push", 5, |cpu| {
                    cpu.span(LockWait, queue, |cpu| cpu.leaf("spin", 700));
                    cpu.span(LockHold, queue, |cpu| cpu.span(LockHold, in_table, |cpu| cpu.leaf("copy", 100)));
                    cpu.deepest(0, 480);
                });
                for ticks in [60, 90] {
                    cpu.root(NodeKind::Interrupt, 32, 0, |cpu| {
                        cpu.span(InterruptsOff, 0, |cpu| cpu.leaf("tick", ticks))
                    });
                }
            });
        });
    });
    made.cpu(|cpu| {
        cpu.thread(4, "worker", |cpu| {
            cpu.call("worker::run", 2000, |cpu| {
                cpu.deepest(1, 64);
                cpu.span(LockHold, inode, |cpu| cpu.leaf("copy", 30));
            });
        });
    });
    made
}

/// Twelve threads in as many crates, which queue for locks with long and like names. Some functions have like names
/// too, and two call each other.
pub fn busy() -> Made {
    let mut made = Made::default();
    (made.header.threads, made.header.spans) = (true, true);
    let locks = ["A", "B"].map(|end| {
        let names =
            [format!("kernel::net::device::queues::RECEIVE_{end}"), format!("{}{end}", "a_long_name_".repeat(4))];
        names.map(|name| made.variable(&name))
    });
    made.cpu(|cpu| {
        for (number, &lock) in (1..=12).zip(locks.as_flattened().iter().cycle()) {
            cpu.thread(number, "worker", |cpu| {
                let ticks = if number == 1 { 100_000_000 } else { 10_000_000 };
                cpu.span(LockWait, lock, |cpu| cpu.leaf("holdingsleep", ticks));
                cpu.span(LockHold, lock, |cpu| cpu.leaf(&format!("the_crate_number_{number}::work"), ticks));
                let alike = [("sleep", 1), ("<a::Map<u8, u16>>::insert", 3), ("<a::Map<u8, u32>>::insert", 2)];
                alike.into_iter().for_each(|(name, ticks)| cpu.leaf(name, ticks));
                if number == 1 {
                    cpu.call("even", 10, |cpu| {
                        cpu.call("odd", 100, |cpu| cpu.call("even", 10, |cpu| cpu.leaf("leaf", 100)))
                    });
                }
            });
        }
    });
    made
}

/// Exactly `nodes` call paths of 20,000 functions, up to 40 deep, each run once on one of the CPUs.
pub fn forest(nodes: usize, cpus: usize) -> Made {
    let (mut made, mut random) = (Made::default(), fastrand::Rng::with_seed(1));
    for number in 0..cpus {
        made.cpu(|cpu| {
            while cpu.cpus[number].nodes.len() < nodes / cpus {
                let depth = cpu.depth();
                if depth > 1 && random.usize(..60) < 18 + depth || depth > 40 {
                    cpu.leave();
                } else {
                    let function = random.usize(..20_000);
                    let name = format!("crate{}::module{}::function{function}", function % 12, function % 97);
                    cpu.enter(&name, random.i64(1..500));
                }
            }
            (1..cpu.depth()).for_each(|_| cpu.leave());
        });
    }
    made
}
