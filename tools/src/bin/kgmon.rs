//! `kgmon`: starts and halts a kernel's profiler, and saves what it recorded.

fn main() -> std::process::ExitCode {
    guprof_tools::commands::kgmon::main()
}
