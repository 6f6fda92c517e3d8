//! Turns the cost that threads measure into the rate at which commands are timed.

use crate::recorder::meter::Account;

/// The time window from which the rate is set. A longer window would let an idle period pay for a
/// slow burst.
const MEMORY_NS: f64 = 40e6;
/// The part of the budget that is planned for. The rest is for what cannot be measured from within:
/// the program's cache misses, and the device's own work on timestamps.
const PLANNED: f64 = 0.7;
/// The part of the budget that is kept for sampled commands during an expensive period, such as the
/// first launches or a preempted reading. Without this reserve the sampling weights would soar, and
/// one such sample can swamp all the others.
const RESERVED: f64 = 0.2;
/// The time window that distinguishes an expensive period from a program whose unavoidable cost
/// always leaves nothing to reserve.
const LONG_MEMORY_NS: f64 = 1e9;
/// The part of the planned budget that counting the skipped commands under their stacks may take.
const FOR_COUNTING: f64 = 0.5;

/// Recent sums, which decay with time. The process has one budget, because a driver that serialises
/// its callers makes every thread pay for every other thread's events.
#[derive(Debug)]
pub(super) struct Budget {
    updated_ns: Option<u64>,
    elapsed_ns: f64,
    unavoidable_ns: f64,
    /// The unavoidable cost, over the long window.
    lasting_ns: f64,
    tallied_ns: f64,
    drawn_ns: f64,
    /// What timing every candidate in proportion to its importance would have cost.
    demand_ns: f64,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self {
            updated_ns: None,
            elapsed_ns: 0.0,
            unavoidable_ns: 0.0,
            lasting_ns: 0.0,
            tallied_ns: 0.0,
            drawn_ns: 0.0,
            demand_ns: 0.0,
        }
    }

    /// Adds a thread's costs and the importance of its candidates. Returns the factor that turns a
    /// command's importance into its probability of being timed. `overhead` is 0.05 for 5%.
    pub(super) fn update(
        &mut self,
        overhead: f64,
        now_ns: u64,
        account: Account,
        importance: f64,
    ) -> f64 {
        let passed_ns = self.updated_ns.map_or(0, |then| now_ns.saturating_sub(then));
        self.updated_ns = self.updated_ns.max(Some(now_ns));
        let kept = (-(passed_ns as f64) / MEMORY_NS).exp();
        self.elapsed_ns = self.elapsed_ns * kept + MEMORY_NS * (1.0 - kept);
        let unavoidable_ns = account.own_ns + account.required_ns;
        self.unavoidable_ns = self.unavoidable_ns * kept + unavoidable_ns;
        self.lasting_ns =
            self.lasting_ns * (-(passed_ns as f64) / LONG_MEMORY_NS).exp() + unavoidable_ns;
        self.tallied_ns = self.tallied_ns * kept + account.tallied_ns;
        self.drawn_ns = self.drawn_ns * kept + account.drawn_ns;
        self.demand_ns = self.demand_ns * kept + importance * account.each_ns;

        let share = overhead / (1.0 + overhead);
        let left_ns = (self.elapsed_ns * PLANNED * share - self.unavoidable_ns).max(0.0);
        // After overspending, as at the start of a burst, spend less until it has evened out.
        let restraint = if self.drawn_ns > left_ns { left_ns / self.drawn_ns } else { 1.0 };
        let reserved = (share - self.lasting_ns / LONG_MEMORY_NS).min(RESERVED * share);
        let spend_ns = (restraint * left_ns).max(reserved * self.elapsed_ns);
        if self.demand_ns > 0.0 { spend_ns / self.demand_ns } else { f64::INFINITY }
    }

    /// Whether counting the skipped commands has lately left too little of the budget for timing any.
    pub(super) fn is_counting_dear(&self, overhead: f64) -> bool {
        self.tallied_ns > MEMORY_NS * FOR_COUNTING * PLANNED * overhead / (1.0 + overhead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The slowdown of a program that launches `burst` commands and then idles, over and over.
    fn slowdown(overhead: f64, burst: u32, idle_ns: f64) -> f64 {
        let (launch_ns, own_ns, each_ns, step) = (5500.0, 50.0, 9600.0, 61.0);
        let (mut budget, mut chance, mut now, mut bare) = (Budget::new(), 1.0f64, 0.0, 0.0);
        for round in 1..=20_000 {
            let account = Account {
                own_ns: step * own_ns,
                drawn_ns: step * chance * each_ns,
                each_ns,
                ..Account::default()
            };
            let work = step * launch_ns + if round % burst == 0 { idle_ns } else { 0.0 };
            (bare, now) = (bare + work, now + work + account.own_ns + account.drawn_ns);
            chance = budget.update(overhead, now as u64, account, step).min(1.0);
        }
        now / bare - 1.0
    }

    #[test]
    fn spends_much_of_the_budget_and_no_more() {
        for overhead in [0.02, 0.05, 0.3] {
            for (burst, idle_ns) in [(1, 0.0), (16, 5e6), (100, 40e6)] {
                let spent = slowdown(overhead, burst, idle_ns) / overhead;
                assert!((0.4..=1.0).contains(&spent), "{overhead} {burst} {idle_ns}: {spent}");
            }
        }
    }

    /// The chance in each millisecond of a steady program, given what it cannot avoid in that one.
    fn chances(unavoidable_ns: impl Fn(u64) -> f64) -> Vec<f64> {
        let (mut budget, mut chance, launches, each_ns) = (Budget::new(), 0.0, 180.0, 9600.0);
        let step = |ms| {
            let (own_ns, drawn_ns) = (unavoidable_ns(ms), launches * chance * each_ns);
            let account = Account { own_ns, drawn_ns, each_ns, ..Account::default() };
            chance = budget.update(0.05, ms * 1_000_000, account, launches);
            chance
        };
        (0..3000).map(step).collect()
    }

    #[test]
    fn a_dear_spell_does_not_stop_the_draws() {
        let chances = chances(|ms| if ms % 1000 == 0 { 5e6 } else { 9000.0 });
        assert!(chances[1..].iter().all(|&chance| chance > chances[999] / 6.0));
    }

    #[test]
    fn nothing_is_reserved_where_the_budget_is_always_spent() {
        assert_eq!(chances(|_| 60_000.0)[2999], 0.0);
    }

    #[test]
    fn counting_is_dear_when_it_takes_over_a_third_of_the_budget() {
        for (tallied_ns, is_dear) in [(5_000.0, false), (10_000.0, true)] {
            let (mut budget, account) =
                (Budget::new(), Account { tallied_ns, ..Account::default() });
            (0..200).for_each(|ms| _ = budget.update(0.02, ms * 1_000_000, account, 1.0));
            assert_eq!(budget.is_counting_dear(0.02), is_dear);
        }
    }

    #[test]
    fn long_idle_spells_do_not_break_the_budget() {
        assert!(slowdown(0.05, 30, 500e6) <= 0.05);
    }
}
