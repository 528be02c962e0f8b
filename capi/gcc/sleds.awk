# Mends the assembly that gcc makes under -p, on its way to the assembler, and writes it to `out`.
#
# - Each table row is tied to its function, so that the linker drops the two together.
# - Every entry is a nop, also in the large code model and in position-independent code (`pic`).
# - Every entry comes before the function's first push, also in a nested function.
# - Every function starts on a 16-byte boundary, also a cold one and under -Os.
# - A C++ thunk gets the entry sled that gcc leaves out, and a return thunk in place gets a sled at its `ret`.
#
# What stands between #APP and #NO_APP is the kernel's own assembly, and is left alone.

function emit(line) { lines[++count] = line }

# The events are 0, 1 and 2: an entry, a return and a tail jump.
function sled(event,    label, table, row) {
    is_hooked = 1
    label = ".Lguprof_sled_" ++sleds
    # gcc's own tables hold addresses, which moved code would need relocated. Ours holds distances.
    table = pic ? "guprof_sleds" : event ? "__return_loc" : "__mcount_loc"
    row = pic ? ".balign 4; .long " label " - ., " event ", 0, 1" : ".quad " label
    return label ": .byte 0x0f, 0x1f, 0x44, 0x00, 0x00\n" \
        ".pushsection " table ", \"ao?\", @progbits, " start "\n" row "\n.popsection"
}

# A nested function saves its static chain around the call that was to be here. The hook needs the stack as it was.
function enter() {
    if (previous ~ /^\tpushq?\t%?r10$/) lines[entry_line] = sled(0)
    else emit(sled(0))
}

# Under -mfunction-return, a return is a jump to a thunk, or a thunk in place that drops its own call's address.
function is_thunked_return() {
    return /^\tjmp\t__x86_return_thunk/ || ($1 == "ret" && previous ~ /^\tlea\t(8\(%rsp\), %rsp|rsp, \[rsp\+8\])/)
}

/^#APP/ { in_asm = 1 }
/^#NO_APP/ { in_asm = 0 }
in_asm { emit($0); next }

# gcc's row for the sled before: `.section`, `.quad 1b` and `.previous`.
/^\t\.section (__mcount_loc|__return_loc),/ { getline; getline; next }

/^\t\.type\t.*, @function$/ { name = substr($2, 1, length($2) - 1) ":" }
$1 == name {
    start = ".Lguprof_function_" count
    emit(".p2align 4\n" start ":")
    # A function's cold half has no entry of its own.
    if (name !~ /\.cold(\.[0-9]+)?:$/) previous = is_hooked = entry_line = 0
}

/^1:\t(\.byte|call\t.*__fentry__)/ { enter(); next }
/^1:\tmovabs.*(__fentry__|_GLOBAL_OFFSET_TABLE_)/ {
    while ($1 != "call" && (getline) > 0) {}
    enter()
    next
}
$0 == "1:" {
    getline
    if ((leaves = /^\t(\.byte\t0x0f, 0x1f, 0x44|call\t__return__)/)) next
    emit("1:")
}

# An instruction.
/^\t[a-z]/ && $1 != "endbr64" {
    if (!entry_line) entry_line = ++count
    if (leaves && !is_hooked && name ~ /^_ZT/) lines[entry_line] = sled(0)
    if (leaves || (is_hooked && is_thunked_return())) emit(sled($1 == "ret" || $1 ~ /^rep/ ? 1 : 2))
    # For some CPUs, gcc has a sled before such a thunk too. Only that at its `ret` is exact.
    if (/^\tcall\t\.LIND/) before_thunk = leaves ? count : -1
    else if ($1 == "ret" && is_thunked_return()) lines[before_thunk] = ""
    leaves = 0
    previous = $0
}

{ emit($0) }

END { for (line = 0; line <= count; line++) print lines[line] > out }
