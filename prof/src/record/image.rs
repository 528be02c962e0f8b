//! Reads copies of a kernel's profiler memory and trace ring, as a core file holds them.

use super::layout::{Block, FRAME_BYTES, JUMPED};
use super::node::LOST;
use super::stack::THREAD_FRAMES;
use super::{Arena, Cpu, MAGIC};
use crate::dump::DecodeError::{self, Malformed};
use crate::dump::NodeKind;
use alloc::vec::Vec;

/// Opens the memory as if the kernel had halted the recording by force. Its header says how large the ring must be.
fn with_arena<T>(memory: &[u8], ring: Option<&[u8]>, read: impl FnOnce(&Arena) -> T) -> Result<T, DecodeError> {
    if !memory.starts_with(&MAGIC) {
        return Err(Malformed("profiler memory that is not set up, or is of another release"));
    }
    let words = |bytes: &[u8]| -> Vec<u64> {
        bytes.chunks_exact(8).filter_map(|word| word.try_into().ok()).map(u64::from_le_bytes).collect()
    };
    let (mut memory, mut entries) = (words(memory), words(ring.unwrap_or_default()));
    if let (None, Some(size)) = (ring, memory.get_mut(core::mem::offset_of!(super::layout::Header, ring_entries) / 8)) {
        *size = 0;
    }
    let arena = Arena::open(&mut memory, &mut entries).ok_or(Malformed("profiler memory smaller than it claims"))?;
    for cpu in arena.cpus() {
        if cpu.is_recording() {
            cpu.cut_off();
        }
        cpu.settle();
    }
    Ok(read(&arena))
}

/// Makes the dump that the kernel would have made.
pub fn dump_image(memory: &[u8], ring: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut bytes = Vec::new();
    with_arena(memory, Some(ring), |arena| arena.dump(&mut |part| bytes.extend_from_slice(part)))?;
    Ok(bytes)
}

/// For each CPU of a kernel that died while recording, the calls and roots that were open, outermost first. Each is
/// a kind and a [`crate::dump::Node::pc`].
pub fn open_calls(memory: &[u8]) -> Vec<(u32, Vec<(NodeKind, u64)>)> {
    let read = |arena: &Arena| {
        let died = |cpu: &Cpu| cpu.block.is_cut_off.get() != 0 || arena.header.seized.get() != 0;
        let cpus = (0..).zip(arena.cpus()).filter(|(_, cpu)| died(cpu) && cpu.block.final_top.get() != 0);
        cpus.map(|(number, cpu)| (number, open_calls_of(cpu))).collect()
    };
    with_arena(memory, None, read).unwrap_or_default()
}

fn open_calls_of(cpu: Cpu) -> Vec<(NodeKind, u64)> {
    let (tree, places) = (cpu.tree(), &cpu.arena.places);
    let above_first = usize::from(cpu.block.final_top.get()).saturating_sub(core::mem::offset_of!(Block, frames));
    let frames = cpu.block.frames.iter().take(above_first / FRAME_BYTES as usize + 1).skip(THREAD_FRAMES.start + 1);
    let call = |word: u64| match word as u32 & !JUMPED {
        LOST => Some((NodeKind::Call, places.start((word >> 32) as u32))),
        id => {
            let (kind, pc) = tree.get(id).map(|node| (node.kind(), node.pc.get()))?;
            Some((kind, if kind.is_root() { pc.into() } else { places.address(pc) }))
        }
    };
    frames.filter_map(|frame| call(frame.node.get())).collect()
}
