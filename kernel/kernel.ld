/* The kernel runs where it is loaded, at 1 MiB. */

ENTRY(boot_entry)

SECTIONS {
    . = 1M;

    /* GRUB looks for its header in the first 32 KiB of the file. */
    .multiboot : { KEEP(*(.multiboot)) }
    .note.pvh : { KEEP(*(.note.pvh)) }
    .note.gnu.build-id : { build_id_note = .; KEEP(*(.note.gnu.build-id)) }

    .text ALIGN(4K) : { *(.text.boot) *(.text .text.*) KEEP(*(.end_of_text)) }
    .user ALIGN(4K) : { *(.user) }
    .rodata ALIGN(4K) : { *(.rodata .rodata.*) }

    /* The profiler finds its sleds through the __start_ and __stop_ symbols of these two. */
    xray_instr_map : { KEEP(*(xray_instr_map)) }
    guprof_sleds : { KEEP(*(guprof_sleds)) }

    .data ALIGN(4K) : { *(.data .data.*) *(.got) }
    .bss ALIGN(4K) : { bss_start = .; *(.bss .bss.*) }
    kernel_end = ALIGN(4K);

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
