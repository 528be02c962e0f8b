/* Gathers the library into the four sections that every linker script has. */
SECTIONS {
    .text 0 : { *(.text .text.*) }
    .rodata 0 : { *(.rodata .rodata.*) }
    /* It stays apart, so that the linker can drop it for one from tables.S. */
    .data.guprof_tables 0 : { *(.data.guprof_tables) }
    .data 0 : { *(.data .data.*) }
    .bss 0 : { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .llvmbc .llvmcmd .comment .debug_*) }
}
