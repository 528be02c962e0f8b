//! The other files of a profile: those that `--with` names, and their place in one table of symbols.

use super::{Executable, Extent, reading};
use anyhow::{Context, Result, bail, ensure};
use guprof::dump::{Address, Origin};
use guprof::profile::{Image, Profile};
use object::{Architecture, BinaryFormat, File, Object, ObjectKind, ObjectSection, ReadCache, SectionKind};
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The executables among these files and below these folders, each once, by absolute paths and in a stable order.
///
/// A file that is named must be one. In a folder anything else is passed over, and so are a compiler's `.o` files,
/// whose code is also in the programs that they were linked into.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let name = path.display();
        let metadata = fs::metadata(path).with_context(|| format!("cannot read {name}, which --with names"))?;
        let path = std::path::absolute(path)?;
        let mut files = vec![(false, path.clone())];
        if metadata.is_dir() {
            files = files_below(&path).with_context(|| format!("cannot read the folder {name}"))?;
            let is_object = |path: &Path| path.extension().is_some_and(|it| it == "o" || it == "obj");
            files.retain(|(_, path)| !is_object(path) && holds_code(path));
            ensure!(
                !files.is_empty(),
                "there is no program, library or module in {name}; build them, or give --with another folder"
            );
            // A file goes by its own name rather than by that of a link to it.
            files.sort();
        } else {
            ensure!(
                holds_code(&path),
                "{name} is no ELF or PE file with code that the observer follows; give --with a program, a library, a \
                 module or a folder of them"
            );
        }
        let is_new = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| seen.insert((it.dev(), it.ino())));
        found.extend(files.into_iter().map(|(_, path)| path).filter(is_new));
    }
    Ok(found)
}

/// Each file, with whether it is a link. Links to folders are not followed, nor folders that cannot be read.
fn files_below(top: &Path) -> std::io::Result<Vec<(bool, PathBuf)>> {
    fs::read_dir(top)?;
    let (mut files, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                kind => files.push((kind.is_ok_and(|kind| kind.is_symlink()), entry.path())),
            }
        }
    }
    Ok(files)
}

/// It reads only the file's tables.
fn holds_code(path: &Path) -> bool {
    // To open a pipe is to wait for its writer.
    let Some(file) = path.is_file().then(|| fs::File::open(path).ok()).flatten() else { return false };
    let cache = ReadCache::new(file);
    reading::is_packed(path)
        || File::parse(&cache).is_ok_and(|file| {
            use Architecture::*;
            let is_pe = file.format() == BinaryFormat::Pe;
            let is_followed =
                matches!(file.architecture(), X86_64 | X86_64_X32 | I386 | Aarch64 | Arm | Riscv32 | Riscv64)
                    || is_pe && file.architecture() == Unknown;
            (is_pe || file.format() == BinaryFormat::Elf && file.kind() != ObjectKind::Core)
                && is_followed
                && file.is_little_endian()
                && file
                    .sections()
                    .any(|it| it.kind() == SectionKind::Text && it.file_range().is_some_and(|range| range.1 > 0))
        })
}

/// What a word stands for in a profile of so many images. With one, every word is an address of that.
pub(super) fn address(word: u64, images: usize) -> Option<Address> {
    let address = if images == 1 { Some(Address { image: 0, offset: word }) } else { Address::of(word) };
    address.filter(|address| (address.image as usize) < images)
}

/// Finds the files of a profile's images: where they were, or else among those that `--with` names.
pub struct Finder<'a> {
    with: &'a [PathBuf],
    files: OnceCell<Vec<PathBuf>>,
    /// The files by build, for images that have been renamed.
    builds: OnceCell<HashMap<String, PathBuf>>,
}

impl<'a> Finder<'a> {
    /// The folders are not read until an image is missed.
    pub fn new(with: &'a [PathBuf]) -> Result<Self> {
        for path in with {
            fs::metadata(path).with_context(|| format!("cannot read {}, which --with names", path.display()))?;
        }
        Ok(Self { with, files: OnceCell::new(), builds: OnceCell::new() })
    }

