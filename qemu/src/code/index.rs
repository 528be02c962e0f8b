//! Samples of every file's code, by which a page is traced to the few files that it may be of.

use super::Image;
use hashbrown::HashMap;

const WINDOW: usize = 12;
/// A file is sampled about this often, within the bounds on the distance between samples.
const SAMPLES: usize = 512;
const STRIDES: std::ops::RangeInclusive<usize> = 4..=256;
/// A sample that more places than this have says little, and is followed only to so many.
const COMMON: usize = 64;

#[derive(Clone, Copy)]
struct Sample {
    hash: u32,
    file: u16,
    stride: u16,
    address: u64,
}

/// A file, and how far from its own addresses it would have to lie.
pub(super) type Candidate = (u16, u64);

#[derive(Default)]
pub(super) struct Index {
    samples: Vec<Sample>,
    /// A bit for each value of a hash's top bits that some sample has. It is empty until the samples are in order.
    filter: Vec<u64>,
}

/// `None` for filling, which any file has.
fn hash(window: &[u8; WINDOW]) -> Option<u32> {
    let [a, b, c] = std::array::from_fn(|word| u64::from(u32::from_le_bytes(window.as_chunks().0[word])));
    let mixed = (a << 32 | b).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) ^ c;
    (a != b && b != c).then_some((mixed.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32)
}

impl Index {
    /// `density` is how many times more often than usual to sample.
    pub fn add(&mut self, file: u16, image: &Image, density: usize) {
        self.filter.clear();
        for code in &image.code {
            let stride = (code.bytes.len() / (SAMPLES * density)).clamp(*STRIDES.start(), *STRIDES.end());
            for start in (0..code.bytes.len()).step_by(stride) {
                let sample = |at: usize| {
                    let address = code.address.wrapping_add(at as u64);
                    let hash = hash(code.bytes.get(at..)?.first_chunk()?)?;
                    let is_fixed = !image.is_relocated(address..address.saturating_add(WINDOW as u64));
                    is_fixed.then_some(Sample { hash, file, stride: stride as u16, address })
                };
                self.samples.extend((start..start + stride).find_map(sample));
            }
        }
    }

    fn bit(&self, hash: u32) -> (usize, u64) {
        let bit = ((u64::from(hash) * 64 * self.filter.len() as u64) >> 32) as usize;
        (bit / 64, 1 << (bit % 64))
    }

    /// The places that a page at this address may be of, the likeliest first.
    pub fn candidates(&mut self, address: u64, page: &[u8]) -> Vec<Candidate> {
        if self.filter.is_empty() {
            self.samples.sort_unstable_by_key(|sample| (sample.hash, sample.file, sample.address));
            self.filter = vec![0; self.samples.len() / 4 + 1];
            for index in 0..self.samples.len() {
                let (word, bit) = self.bit(self.samples[index].hash);
                self.filter[word] |= bit;
            }
        }
        let mut votes = HashMap::<Candidate, u64>::new();
        for (offset, hash) in (0..).zip(page.array_windows()).filter_map(|(at, window)| Some((at, hash(window)?))) {
            let (word, bit) = self.bit(hash);
            if self.filter[word] & bit != 0 {
                let from = &self.samples[self.samples.partition_point(|sample| sample.hash < hash)..];
                for sample in from.iter().take(COMMON).take_while(|sample| sample.hash == hash) {
                    let bias = address.wrapping_add(offset).wrapping_sub(sample.address);
                    *votes.entry((sample.file, bias)).or_default() += u64::from(sample.stride);
                }
            }
        }
        let mut votes: Vec<_> = votes.into_iter().collect();
        votes.sort_unstable_by_key(|&(candidate, bytes)| (std::cmp::Reverse(bytes), candidate));
        votes.into_iter().map(|(candidate, _)| candidate).collect()
    }
}
