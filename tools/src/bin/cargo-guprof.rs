//! `cargo guprof`: builds a kernel for profiling, boots it, and records a profile.

fn main() -> std::process::ExitCode {
    guprof_tools::commands::guprof::main()
}
