# Include this in a kernel's Makefile, after CC is set. It defines three variables and no rule.
#   GUPROF_CFLAGS   for the compiler, on C, C++ and .S files, and with -flto on the link too
#   GUPROF_LDFLAGS  for ld or ld.lld, or for the compiler where that links
#   GUPROF_LIB      to link after the kernel's objects
# With GUPROF=off, the kernel is built with no trace of the profiler.

GUPROF_HOME := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
GUPROF_CFLAGS := -I$(GUPROF_HOME)/include

ifeq ($(GUPROF),off)
GUPROF_CFLAGS += -DGUPROF_OFF
GUPROF_LDFLAGS :=
GUPROF_LIB :=
else
# A sled becomes a call, which would overwrite a red zone.
GUPROF_CFLAGS += -mno-red-zone -falign-functions=16
ifneq ($(findstring clang,$(shell $(CC) --version)),)
# clang's driver refuses these for a bare-metal target, and would link XRay's own library for any other.
GUPROF_CFLAGS += -Xclang -fxray-instrument -Xclang -fxray-instruction-threshold=1
else
# -p is -pg, but gcc takes it beside -fomit-frame-pointer too.
GUPROF_CFLAGS += -p -mfentry -mrecord-mcount -minstrument-return=nop5 -mrecord-return
GUPROF_CFLAGS += -B$(GUPROF_HOME)/gcc/ -specs=guprof.specs
# A function's cold half would have no entry sled. Functions with the same code keep their own rows.
GUPROF_CFLAGS += -fno-reorder-blocks-and-partition -fno-ipa-icf
endif
# No code refers to a sled's row. Each stays in the kernel just if its function does.
GUPROF_LDFLAGS := -z nostart-stop-gc -u guprof_collect_tables
GUPROF_LIB := $(GUPROF_HOME)/libguprof.a
endif
