//! Explains a gap by what the thread that ended it was doing: in the driver by its calls, and elsewhere by its samples.

use super::detail::{Blame, Detail, Stretch};
use super::ledger::{Account, Ledger, Receipt, Shares, Use};
use super::samples::{Sample, Samples};
use super::steps::StepTimes;
use super::threads::Thread;
use crate::base::WallNs;
use crate::report::IdleCause;
use crate::resolve::ResolvedEvent;
use crate::sites::{SiteNumber, StackNumber, StackTable};
use crate::window::Intervals;
use std::sync::Arc;

/// Up to this much time between two calls is taken to go into making the second.
const SHORT_NS: u64 = 200_000;
/// A command that takes longer than this to start on an idle device was held up by more than its launch.
const MOST_LATENCY_NS: u64 = 1_000_000;
const LONG_CALL_NS: u64 = 5_000_000;
/// A stretch with fewer samples than this is pooled with others.
const LEAST_SAMPLES: usize = 3;
/// A sample says nothing of a time that is farther away than this.
const REACH_NS: u64 = 30_000_000;

pub(super) struct Explainer {
    pub(super) ledger: Ledger,
    pub(super) samples: Samples,
    pub(super) steps: Option<StepTimes>,
    pub(super) table: Arc<StackTable>,
    pub(super) window: Option<Intervals>,
    /// The time that has been booked in the judged steps, since this was last taken.
    pub(super) judged_ns: u64,
    /// Whether the gap is before the first step or the device's first command.
    pub(super) is_start_up: bool,
    /// The marker's call and stack, while the step that the marker starts has not begun.
    pub(super) next_step: Option<(WallNs, Option<StackNumber>)>,
    pub(super) detail: Option<Box<Detail>>,
}

/// The stacks that may show a cause: that of a call or a sample, and that of the thread's latest wait.
pub(super) type Suspects = [Option<StackNumber>; 2];

impl Explainer {
    /// The part of a stretch that the report covers.
    #[inline(always)]
    pub(super) fn covered_ns(&self, from: WallNs, to: WallNs) -> u64 {
        match &self.window {
            None => to.saturating_sub(from),
            Some(window) => clipped_ns(window, from, to),
        }
    }

    /// In start-up, most causes count as start-up.
    #[inline(always)]
    fn in_phase(&self, account: Account) -> Account {
        let is_kept = !self.is_start_up
            || matches!(
                account.0,
                Use::Imports | Use::Compiler | Use::Idle(IdleCause::Compilation)
            );
        if is_kept { account } else { (Use::Idle(IdleCause::StartUp), account.1) }
    }

    #[inline(always)]
    fn book_ns(&mut self, account: Account, ns: u64) -> Receipt {
        self.judged_ns += if self.ledger.is_judged { ns } else { 0 };
        self.ledger.add(self.in_phase(account), ns)
    }

    #[inline(always)]
    pub(super) fn book(
        &mut self,
        account: Account,
        (from, to): (WallNs, WallNs),
        suspects: Suspects,
    ) -> Receipt {
        if self.detail.is_some() {
            self.note(account, (from, to), suspects);
        }
        self.book_ns(account, self.covered_ns(from, to))
    }

    /// Gives a stretch to the detail, with the stack that has the account's site.
    #[cold]
    fn note(&mut self, account: Account, (from, to): (WallNs, WallNs), [own, wait]: Suspects) {
        let wait = wait.filter(|_| account.0 == Use::Idle(IdleCause::Sync));
        let stack = wait.into_iter().chain(own).find(|&it| self.table.stack(it).site == account.1);
        let is_steady = self.ledger.is_judged;
        let blame = Blame::of(self.in_phase(account), is_steady);
        if let Some(detail) = &mut self.detail {
            detail.add(Stretch { from, to, blame, stack, is_steady });
        }
    }

