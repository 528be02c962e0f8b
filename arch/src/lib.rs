//! An exact profiler to drop into an x86-64 kernel.
//!
//! It reads a clock at every call, return and interrupt, and keeps calls and time for each call path. It needs no
//! allocator, no thread-local storage and no timer. Build the kernel with `cargo guprof build`; in any other build, or
//! with the feature `off`, this crate is no code at all.
//!
//! ```no_run
//! use guprof_x86::{Config, Options, Serial};
//! # fn boot() {}
//!
//! // SAFETY: one CPU runs, in ring 0.
//! unsafe { guprof_x86::init(Config::new(guprof_x86::memory!(1 << 20))) }?;
//! guprof_x86::start(Options::high_resolution())?;
//! boot();
//! guprof_x86::halt()?;
//! // SAFETY: this is COM1, and nothing else uses it.
//! let mut port = unsafe { Serial::new(0x3f8, 115_200) }.expect("no COM1");
//! guprof_x86::dump(&mut port)?;
//! # Ok::<(), guprof_x86::Error>(())
//! ```
//!
//! Steps 1 and 2 are enough for a kernel with one CPU, one stack and no interrupts. Any other needs the steps for what it
//! has.
//!
//! | Step | Use |
//! |---|---|
//! | 1. Memory | [`init`], [`Config`], [`memory!`]; [`forget_text`] |
//! | 2. Control | [`start`], [`halt`], [`dump`] and [`rescue`] from code; [`serve`] or [`kgmon`] for the host's `kgmon` |
//! | 3. Interrupts | [`interrupt_handlers!`], or [`interrupt_enter!`] and [`interrupt_leave!`]; [`idle!`] |
//! | 4. Threads | [`Thread`], [`switch!`] |
//! | 5. More CPUs | [`Config::cpus`], [`attach_cpu`], [`detach_cpu`], [`rendezvous`] |
//! | Finding out why | [`name_thread`], [`set_stack`], [`wake!`]; [`interrupts_off!`], [`interrupts_on!`]; [`lock_acquired!`] |
//! | Regions and assembly | [`mark!`]; [`asm_entry!`], [`asm_return!`], [`asm_jump!`] |

#![no_std]
#![cfg_attr(unstable_naked, feature(allow_internal_unstable), allow(internal_features))]

#[macro_use]
mod overhead;

mod api;
#[cfg(any(profiling, test))]
mod code;
mod command;
mod config;
#[cfg(any(profiling, test))]
mod cpuid;
#[cfg(profiling)]
mod engine;
mod failure;
mod macros;
#[cfg(not(profiling))]
mod off;
mod port;
mod serial;
mod spans;
mod stub;
mod sync;

#[cfg(not(profiling))]
use off as engine;

pub use api::{
    ENABLED, Thread, attach_cpu, detach_cpu, forget_text, freeze_trace, halt, init, rendezvous, reset, sample,
    set_cpu_count, start, state,
};
pub use command::{dump, kgmon, rescue, serve};
pub use config::Config;
pub use guprof::{Clock, Console, Error, Options, State, TraceMode, Trigger};
pub use serial::Serial;
pub use spans::{__name_thread, name_thread, set_stack};
