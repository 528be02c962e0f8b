//! What a CPU says of itself. Each function takes the instruction, so that tests can stand in for any CPU.

use guprof::dump::Machine;

const HYPERVISOR: u32 = 0x4000_0000;
const HYPERVISOR_TIMING: u32 = 0x4000_0010;
const EXTENDED: u32 = 0x8000_0000;

/// eax, ebx, ecx and edx of a leaf, or zeros if there is none. A CPU itself answers with another leaf then.
fn leaf(cpuid: impl Fn(u32) -> [u32; 4], number: u32) -> [u32; 4] {
    let (first, is_virtual) = (number & 0xffff_0000, cpuid(1)[2] >> 31 == 1);
    let exists = (first != HYPERVISOR || is_virtual) && (number..first + 0x1_0000).contains(&cpuid(first)[0]);
    if exists { cpuid(number) } else { [0; 4] }
}

/// The TSC's rate as the hypervisor or the CPU states it, or zero if neither does.
pub(crate) fn stated_tsc_hz(cpuid: impl Fn(u32) -> [u32; 4] + Copy) -> u64 {
    let [kilohertz, ..] = leaf(cpuid, HYPERVISOR_TIMING);
    let [denominator, numerator, crystal_hz, _] = leaf(cpuid, 0x15);
    let from_crystal = (u64::from(crystal_hz) * u64::from(numerator)).checked_div(denominator.into());
    match (kilohertz, from_crystal) {
        (1.., _) => u64::from(kilohertz) * 1000,
        (_, Some(hz @ 1..)) => hz,
        // Some CPUs do not name their crystal. Their TSC runs at the base frequency, which is rounded to MHz.
        _ => u64::from(leaf(cpuid, 0x16)[0] & 0xffff) * 1_000_000,
    }
}

pub(crate) fn machine(cpuid: impl Fn(u32) -> [u32; 4] + Copy) -> Machine {
    const INVARIANT_TSC: u32 = 1 << 8;
    let [_, vendor @ ..] = leaf(cpuid, HYPERVISOR);
    if vendor == [*b"TCGT", *b"CGTC", *b"GTCG"].map(u32::from_le_bytes) {
        Machine::Emulator
    } else if leaf(cpuid, EXTENDED + 7)[3] & INVARIANT_TSC != 0 {
        Machine::InvariantTsc
    } else {
        Machine::VariantTsc
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VIRTUAL: (u32, [u32; 4]) = (1, [0, 0, 1 << 31, 0]);
    const REAL: (u32, [u32; 4]) = (1, [0; 4]);

    /// Like Intel's, it answers an unknown leaf with its last basic one, which is listed last here.
    fn cpu(leaves: &[(u32, [u32; 4])]) -> impl Fn(u32) -> [u32; 4] + Copy {
        move |number| leaves.iter().find(|leaf| leaf.0 == number).or(leaves.last()).unwrap().1
    }

    #[test]
    fn the_crystal_beats_the_base_frequency() {
        let leaves = [(0, [0x16, 0, 0, 0]), REAL, (0x15, [2, 146, 38_400_000, 0]), (0x16, [2800, 4700, 100, 0])];
        assert_eq!(stated_tsc_hz(cpu(&leaves)), 2_803_200_000);
    }

    #[test]
    fn without_a_crystal_the_base_frequency_serves() {
        let leaves = [(0, [0x16, 0, 0, 0]), REAL, (0x15, [2, 284, 0, 0]), (0x16, [3400, 4000, 100, 0])];
        assert_eq!(stated_tsc_hz(cpu(&leaves)), 3_400_000_000);
    }

    #[test]
    fn a_hypervisor_beats_the_cpu_whose_tsc_it_may_scale() {
        let (top, timing) = ((HYPERVISOR, [HYPERVISOR_TIMING, 0, 0, 0]), (HYPERVISOR_TIMING, [2_000_123, 0, 0, 0]));
        let leaves = [(0, [0x15, 0, 0, 0]), VIRTUAL, top, timing, (0x15, [2, 146, 38_400_000, 0])];
        assert_eq!(stated_tsc_hz(cpu(&leaves)), 2_000_123_000);
    }

    #[test]
    fn a_leaf_that_does_not_exist_gives_no_rate() {
        let litter = (0xd, [0x7fff_ffff, 3, 5, 0x100]);
        for kind in [REAL, VIRTUAL] {
            assert_eq!(stated_tsc_hz(cpu(&[(0, [0xd, 0, 0, 0]), kind, litter])), 0);
            assert_eq!(machine(cpu(&[(0, [0xd, 0, 0, 0]), kind, litter])), Machine::VariantTsc);
        }
    }
}
