//! Adds up time by what it went to and by site: in all, in the judged steps, and in the current step.

use crate::base::slot;
use crate::report::{Delay, IdleCause, IdlePart};
use crate::sites::{SiteNumber, StackTable};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What some time went to.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Use {
    Idle(IdleCause),
    /// A part of start-up.
    Imports,
    /// The part of compilation that is a framework's, and not the driver's.
    Compiler,
    /// The part of waiting for results that is in a framework, and in no recorded call.
    Fetching,
    /// Stretches of the host's own work that are too short to have enough samples each. Those before the calls of one site
    /// are alike, so their time is shared out by all their samples together.
    Pooled,
    /// Not idle time, but it can make a step slow.
    DeviceWork,
}

impl Use {
    const COUNT: usize = IdleCause::Unknown as usize + 6;
    pub(super) const UNKNOWN: Self = Self::Idle(IdleCause::Unknown);

    #[inline(always)]
    fn index(self) -> usize {
        match self {
            Self::Idle(cause) => cause as usize,
            Self::Fetching => Self::COUNT - 5,
            Self::Imports => Self::COUNT - 4,
            Self::Compiler => Self::COUNT - 3,
            Self::Pooled => Self::COUNT - 2,
            Self::DeviceWork => Self::COUNT - 1,
        }
    }

    pub(super) fn cause(self) -> Option<IdleCause> {
        match self {
            Self::Idle(cause) => Some(cause),
            Self::Imports => Some(IdleCause::StartUp),
            Self::Compiler => Some(IdleCause::Compilation),
            Self::Fetching => Some(IdleCause::Sync),
            Self::Pooled | Self::DeviceWork => None,
        }
    }
}

pub(super) type Account = (Use, Option<SiteNumber>);

/// How much of something each account has.
#[derive(Clone, Debug, Default)]
pub(super) struct Shares(BTreeMap<Account, u64>);

impl Shares {
    pub(super) fn add(&mut self, account: Account, amount: u64) {
        *self.0.entry(account).or_default() += amount;
    }

    /// Shares `ns` out. Only some samples of a running native thread have a stack, and those stand for the others.
    pub(super) fn apportion(&self, ns: u64) -> Vec<(Account, u64)> {
        let mut weights =
            Vec::from_iter(self.0.iter().map(|(&account, &amount)| (account, amount as f64)));
        for alike in weights.chunk_by_mut(|a, b| a.0.0 == b.0.0) {
            if let [((_, None), unplaced), placed @ ..] = alike
                && !placed.is_empty()
            {
                let factor = 1.0
                    + std::mem::take(unplaced) / placed.iter().map(|it| it.1).sum::<f64>().max(1.0);
                placed.iter_mut().for_each(|it| it.1 *= factor);
            }
        }
        match crate::base::apportion(ns, &Vec::from_iter(weights.iter().map(|it| it.1))) {
            Some(parts) => weights.into_iter().map(|it| it.0).zip(parts).collect(),
            None => vec![((Use::UNKNOWN, None), ns)],
        }
    }
}

#[derive(Debug)]
struct Entry {
    account: Account,
    /// Outside the judged steps, and in them.
    ns: [u64; 2],
    /// The latest judged step that has added any time, and the time of the judged steps before that one.
    step: u64,
    earlier_ns: u64,
}

/// Where some time was added, so that it can be taken back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    position: u32,
    pub(super) is_judged: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
    /// By site and use, one more than the entry's position.
    positions: Vec<[u32; Use::COUNT]>,
    /// The samples of each pool, outside the judged steps and in them.
    votes: BTreeMap<(Option<SiteNumber>, bool), Shares>,
    pub(super) step: u64,
    pub(super) is_judged: bool,
}

impl Ledger {
    #[inline(always)]
    pub(super) fn add(&mut self, account @ (used, site): Account, ns: u64) -> Receipt {
        let site = site.map_or(0, SiteNumber::get);
        let known = self.positions.get(site as usize).map_or(0, |it| it[used.index()]);
        let position = known.checked_sub(1).unwrap_or_else(|| self.open(account));
        let entry = &mut self.entries[position as usize];
        if self.is_judged {
            if entry.step != self.step {
                (entry.step, entry.earlier_ns) = (self.step, entry.ns[1]);
            }
            entry.ns[1] = entry.ns[1].saturating_add(ns);
        } else {
            entry.ns[0] = entry.ns[0].saturating_add(ns);
        }
        Receipt { position, is_judged: self.is_judged }
    }

    /// Adds an account, and gives its position.
    #[cold]
    fn open(&mut self, account @ (used, site): Account) -> u32 {
        self.entries.push(Entry { account, ns: [0; 2], step: 0, earlier_ns: 0 });
        let count = self.entries.len() as u32;
        slot(&mut self.positions, site.map_or(0, SiteNumber::get))[used.index()] = count;
        count - 1
    }

    pub(super) fn take_back(&mut self, receipt: Receipt, ns: u64) {
        let entry = &mut self.entries[receipt.position as usize];
        let total = &mut entry.ns[usize::from(receipt.is_judged)];
        *total = total.saturating_sub(ns);
    }

