/* Tells the profiler where the sled tables are, in a way that lets --gc-sections drop dead functions.
 *
 * A reference to __start_NAME makes GNU ld keep every row of NAME, and each row keeps its function. Its own
 * .startof.NAME does not, but no other linker has that. So this file makes three members of the library, in this order:
 *
 *   1  defines guprof_tables by __start_ and __stop_
 *   2  needs guprof_tables, and is asked for by the -u in GUPROF_LDFLAGS
 *   3  defines guprof_tables by .startof. and .sizeof.
 *
 * GNU ld reads on from member 2, and so takes 3. lld and mold take the first definition that they saw.
 */

.data
.balign 8

#if MEMBER == 2
.globl guprof_collect_tables
guprof_collect_tables:
    .quad guprof_tables
#else
/* For each table: its start, then its end or its size. All are zero for one that does not exist. */
.weak guprof_tables
.hidden guprof_tables
guprof_tables:
.irp name, xray_instr_map, guprof_sleds, __mcount_loc, __return_loc
#if MEMBER == 1
    .weak __start_\name, __stop_\name
    .quad __start_\name, __stop_\name, 0
#else
    .weak ".startof.\name", ".sizeof.\name"
    .quad ".startof.\name", 0, ".sizeof.\name"
#endif
.endr
#endif

.section .note.GNU-stack, "", @progbits
