//! Whose code a block is: its image, its offset there and its function. It knows nothing of paths.
//!
//! | File | Job |
//! |---|---|
//! | `image` | One file |
//! | `library` | All files, and the functions of those that have run |
//! | `index` | Which files a page may be of |
//! | `locate` | Which one it is, and where that lies |
//! | `block`, `blocks` | The blocks that have run |

mod block;
mod blocks;
mod image;
mod index;
mod library;
mod locate;

pub(crate) use block::{Block, Motion, Shape};
pub(crate) use blocks::{BlockId, Blocks, LOUD, MAX_BLOCKS, NO_BLOCK, Target};
pub use image::{Code, Function, Image, LAZY_THUNK, isa_of};
pub use library::OUTSIDE_PC;
pub(crate) use library::{FIRMWARE, FunctionId, Library, MAIN, OUTSIDE, USER_CODE, is_foreign};
pub use locate::Sighting;
