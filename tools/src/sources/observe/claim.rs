//! Whether a QEMU is our business, and which kernel it is observed for.

use super::Plan;
use super::contents::{Contents, Holds};
use super::follower::{Reading, targets};
use crate::sources::kgmon::is_same_file;
use crate::symbols::Executable;
use anyhow::{Context, Result, bail, ensure};
use guprof::dump::InstructionSet;
use guprof_qemu::launch::{Launch, Medium};
use object::Architecture;
use std::path::{Path, PathBuf};

/// A QEMU that may run a kernel that is to be observed.
pub(super) struct Claim {
    pub kernel: PathBuf,
    /// That of a kernel that was named begins at once.
    pub reading: Option<Reading>,
    /// What the files that it boots hold of that kernel.
    pub holds: Holds,
    pub launch: Option<Launch>,
    /// We changed its arguments. If not, a launcher gave it the plugin.
    pub is_rewritten: bool,
}

impl Claim {
    /// The error says why this QEMU is to be left alone. `target` is what it emulates.
    pub fn new(plan: &Plan, launch: Option<Launch>, target: Option<&str>) -> Result<Self> {
        let claim = Self::if_possible(plan, launch, target)?;
        ensure!(
            claim.holds != Holds::OtherProgram,
            "QEMU boots {}, so other code ran in the place of {}; give the very file that QEMU boots",
            claim.launch.iter().flat_map(Launch::media).next().map(|(_, file)| file).unwrap_or_default().display(),
            claim.kernel.display()
        );
        Ok(claim)
    }

    /// A QEMU that is the command itself is ours whatever it boots: a program may load the kernel in its own way.
    pub fn of_command(plan: &Plan, launch: Launch) -> Result<Self> {
        let target = launch.target().map(String::from);
        let claim = Self::if_possible(plan, Some(launch), target.as_deref())?;
        Ok(if claim.holds == Holds::OtherProgram { Self { holds: Holds::Unknown, ..claim } } else { claim })
    }

    fn if_possible(plan: &Plan, launch: Option<Launch>, target: Option<&str>) -> Result<Self> {
        let Some(kernel) = plan.kernel.clone() else {
            let kernel = own_kernel(launch.as_ref())?;
            return Ok(Self { kernel, reading: None, holds: Holds::Same, launch, is_rewritten: false });
        };
        let name = kernel.display();
        // Another QEMU may run before the command has built the kernel.
        std::fs::metadata(&kernel).with_context(|| format!("cannot read {name}"))?;
        let (reading, contents) = (Some(Reading::begin(kernel.clone())), Contents::read(&kernel));
        if let Some((targets, target)) =
            contents.as_ref().and_then(|it| instruction_set(it.architecture)).map(targets).zip(target)
        {
            ensure!(
                targets.contains(&target),
                "{name} is code for {}, and this QEMU emulates {target}; give the kernel that it boots, or use \
                 qemu-system-{0}",
                targets[0],
            );
        }
        let holds = contents
            .zip(launch.as_ref())
            .map_or(Holds::Unknown, |(contents, launch)| booted(&contents, &kernel, launch));
        Ok(Self { kernel, reading, holds, launch, is_rewritten: false })
    }
}

/// The kernel that QEMU's own arguments name.
fn own_kernel(launch: Option<&Launch>) -> Result<PathBuf> {
    const REMEDY: &str = "name the kernel's ELF file, as in `guprof observe KERNEL -- COMMAND`";
    let media = launch.map(Launch::media).unwrap_or_default();
    let has_symbols = |file: &Path| Executable::open_code(file)?.check_main();
    // Firmware that has symbols is not what was meant, where there is a kernel that has none.
    if let Some((Medium::Kernel, file)) = media.first() {
        ensure!(has_symbols(file).is_ok(), "QEMU boots {}, which has no symbols; {REMEDY}", file.display());
        return Ok(file.clone());
    }
    match media.into_iter().find(|(medium, file)| *medium == Medium::Memory && has_symbols(file).is_ok()) {
        Some((_, file)) => Ok(file),
        None => bail!("QEMU's arguments name no kernel that has symbols; {REMEDY}"),
    }
}

/// What all the files that QEMU is given hold of a kernel.
fn booted(contents: &Contents, kernel: &Path, launch: &Launch) -> Holds {
    let (mut stale, media) = (None, launch.media());
    // From a disk or a network, a loader can get anything.
    let mut is_foreign = !media.is_empty() && !launch.arguments.has_host_timed_device();
    for (medium, file) in media {
        match if is_same_file(&file, kernel) { Holds::Same } else { contents.held_by(&file) } {
            Holds::Same => return Holds::Same,
            Holds::OtherBuild(how) => {
                stale.get_or_insert(Holds::OtherBuild(format!("QEMU booted {}: {how}", file.display())));
                if medium == Medium::Kernel {
                    break;
                }
            }
            Holds::Unknown => is_foreign = false,
            Holds::OtherProgram => {}
        }
    }
    stale.unwrap_or(if is_foreign { Holds::OtherProgram } else { Holds::Unknown })
}

fn instruction_set(architecture: Architecture) -> Option<InstructionSet> {
    Some(match architecture {
        Architecture::X86_64 => InstructionSet::X86_64,
        Architecture::I386 => InstructionSet::I386,
        Architecture::Aarch64 => InstructionSet::AArch64,
        Architecture::Arm => InstructionSet::Arm,
        Architecture::Riscv64 => InstructionSet::RiscV64,
        Architecture::Riscv32 => InstructionSet::RiscV32,
        _ => return None,
    })
}
