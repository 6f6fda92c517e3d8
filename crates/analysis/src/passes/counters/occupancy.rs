//! Checks the multiprocessors' counters against the occupancy that the launches make possible.
//!
//! An H200 has been seen to count only about half of its multiprocessors for a whole run, with no error. Resident warps are
//! counted for pairs of multiprocessors and stayed right, so that run's occupancy was impossible.

use kernelscope_trace::{Name, WorkSize};

/// Every generation since Turing has four schedulers in a multiprocessor, each with this many registers.
const SCHEDULER_REGISTERS: u64 = 16_384;
/// The models whose multiprocessors hold 64 warps. Others hold 32 or 48.
const WITH_64_WARPS: [&str; 12] = [
    "A100", "A800", "H100", "H200", "H800", "H20", "B100", "B200", "B300", "GH200", "GB200",
    "GB300",
];
/// A sample is impossible if its occupancy exceeds the limit by this factor, and by this share of the sample.
const SLACK: (f64, f64) = (1.25, 0.01);
/// The counters are faulty if at least this many samples are impossible, and at least this share of the busy ones.
const FAULTY: (u64, f64) = (3, 0.05);

/// The most warps of a launch whose registers fit in a multiprocessor.
pub(crate) fn most_warps(kernel: &Name, size: Option<WorkSize>) -> Option<u64> {
    let block_warps = size?.local()?.into_iter().fold(1, u64::saturating_mul).div_ceil(32);
    let warp_registers = kernel.registers?.checked_next_multiple_of(8)?.checked_mul(32)?;
    let warps = 4 * SCHEDULER_REGISTERS.checked_div(warp_registers)?;
    Some(warps - warps.checked_rem(block_warps)?).filter(|&it| it != 0)
}

/// The fewest warps that a model's multiprocessor can be taken to hold.
pub(super) fn warp_slots(model: &str) -> u64 {
    if model.split([' ', '-']).any(|word| WITH_64_WARPS.contains(&word)) { 64 } else { 32 }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OccupancyCheck {
    samples: u64,
    impossible: u64,
}

impl OccupancyCheck {
    /// `limit` is the highest occupancy that any of the sample's commands can reach.
    pub(super) fn add(&mut self, [length_ns, active_ns, occupied_ns]: [u64; 3], limit: f64) {
        let most_ns = SLACK.0 * limit.min(1.0) * active_ns as f64 + SLACK.1 * length_ns as f64;
        self.samples += 1;
        self.impossible += u64::from(occupied_ns as f64 > most_ns);
    }

    /// The share of the samples that were impossible, if that shows a fault.
    pub(super) fn faulty_share(self) -> Option<f64> {
        let share = self.impossible as f64 / self.samples as f64;
        (self.impossible >= FAULTY.0 && share >= FAULTY.1).then_some(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_word_names_a_model() {
        let models =
            ["NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "NVIDIA RTX A1000", "NVIDIA L40S"];
        assert_eq!(models.map(warp_slots), [64, 64, 32, 32]);
    }

    #[test]
    fn registers_limit_the_warps_to_whole_blocks() {
        let warps = |registers, block| {
            most_warps(
                &Name { registers: Some(registers), ..Name::default() },
                Some(WorkSize::new(&[block], Some(&[block]))),
            )
        };
        assert_eq!([warps(128, 512), warps(65, 256), warps(32, 128)], [16, 24, 64].map(Some));
    }
}
