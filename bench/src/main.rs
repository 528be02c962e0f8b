//! guprof's engine in a Linux process, where a real CPU runs it. `tools/benches/calls` builds and drives this.
//!
//! The argument is the number of CPUs, each of which is a thread. Every line of input is a command, and an empty line
//! ends its answer.
//!
//! | Command | Effect |
//! |---|---|
//! | `kgmon ARGUMENTS` | the kernel's own command |
//! | `dump` | prints the dump |
//! | `time WORKLOAD N` | runs N batches on every CPU, and prints the ticks of each |

mod events;
mod machine;
mod workloads;

use machine::Machine;
use std::error::Error;
use std::io::{Write, stdin, stdout};

struct Terminal;

impl guprof_x86::Console for Terminal {
    fn write(&mut self, bytes: &[u8]) {
        stdout().write_all(bytes).expect("the output is open");
    }

    fn read(&mut self) -> Option<u8> {
        None
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let cpus = std::env::args().nth(1).ok_or("give the number of CPUs")?.parse()?;
    let machine = Machine::boot(cpus)?;
    for line in stdin().lines() {
        match line?.split(' ').collect::<Vec<_>>()[..] {
            ["kgmon", ref arguments @ ..] => match guprof_x86::kgmon(&arguments.join(" "), &mut Terminal) {
                0 => {}
                status => return Err(format!("kgmon ended with status {status}").into()),
            },
            ["dump"] => guprof_x86::dump(&mut Terminal)?,
            ["time", name, batches] => {
                let batch = workloads::named(name).or(events::named(name));
                let batch = batch.ok_or_else(|| format!("no workload is named {name}"))?;
                let ticks: Vec<_> = machine.time(batch, batches.parse()?).iter().map(u64::to_string).collect();
                println!("{}", ticks.join(" "));
            }
            ref words => return Err(format!("unknown command {words:?}").into()),
        }
        println!();
    }
    Ok(())
}
