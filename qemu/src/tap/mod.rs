//! How the plugin's stream reaches the host.

pub(crate) mod link;
pub(crate) mod ring;
