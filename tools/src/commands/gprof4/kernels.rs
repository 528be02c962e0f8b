//! The kernels that a command line leaves out, and that its profiles name.

use super::arguments::{Arguments, DEFAULT_KERNEL, DEFAULT_PROFILE};
use crate::files::store::{self, Companion};
use crate::symbols::images::Finder;
use anyhow::Result;
use std::path::{Path, PathBuf};

impl Arguments {
    /// Fills in KERNEL where there is no `a.out`, or where a profile stands in its place.
    pub(super) fn supply_kernels(&mut self) -> Result<()> {
        let is_bare = self.kernel == Path::new(DEFAULT_KERNEL) && !self.kernel.exists() && self.profiles.is_empty();
        let first = if is_bare { DEFAULT_PROFILE.into() } else { self.kernel.clone() };
        let Some(kernel) = self.kernel_of(&first)? else { return Ok(()) };
        if let ([new], true) = (&self.profiles[..], self.diff) {
            self.profiles.splice(..0, self.kernel_of(new)?);
        }
        self.profiles.insert(0, first);
        self.kernel = kernel;
        Ok(())
    }

    /// `None` if this is no profile, or one that names no kernel.
    fn kernel_of(&self, path: &Path) -> Result<Option<PathBuf>> {
        // A pipe can be read only once.
        if !path.is_file() || !store::companion_path(path).is_file() {
            return Ok(None);
        }
        let Companion::Found(profile) = store::load_companion(path, &crate::files::file(path)?)? else {
            return Ok(None);
        };
        let Some(image) = profile.images.first().filter(|image| !image.path.is_empty()) else { return Ok(None) };
        let kernel = Finder::new(&self.with)?.path(image, &[path])?;
        let here = std::env::current_dir().unwrap_or_default();
        Ok(Some(kernel.strip_prefix(here).unwrap_or(&kernel).into()))
    }
}
