//! `gprof4`: turns a kernel's profile into a report.

fn main() -> std::process::ExitCode {
    guprof_tools::commands::gprof4::main()
}
