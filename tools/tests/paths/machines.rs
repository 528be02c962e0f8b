//! The machines that kernels are made for. Each has a file in `kernel/`, and an entry here.

/// The size of what is mapped under a program, which is also the alignment of `shared`.
const LARGE_PAGE: u64 = 4 << 20;
/// How far a kernel moves: past its stacks and its programs, and by whole pages.
pub const DISTANCE: u64 = 5 * LARGE_PAGE + 0x3000;

pub struct Machine {
    pub name: &'static str,
    pub header: &'static str,
    pub flags: &'static str,
    /// The flags for code that stays where it was linked, and for code that may move.
    pub fixed: &'static str,
    pub movable: &'static str,
    /// Flags that half of the kernels have.
    pub optional: &'static [&'static str],
    pub qemu: &'static str,
    pub megabytes: u32,
    /// It has no pages, and its handlers end only by a trap's return.
    pub is_microcontroller: bool,
    /// Where the kernel is linked and loaded, and where its programs are linked.
    pub linked: u64,
    pub loaded: u64,
    pub program: u64,
}

impl Machine {
    /// Where the record and the stacks are.
    pub fn shared(&self) -> u64 {
        (self.loaded / LARGE_PAGE + 2) * LARGE_PAGE
    }
}

const X86_64: Machine = Machine {
    name: "x86_64",
    header: "x86.h",
    flags: "--target=x86_64-none-elf -mno-red-zone -mgeneral-regs-only",
    fixed: "-fno-pic -mcmodel=kernel",
    movable: "-fpie",
    optional: &["-mretpoline"],
    qemu: "qemu-system-x86_64 -M microvm,acpi=off -device isa-debug-exit,iobase=0xf4",
    megabytes: 64,
    is_microcontroller: false,
    linked: 0xffff_ffff_8010_0000,
    loaded: 0x10_0000,
    program: 0x40_0000,
};

const I386: Machine = Machine {
    name: "i386",
    flags: "--target=i386-none-elf -march=i686 -mgeneral-regs-only -mregparm=3",
    fixed: "-fno-pic",
    optional: &[],
    qemu: "qemu-system-i386 -M microvm,acpi=off -device isa-debug-exit,iobase=0xf4",
    linked: 0x10_0000,
    ..X86_64
};

const AARCH64: Machine = Machine {
    name: "aarch64",
    header: "aarch64.h",
    flags: "--target=aarch64-none-elf -mgeneral-regs-only -mstrict-align -mno-outline -fno-pic",
    fixed: "",
    movable: "",
    optional: &["-mbranch-protection=standard"],
    qemu: "qemu-system-aarch64 -M virt,highmem=off -device i6300esb,addr=1 -cpu cortex-a53",
    megabytes: 64,
    is_microcontroller: false,
    linked: 0x4020_0000,
    loaded: 0x4020_0000,
    program: 0x40_0000,
};

const RISCV64: Machine = Machine {
    name: "riscv64",
    header: "riscv.h",
    flags: "--target=riscv64-none-elf -march=rv64ima -mcmodel=medany -mno-relax -fno-pic",
    fixed: "",
    movable: "-fno-jump-tables",
    optional: &["-march=rv64imac"],
    qemu: "qemu-system-riscv64 -M virt -bios none",
    megabytes: 64,
    is_microcontroller: false,
    linked: 0x8000_0000,
    loaded: 0x8000_0000,
    program: 0x1_0000,
};

const RISCV32: Machine = Machine {
    name: "riscv32",
    flags: "--target=riscv32-none-elf -march=rv32ima -mcmodel=medany -mno-relax -fno-pic",
    optional: &["-march=rv32imac"],
    qemu: "qemu-system-riscv32 -M virt -bios none",
    ..RISCV64
};

const ARM: Machine = Machine {
    name: "arm",
    header: "cortex_a.h",
    flags: "--target=armv7a-none-eabi -mcpu=cortex-a15 -mfloat-abi=soft -mno-unaligned-access -mno-outline",
    fixed: "-fno-pic",
    movable: "-fpie",
    optional: &[],
    qemu: "qemu-system-arm -M virt,highmem=off -device i6300esb,addr=1 -cpu cortex-a15",
    ..AARCH64
};

const THUMB: Machine = Machine {
    name: "thumb",
    flags: "--target=armv7a-none-eabi -mcpu=cortex-a15 -mfloat-abi=soft -mno-unaligned-access -mno-outline -mthumb",
    optional: &["-mrestrict-it"],
    ..ARM
};

const CORTEX_M: Machine = Machine {
    name: "cortex-m",
    header: "cortex_m.h",
    flags: "--target=thumbv7m-none-eabi -mno-outline",
    optional: &["-mlong-calls"],
    qemu: "qemu-system-arm -M mps2-an385 -semihosting -global armv7m.init-nsvtor=0x21000000",
    megabytes: 16,
    is_microcontroller: true,
    linked: 0x2100_0000,
    loaded: 0x2100_0000,
    ..ARM
};

/// Seeds take these in turn.
pub const MACHINES: &[Machine] = &[X86_64, I386, AARCH64, RISCV64, RISCV32, ARM, THUMB, CORTEX_M];
