//! A compiler, a linker and their flags, as kernels use them.

use fastrand::Rng;

/// Beyond the reach of any 32-bit address.
pub const HIGH_BASE: u64 = 0xffff_8000_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Clang,
    Rustc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    Gnu,
    Lld,
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub compiler: Compiler,
    pub linker: Linker,
    /// For the compiler. `-ffunction-sections` has the linker collect them.
    pub flags: String,
    /// More flags, which come after guprof's own.
    pub overrides: String,
}

impl Recipe {
    pub fn new(compiler: Compiler, linker: Linker, flags: &str) -> Self {
        Self { compiler, linker, flags: flags.into(), overrides: String::new() }
    }

    pub fn random(random: &mut Rng, compiler: Compiler) -> Self {
        let choices = match compiler {
            Compiler::Gcc => [C, GCC].concat(),
            Compiler::Clang => [C, CLANG].concat(),
            Compiler::Rustc => RUSTC.into(),
        };
        loop {
            let chosen = choices.iter().map(|choice| random.choice(choice.split('|').collect::<Vec<_>>()).unwrap());
            let flags: Vec<_> = chosen.filter(|flag| !flag.is_empty()).collect();
            let recipe = Self::new(compiler, if random.bool() { Linker::Gnu } else { Linker::Lld }, &flags.join(" "));
            if recipe.is_possible() {
                return recipe;
            }
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(flag)
    }

    /// What the compilers and linkers themselves refuse.
    fn is_possible(&self) -> bool {
        let has_thunks = self.has("-mindirect-branch") || self.has("-mfunction-return");
        self.compiler != Compiler::Gcc
            || !(has_thunks && (self.has("-fcf-protection") || self.has("-mcmodel=large"))
                || self.has("-flto") && self.linker == Linker::Lld)
    }

    /// Where the kernel is linked.
    pub fn base(&self) -> u64 {
        match () {
            () if self.has("model=kernel") => 0xffff_ffff_8000_0000,
            () if self.has("model=large") => HIGH_BASE,
            // Under LTO, a static link has clang make fixed code after all.
            () if self.compiler == Compiler::Clang && self.has("-flto") => 0,
            () if self.has("-fpie") || self.has("-fPIC") || self.has("model=pic") => HIGH_BASE,
            () => 0,
        }
    }
}

// Each line gives one of its alternatives, which may be nothing.
const C: &[&str] = &[
    "-fno-pie|-fno-pie -mcmodel=kernel|-fno-pie -mcmodel=medium|-fno-pie -mcmodel=large|-fpie|-fpie -mcmodel=large|-fno-pie",
    "|-g",
    "|-mgeneral-regs-only",
    "||-fno-omit-frame-pointer|-fomit-frame-pointer",
    "||-ffunction-sections -fdata-sections",
    "||||-flto",
    "|||-fcf-protection",
    "||||-fstack-protector-strong|-fstack-protector-all -mstack-protector-guard=global",
    "||||-fstack-clash-protection",
    "|||||||-fno-jump-tables",
    "|||||||-fno-optimize-sibling-calls",
];

const GCC: &[&str] = &[
    "-O0|-Og|-O1|-O2|-O2|-O3|-Os|-Os",
    "|||-mindirect-branch=thunk|-mindirect-branch=thunk-inline",
    "||||-mfunction-return=thunk|-mfunction-return=thunk-inline",
    "|||||-mharden-sls=all",
    "|||||-fzero-call-used-regs=used-gpr",
    "|||||-mtune=k8|-mtune=skylake|-mtune=atom",
    "|||-pipe",
];

const CLANG: &[&str] = &[
    "-O0|-O1|-O2|-O2|-O3|-Os|-Os|-Oz",
    "|--target=x86_64-unknown-none-elf",
    "||||-mretpoline",
    "|||||-mharden-sls=all",
    "|||||-mtune=silvermont|-mtune=skylake|-mtune=znver2",
];

const RUSTC: &[&str] = &[
    "-Copt-level=0|-Copt-level=1|-Copt-level=2|-Copt-level=3|-Copt-level=3|-Copt-level=s|-Copt-level=z",
    "-Crelocation-model=pic|-Crelocation-model=static|-Crelocation-model=static -Ccode-model=kernel|\
     -Crelocation-model=static -Ccode-model=large",
    "|-Cdebuginfo=1|-Cdebuginfo=2",
    "||-Cforce-frame-pointers",
    "|||-Zcf-protection=full",
    "||||-Zstack-protector=strong",
    "|||||-Zretpoline -Cunsafe-allow-abi-mismatch=retpoline",
];
