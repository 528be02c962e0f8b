SECTIONS {
    . = 0x80000000;
    .text : { *(.text.entry) *(.text*) }
    .rodata : { *(.rodata*) }
    .bss : ALIGN(4096) { *(.bss*) }
}