    /// The file of this very build. It may have moved together with one of `near`, or with a folder above that.
    pub fn path(&self, image: &Image, near: &[&Path]) -> Result<PathBuf> {
        let (recorded, build) = (recorded_path(image), image.build.to_string());
        let near: Vec<_> = near.iter().flat_map(std::path::absolute).collect();
        let folders = near.iter().flat_map(|file| file.ancestors().skip(1));
        let tails = || recorded.ancestors().skip(1).filter_map(|folder| recorded.strip_prefix(folder).ok());
        let guesses = folders.flat_map(|folder| tails().map(move |tail| folder.join(tail)));
        let build_of = |path: &Path| Some(Executable::read(path, Extent::Code).ok()?.own_build()?.to_string());
        let is_it = |path: &PathBuf| path.is_file() && build_of(path).as_ref() == Some(&build);
        if let Some(path) = [recorded.into()].into_iter().chain(guesses).find(is_it) {
            return Ok(path);
        }
        if self.files.get().is_none() {
            _ = self.files.set(find(self.with)?);
        }
        let files = || self.files.get().into_iter().flatten();
        let builds = || files().rev().filter_map(|path| Some((build_of(path)?, path.clone()))).collect();
        let namesake = files().filter(|path| path.file_name() == recorded.file_name()).find(|path| is_it(path));
        if let Some(path) = namesake.or_else(|| self.builds.get_or_init(builds).get(&build)) {
            return Ok(path.clone());
        }
        let name = recorded.display();
        match build_of(recorded) {
            Some(own) => bail!(
                "the profile comes from build {build} of {name}, which is now build {own}; give the file that ran with \
                 --with, or record again"
            ),
            None => {
                bail!("the profile has code of {name} (build {build}), which is not there; give its folder with --with")
            }
        }
    }
}

fn recorded_path(image: &Image) -> &Path {
    Path::new(OsStr::from_bytes(&image.path))
}

impl Executable {
    /// Adds the other images of the observed profile at `path`, and names for the code that ran and has none.
    pub fn join(&mut self, profile: &Profile, path: &Path, with: &[PathBuf]) -> Result<()> {
        let finder = Finder::new(with)?;
        if profile.header.origin != Origin::Observer {
            return Ok(());
        }
        // The main file's fault comes first, as it is likely to be that of all.
        self.place(profile.header.build, profile.header.anchor)?;
        let mut ran = vec![Vec::new(); profile.images.len().max(1)];
        let nodes = [profile].into_iter().chain(&profile.repeats).flat_map(|run| &run.cpus).flat_map(|cpu| &cpu.nodes);
        let words = nodes.filter(|node| !node.kind.is_root()).map(|node| node.pc);
        for word in words.chain(profile.blocks.iter().map(|block| block.pc)) {
            if let Some(Address { image, offset }) = address(word, ran.len()) {
                ran[image as usize].push(offset);
            }
        }
        self.name_the_unnamed();
        self.name_gaps(&ran[0]);
        let mut tables = Vec::new();
        for (number, image) in (0..).zip(&profile.images).skip(1) {
            let mut other = Self::load(&finder.path(image, &[&self.path, path])?, None, Extent::Whole)?;
            other.name = recorded_path(image).display().to_string();
            other.name_the_unnamed();
            other.name_gaps(&ran[number as usize]);
            tables.push(other.symbols.clone().into_image(number));
            self.others.push(other);
        }
        self.symbols.merge(tables);
        self.label_others();
        Ok(())
    }

    /// How a profile names this file.
    pub fn as_image(&self) -> Option<Image> {
        Some(Image {
            build: self.own_build()?,
            path: std::path::absolute(&self.path).ok()?.into_os_string().into_vec(),
        })
    }

    /// The main file, then the others.
    pub fn images(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(&self.others)
    }

    /// The image of this number.
    pub fn image(&self, number: u32) -> &Self {
        number.checked_sub(1).map_or(self, |other| &self.others[other as usize])
    }

    /// The image and the offset that a symbol's address stands for.
    pub fn locate(&self, word: u64) -> Option<Address> {
        address(word, 1 + self.others.len())
    }

    /// Where it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its name without its folder.
    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// What reports call it: its file's name, with as many folders as tell it from the other images.
    pub fn label(&self) -> &str {
        self.tails().nth(self.label_folders).unwrap_or(&self.name)
    }

    /// Its name with no folder, with one, and so on.
    fn tails(&self) -> impl Iterator<Item = &str> {
        self.name.rmatch_indices('/').map(|(at, _)| &self.name[at + 1..]).chain([&*self.name])
    }

    fn label_others(&mut self) {
        let mut users: HashMap<String, usize> = HashMap::new();
        self.images().flat_map(Self::tails).for_each(|tail| *users.entry(tail.into()).or_default() += 1);
        for other in &mut self.others {
            other.label_folders = other.tails().take_while(|&tail| users[tail] > 1).count();
        }
    }
}
