//! Gives the user their terminal back, which a QEMU that was killed leaves raw.

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::process::getpgrp;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};
use std::io::stdin;

pub(super) struct Settings(Option<(Termios, OFlags)>);

impl Settings {
    pub fn save() -> Self {
        Self(tcgetattr(stdin()).ok().zip(fcntl_getfl(stdin()).ok()).filter(|_| is_ours()))
    }

    pub fn restore(self) {
        if let Some((modes, flags)) = self.0.filter(|_| is_ours()) {
            _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
            _ = fcntl_setfl(stdin(), flags);
        }
    }
}

/// A background job that sets its terminal is stopped.
fn is_ours() -> bool {
    tcgetpgrp(stdin()).map_or(true, |group| group == getpgrp())
}
