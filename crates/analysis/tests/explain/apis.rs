//! What a device's API decides: the words of a report, and the costs and codes that apply.

use crate::support::*;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::{By, summarize, summarize_part};
use kernelscope_trace::*;

/// One trace for each API, of the same events on a device of that API.
fn traces(apis: &[&str], events: &[Event], ending: &Ending) -> Vec<Trace> {
    let of = |&api: &&str| {
        let device = Device { name: api.into(), api: api.into(), ..Device::default() };
        trace_on(&device, 1 << 60, &[plain(events)], ending)
    };
    apis.iter().map(of).collect()
}

fn on(apis: &[&str], program: &Program) -> Report {
    let cost = Some(Cost { low_ns: 0, high_ns: 1, optional_ns: 0 });
    summarize(&mut traces(apis, &program.events, &Ending { cost, ..ending(program.now) })).unwrap()
}

fn warning(report: &Report, id: &str) -> String {
    report.warnings.iter().find(|it| it.id == id).unwrap().message.clone()
}

#[test]
fn a_remedy_has_the_words_and_the_calls_of_the_programs_api() {
    let turns =
        Program::of(8, |it, _| _ = it.copy(Kind::HostToDevice, 1 << 24, 9 * MS).kernel(5 * MS));
    let remedy = |api, id| finding(&on(&[api], &turns), id).unwrap().remedy.clone();
    assert!(remedy("cuda", "no_overlap").contains("on a second stream"));
    assert!(remedy("opencl", "no_overlap").contains("on a second queue"));
    let calls =
        |remedy: &str| ["cudaMallocHost", "CL_MEM_ALLOC_HOST_PTR"].map(|it| remedy.contains(it));
    assert_eq!(calls(&remedy("cuda", "transfer_bound")), [true, false]);
    assert_eq!(calls(&remedy("opencl", "transfer_bound")), [false, true]);
    assert_eq!(calls(&remedy("metal", "transfer_bound")), [false, false]);
    let mixed = on(&["cuda", "opencl"], &turns);
    assert_eq!(calls(&finding(&mixed, "transfer_bound").unwrap().remedy), [true, true]);
}

#[test]
fn a_row_by_queue_has_the_word_of_its_own_device() {
    let launch = command(Kind::Kernel, (0, US), (US, MS)).with_queue(QueueId::new(7));
    let mut traces = traces(&["cuda", "opencl"], &[launch], &ending(MS));
    let rows = summarize_part(&mut traces, None, By::Queue).unwrap().operations;
    assert_eq!(Vec::from_iter(rows.iter().flat_map(|it| &it.label)), ["stream 7", "queue 7"]);
}

#[test]
fn an_events_cost_is_subtracted_only_where_the_recorder_adds_events() {
    let quick = Program::of(2001, |it, _| _ = it.kernel(20 * US).wait(6 * US));
    let saving = |api| finding(&on(&[api], &quick), "wait_per_launch")?.saving_at_most_ns;
    assert_eq!([saving("opencl"), saving("cuda")], [None, Some(16 * MS)]);
}

#[test]
fn an_error_code_is_named_by_its_own_api() {
    let failed = Status::new(State::Failed).with_code(-5);
    let program = Program::of(1, |it, _| _ = it.kernel(MS).with(|it| it.with_status(failed)));
    let message = |api| warning(&on(&[api], &program), "failed_commands");
    assert!(message("opencl").contains("(CL_OUT_OF_RESOURCES)"));
    assert!(message("metal").contains("(code -5)"));
}

#[test]
fn every_cause_of_a_loss_has_a_sentence() {
    for &cause in Loss::ALL {
        let ending = Ending { dropped: 1, dropped_by_cause: [(cause, 1)].into(), ..ending(MS) };
        let message = warning(&report_of(Vec::new(), &ending), "dropped");
        assert!(!message.contains("does not say why"), "{cause:?}");
    }
    for &cause in UntimedCause::ALL {
        let launch = command(Kind::Kernel, (0, US), (US, MS));
        let untimed = report(&[launch.with_status(Status::untimed(Some(cause)))], MS);
        assert!(!warning(&untimed, "untimed").contains("does not say why"), "{cause:?}");
    }
}

#[test]
fn a_barrier_without_times_is_excused_only_on_a_driver_that_is_known_to_give_none() {
    let zeros = DeviceTimes { queued: Some(0), submitted: Some(0), start: Some(0), end: Some(0) };
    let barrier = command(Kind::Queue, (0, US), (0, 0)).with_seen(START + MS).with_times(&zeros);
    let outcomes = |vendor: &str| {
        let device =
            Device { api: "opencl".into(), vendor: Some(vendor.into()), ..Device::default() };
        let trace = trace_on(&device, 1 << 60, &[vec![Record::plain(&barrier)]], &ending(MS));
        let row = summarize(&mut [trace]).unwrap().operations.remove(0);
        (row.untimed, row.invalid)
    };
    assert_eq!(
        [outcomes("NVIDIA Corporation"), outcomes("Intel(R) Corporation")],
        [(1, 0), (0, 1)]
    );
}
