//! Says which ranks wait in a collective that cannot end, which ranks never came to it, and where those are.

use super::Process;
use super::matching::Stall;
use super::totals::Launch;
use crate::base::{HostNs, WallNs};
use crate::names::short_kernel;
use crate::passes::{Block, Draft};
use crate::report::{Cause, Diagnosis, MissingRank, Rank, StalledCollective};
use crate::report::{collective_words, communicator_name, listed_ranks};
use crate::resolve::{ResolvedEvent, name_of};
use crate::sites::{Site, SiteNumber};
use crate::units::{bytes, count, counted, duration, sentence};
use kernelscope_trace::{CallStacks, Error, NameId, ThreadState};

/// Ranks wait for each other in every step, and a killed job lacks its last times. So a shorter wait shows nothing.
const LEAST_WAIT_NS: u64 = 1_000_000_000;
/// The launcher stores samples up to this long after it has taken them.
const SAMPLE_DELAY_NS: u64 = 3_000_000_000;
const MOST_DESCRIBED: usize = 3;
const MOST_LISTED: usize = 64;

/// A kernel or a call that had not ended.
pub(super) struct Unfinished {
    pub(super) at_ns: WallNs,
    /// Whether it is a send or a receive.
    pub(super) communicates: bool,
    name: String,
    site: Option<SiteNumber>,
}

impl Unfinished {
    /// Keeps the event if nothing is kept, or if its time `beats` that of what is kept.
    #[cold]
    pub(super) fn keep(
        kept: &mut Option<Self>,
        block: &Block<'_>,
        event: &ResolvedEvent,
        name: Option<NameId>,
        beats: fn(&WallNs, &WallNs) -> bool,
    ) {
        if kept.as_ref().is_none_or(|it| beats(&event.at_ns, &it.at_ns)) {
            *kept = Some(Self {
                at_ns: event.at_ns,
                communicates: false,
                name: name_of(block.batch, name).text,
                site: event.callers.site,
            });
        }
    }
}

struct Job<'a, 'b> {
    stalls: &'a [Stall],
    ranks: &'a [Rank],
    processes: &'a [Process],
    draft: &'a Draft<'b>,
    /// When each trace ends.
    ends_ns: Vec<WallNs>,
}

fn at(site: Option<&Site>) -> String {
    site.map(|site| format!(" at {}", site.described())).unwrap_or_default()
}

fn operation(launch: &Launch) -> String {
    let size = launch.bytes.map(|it| format!(" of {}", bytes(it))).unwrap_or_default();
    collective_words(launch.kind) + &size
}

impl Job<'_, '_> {
    fn site(&self, number: Option<SiteNumber>) -> Option<Site> {
        self.draft.resolver.stacks.site(number).cloned()
    }

    /// How long before the end of its own recording a process did something.
    fn age_ns(&self, process: u32, at_ns: WallNs) -> u64 {
        self.ends_ns[self.draft.resolver.processes[process as usize].trace].saturating_sub(at_ns)
    }

    /// The earlier kernel that a launch is queued behind.
    fn blocker(&self, launch: &Launch) -> Option<&Unfinished> {
        self.processes[launch.process as usize].kernel.as_ref().filter(|it| it.at_ns < launch.at_ns)
    }

    /// The process's oldest collective that has not finished.
    fn oldest(&self, process: u32) -> Option<(&Stall, &Launch)> {
        let all =
            self.stalls.iter().flat_map(|stall| stall.launches.iter().map(move |it| (stall, it)));
        all.filter(|(_, it)| it.process == process && it.is_unfinished)
            .min_by_key(|(_, it)| it.at_ns)
    }

