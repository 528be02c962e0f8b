// From a boot loader or a start-up IPI to long mode, a stack, a per-CPU `gs` and Rust.

.set CR0_PE_PG, 0x80000001
.set CR0_CD_NW, 0x60000000
.set CR4_PAE, 0x20
.set EFER_LME_SCE, 0x101
.set MULTIBOOT2_HEADER, 0xe85250d6

// Makes the file bootable by GRUB's `multiboot2`, which enters at the ELF entry point.
.pushsection .multiboot, "a"
.balign 8
    .long MULTIBOOT2_HEADER, 0, 24, 0x100000000 - (MULTIBOOT2_HEADER + 24)
    .long 0, 8                          // the closing tag
.popsection

// Makes the file bootable by `qemu -kernel`.
.pushsection .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18                      // sizes of the name and the value; XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad boot_entry
.popsection

.pushsection .text.boot, "ax"

// Copied below 1 MiB, where the other CPUs start in real mode.
.code16
.global trampoline, trampoline_end
trampoline:
    cli
    lgdtl %cs:(.Lgdt_pointer - trampoline)
    mov %cr0, %eax
    or $1, %al
    mov %eax, %cr0
    ljmpl $.Lcode32 - .Lgdt, $.Lprotected_mode
.Lgdt_pointer:
    .word .Lgdt_end - .Lgdt - 1
    .long .Lgdt
trampoline_end:

// Both loaders enter in protected mode without paging, with their information at ebx. GRUB also sets eax.
.code32
.balign 16
.global boot_entry
boot_entry:
    // After a reboot, QEMU loads the file again but leaves the rest of the memory as it was.
    mov %eax, %edx
    btsl $0, .Lhas_booted
    jnc .Lzeroed
    mov $bss_start, %edi
    mov $kernel_end, %ecx
    sub %edi, %ecx
    shr $2, %ecx
    xor %eax, %eax
    cld
    rep stosl
    incl .Lhas_booted
.Lzeroed:
    mov %edx, %edi
    mov %ebx, %esi
    lgdt .Lgdt_pointer
.Lprotected_mode:
    mov $.Ldata - .Lgdt, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov $CR4_PAE, %eax
    mov %eax, %cr4
    mov $.Lpml4, %eax
    mov %eax, %cr3
    mov ${EFER}, %ecx
    rdmsr
    or $EFER_LME_SCE, %eax
    wrmsr
    mov %cr0, %eax
    and $~CR0_CD_NW, %eax               // a CPU that no firmware has set up has its caches off
    or $CR0_PE_PG, %eax
    mov %eax, %cr0
    ljmp $.Lcode64 - .Lgdt, $.Llong_mode

.code64
.Llong_mode:
    cld
    mov $1, %ebx
    lock xadd %ebx, .Lnext_index        // CPUs are numbered in order of arrival
    lea 1(%rbx), %esp
    imul ${STACK_BYTES}, %esp
    add $.Lstacks, %esp

    // The profiler's hooks read `gs`, so it is set before any compiled code runs.
    imul ${CPU_BYTES}, %ebx, %eax
    add ${CPUS}, %eax
    xor %edx, %edx
    mov ${GS_BASE}, %ecx
    wrmsr
    mov %rbx, %gs:{INDEX}

    test %ebx, %ebx
    jnz .Lnot_first
    call {main}
.Lnot_first:
    call {join}
.popsection

// gprof gives the last function in the text no time, so the last one is this.
.pushsection .end_of_text, "ax"
.balign 16
.global etext
.type etext, @function
etext:
    ud2
.size etext, . - etext
.popsection

.pushsection .data.boot, "aw"

// The first 4 GiB map to themselves, for ring 0 only.
.balign 4096
.Lpml4:
    .quad gigabyte_table + 7            // present, writable, user
    .fill 511, 8, 0
.global gigabyte_table
gigabyte_table:
    .quad .Ldirectories + 3, .Ldirectories + 0x1003, .Ldirectories + 0x2003, .Ldirectories + 0x3003
    .fill 508, 8, 0
.Ldirectories:
    .set .Lpage, 0
    .rept 2048
    .quad .Lpage + 0x83                 // present, writable, 2 MiB
    .set .Lpage, .Lpage + 0x200000
    .endr

// Serves until `cpu::init`, whose table has the same 64-bit code and data selectors.
.Lgdt:
    .quad 0
.Lcode64:
    .quad 0x00af9b000000ffff
.Ldata:
    .quad 0x00cf93000000ffff
.Lcode32:
    .quad 0x00cf9b000000ffff
.Lgdt_end:

.Lnext_index:
    .long 0
.popsection

.pushsection .bss.boot, "aw", @nobits
.Lhas_booted:
    .skip 4
.balign 16
.Lstacks:
    .skip {STACK_BYTES} * {MAX_CPUS}
.popsection
