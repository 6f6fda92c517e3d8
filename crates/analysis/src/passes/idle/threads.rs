//! What each thread has lately done in the driver.

use super::ledger::{Account, Use};
use crate::base::WallNs;
use crate::report::IdleCause;
use crate::resolve::ResolvedEvent;
use crate::sites::{SiteNumber, StackNumber};
use kernelscope_trace::Kind;
use std::collections::VecDeque;

const MOST_CALLS: usize = 1 << 10;
/// A command's call that is shorter than this is not told from the host's work around it.
const LEAST_CALL_NS: u64 = 50_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) at_ns: WallNs,
    pub(super) returned_ns: WallNs,
    pub(super) account: Account,
    pub(super) stack: Option<StackNumber>,
}

#[derive(Debug, Default)]
pub(super) struct Thread {
    /// The calls that a gap may still overlap, oldest first.
    pub(super) calls: VecDeque<Call>,
    /// The site of the latest wait, and whether the thread has queued no command since.
    wait_site: Option<SiteNumber>,
    has_just_waited: bool,
    /// The stack of that wait.
    pub(super) wait_stack: Option<StackNumber>,
    /// How far ahead of the device the thread would be without that wait.
    lost_lead_ns: u64,
}

impl Thread {
    /// Adds a call. No gap still to come begins before `horizon`.
    #[inline(always)]
    pub(super) fn add(&mut self, event: &ResolvedEvent, returned_ns: WallNs, horizon: WallNs) {
        self.has_just_waited &= !event.is_device_work();
        let call_ns = returned_ns.saturating_sub(event.at_ns);
        if !event.is_command || event.is_blocking || call_ns >= LEAST_CALL_NS {
            self.keep(event, returned_ns, horizon);
        }
    }

    #[inline(never)]
    fn keep(&mut self, event: &ResolvedEvent, returned_ns: WallNs, horizon: WallNs) {
        let (at_ns, site) = (event.at_ns, event.callers.call_site);
        let cause = match event.kind {
            Kind::Compile => IdleCause::Compilation,
            _ if event.is_wait() => IdleCause::Sync,
            _ => IdleCause::LaunchOverhead,
        };
        if cause == IdleCause::Sync {
            // Of several waits in a row, the first is the one that empties the queue.
            let waited_ns = returned_ns.saturating_sub(at_ns);
            if waited_ns >= self.lost_lead_ns || self.wait_site == site {
                (self.wait_site, self.wait_stack) = (site, event.callers.call_stack);
                self.lost_lead_ns = self.lost_lead_ns.max(waited_ns);
            }
            self.has_just_waited = true;
        }
        while self.calls.len() >= MOST_CALLS
            || self.calls.front().is_some_and(|it| it.returned_ns <= horizon)
        {
            self.calls.pop_front();
        }
        // The nodes of a graph have one call.
        if self.calls.back().is_none_or(|last| last.at_ns != at_ns) {
            self.calls.push_back(Call {
                at_ns,
                returned_ns,
                account: (Use::Idle(cause), site),
                stack: event.callers.call_stack,
            });
        }
    }

    /// The account for `ns` of idle time that went into launching a command at `site`. A wait is to blame for the gap
    /// after it, and for later gaps until those have lasted as long as the wait, since the thread would have been that far ahead.
    #[inline(always)]
    pub(super) fn launching(&mut self, site: Option<SiteNumber>, ns: u64) -> Account {
        if self.has_just_waited || self.lost_lead_ns != 0 {
            self.lost_lead_ns =
                self.lost_lead_ns.saturating_sub(if self.has_just_waited { 0 } else { ns });
            return (Use::Idle(IdleCause::Sync), self.wait_site);
        }
        (Use::Idle(IdleCause::LaunchOverhead), site)
    }

    /// Forgets what the waits so far have cost the thread.
    pub(super) fn forget_lead(&mut self) {
        self.lost_lead_ns = 0;
    }

    /// Notes idle time that went into the host's own work, which would have used up any lead.
    pub(super) fn worked(&mut self, ns: u64) {
        self.lost_lead_ns = self.lost_lead_ns.saturating_sub(ns);
        self.has_just_waited &= self.lost_lead_ns != 0;
    }
}
