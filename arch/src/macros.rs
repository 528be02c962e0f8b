//! The events that a kernel announces itself. In a build without profiling they are no code at all.

/// Passes assembly text through in a build with profiling, and drops it in one without.
#[cfg(profiling)]
#[doc(hidden)]
#[macro_export]
macro_rules! __when_profiling {
    ($($line:expr),* $(,)?) => { concat!($($line, "\n"),*) };
}

/// Passes assembly text through in a build with profiling, and drops it in one without.
#[cfg(not(profiling))]
#[doc(hidden)]
#[macro_export]
macro_rules! __when_profiling {
    ($($line:expr),* $(,)?) => {
        ""
    };
}

/// The number of each event, as a literal, which assembly text needs. Kernels have them in their tables, so none changes.
#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    (Call) => {
        0
    };
    (Return) => {
        1
    };
    (Jump) => {
        2
    };
    (Mark) => {
        3
    };
    (Switch) => {
        4
    };
    (Idle) => {
        5
    };
    (Wake) => {
        6
    };
    (Leave) => {
        7
    };
    (Branch) => {
        8
    };
    (Control) => {
        9
    };
    (Probe) => {
        10
    };
    (Stop) => {
        11
    };
    (Enter) => {
        12
    };
    (Start) => {
        13
    };
    (ControlReturn) => {
        14
    };
    (Ready) => {
        15
    };
    (InterruptsOff) => {
        16
    };
    (InterruptsOn) => {
        17
    };
    (LockWait) => {
        18
    };
    (LockAcquired) => {
        19
    };
    (LockReleased) => {
        20
    };
    (Named) => {
        21
    };
}

/// A 5-byte nop and its row in the sled table, which ends in a mark's name or in the event's handler.
#[doc(hidden)]
#[macro_export]
macro_rules! __sled {
    ($event:ident) => {
        concat!(
            $crate::__when_profiling!(concat!(".hidden guprof_event_", $crate::__event!($event))),
            $crate::__sled!($event, concat!("guprof_event_", $crate::__event!($event), " - ., 1")),
        )
    };
    ($event:ident, $name:expr) => {
        $crate::__when_profiling!(
            "77401: .byte 0x0f, 0x1f, 0x44, 0x00, 0x00",
            ".pushsection guprof_sleds, \"a\"",
            ".balign 4",
            concat!(".long 77401b - ., ", $crate::__event!($event), ", ", $name),
            ".popsection",
        )
    };
}

/// A sled in Rust code, with a mark's name or with references in `rdi` and `rsi`. It is a barrier to the compiler, so
/// that the code around it stays on its own side. It takes no assembly, so it cannot be misused from safe code.
#[cfg(profiling)]
#[doc(hidden)]
#[macro_export]
macro_rules! __announce {
    (Mark, $name:literal) => {{
        static NAME: [u8; str::len($name)] = *str::as_bytes($name).first_chunk().unwrap();
        #[allow(unused_unsafe)]
        // SAFETY: a sled keeps every register and flag, and the row has the name's true length.
        unsafe {
            ::core::arch::asm!(
                $crate::__sled!(Mark, "{name} - ., {len}"),
                name = sym NAME,
                len = const str::len($name),
                options(preserves_flags),
            )
        }
    }};
    (Switch, $from:ident, $to:ident) => {{
        let [from, to]: [&$crate::Thread; 2] = [$from, $to];
        #[allow(unused_unsafe)]
        // SAFETY: likewise, and the slow path uses the two threads only until the sled ends.
        unsafe {
            ::core::arch::asm!($crate::__sled!(Switch), in("rdi") from, in("rsi") to, options(preserves_flags))
        }
    }};
    (Idle) => {{
        #[allow(unused_unsafe)]
        // SAFETY: a sled keeps every register and flag.
        unsafe {
            ::core::arch::asm!($crate::__sled!(Idle), options(preserves_flags))
        }
    }};
    (Wake) => {{
        #[allow(unused_unsafe)]
        // SAFETY: likewise.
        unsafe {
            ::core::arch::asm!($crate::__sled!(Wake), options(preserves_flags))
        }
    }};
}

/// A sled in Rust code.
#[cfg(not(profiling))]
#[doc(hidden)]
#[macro_export]
macro_rules! __announce {
    ($($event:tt)*) => {{}};
}

/// A nop that carries a stub's numbers to the slow path.
#[doc(hidden)]
#[macro_export]
macro_rules! __stub {
    ($vector:literal, $words:literal, $instructions:literal) => {
        $crate::__when_profiling!(
            ".byte 0x0f, 0x1f, 0x80",
            concat!(".short ", $vector),
            concat!(".byte ", $words, ", ", $instructions),
        )
    };
}

