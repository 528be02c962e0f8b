//! The engine of a build without profiling: nothing.

use crate::{Config, Error, Options, State};
use core::ops::Range;
use guprof::control::{Identity, Profiler};

pub(crate) struct Thread;

impl Thread {
    pub(crate) const fn new() -> Self {
        Self
    }

    pub(crate) fn set_stack(&self, _: Range<u64>) {}
}

pub(crate) fn name_thread(_: &Thread, _: &[u8]) {}

pub(crate) unsafe fn init(_: Config) -> Result<(), Error> {
    Ok(())
}

pub(crate) unsafe fn attach_cpu(_: usize) {}

pub(crate) fn set_cpu_count(_: usize) {}

pub(crate) unsafe fn detach_cpu() {}

pub(crate) fn forget_text(_: Range<u64>) -> Result<(), Error> {
    Ok(())
}

pub(crate) fn rendezvous() {}

pub(crate) fn sample(_rip: u64, _cs: u64) {}

pub(crate) fn freeze_trace() {}

pub(crate) fn state() -> State {
    State::Off
}

pub(crate) fn control() -> Result<Control, Error> {
    Err(Error::NotConfigured)
}

pub(crate) fn seize() -> Option<Seized> {
    None
}

pub(crate) enum Seized {}

impl Seized {
    pub(crate) fn dump(&self, _: &mut dyn FnMut(&[u8])) {}
}

/// Has no values, so the code that would use one is never emitted.
pub(crate) enum Control {}

impl Profiler for Control {
    fn identity(&self) -> Identity {
        match *self {}
    }
    fn running(&self) -> Option<Options> {
        match *self {}
    }
    fn check(&self, _: &Options, _: bool) -> Result<(), Error> {
        match *self {}
    }
    fn start(&mut self, _: Options) -> Result<(), Error> {
        match *self {}
    }
    fn halt(&mut self) -> Result<(), Error> {
        match *self {}
    }
    fn reset(&mut self) -> Result<(), Error> {
        match *self {}
    }
    fn filter(&mut self, _: Range<u64>, _: bool) -> Result<(), Error> {
        match *self {}
    }
    fn dump(&self, _: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        match *self {}
    }
    fn milliseconds(&self) -> u64 {
        match *self {}
    }
}