    /// Begins the step of the latest marker at `time`, unless that step has begun.
    #[inline(always)]
    pub(super) fn begin_step(&mut self, time: WallNs) {
        if let Some(((call_ns, _), steps)) = self.next_step.take().zip(self.steps.as_mut()) {
            steps.turn(call_ns.min(time), time, &mut self.ledger);
        }
    }

    /// Books the gap before a command, and gives the receipt for the gap's last part and when that part began.
    /// `is_awaited` says whether the command is a copy that its site waits for.
    #[inline(always)]
    pub(super) fn explain(
        &mut self,
        (from, to): (WallNs, WallNs),
        event: &ResolvedEvent,
        thread: &mut Thread,
        is_awaited: bool,
    ) -> (Receipt, WallNs) {
        let (site, called) = (event.callers.call_site, event.at_ns.clamp(from, to));
        let is_plain = called - from <= SHORT_NS
            && thread.calls.back().is_none_or(|it| it.returned_ns <= from);
        let rest = if is_plain { from } else { self.explain_calls((from, called), event, thread) };
        let is_late = to - called > MOST_LATENCY_NS && !event.is_in_call(to);
        // A command that was queued before the gap began has not waited for the host.
        let launching = match called > from {
            true => thread.launching(site, to - rest),
            false => (Use::Idle(IdleCause::LaunchOverhead), site),
        };
        let account = match launching {
            _ if event.setting.is_compiled_for => (Use::Idle(IdleCause::Compilation), site),
            _ if is_late => (Use::UNKNOWN, site),
            _ if called > from && (is_awaited || event.is_wait()) => {
                (Use::Idle(IdleCause::Sync), site)
            }
            account => account,
        };
        (self.book(account, (rest, to), [event.callers.call_stack, thread.wait_stack]), called)
    }

    /// Books the time up to a command's call, apart from a short last stretch. Returns when that stretch began.
    #[inline(never)]
    fn explain_calls(
        &mut self,
        (mut from, called): (WallNs, WallNs),
        event: &ResolvedEvent,
        thread: &mut Thread,
    ) -> WallNs {
        for at in thread.calls.partition_point(|call| call.returned_ns <= from)..thread.calls.len()
        {
            let call = thread.calls[at];
            let (began, returned) =
                (call.at_ns.clamp(from, called), call.returned_ns.clamp(from, called));
            let suspects = [call.stack, thread.wait_stack];
            let mut launching = |ns| thread.launching(call.account.1, ns);
            let account = match call.account {
                (Use::Idle(IdleCause::LaunchOverhead), _) if returned - began <= SHORT_NS => {
                    launching(returned - began)
                }
                // A driver can compile in any call, for example when it is asked for a program's binary.
                (_, site)
                    if returned - began > LONG_CALL_NS
                        && call.stack.is_some_and(|it| self.table.is_compilers(it)) =>
                {
                    (Use::Compiler, site)
                }
                account => account,
            };
            if began - from <= SHORT_NS {
                let is_sync = account.0 == Use::Idle(IdleCause::Sync);
                self.book(
                    if is_sync { account } else { launching(began - from) },
                    (from, began),
                    suspects,
                );
            } else {
                thread.worked(began - from);
                self.explain_host((from, began), (event.process, event.thread), call.account.1);
            }
            self.book(account, (began, returned), suspects);
            from = returned;
        }
        if called - from <= SHORT_NS {
            return from;
        }
        thread.worked(called - from);
        self.explain_host((from, called), (event.process, event.thread), event.callers.call_site);
        called
    }

