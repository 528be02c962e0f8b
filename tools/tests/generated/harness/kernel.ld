/* The linker is told `base`. Only the code from work_start to work_end is logged. */
ENTRY(start)

SECTIONS {
    . = 2M;
    .note.pvh : { KEEP(*(.note.pvh)) }
    .boot ALIGN(4K) : { *(.boot) }
    . = 3M + base;
    .text : AT(3M) {
        *libguprof.a:*(.text .text.*)
        work_start = .;
        *(EXCLUDE_FILE(*harness.o) .text EXCLUDE_FILE(*harness.o) .text.* .ltext .ltext.*)
        work_end = .;
        *(.text .text.*)
    }
    .rodata ALIGN(4K) : AT(ADDR(.rodata) - base) { *(.rodata .rodata.*) }
    .data ALIGN(4K) : AT(ADDR(.data) - base) { *(.data .data.*) }
    .got : AT(ADDR(.got) - base) { *(.got) }
    .got.plt : AT(ADDR(.got.plt) - base) { *(.got.plt) }
    .bss ALIGN(4K) : AT(ADDR(.bss) - base) { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .note.GNU-stack .note.gnu.*) }
}
