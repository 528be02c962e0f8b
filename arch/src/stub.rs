//! Stubs for handlers that are written as `extern "x86-interrupt"` functions.
//!
//! Such a function leaves by `iretq`, where there is no sled, and a stub could regain control only by showing it a
//! false `rip`. So its body becomes an ordinary function. Both conventions pass the frame by value on the stack,
//! which lets the body stay as it is.

/// Gives each `extern "x86-interrupt"` handler in it a stub that announces the interrupt, so that it is timed exactly.
///
/// Write the handlers as usual, with `#[vector(N)]` before any other attribute, where `N` is a constant. Each keeps
/// its name and type, so the code that fills the IDT stays the same. It sees the true frame and error code, and its
/// volatile writes to the frame take effect. The report calls the handler `timer` below `timer::timer`, and charges the
/// stub to the interrupt's own row. In a build without profiling, the handlers are compiled just as they are written.
///
/// ```text
/// #![feature(abi_x86_interrupt)]
/// #[repr(C)]
/// struct Frame { rip: u64, cs: u64, flags: u64, rsp: u64, ss: u64 }
///
/// guprof_x86::interrupt_handlers! {
///     #[vector(32)]
///     extern "x86-interrupt" fn timer(frame: Frame) {
///         guprof_x86::sample(frame.rip, frame.cs);
///     }
///
///     #[vector(14)]
///     extern "x86-interrupt" fn page_fault(frame: Frame, code: u64) -> ! {
///         panic!("page fault {code} at {:#x}", frame.rip);
///     }
/// }
/// ```
///
/// The stub does no `swapgs`. A kernel that lends a per-CPU word and runs user code with another `gs` needs stubs
/// of its own, with [`interrupt_enter!`](crate::interrupt_enter) after the `swapgs`.
#[macro_export]
macro_rules! interrupt_handlers {
    ($(
        $(#[doc = $doc:expr])* #[vector($vector:expr)] $(#[$attribute:meta])*
        // `$nothing` never matches. It lets the optional `unsafe` be repeated below.
        $visibility:vis $(unsafe $(@ $nothing:tt)?)? extern $abi:tt fn $name:ident $parameters:tt $(-> $never:ty)? $body:block
    )*) => {$(
        $crate::__interrupt_handler! {
            $vector, [$(#[doc = $doc])* $(#[$attribute])* $visibility], [$(unsafe $($nothing)?)?], $abi,
            $name, $parameters, $parameters, [$(-> $never)?], $body
        }
    )*};
}

/// One handler, as it was written.
#[cfg(not(profiling))]
#[doc(hidden)]
#[macro_export]
macro_rules! __interrupt_handler {
    (
        $vector:expr, [$($head:tt)*], [$($safety:tt)?], $abi:tt,
        $name:ident, $parameters:tt, $_again:tt, [$($result:tt)*], $body:block
    ) => {
        const _: u8 = $vector as u8;
        $($head)* $($safety)? extern $abi fn $name $parameters $($result)* $body
    };
}

/// One handler, as a stub that holds its body. The stack at the call, from its lowest address:
///
/// ```text
/// a copy of the frame      40 bytes, the body's first argument
/// vector registers         if the target has any
/// padding                  8, unless there is an error code
/// scratch registers        72
/// error code               8, if there is one
/// the CPU's frame          40, ending on a 16-byte boundary
/// ```
#[cfg(profiling)]
#[doc(hidden)]
#[macro_export]
macro_rules! __interrupt_handler {
    (
        $vector:expr, [$($head:tt)*], [$($safety:tt)?], $abi:tt, $name:ident, $parameters:tt,
        ($($_frame:ident)* $(_)?: $frame:ty $(, $($_code:ident)* $(_)?: $code:ty)? $(,)?),
        [$($result:tt)*], $body:block
    ) => {
        $crate::__naked! { [$($head)* $($safety)? extern $abi fn $name(_: $frame $(, _: $code)?) $($result)*] {
            const _: () = {
                assert!(matches!(size_of::<$frame>(), 24..=40), "a handler takes the interrupt frame by value");
                assert!(!cfg!(target_feature = "avx512f"), "this stub does not save AVX-512 registers; write your own");
            };
            #[allow(improper_ctypes_definitions)]
            $($safety)? extern "sysv64" fn $name $parameters $($result)* $body
        }
            $crate::interrupt_enter!("{vector}", "{code}", "0"),
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
            "push \\register",
            ".endr",
            ".if {code}",
            "mov rdi, [rsp + 72]",
            ".endif",
            "sub rsp, 16 * {width} + 8 - 8 * {code}",
            $crate::__each_vector!("movups [rsp + 16 * \\n], xmm\\n", "vmovups [rsp + 32 * \\n], ymm\\n"),
            ".rept 5",
            "push qword ptr [rsp + 112 + 16 * {width}]",
            ".endr",
            "cld",
            "call {body}",
            ".rept 5",
            "pop qword ptr [rsp + 112 + 16 * {width}]",
            ".endr",
            $crate::__each_vector!("movups xmm\\n, [rsp + 16 * \\n]", "vmovups ymm\\n, [rsp + 32 * \\n]"),
            "add rsp, 16 * {width} + 8 - 8 * {code}",
            ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
            "pop \\register",
            ".endr",
            ".if {code}",
            "add rsp, 8",
            ".endif",
            $crate::interrupt_leave!("1"),
            "iretq",
            vector = const $vector as u8,
            code = const <[usize]>::len(&[$(size_of::<$code>())?]),
            width = const if cfg!(target_feature = "avx") { 32 } else { 16 * cfg!(target_feature = "sse") as u8 },
            body = sym $name,
        }
    };
}

/// A naked function, from its head, the items in it and its assembly.
#[cfg(not(unstable_naked))]
#[doc(hidden)]
#[macro_export]
macro_rules! __naked {
    ([$($head:tt)*] { $($items:tt)* } $($assembly:tt)*) => {
        #[unsafe(naked)]
        $($head)* { $($items)* ::core::arch::naked_asm!($($assembly)*) }
    };
}

/// The same before Rust 1.88, without a feature that the kernel would have to turn on.
#[cfg(unstable_naked)]
#[allow_internal_unstable(naked_functions)]
#[doc(hidden)]
#[macro_export]
macro_rules! __naked {
    ([$($head:tt)*] { $($items:tt)* } $($assembly:tt)*) => {
        #[naked]
        // SAFETY: the one user is the stub above, which keeps to the convention of a handler.
        $($head)* { $($items)* unsafe { ::core::arch::naked_asm!($($assembly)*) } }
    };
}

/// Repeats one of two instructions for each vector register, by their `{width}` in bytes.
#[doc(hidden)]
#[macro_export]
macro_rules! __each_vector {
    ($sse:literal, $avx:literal) => {
        concat!(
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            concat!(".if {width} == 16\n", $sse, "\n.elseif {width} == 32\n", $avx, "\n.endif\n"),
            ".endr",
        )
    };
}