    /// Where a rank is, as the rest of a sentence, and whether it only waits for others in turn.
    fn locate(&self, process: u32, stall: &Stall) -> Result<(String, Option<Site>, bool), Error> {
        let (own, oldest) = (&self.processes[process as usize], self.oldest(process));
        let is_old = |it: &&Unfinished| self.age_ns(process, it.at_ns) >= LEAST_WAIT_NS;
        let kernel = oldest.map_or(own.kernel.as_ref(), |it| self.blocker(it.1)).filter(is_old);
        let other = stall.launches.iter().find(|it| it.process == process);
        Ok(match (kernel, oldest, other, own.call.as_ref().filter(is_old)) {
            (Some(Unfinished { communicates: true, site, .. }), ..) => {
                ("waits in a send or a receive".into(), self.site(*site), true)
            }
            (Some(Unfinished { name, site, .. }), ..) => {
                let name = short_kernel(name, true).unwrap_or_else(|| name.clone());
                (format!("has not finished the kernel {name}, launched"), self.site(*site), false)
            }
            (_, Some((elsewhere, launch)), ..) if elsewhere.communicator != stall.communicator => (
                format!("waits in another communicator's {}", operation(launch)),
                self.site(launch.site),
                true,
            ),
            (_, _, Some(launch), _) => {
                (format!("called {} instead", operation(launch)), self.site(launch.site), false)
            }
            (.., Some(Unfinished { name, site, .. })) => {
                (format!("is in {name}"), self.site(*site), false)
            }
            _ => {
                let (doing, site) =
                    self.last_sample(process)?.unwrap_or(("is in no recorded call".into(), None));
                (doing, site, false)
            }
        })
    }

    fn last_sample(&self, process: u32) -> Result<Option<(String, Option<Site>)>, Error> {
        let resolver = self.draft.resolver;
        let (recorded, source) =
            (&resolver.processes[process as usize], resolver.source_of(process));
        let reader = self.draft.traces[recorded.trace].host_samples();
        let own = reader.extents().enumerate().filter(|it| it.1.process == recorded.id);
        let Some((index, _)) = own.max_by_key(|it| it.1.last_ns) else { return Ok(None) };
        let samples = reader.read(index)?;
        let main =
            samples.threads.iter().filter(|it| it.is_main).filter_map(|it| it.samples.last());
        Ok(main.max_by_key(|it| it.at_ns).map(|sample| {
            let state = match sample.state {
                ThreadState::Running => " computing",
                ThreadState::Descheduled => " stopped or without a processor",
                ThreadState::Sleeping => " sleeping",
                ThreadState::Io => " waiting for a file, a socket or a child",
                ThreadState::Locked => " waiting for a lock",
                ThreadState::Collecting => " collecting garbage",
                ThreadState::Unknown => " blocked",
            };
            let doing =
                match self.age_ns(process, source.to_wall_clock.convert(HostNs(sample.at_ns))) {
                    ..=SAMPLE_DELAY_NS => format!("was last seen{state}"),
                    ns => format!("was last seen {} before the end,{state}", duration(ns as f64)),
                };
            let stacks = CallStacks { stack: sample.stack, replay: None };
            (doing, self.site(resolver.stacks.callers(recorded.trace, recorded.id, stacks).site))
        }))
    }

