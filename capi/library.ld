/* Drops what a kernel has no use for. Every other section stays apart. */
SECTIONS {
    /DISCARD/ : { *(.eh_frame .llvmbc .llvmcmd .comment .debug_*) }
}