    /// Takes some time back, and adds it to the same account in the current step.
    pub(super) fn move_here(&mut self, receipt: Receipt, ns: u64) -> Receipt {
        self.take_back(receipt, ns);
        self.add(self.entries[receipt.position as usize].account, ns)
    }

    /// Counts a sample of the pool of `site`.
    pub(super) fn vote(&mut self, site: Option<SiteNumber>, sample: Account) {
        self.votes.entry((site, self.is_judged)).or_default().add(sample, 1);
    }

    /// The few accounts that have most exceeded their means in the current step, which is the last of `steps` so far.
    pub(super) fn unusual(&self, steps: u64) -> Vec<(Receipt, u64)> {
        const MOST: usize = 4;
        let current = (0..).zip(&self.entries).filter(|(_, entry)| entry.step == self.step);
        let mut current = Vec::from_iter(current.map(|(position, entry)| {
            (Receipt { position, is_judged: true }, entry.ns[1].saturating_sub(entry.earlier_ns))
        }));
        current.sort_by_key(|&(receipt, ns)| Reverse(self.excess_ns(receipt, ns, steps)));
        current.truncate(MOST);
        current.shrink_to_fit();
        current
    }

    /// By how much a step's `ns` exceed the mean of the other judged steps, which are `steps` with that one.
    pub(super) fn excess_ns(&self, receipt: Receipt, ns: u64, steps: u64) -> u64 {
        let others_ns = self.entries[receipt.position as usize].ns[1].saturating_sub(ns);
        ns.saturating_sub(others_ns.checked_div(steps - 1).unwrap_or(0))
    }

    /// What most of an account's time in the judged steps went to.
    pub(super) fn delay(&self, receipt: Receipt) -> (Delay, Option<SiteNumber>) {
        let largest = self
            .parts(&self.entries[receipt.position as usize], true)
            .into_iter()
            .max_by_key(|it| it.1);
        let (used, site) = largest.map_or((Use::UNKNOWN, None), |it| it.0);
        (used.cause().map_or(Delay::DeviceWork, Delay::Idle), site)
    }

    fn parts(&self, entry: &Entry, is_judged: bool) -> Vec<(Account, u64)> {
        let ns = entry.ns[usize::from(is_judged)];
        match entry.account {
            (Use::Pooled, site) => {
                self.votes.get(&(site, is_judged)).cloned().unwrap_or_default().apportion(ns)
            }
            account => vec![(account, ns)],
        }
    }

    /// Each pool's site, once for the time outside the judged steps and once for the time in them.
    pub(super) fn pools(&self) -> impl Iterator<Item = (Option<SiteNumber>, bool)> {
        let pools = self.entries.iter().filter(|it| it.account.0 == Use::Pooled);
        pools.flat_map(|it| [(it.account.1, false), (it.account.1, true)])
    }

    /// What the time of one of the [pools](Self::pools) went to, the largest part first.
    pub(super) fn pool(
        &self,
        site: Option<SiteNumber>,
        is_judged: bool,
    ) -> Vec<(IdleCause, Option<SiteNumber>, u64)> {
        let position =
            self.positions[site.map_or(0, SiteNumber::get) as usize][Use::Pooled.index()];
        let parts = self.parts(&self.entries[position as usize - 1], is_judged).into_iter();
        let mut parts =
            Vec::from_iter(parts.filter_map(|((used, site), ns)| Some((used.cause()?, site, ns))));
        parts.sort_by_key(|it| Reverse(it.2));
        parts
    }

    /// All the time of one use so far.
    pub(super) fn total_ns(&self, used: Use) -> u64 {
        self.entries
            .iter()
            .filter(|it| it.account.0 == used)
            .flat_map(|it| it.ns)
            .fold(0, u64::saturating_add)
    }

    /// The idle time by cause and site, the largest first.
    pub(super) fn causes(&self, table: &StackTable, has_steps: bool) -> Vec<IdlePart> {
        let mut sums = BTreeMap::<_, [u64; 3]>::new();
        for (entry, is_judged) in
            self.entries.iter().flat_map(|entry| [(entry, false), (entry, true)])
        {
            for ((used, site), ns) in self.parts(entry, is_judged) {
                let Some(cause) = used.cause().filter(|_| ns != 0) else { continue };
                let sums = sums.entry((cause, site)).or_default().iter_mut();
                for (sum, counts) in
                    sums.zip([true, is_judged, matches!(used, Use::Compiler | Use::Fetching)])
                {
                    *sum = sum.saturating_add(if counts { ns } else { 0 });
                }
            }
        }
        let mut causes = Vec::from_iter(sums.into_iter().map(
            |((cause, site_number), [ns, steady_ns, framework_ns])| {
                let (site, steady_ns) =
                    (table.site(site_number).cloned(), has_steps.then_some(steady_ns));
                IdlePart { cause, site, ns, steady_ns, source: None, site_number, framework_ns }
            },
        ));
        causes.sort_by_key(|it| Reverse(it.ns));
        causes
    }
}