    /// The diagnosis, and whether all its missing ranks only wait for others.
    fn diagnose(&self, stall: &Stall) -> Result<Option<(bool, Diagnosis)>, Error> {
        let mut waiting = Vec::from_iter(
            stall.launches.iter().filter(|it| it.is_unfinished && self.blocker(it).is_none()),
        );
        // What most ranks have called is taken to be the collective.
        let call = |it: &Launch| (it.kind, it.bytes);
        waiting.sort_by_key(|it| call(it));
        let Some(waiting) =
            waiting.chunk_by(|a, b| call(a) == call(b)).rev().max_by_key(|it| it.len())
        else {
            return Ok(None);
        };
        let (first, waited_ns) = (
            waiting[0],
            waiting.iter().map(|it| self.age_ns(it.process, it.at_ns)).max().unwrap_or(0),
        );
        let is_waiting = |rank: &&Rank| waiting.iter().any(|it| it.process == rank.position);
        let has_passed =
            |rank: &&Rank| match stall.launches.iter().find(|it| it.process == rank.position) {
                Some(own) => !own.is_unfinished && call(own) == call(first),
                None => stall.members.get(&rank.position) >= Some(&stall.sequence),
            };
        let has_all = stall.communicator.is_none() || stall.size == Some(self.ranks.len() as u64);
        let members = Vec::from_iter(
            self.ranks.iter().filter(|it| has_all || stall.members.contains_key(&it.position)),
        );
        let absent =
            Vec::from_iter(members.iter().copied().filter(|it| !is_waiting(it) && !has_passed(it)));
        let untraced_ranks = stall.size.unwrap_or(0).saturating_sub(members.len() as u64);
        if waited_ns < LEAST_WAIT_NS || absent.is_empty() && untraced_ranks == 0 {
            return Ok(None);
        }

        let (site, communicator) =
            (self.site(first.site), stall.communicator.map(communicator_name));
        let mut message = sentence(format!(
            "{} {} waited {} in collective {}{} ({}{}).",
            listed_ranks(self.ranks.iter().filter(is_waiting)),
            if waiting.len() == 1 { "has" } else { "have" },
            duration(waited_ns as f64),
            count(stall.sequence),
            communicator.as_ref().map(|it| format!(" of communicator {it}")).unwrap_or_default(),
            operation(first),
            at(site.as_ref()),
        ));
        let (mut missing, mut is_secondary) = (Vec::new(), !absent.is_empty());
        for (index, rank) in absent.iter().take(MOST_LISTED).enumerate() {
            let (doing, site, waits) = self.locate(rank.position, stall)?;
            if index < MOST_DESCRIBED {
                message += &format!(
                    " {} never arrived, and {doing}{}.",
                    sentence(rank.described()),
                    at(site.as_ref())
                );
            }
            is_secondary &= waits;
            missing.push(MissingRank {
                rank: rank.rank,
                pid: rank.process.as_ref().map(|it| it.pid),
                doing,
                site,
            });
        }
        if let Some(rest @ [_, ..]) = absent.get(MOST_DESCRIBED..) {
            message += &format!(" Nor did {} arrive.", listed_ranks(rest.iter().copied()));
        }
        if untraced_ranks != 0 {
            let ranks = counted(untraced_ranks, "more rank");
            message += &format!(
                " The communicator has {ranks}, of which these traces have no collective."
            );
        }
        let trace = &self.draft.traces[self.draft.resolver.processes[first.process as usize].trace];
        let waiting_ranks = self.ranks.iter().filter(is_waiting).map(|it| it.rank).collect();
        let (operation, sequence) = (first.kind, stall.sequence);
        let diagnosis = Diagnosis {
            path: trace.path().display().to_string(),
            live: trace.condition().live,
            cause: Cause::MissingRank,
            message,
            unfinished_commands: waiting.len() as u64,
            collective: Some(StalledCollective {
                operation,
                communicator,
                sequence,
                site,
                waiting_ranks,
                missing,
                untraced_ranks,
            }),
            ..Diagnosis::default()
        };
        Ok(Some((is_secondary, diagnosis)))
    }
}

/// A diagnosis for each collective that lacks a rank. Those that hold up the others come first.
pub(super) fn diagnose(
    stalls: &[Stall],
    ranks: &[Rank],
    processes: &[Process],
    draft: &Draft<'_>,
) -> Result<Vec<Diagnosis>, Error> {
    // A recording that was killed has no end, and a hung job makes no more events.
    let sources = draft.resolver.sources.iter().zip(draft.traces.iter());
    let mut ends_ns = Vec::from_iter(sources.map(|(source, trace)| {
        let sampled = trace.host_samples().extents().map(|it| HostNs(it.last_ns)).max();
        source.to_wall_clock.convert(sampled.map_or(source.end, |it| it.max(source.end)))
    }));
    for (recorded, process) in draft.resolver.processes.iter().zip(processes) {
        ends_ns[recorded.trace] = ends_ns[recorded.trace].max(process.checked_ns);
    }
    let job = Job { stalls, ranks, processes, draft, ends_ns };
    let mut found = stalls
        .iter()
        .filter_map(|it| job.diagnose(it).transpose())
        .collect::<Result<Vec<_>, _>>()?;
    found.sort_by_key(|it| it.0);
    Ok(found.into_iter().map(|it| it.1).collect())
}
