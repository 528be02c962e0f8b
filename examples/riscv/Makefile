# guprof observe -- make -s qemu

CC = clang-14
LD = ld.lld-14
CFLAGS = --target=riscv64 -march=rv64imac -mno-relax -mcmodel=medany -ffreestanding -O1 -g

.PHONY: qemu
.INTERMEDIATE: kernel.o

kernel.elf: kernel.ld kernel.o
	$(LD) -o $@ -T $^

qemu: kernel.elf
	qemu-system-riscv64 -machine virt -bios none -nographic -nic none -kernel $<
