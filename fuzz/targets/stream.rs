//! The observer, and its decoder of the plugin's stream.

#![no_main]

#[path = "../../qemu/tests/observer/hostile.rs"]
mod hostile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| hostile::play(input));
