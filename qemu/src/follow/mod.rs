//! Decides what each step from one block to the next was, and counts nothing.
//!
//! One rule carries the rest: an open call is known by where it returns to, and by the stack pointer there. So any
//! return, jump or trap's return names the stack and the frame that it goes on in, however the kernel got there.
//!
//! | File | Job |
//! |---|---|
//! | `stack` | A thread's open calls and traps |
//! | `parked` | The stacks that are on no CPU |
//! | `landing` | Finds the frame that a step goes on in |
//! | `rules` | Says what a step was |

mod landing;
mod parked;
mod rules;
mod stack;

pub(crate) use landing::NEAR;
pub(crate) use parked::{Parked, Ticket};
pub(crate) use rules::{History, Move, Step, Transition};
pub(crate) use stack::{Exit, Frame, Notes, Pending, Stack, Trap};
