//! Where a dump goes, and the kernel's file that it is checked against.

use super::note;
use super::recording::Names;
use crate::files::store;
use crate::sources::halts;
use crate::symbols::Executable;
use anyhow::{Result, ensure};
use guprof::control::Identity;
use guprof::dump::{Decoder, Header, Item, Machine, Source};
use guprof::profile::Profile;
use std::path::Path;

/// A kernel's file.
pub(crate) struct Kernel(pub Executable);

impl Kernel {
    pub fn open(path: &Path) -> Result<Self> {
        Executable::open(path).map(Self)
    }

    /// The names of a running kernel. Another build is refused.
    pub fn names(&self, identity: Identity) -> Result<Names<'_>> {
        Ok(Names { symbols: &self.0.symbols, slide: self.0.place(identity.build, identity.anchor)?.slide })
    }
}

/// What `-p` is to write.
pub(crate) struct Output<'a> {
    pub path: &'a Path,
    pub cpu: Option<u32>,
    /// The kernel's data is cleared afterwards.
    pub resets: bool,
    /// The machine has a device that answers in the host's time, which the kernel cannot know.
    pub is_unrepeatable: bool,
    /// With it, `gmon.out` holds link-time addresses even if the kernel was moved.
    pub kernel: Option<&'a Kernel>,
}

impl<'a> Output<'a> {
    /// The whole dump, as it is.
    pub fn plain(path: &'a Path, kernel: Option<&'a Kernel>) -> Self {
        Self { path, cpu: None, resets: false, is_unrepeatable: false, kernel }
    }

    pub fn save(&self, dump: &[u8]) -> Result<()> {
        let mut slide = 0;
        if let (Some(kernel), Item::Header(header)) = (self.kernel, Decoder::new(dump)?.item()?) {
            slide = kernel.names(Identity { build: header.build, anchor: header.anchor })?.slide;
        }
        let changed = self.changed(dump)?;
        remark_on(&store::save(self.path, changed.as_deref().unwrap_or(dump), slide)?.header);
        Ok(())
    }

    /// `None` if the dump is to be saved as it came.
    fn changed(&self, dump: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut profile = Profile::decode(dump)?;
        profile.header.unrepeatable |= self.is_unrepeatable;
        self.cpu.map_or(Ok(()), |cpu| keep_only(&mut profile, cpu, self.resets))?;
        let had_halts = self.kernel.is_some_and(|kernel| halts::settle(&mut profile, &kernel.0));
        Ok((had_halts || self.cpu.is_some() || self.is_unrepeatable).then(|| profile.encode()))
    }
}

fn keep_only(profile: &mut Profile, wanted: u32, resets: bool) -> Result<()> {
    let all: Vec<String> = profile.cpus.iter().map(|cpu| cpu.totals.cpu.to_string()).collect();
    profile.cpus.retain(|cpu| cpu.totals.cpu == wanted);
    ensure!(!profile.cpus.is_empty(), "the profile has no CPU {wanted}; -c takes one of [{}]", all.join(", "));
    ensure!(!resets || all.len() == 1, "-r would clear the CPUs that -c leaves out; drop -c, or give -r afterwards");
    Ok(())
}

/// Says what is amiss with a profile that has just been saved.
pub(crate) fn remark_on(header: &Header) {
    if header.starts == 0 {
        note(format_args!("the profile is empty, as profiling has not run since the last reset; start it with -B"));
    } else if header.source == Source::Tsc && header.machine == Machine::VariantTsc {
        note(format_args!("warning: this CPU's TSC is not invariant, so times may be off; try --clock 8254"));
    }
}
