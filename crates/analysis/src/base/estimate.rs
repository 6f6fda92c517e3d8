//! Estimates a total from durations that were sampled with known, unequal chances.
//!
//! The number of commands is exact, so the estimate is that number times the samples' weighted mean
//! (Hájek's estimator). That leaves out the noise in how many happened to be drawn.

/// The commands of one operation that a budget timed or skipped at random.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sampled {
    skipped: u64,
    /// The weight of the sampled commands that failed or never ended.
    lost: f64,
    drawn: u64,
    drawn_ns: f64,
    /// The first duration, about which the sums are taken.
    origin: f64,
    /// Σw and Σwd.
    weighted: [f64; 2],
    /// Σv, Σvd and Σvd², where v = w(w - 1) is what a draw adds to the variance.
    varied: [f64; 3],
}

/// What the skipped commands took together, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub(crate) ns: f64,
    pub(crate) low_ns: f64,
    pub(crate) high_ns: f64,
}

/// The 97.5th percentile of Student's t, within 2% for any degrees of freedom.
fn student(freedom: f64) -> f64 {
    [3.0, 2.56, 2.82, 2.37].iter().fold(0.0, |sum, term| (sum + term) / freedom) + 1.96
}

impl Sampled {
    /// Adds a command that was timed with a chance of one in `weight`, which is above one.
    pub(crate) fn add(&mut self, ns: u64, weight: u32) {
        if self.drawn == 0 {
            self.origin = ns as f64;
        }
        let (distance, weight) = (ns as f64 - self.origin, f64::from(weight));
        let varies = weight * (weight - 1.0);
        (self.drawn, self.drawn_ns) = (self.drawn + 1, self.drawn_ns + ns as f64);
        self.weighted = [self.weighted[0] + weight, self.weighted[1] + weight * distance];
        self.varied =
            [0, 1, 2].map(|power| self.varied[power] + varies * distance.powi(power as i32));
    }

    pub(crate) fn skip(&mut self, commands: u64) {
        self.skipped = self.skipped.saturating_add(commands);
    }

    /// Adds a command that was to be timed, and failed or never ended.
    pub(crate) fn lose(&mut self, weight: u32) {
        self.lost += f64::from(weight - 1);
    }

    /// Skipped commands are taken to have run as often as the sampled commands that stand for them.
    pub(crate) fn skipped_that_ran(&self) -> f64 {
        let stood_for = self.weighted[0] - self.drawn as f64;
        self.skipped as f64
            * if self.lost > 0.0 { stood_for / (stood_for + self.lost) } else { 1.0 }
    }

    pub(crate) fn has_draws(&self) -> bool {
        self.drawn != 0
    }

    /// The fractions whose percentiles bound the one at `fraction` with 95% confidence (Woodruff's
    /// method, with Wilson's bounds), among durations of this `weight` in all. A bound is absent if
    /// it could well lie beyond every sample.
    pub(crate) fn percentile_bounds(&self, fraction: f64, weight: f64) -> [Option<f64>; 2] {
        if self.drawn < 3 {
            return [None; 2];
        }
        // So many equal draws would say as much.
        let draws = weight * weight / self.varied[0];
        let pull = 1.96 * 1.96 / draws;
        let margin = (pull * fraction * (1.0 - fraction) + pull * pull / 4.0).sqrt();
        [(-margin, 1.0 - fraction), (margin, fraction)].map(|(margin, inside)| {
            (inside.powf(draws) < 0.025).then(|| (fraction + pull / 2.0 + margin) / (1.0 + pull))
        })
    }

    /// The estimate, if any command was skipped. With too few drawn to show their own spread, it
    /// falls back on the mean and the standard deviation of `all` that were timed.
    pub(crate) fn estimate(&self, all: (f64, f64)) -> Option<Estimate> {
        if self.skipped == 0 {
            return None;
        }
        let (skipped, drawn) = (self.skipped_that_ran(), self.drawn as f64);
        let (ns, margin) = if self.drawn < 3 {
            (skipped * all.0, skipped * 2.0 * all.1)
        } else {
            let (scale, mean) =
                ((skipped + drawn) / self.weighted[0], self.weighted[1] / self.weighted[0]);
            let squares = (self.varied[2] - 2.0 * mean * self.varied[1]
                + mean * mean * self.varied[0])
                .max(0.0);
            let deviation = scale * (squares * drawn / (drawn - 1.0)).sqrt();
            (
                (skipped + drawn) * (self.origin + mean) - self.drawn_ns,
                student(drawn - 1.0) * deviation,
            )
        };
        // How many of the skipped commands ran is itself uncertain, if any did not.
        let (low_ns, high_ns) = match self.lost > 0.0 {
            true => (0.0, (ns + margin).max(self.skipped as f64 * all.0)),
            false => (ns - margin, ns + margin),
        };
        Some(Estimate { ns: ns.max(0.0), low_ns: low_ns.max(0.0), high_ns: high_ns.max(0.0) })
    }
}
