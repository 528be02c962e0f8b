//! What each kind of event costs in the reference kernel under `--exact`.

use super::{Level, Scratch};

/// An event, and how to make many of it.
pub struct Event {
    pub name: &'static str,
    /// The most instructions that it should cost.
    pub target: f64,
    /// A workload, and two of its sizes. What the larger adds is measured, so the set-up is not.
    workload: (&'static str, [u64; 2]),
    /// In `overhead_events`. For `call`, slow calls are added, and the cost is that of an entry and a return.
    kind: &'static str,
}

const ANNOUNCED: (&str, [u64; 2]) = ("events", [100, 1100]);

pub const EVENTS: [Event; 8] = [
    Event { name: "a mark", target: 100.0, workload: ANNOUNCED, kind: "mark" },
    Event { name: "an interrupt, in and out", target: 400.0, workload: ANNOUNCED, kind: "interrupt" },
    Event { name: "idle, in and out", target: 250.0, workload: ANNOUNCED, kind: "idle" },
    Event { name: "a switch with 10 open calls", target: 500.0, workload: ANNOUNCED, kind: "switch" },
    Event { name: "a call deep in a recursion", target: 250.0, workload: ("deep", [1000, 5000]), kind: "call" },
    Event { name: "a call with a full pool", target: 350.0, workload: ("paths", [14, 15]), kind: "call" },
    Event { name: "the first call along a path", target: 700.0, workload: ("paths", [9, 12]), kind: "call" },
    Event { name: "an event of --spans", target: 180.0, workload: ("locks", [100, 1100]), kind: "span" },
];

impl Event {
    /// The instructions of overhead for each.
    pub fn cost(&self) -> f64 {
        let [fewer, more] = self.workload.1.map(|size| self.overhead_and_count(size));
        assert!(more[1] - fewer[1] >= 1000.0, "{} is too rare to measure", self.name);
        (more[0] - fewer[0]) / (more[1] - fewer[1])
    }

    fn overhead_and_count(&self, size: u64) -> [f64; 2] {
        let (scratch, flags) = (Scratch::new(), ["--exact", "--spans"]);
        let flags = if self.kind == "span" { &flags[..] } else { &flags[..1] };
        scratch.record(Level::High, &format!("run_test {} {size}", self.workload.0), flags);
        let report = scratch.report(Level::High, &[]);
        let of = |kind: &str, key: &str| {
            let mut kinds = report.json["overhead_events"].as_array().unwrap().iter();
            kinds.find(|it| it["event"] == kind).map_or(0.0, |it| it[key].as_f64().unwrap())
        };
        if self.kind != "call" {
            return [of(self.kind, "overhead"), of(self.kind, "count")];
        }
        let calls: u64 = report.rows.iter().filter(|row| row.address.is_some()).map(|row| row.calls).sum();
        [of("call", "overhead") + of("slow-call", "overhead"), calls as f64]
    }
}
