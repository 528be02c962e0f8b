//! The flags, messages and exit statuses of each command.

pub mod gprof4;
pub mod guprof;
pub mod kgmon;
