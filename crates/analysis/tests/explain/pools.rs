//! Memory pools, and calls that release many blocks.

use crate::support::*;
use kernelscope_analysis::report::{Allocated, Report};
use kernelscope_trace::Kind::{Allocate, Free};
use kernelscope_trace::*;

const MB: u64 = 1_000_000;

impl Program {
    fn block(
        &mut self,
        kind: Kind,
        segment: Segment,
        (id, bytes): (u64, u64),
        ns: u64,
    ) -> &mut Self {
        let (buffer, segment) = (BufferId::new(id as u32), Some(segment));
        self.call(kind, ns)
            .with(|it| it.with_detail(Detail::Memory { bytes, buffer, segment, flags: 0 }))
    }

    /// The pool grew or shrank `ago_ns` before now.
    fn pool(&mut self, kind: Kind, bytes: u64, ago_ns: u64) -> &mut Self {
        let detail = Detail::Memory { bytes, buffer: None, segment: Some(Segment::Pool), flags: 0 };
        let event =
            Event::new(kind, Flags::NONE, None, START + self.now - ago_ns).with_name(SECOND);
        let event = event.with_device(DeviceId::new(1)).with_status(Status::new(State::Untimed));
        self.events.push(event.with_detail(detail));
        self
    }

    fn exited(&self) -> Report {
        report_of(plain(&self.events), &Ending { exit: Some(Exit::Code(0)), ..ending(self.now) })
    }
}

fn ids(report: &Report) -> Vec<&str> {
    let ids = report.findings.iter().map(|it| it.id);
    ids.filter(|id| ["allocation_churn", "pool_churn", "memory_leak"].contains(id)).collect()
}

#[test]
fn the_peak_counts_the_pool_and_the_totals_count_what_it_handed_out() {
    let mut program = Program::default();
    program.block(Allocate, Segment::Global, (1, 5 * MB), US);
    program.block(Allocate, Segment::FromPool, (2, 3 * MB), US).pool(Allocate, 32 * MB, 1);
    program.block(Allocate, Segment::FromPool, (3, 40 * MB), US).pool(Allocate, 32 * MB, 1);
    program.block(Free, Segment::FromPool, (3, 40 * MB), US).pool(Free, 24 * MB, 0);
    program.block(Free, Segment::Global, (1, 5 * MB), US);
    let report = program.exited();
    assert_eq!([report.peak_memory_bytes, report.devices[0].peak_memory_bytes], [Some(69 * MB); 2]);

    let allocations = report.memory.unwrap().allocations.unwrap();
    let allocated = |count, [bytes, peak, leaked]: [u64; 3], leaked_count| Allocated {
        count,
        bytes: Some(bytes * MB),
        peak_bytes: Some(peak * MB),
        leaked_count: Some(leaked_count),
        leaked_bytes: Some(leaked * MB),
    };
    assert_eq!(allocations.all, allocated(3, [48, 69, 3], 1));
    assert_eq!(allocations.of_segment(Segment::Pool), Some(allocated(2, [64, 64, 0], 0)));
    assert_eq!(allocations.of_segment(Segment::FromPool), Some(allocated(2, [43, 43, 3], 1)));
    assert_eq!(live(&program.events).devices[0].memory_bytes, Some(40 * MB));
}

#[test]
fn a_pool_that_regrows_needs_a_release_threshold() {
    // The growth's time can be anywhere in the call, and it can be written before or after the call.
    let rounds = |regrows: bool, ago_ns, is_first| {
        let program = Program::of(50, |it, round| {
            it.block(Allocate, Segment::FromPool, (round + 1, MB), MS);
            if regrows || round == 0 {
                let last = it.pool(Allocate, 32 * MB, ago_ns).events.len() - 1;
                it.events.swap(last, last - usize::from(is_first));
            }
            it.kernel(MS).block(Free, Segment::FromPool, (round + 1, MB), US).wait(US);
            if regrows {
                it.pool(Free, 32 * MB, 1);
            }
        });
        program.exited()
    };
    assert_eq!(ids(&rounds(false, 0, false)), [""; 0]);
    for (ago_ns, is_first) in [(0, false), (MS / 2, false), (MS, false), (MS, true)] {
        let report = rounds(true, ago_ns, is_first);
        assert_eq!(ids(&report), ["pool_churn"]);
        let found = finding(&report, "pool_churn").unwrap();
        assert_eq!(found.saving_at_most_ns, Some(49 * MS));
        assert!(found.message.contains("49 times") && found.remedy.contains("release threshold"));
    }
}

#[test]
fn a_leak_from_a_pool_counts_once() {
    let rounds = |frees: bool| {
        let program = Program::of(100, |it, round| {
            it.block(Allocate, Segment::FromPool, (round + 1, MB), US)
                .pool(Allocate, MB, 0)
                .kernel(US);
            if frees {
                it.block(Free, Segment::FromPool, (round + 1, MB), US);
            }
        });
        // Without an exit status, no count of leaks caps the finding's figure.
        program.report()
    };
    let message = finding(&rounds(false), "memory_leak").unwrap().message.clone();
    assert!(message.contains("from call") && message.contains("99.0 MB"), "{message}");
    assert_eq!(ids(&rounds(true)), [""; 0]);
}

#[test]
fn a_reset_releases_every_block_and_is_no_churn() {
    let rounds = |resets: bool| {
        let program = Program::of(3, |it, _| {
            (1..=30).for_each(|id| _ = it.block(Allocate, Segment::Global, (id, MB), MS));
            it.kernel(US).wait(0).block(Free, Segment::Global, (1, MB), 100 * MS);
            for id in 2..=30 {
                let state = if resets { State::Untimed } else { State::Done };
                it.block(Free, Segment::Global, (id, MB), 0)
                    .with(|it| it.with_status(Status::new(state)));
            }
        });
        program.exited()
    };
    assert_eq!(ids(&rounds(false)), ["allocation_churn"]);
    let report = rounds(true);
    assert!(ids(&report).is_empty() && report.warnings.is_empty(), "{report:?}");
    let all = report.memory.unwrap().allocations.unwrap().all;
    assert_eq!((all.peak_bytes, all.leaked_count), (Some(30 * MB), Some(0)));
}
