/* From QEMU's PVH entry to `boot`, with the first GiB mapped at each address that a kernel may be linked at. */

.section .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad start

.section .boot, "awx"
.balign 4096
top_table:
    .quad middle_table + 3
    .fill 255, 8, 0
    .quad middle_table + 3
    .fill 254, 8, 0
    .quad middle_table + 3
middle_table:
    .quad pages + 3
    .fill 509, 8, 0
    .quad pages + 3, 0
pages:
    .set page, 0
    .rept 512
    .quad page + 0x83
    .set page, page + 0x200000
    .endr
gdt:
    .quad 0, 0x00af9b000000ffff
gdt_pointer:
    .short 15
    .long gdt

.code32
.global start
start:
    lgdt gdt_pointer
    mov $0x620, %eax                    /* PAE and SSE */
    mov %eax, %cr4
    mov $top_table, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx               /* EFER */
    mov $0x100, %eax                    /* long mode */
    xor %edx, %edx
    wrmsr
    mov $0x80000013, %eax
    mov %eax, %cr0
    ljmp $8, $1f
.code64
1:  cld
    mov $64 << 20, %esp
    mov %ebx, %ebx
    mov 24(%rbx), %rdi                  /* the command line */
    movabs $boot, %rax
    call *%rax

.section .note.GNU-stack, "", @progbits
