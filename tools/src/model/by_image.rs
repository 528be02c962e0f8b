//! The work of each image: the kernel, and each program, library or module.

use super::measured::Outermost;
use super::{Model, RowId, View};
use std::cmp::Reverse;

/// What one image's functions did.
#[derive(Clone, Debug, Default)]
pub struct ImageTotal {
    /// The image's number.
    pub image: u32,
    /// The work in its own code.
    pub own: i64,
    /// The same with all that it called, in whatever image.
    pub inclusive: i64,
    /// The calls of its functions.
    pub calls: u64,
    /// Its rows that ran, the most work first.
    pub rows: Vec<RowId>,
}

impl Model {
    /// Whether the profile has any image besides the kernel.
    pub fn has_several_images(&self) -> bool {
        self.executable.images().nth(1).is_some()
    }

    /// The rows that `-F IMAGE` names.
    pub fn rows_of_image(&self, image: u32) -> Vec<RowId> {
        (0..self.rows.len()).filter(|&row| self.rows[row].image == Some(image)).collect()
    }
}

impl View<'_> {
    /// The images that ran, the most work in their own code first.
    pub fn images(&self) -> Vec<ImageTotal> {
        let images = self.model.executable.images().zip(0..);
        let mut totals: Vec<_> = images.map(|(_, image)| ImageTotal { image, ..ImageTotal::default() }).collect();
        let image_of = |row: RowId| Some(self.model.rows[row].image? as usize);
        for (row, image) in self.used().into_iter().filter_map(|row| Some((row, image_of(row)?))) {
            let (total, cost) = (&mut totals[image], &self.costs[row]);
            total.own += cost.own - cost.aside.own;
            total.calls += cost.calls;
            total.rows.push(row);
        }
        let mut outermost = Outermost::new(self.tree(), totals.len());
        for (index, node) in self.tree().nodes.iter().enumerate() {
            if let Some(image) = image_of(node.row).filter(|&image| outermost.visit(image, index) == index) {
                totals[image].inclusive += node.inclusive - node.aside.inclusive;
            }
        }
        for total in &mut totals {
            total.rows.sort_by_key(|&row| self.costs[row].aside.own - self.costs[row].own);
        }
        totals.retain(|total| !total.rows.is_empty());
        totals.sort_by_key(|total| Reverse(total.own));
        totals
    }
}
