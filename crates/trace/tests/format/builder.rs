//! The builder, used as an importer would: one event at a time, out of order, from several processes.

use kernelscope_trace::*;

#[test]
fn interleaved_events_are_read_back_sorted_with_their_names_and_processes() {
    const EVENTS: u64 = 150_000;
    let mut bytes = Vec::new();
    let mut builder = Builder::new(&mut bytes, &Recording::default()).unwrap();
    let pids = [Some(7), None, Some(9)];
    let processes =
        pids.map(|pid| builder.add_process(pid.map(|pid| Process { pid, ..Process::default() })));
    let name_at = |time_ns: u64| Name { text: format!("kernel{}", time_ns % 5), ..Name::default() };
    let device = Device {
        name: "Card".into(),
        stated_abilities: Some(Abilities { always_timed: true, ..Abilities::default() }),
        ..Device::default()
    };
    for time_ns in (0..EVENTS).map(|index| index ^ 0b1111) {
        let event = Event::new(Kind::Kernel, Flags::COMMAND, None, time_ns)
            .with_status(Status::new(State::Untimed))
            .with_name(builder.name(&name_at(time_ns)))
            .with_device(builder.device(&device));
        builder.push(processes[time_ns as usize % 3], &event, &time_ns.to_le_bytes()).unwrap();
    }
    assert_eq!(builder.name(&Name::default()), NameId::new(6));
    builder.finish(&Ending::default()).unwrap();

    let (mut trace, mut batch) = (Trace::from_bytes(bytes).unwrap(), Batch::default());
    let mut times = Vec::new();
    while trace.read(&mut batch).unwrap() {
        assert!(batch.events().is_sorted_by_key(Event::host_begin_ns));
        let pid = batch.dictionary.process().map(|process| process.pid);
        for Record { event, attributes, .. } in batch.records() {
            let time_ns = event.host_begin_ns();
            assert_eq!((pid, attributes), (pids[time_ns as usize % 3], &time_ns.to_le_bytes()[..]));
            assert_eq!(batch.dictionary.name(event.name().unwrap()), Some(name_at(time_ns)));
            assert_eq!(batch.dictionary.device(event.device().unwrap()).as_ref(), Some(&device));
            times.push(time_ns);
        }
    }
    times.sort_unstable();
    assert!(times.into_iter().eq(0..EVENTS));
    assert_eq!(*trace.condition(), Condition::default());
}

#[test]
fn pushed_events_reach_the_stream_before_the_end() {
    let mut bytes = Vec::new();
    let mut builder = Builder::new(&mut bytes, &Recording::default()).unwrap();
    let process = builder.add_process(None);
    for time_ns in 0..100_000 {
        let event = Event::new(Kind::Kernel, Flags::COMMAND, None, time_ns);
        builder.push(process, &event.with_status(Status::new(State::Untimed)), &[]).unwrap();
    }
    drop(builder);
    assert!(Trace::from_bytes(bytes).unwrap().events() > 50_000);
}
