/* LINKED, LOADED and FAR come from the command line. */
ENTRY(_start)
SECTIONS {
    . = LINKED;
    .text : AT(LOADED) { *(.text.entry) *(.text .text.*) }
    .note : { *(.note.pvh) }
    .rodata : { *(.rodata .rodata.* .srodata*) }
    .data : { *(.data .sdata) }
    .bss : { *(.bss .sbss) }
    . += FAR;
    .far : { *(.far) }
    /DISCARD/ : { *(.eh_frame .comment) }
}
