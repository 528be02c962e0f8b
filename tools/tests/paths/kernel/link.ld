/* For the kernel and its programs. LINKED and LOADED come from the command line. */
SECTIONS {
    . = LINKED;
    .text : AT(LOADED) {
        image_start = .;
        *(.text.entry)
        /* So that a program's library has one address, however long its first function is. */
        . = ALIGN(512);
        *(.text .text.*)
    }
    .note : { *(.note.pvh .note.gnu.build-id) }
    .rodata : { *(.rodata .rodata.* .srodata*) }
    .data : { *(.data .data.* .sdata .got .got.plt) }
    .bss : {
        *(.bss .sbss)
        . = ALIGN(8);
        image_end = .;
    }
    /DISCARD/ : { *(.eh_frame .ARM.exidx* .comment .note.gnu.property) }
}
