/* CODE and DATA come from the command line. AT gives each part a segment of its own. */
ENTRY(reset)
SECTIONS {
    .text CODE : { *(.vectors) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .gateway CODE + 0x100000 : AT(ADDR(.gateway)) { *(.gateway) }
    .far CODE + 0x3000000 : AT(ADDR(.far)) { *(.far) }
    .other 0x200000 : AT(ADDR(.other)) { *(.other.vectors) *(.other) }
    .bss DATA : AT(DATA) { *(.bss) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
