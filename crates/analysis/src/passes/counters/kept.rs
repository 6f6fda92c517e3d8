//! The samples that a fit is made from: all of a short run's, and an even selection of a long run's.

use super::classes::ClassId;
use kernelscope_trace::Counter;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// These limits are for each of a few devices. More devices share what those few would have.
const FEW_DEVICES: usize = 8;
const MOST_SAMPLES: usize = 1 << 15;
const MOST_COMMANDS: usize = 1 << 19;

/// A command in a sample or near it. Its times count from the sample's start.
#[derive(Clone, Copy, Debug)]
pub(super) struct Command {
    pub(super) class: ClassId,
    pub(super) from_ns: f32,
    pub(super) to_ns: f32,
}

#[derive(Debug)]
pub(super) struct KeptSample {
    pub(super) length_ns: f32,
    /// Zero for a counter that is not in the sample's pass.
    pub(super) values: [f32; Counter::ALL.len()],
    /// In the order of their starts.
    pub(super) commands: Box<[Command]>,
}

/// The samples of one pass of one device.
#[derive(Debug, Default)]
pub(super) struct Kept {
    /// Each with how many halvings it survives.
    samples: Vec<(u32, KeptSample)>,
    commands: usize,
    offered: u64,
    halvings: u32,
}

impl Kept {
    /// Taking every nth sample could fall in step with the program's loop, so a hash decides which samples stay.
    pub(super) fn offer(&mut self, sample: KeptSample, devices: usize) {
        self.offered += 1;
        let survives =
            BuildHasherDefault::<DefaultHasher>::default().hash_one(self.offered).trailing_zeros();
        if survives >= self.halvings {
            self.commands += sample.commands.len();
            self.samples.push((survives, sample));
        }
        let room = |most: usize| most * FEW_DEVICES / devices.max(FEW_DEVICES);
        while self.samples.len() > room(MOST_SAMPLES) || self.commands > room(MOST_COMMANDS) {
            self.halvings += 1;
            self.samples.retain(|it| it.0 >= self.halvings);
            self.commands = self.samples.iter().map(|it| it.1.commands.len()).sum();
        }
    }

    pub(super) fn samples(&self) -> Vec<&KeptSample> {
        self.samples.iter().map(|it| &it.1).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_a_bounded_and_even_selection() {
        let (mut kept, offered) = (Kept::default(), 10 * MOST_SAMPLES);
        for number in 0..offered {
            kept.offer(
                KeptSample {
                    length_ns: number as f32,
                    values: Default::default(),
                    commands: Box::default(),
                },
                1,
            );
        }
        let numbers = Vec::from_iter(kept.samples().iter().map(|it| it.length_ns as usize));
        assert!((MOST_SAMPLES / 2..=MOST_SAMPLES).contains(&numbers.len()));
        let parts: [&dyn Fn(usize) -> bool; 2] = [&|it| it < offered / 4, &|it| it % 4 == 0];
        for is_in_quarter in parts {
            let share = numbers.iter().filter(|&&it| is_in_quarter(it)).count() as f64
                / numbers.len() as f64;
            assert!((0.24..0.26).contains(&share), "{share}");
        }
    }
}