    /// Books a stretch in which a thread was outside the driver, before a call at `next_site`.
    pub(super) fn explain_host(
        &mut self,
        (mut from, to): (WallNs, WallNs),
        (process, thread): (u32, u32),
        next_site: Option<SiteNumber>,
    ) {
        if self.covered_ns(from, to) == 0 {
            return;
        }
        let is_brief = to - from <= 2 * REACH_NS && !self.is_start_up;
        let (mut samples, mut read_until) = (Vec::new(), from);
        while read_until < to {
            let (more, until) = self.samples.of(process, thread, read_until, to);
            samples.extend(more);
            read_until = until;
            // The last sample's time ends halfway to the next sample.
            if read_until < to && samples.len() > LEAST_SAMPLES {
                let last = samples.split_off(samples.len() - 1);
                let middle = midpoint(samples[samples.len() - 1].at_ns, last[0].at_ns);
                self.share_out(
                    (std::mem::replace(&mut from, middle), middle),
                    &std::mem::replace(&mut samples, last),
                );
            }
        }
        if is_brief && samples.len() < LEAST_SAMPLES {
            self.book((Use::Pooled, next_site), (from, to), [None; 2]);
            for sample in samples {
                let account = self.account_of(&sample);
                self.ledger.vote(next_site, account);
                if let Some(detail) = &mut self.detail {
                    let blame = |account| Blame::of(account, self.ledger.is_judged);
                    detail.vote(blame((Use::Pooled, next_site)), blame(account), sample.stack);
                }
            }
        } else {
            self.share_out((from, to), &samples);
        }
    }

    fn account_of(&self, sample: &Sample) -> Account {
        (sample.used, sample.stack.and_then(|stack| self.table.stack(stack).site))
    }

    /// Gives each moment of a stretch to the nearest sample.
    fn share_out(&mut self, (from, to): (WallNs, WallNs), samples: &[Sample]) {
        // What the loop's body does before its first command belongs to the next step.
        let marker = self.next_step.and_then(|it| it.1).filter(|_| !self.is_start_up);
        let is_next = |it: &Sample| {
            it.stack.zip(marker).is_some_and(|(stack, marker)| self.table.precedes(stack, marker))
        };
        if let Some(first) = samples.iter().position(is_next) {
            let turn = first
                .checked_sub(1)
                .map_or(from, |last| midpoint(samples[last].at_ns, samples[first].at_ns));
            self.share_within_step((from, turn), &samples[..first]);
            self.begin_step(turn);
            return self.share_within_step((turn, to), &samples[first..]);
        }
        self.share_within_step((from, to), samples);
    }

    fn share_within_step(&mut self, (from, to): (WallNs, WallNs), samples: &[Sample]) {
        let (mut shares, mut known_ns, mut start) = (Shares::default(), 0, from);
        for (at, sample) in samples.iter().enumerate() {
            let end = samples.get(at + 1).map_or(to, |next| midpoint(sample.at_ns, next.at_ns));
            let near =
                (start.max(sample.at_ns.minus(REACH_NS)), end.min(sample.at_ns.plus(REACH_NS)));
            let (account, ns) = (self.account_of(sample), self.covered_ns(near.0, near.1));
            shares.add(account, ns);
            if self.detail.is_some() {
                self.note((Use::UNKNOWN, None), (start, near.0), [None; 2]);
                self.note(account, near, [sample.stack, None]);
                self.note((Use::UNKNOWN, None), (near.1, end), [None; 2]);
            }
            (known_ns, start) = (known_ns + ns, end);
        }
        if self.detail.is_some() {
            self.note((Use::UNKNOWN, None), (start, to), [None; 2]);
        }
        for (account, ns) in shares.apportion(known_ns) {
            self.book_ns(account, ns);
        }
        self.book_ns((Use::UNKNOWN, None), self.covered_ns(from, to).saturating_sub(known_ns));
    }
}

fn midpoint(earlier: WallNs, later: WallNs) -> WallNs {
    earlier.plus(later.saturating_sub(earlier) / 2)
}

#[inline(never)]
fn clipped_ns(window: &Intervals, from: WallNs, to: WallNs) -> u64 {
    if from < to { window.clip(from, to).map(|(start, end)| end - start).sum() } else { 0 }
}
