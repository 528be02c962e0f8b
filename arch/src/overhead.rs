//! Makes all of a call of the library count as overhead, from its first instruction to its last.
//!
//! A compiled function runs its prologue before any event of its own, and that would be its caller's time. So each
//! call goes through a stub in assembly, which begins with one event and ends with another.

/// Defines the symbol `$stub`, which passes its arguments and its result on to `$work`. They must all be in registers.
#[doc(hidden)]
#[macro_export]
macro_rules! __overhead_stub {
    ($stub:expr, $work:path) => {
        ::core::arch::global_asm!(
            concat!(".pushsection .text.", $stub, ", \"ax\", @progbits"),
            ".balign 16",
            concat!(".globl ", $stub),
            concat!(".type ", $stub, ", @function"),
            concat!($stub, ":"),
            concat!("call guprof_doors + 16 * ", $crate::__event!(Control)),
            // This keeps the stack aligned.
            "push rax",
            "call {work}",
            "pop rcx",
            // The door's own `ret` ends the call.
            concat!("jmp guprof_doors + 16 * ", $crate::__event!(ControlReturn)),
            concat!(".size ", $stub, ", . - ", $stub),
            ".popsection",
            work = sym $work,
        );
    };
}

/// Evaluates `$body` as overhead. It may use only the variables that are listed, which must fit six registers.
#[cfg(all(profiling, not(feature = "c")))]
macro_rules! overhead {
    ($name:literal, fn($($variable:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {{
        #[allow(improper_ctypes, improper_ctypes_definitions, reason = "both sides are Rust")]
        mod stub {
            use super::*;

            extern "sysv64" fn work($($variable: $type),*) $(-> $result)? $body

            crate::__overhead_stub!(concat!("guprof_rust_", $name), work);

            // SAFETY: the stub is `work` between two doors, which keep every register.
            unsafe extern "sysv64" {
                #[link_name = concat!("guprof_rust_", $name)]
                pub(super) safe fn enter($($variable: $type),*) $(-> $result)?;
            }
        }
        stub::enter($($variable),*)
    }};
}

/// There is nothing to count, or the C library's own stubs come first.
#[cfg(not(all(profiling, not(feature = "c"))))]
macro_rules! overhead {
    ($name:literal, fn($($variable:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        $body
    };
}