/// Sets `bytes` of static memory aside for [`Config`](crate::Config), or none in a build without profiling.
///
/// Each use of the macro gives its memory once, and an empty slice if it is run again.
#[macro_export]
macro_rules! memory {
    ($bytes:expr) => {{
        const WORDS: usize = if $crate::ENABLED { $bytes / 8 } else { 0 };
        static mut MEMORY: [u64; WORDS] = [0; WORDS];
        static TAKEN: ::core::sync::atomic::AtomicBool = ::core::sync::atomic::AtomicBool::new(false);
        let words = if TAKEN.swap(true, ::core::sync::atomic::Ordering::Relaxed) { 0 } else { WORDS };
        // SAFETY: `TAKEN` lets only the first caller have any of it.
        unsafe { ::core::slice::from_raw_parts_mut((&raw mut MEMORY).cast::<u64>(), words) }
    }};
}

/// Starts a region of a function that the report shows as `function:name`, with its own count and time.
///
/// The region lasts until the next mark or the function's return. The mark is one nop while profiling is off.
///
/// ```
/// fn lookup(cached: bool) {
///     if !cached {
///         guprof_x86::mark!("miss");
///     }
/// }
/// ```
#[macro_export]
macro_rules! mark {
    ($name:literal) => {{
        const _: &str = $name;
        $crate::__announce!(Mark, $name)
    }};
}

/// Announces a context switch, given a `&`[`Thread`](crate::Thread) for the old thread and one for the new.
///
/// Use it with interrupts off, right before the call of the assembly that changes stacks, in the same function.
#[macro_export]
macro_rules! switch {
    ($from:expr, $to:expr) => {
        // A `match` keeps any temporary in the two expressions alive until the event is over.
        match [$from as &$crate::Thread, $to as &$crate::Thread] {
            [_from, _to] => $crate::__announce!(Switch, _from, _to),
        }
    };
}

/// Evaluates an expression, such as `asm!("sti; hlt")`, and charges its time to the idle row.
#[macro_export]
macro_rules! idle {
    ($wait:expr) => {{
        $crate::__announce!(Idle);
        #[allow(clippy::let_unit_value)]
        let value = $wait;
        $crate::__announce!(Wake);
        value
    }};
}

/// Assembly text that announces an interrupt, trap or system call. It keeps every register and flag.
///
/// Put it as early in the stub as `gs` and the stack are the kernel's, and before any general register changes. Each argument is an assembler expression, as a literal:
/// - the vector, or 256 for the `syscall` instruction;
/// - the number of 8-byte words between `rsp` and the `rip` of the interrupt frame, such as an error code;
/// - the number of instructions that the stub ran before this, so that they are not charged to what it interrupted.
#[macro_export]
macro_rules! interrupt_enter {
    ($vector:literal, $words:literal, $instructions:literal) => {
        concat!(
            // An NMI can reach a CPU that is parked while sleds are patched, so it waits there too.
            $crate::__when_profiling!(concat!(".if (", $vector, ") == 2"), "call guprof_park", ".endif"),
            $crate::__sled!(Enter),
            $crate::__stub!($vector, $words, $instructions),
        )
    };
}

/// Assembly text that ends what [`interrupt_enter!`] began. It keeps every register and flag.
///
/// Put it as late in the stub as `gs` is the kernel's. The argument is the number of instructions that the stub
/// runs after this, its `iretq` included.
#[macro_export]
macro_rules! interrupt_leave {
    ($instructions:literal) => {
        concat!($crate::__sled!(Leave), $crate::__stub!(0, 0, $instructions))
    };
}

/// Assembly text for the very start of a hand-written function, which must be 16-byte aligned. A naked function has
/// a section of its own, and this aligns that.
#[macro_export]
macro_rules! asm_entry {
    () => {
        // With the limit, the section is aligned but a function in the middle of one gets no padding to speak of.
        concat!($crate::__when_profiling!(".balign 16, , 1"), $crate::__sled!(Call, "0, 0"))
    };
}

/// Assembly text that takes the place of `ret` in a function that starts with [`asm_entry!`].
#[macro_export]
macro_rules! asm_return {
    () => {
        concat!($crate::__sled!(Return, "0, 0"), "ret")
    };
}

/// Assembly text that takes the place of a `jmp` from a function that starts with [`asm_entry!`] to another function.
#[macro_export]
macro_rules! asm_jump {
    ($target:literal) => {
        concat!($crate::__sled!(Jump, "0, 0"), "jmp ", $target)
    };
}
