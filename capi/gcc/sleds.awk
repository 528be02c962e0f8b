# Mends the assembly that gcc makes under -p, on its way to the assembler, and writes it to `out`.
#
# - Each table row is tied to its function, so that the linker drops the two together.
# - Every entry is a nop, also in the large code model and in position-independent code (`pic`).
# - Every function starts on a 16-byte boundary, also a cold one and under -Os.
# - A C++ thunk gets the entry sled, and a jump to a return thunk the exit sled, that gcc leaves out.
#
# What stands between #APP and #NO_APP is the kernel's own assembly, and is left alone.

function emit(line) { print line > out }

# The events are 0, 1 and 2: an entry, a return and a tail jump.
function sled(event,    label) {
    label = ".Lguprof_" ++sleds
    if (first == "") first = label
    emit(label ": .byte 0x0f, 0x1f, 0x44, 0x00, 0x00")
    # gcc's own tables hold addresses, which moved code would need relocated. Ours holds distances.
    emit(".pushsection " (pic ? "guprof_sleds" : event ? "__return_loc" : "__mcount_loc") ", \"ao?\", @progbits, " first)
    emit(pic ? ".balign 4; .long " label " - ., " event ", 0, 1" : ".quad " label)
    emit(".popsection")
    is_hooked = 1
}

# Under -mfunction-return, a return is a jump to a thunk, or a thunk in place that drops its own call's address.
function is_thunked_return() {
    return /^\tjmp\t__x86_return_thunk/ || ($1 == "ret" && previous ~ /^\tlea\t(8\(%rsp\), %rsp|rsp, \[rsp\+8\])/)
}

BEGIN { printf "" > out }

/^#APP/ { in_asm = 1 }
/^#NO_APP/ { in_asm = 0 }
in_asm { emit($0); next }

# gcc's row for the sled before: `.section`, `.quad 1b` and `.previous`.
/^\t\.section (__mcount_loc|__return_loc),/ { getline; getline; next }

/^\t\.type\t.*, @function$/ { name = substr($2, 1, length($2) - 1) ":" }
$1 == name {
    emit(".p2align 4")
    # A function's cold half is in another section, and has no entry of its own.
    if (name !~ /\.cold(\.[0-9]+)?:$/) is_hooked = 0
    first = ""
    is_thunk = name ~ /^_ZT[hv]/
}

/^1:\t(\.byte|call\t.*__fentry__)/ { sled(0); next }
/^1:\tmovabs.*(__fentry__|_GLOBAL_OFFSET_TABLE_)/ {
    while ($1 != "call" && (getline) > 0) {}
    sled(0)
    next
}
$0 == "1:" {
    getline
    if ((leaves = /^\t\.byte\t0x0f, 0x1f, 0x44/)) next
    emit("1:")
}

# An instruction.
/^\t[a-z]/ && $1 != "endbr64" {
    if (is_thunk && !is_hooked) sled(0)
    if (leaves) sled($1 == "ret" || $1 ~ /^rep/ ? 1 : 2)
    else if (is_hooked && is_thunked_return()) sled($1 == "ret" ? 1 : 2)
    leaves = 0
    previous = $0
}

{ emit($0) }
