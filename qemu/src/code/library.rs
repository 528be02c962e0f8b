//! The files that may run, and the functions of those that have. A file that has not run is only a few samples.

use super::image::{Extent, Image};
use super::index::Index;
use guprof::dump::{Address, MAX_IMAGES, key};
use std::ops::Range;

/// The address that a profile gives to code in no file that runs at the kernel's own privilege, such as a module.
pub const OUTSIDE_PC: u64 = u64::MAX;

/// A function of any image, or else a row that stands for no function.
pub(crate) type FunctionId = u32;

/// Code that is in no file: at the kernel's privilege, below it, and above it or from before it.
pub(crate) const OUTSIDE: FunctionId = 0;
pub(crate) const USER_CODE: FunctionId = 1;
pub(crate) const FIRMWARE: FunctionId = 2;

/// The number of the main file, both as a file and as an image.
pub(crate) const MAIN: u16 = 0;

/// How many files are kept in memory that have been looked at and have not run.
const KEPT_LOSERS: usize = 32;
/// The main file is sampled more often, as small parts of it may be copied.
const MAIN_DENSITY: usize = 128;

pub(crate) fn is_foreign(function: FunctionId) -> bool {
    function <= FIRMWARE
}

pub(super) struct File {
    /// Its sections.
    pub ranges: Vec<Range<u64>>,
    pub is_module: bool,
    load: Box<dyn FnMut() -> Option<Image>>,
    image: Option<Image>,
    /// Its number as an image, once it has run.
    number: Option<u16>,
}

/// A file that has run.
struct Running {
    file: u16,
    functions: Range<FunctionId>,
}

pub(crate) struct Library {
    pub(super) files: Vec<File>,
    pub(super) index: Index,
    running: Vec<Running>,
    losers: Vec<u16>,
    /// Each function and its image, if it is code. Those of an image are in order.
    extents: Vec<(Extent, Option<u16>)>,
}

impl Library {
    pub fn new(main: Image) -> Self {
        let (files, index, running, losers, extents) = Default::default();
        let mut library = Self { files, index, running, losers, extents };
        for word in [OUTSIDE_PC, key(u32::MAX), key(u32::MAX - 1)] {
            library.add_row(word);
        }
        let main = main.arranged();
        library.index.add(MAIN, &main, MAIN_DENSITY);
        library.add_file(&main, Box::new(|| None));
        library.files[0].image = Some(main);
        library.run(MAIN);
        library
    }

    /// Adds a file, which `load` reads again if it is needed. Returns false if there are too many.
    pub fn offer(&mut self, image: Image, load: Box<dyn FnMut() -> Option<Image>>) -> bool {
        let (image, Ok(file)) = (image.arranged(), u16::try_from(self.files.len())) else { return false };
        self.index.add(file, &image, 1);
        self.add_file(&image, load);
        true
    }

    fn add_file(&mut self, image: &Image, load: Box<dyn FnMut() -> Option<Image>>) {
        let ranges = image.code.iter().map(|code| code.range()).collect();
        self.files.push(File { ranges, is_module: image.is_module, load, image: None, number: None });
    }

    /// A file's code, unless it can no longer be read.
    pub(super) fn load(&mut self, file: u16) -> Option<&Image> {
        if self.files[usize::from(file)].image.is_none() {
            self.losers.retain(|&loser| self.files[usize::from(loser)].number.is_none());
            if self.losers.len() == KEPT_LOSERS {
                self.files[usize::from(self.losers.remove(0))].image = None;
            }
            let loaded = &mut self.files[usize::from(file)];
            loaded.image = Some((loaded.load)().unwrap_or_default().arranged());
            self.losers.push(file);
        }
        self.files[usize::from(file)].image.as_ref()
    }

    /// Notes that a file's code runs, and returns its number as an image.
    pub(super) fn run(&mut self, file: u16) -> Option<u16> {
        self.load(file)?;
        let File { image, number, .. } = &mut self.files[usize::from(file)];
        if number.is_none() && self.running.len() < MAX_IMAGES as usize {
            let first = self.extents.len() as FunctionId;
            *number = Some(self.running.len() as u16);
            self.extents.extend(image.as_mut()?.take_extents().into_iter().map(|extent| (extent, *number)));
            self.running.push(Running { file, functions: first..self.extents.len() as FunctionId });
        }
        *number
    }

    /// The file of each image, by the order in which they were offered.
    pub fn images(&self) -> impl Iterator<Item = u16> {
        self.running.iter().map(|running| running.file)
    }

    pub fn has_other_files(&self) -> bool {
        self.files.len() > 1
    }

    pub fn image(&self, number: u16) -> &Image {
        let file = &self.files[usize::from(self.running[usize::from(number)].file)];
        file.image.as_ref().expect("a file that has run is kept")
    }

    /// An image's functions, and the gaps between them.
    pub(super) fn extents(&self, image: u16) -> impl Iterator<Item = Extent> {
        self.running[usize::from(image)].functions.clone().map(|function| self.extent(function))
    }

    /// Makes a row that a profile knows by this word.
    pub fn add_row(&mut self, word: u64) -> FunctionId {
        self.extents.push((Extent::gap(word), None));
        self.extents.len() as FunctionId - 1
    }

    pub fn function_at(&self, image: u16, offset: u64) -> FunctionId {
        let Range { start, end } = self.running[usize::from(image)].functions;
        let extents = &self.extents[start as usize..end as usize];
        start + extents.partition_point(|(extent, _)| extent.start <= offset) as FunctionId - 1
    }

    /// The main file's function that has a symbol at this very address.
    pub fn function_from(&self, address: u64) -> Option<FunctionId> {
        let function = self.function_at(MAIN, address);
        Some(function).filter(|_| self.extent(function).start == address && self.extent(function).is_named)
    }

    pub fn extent(&self, function: FunctionId) -> Extent {
        self.extents[function as usize].0
    }

    pub fn image_of(&self, function: FunctionId) -> Option<u16> {
        self.extents[function as usize].1
    }

    /// A profile's word for an offset in a function's image. A row that is no code has one word.
    pub fn word(&self, function: FunctionId, offset: u64) -> u64 {
        match self.extents[function as usize] {
            (_, Some(image)) => Address { image: image.into(), offset }.word(),
            (extent, None) => extent.start,
        }
    }

    /// A profile's word for a function.
    pub fn start(&self, function: FunctionId) -> u64 {
        self.word(function, self.extent(function).start)
    }
}
