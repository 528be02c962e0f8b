//! `guprof`: the same as `cargo guprof`, for people whose kernel is not in Rust.

fn main() -> std::process::ExitCode {
    guprof_tools::commands::guprof::main()
}
