//! A plain model of one cache: any access brings its line in, and the line that was used least recently goes.

use crate::stream::Cache;

pub struct Lines {
    shape: Cache,
    /// The numbers of the lines in each set, the latest first.
    held: Vec<u64>,
}

impl Lines {
    pub fn new(shape: Cache) -> Self {
        Self { shape, held: vec![u64::MAX; shape.sets * shape.ways] }
    }

    /// Uses the line of this number, and tells whether it was missing.
    #[inline]
    pub fn misses(&mut self, line: u64) -> bool {
        let Cache { sets, ways, .. } = self.shape;
        let mut moved = line;
        !self.held[(line as usize & (sets - 1)) * ways..][..ways].iter_mut().any(|way| {
            moved = std::mem::replace(way, moved);
            moved == line
        })
    }
}
