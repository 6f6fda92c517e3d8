//! Random programs on several streams that share buffers.

use crate::chaos::{World, random_buffer, random_stream, under_faults};
use crate::kernels::{Built, Kernels};
use crate::model::{Action, LEN};
use crate::support::{Device, Tally, assert_nothing_leaks, for_seeds};
use fastrand::Rng;
use kernelscope::runtime::{Error, Event, Faults, Graph, Result, Stream, Ticket};
use kernelscope_testkit::{Driver, isolated};

struct Program<'a> {
    world: &'a mut World,
    /// Whether it keeps to one stream and often lets the runtime drain, as most real programs do.
    is_calm: bool,
    current: usize,
    tally: Tally,
    plain: Vec<Ticket>,
    downloads: Vec<(Ticket<Vec<u32>>, Vec<u32>)>,
}

impl Program<'_> {
    fn submit(&mut self, stream: &Stream, action: &Action, keeps_ticket: bool) {
        let World { runtime, kernels, buffers, model, .. } = &mut *self.world;
        let expected = action.apply(model);
        match kernels.build(runtime, action, buffers) {
            Built::Plain(work) => {
                self.plain.extend(Some(stream.submit(work).unwrap()).filter(|_| keeps_ticket))
            }
            Built::Download(work) => {
                self.downloads.push((stream.submit(work).unwrap(), expected.unwrap()))
            }
        }
    }

    /// What a call gave, unless a fault has made it fail.
    fn unless_struck<T>(&mut self, result: Result<T>) -> Option<T> {
        if let Err(error) = &result {
            self.tally.outcome::<()>(&Err(error.clone()));
        }
        result.ok()
    }

    fn step(&mut self, rng: &mut Rng, streams: &mut [Stream], events: &mut Vec<Event>) {
        if !self.is_calm || rng.u8(..10) == 0 {
            self.current = rng.usize(..streams.len());
        }
        let (at, count) = (self.current, self.world.buffers.len());
        let (runtime, stream) = (&self.world.runtime, streams[at].clone());
        match rng.u8(..100) {
            0..5 => {
                let event = if rng.bool() { runtime.timing_event() } else { runtime.sync_event() };
                events.push(event.unwrap());
                stream.record(events.last().unwrap()).unwrap();
            }
            5..10 if !events.is_empty() => stream.wait_for(rng.choice(&*events).unwrap()).unwrap(),
            10 if !events.is_empty() => events.swap_remove(0).wait().unwrap(),
            11..14 => {
                let (made, to) = (random_buffer(rng, runtime), rng.usize(..count));
                if let Some(buffer) = self.unless_struck(made) {
                    self.world.buffers[to] = buffer;
                    self.world.model[to] = vec![0; LEN];
                    if rng.u8(..3) == 0 {
                        self.submit(&stream, &Action::Fill { to, value: rng.u32(..) }, true);
                    }
                }
            }
            14..16 => {
                let made = random_stream(rng, runtime);
                streams[at] = self.unless_struck(made).unwrap_or(stream);
            }
            16 => _ = self.unless_struck(stream.finish()),
            17 => runtime.maintain(),
            18 if rng.u8(..8) == 0 => {
                let made = Kernels::new(runtime, self.world.has_cpu_forms, None);
                if let Some(kernels) = self.unless_struck(made) {
                    self.world.kernels = kernels;
                }
            }
            19..22 => {
                let (mut graph, action) = (Graph::new(), Action::random(rng, 0..count));
                action.apply(&mut self.world.model);
                let World { runtime, kernels, buffers, .. } = &*self.world;
                if let Built::Plain(work) = kernels.build(runtime, &action, buffers) {
                    graph.add("only", &[], work);
                }
                stream.run(graph).unwrap();
            }
            22..34 if self.is_calm => {
                runtime.pause().unwrap();
                runtime.resume();
            }
            _ => self.submit(&stream, &Action::random(rng, 0..count), rng.u8(..4) != 0),
        }
    }

    fn run(&mut self, rng: &mut Rng, mut streams: Vec<Stream>) {
        let mut events = Vec::new();
        (0..rng.usize(20..200)).for_each(|_| self.step(rng, &mut streams, &mut events));
        for from in 0..self.world.buffers.len() {
            self.submit(&streams[0], &Action::Download { from, range: 0..LEN }, true);
        }
        drop(streams);
        let is_awaited = rng.bool();
        for (ticket, expected) in self.downloads.drain(..) {
            let outcome = if is_awaited { pollster::block_on(ticket) } else { ticket.wait() };
            self.tally.outcome(&outcome);
            if let Ok(found) = outcome {
                assert!(found.value == expected, "a wrong download from {:?}", found.place);
                self.tally.add("right downloads", 1);
            }
        }
        for ticket in self.plain.drain(..) {
            let outcome = ticket.wait();
            assert!(!matches!(outcome, Err(Error::Cancelled(_))));
            self.tally.outcome(&outcome);
        }
    }
}

fn case(device: Device, has_faults: bool, seed: u64) -> Tally {
    let (mut rng, faults) = (Rng::with_seed(seed), Faults::new());
    let count = rng.usize(2..8);
    let mut world = World::new(&mut rng, device, &faults, count);
    let streams = (0..rng.usize(1..6)).map(|_| random_stream(&mut rng, &world.runtime).unwrap());
    let streams = streams.collect();
    let (tally, plain, downloads) = Default::default();
    let mut program =
        Program { world: &mut world, is_calm: rng.bool(), current: 0, tally, plain, downloads };
    match has_faults {
        true => under_faults(rng.fork(), device, &faults, || program.run(&mut rng, streams)),
        false => program.run(&mut rng, streams),
    }
    let (mut tally, runtime) = (program.tally, world.into_runtime());
    runtime.pause().unwrap();
    let statistics = runtime.statistics();
    assert!(has_faults || tally.get("failures") + statistics.failures == 0, "{tally:?}");
    tally.recoveries(&statistics);
    assert_nothing_leaks(runtime);
    tally
}

const SURVIVED: &[&str] = &[
    "right downloads",
    "succeeded after retries",
    "fell back",
    "driver errors",
    "lost contents",
    "bystanders",
    "failed fast",
    "reopenings",
];

#[test]
fn without_faults_nothing_fails_on_the_cpu() {
    // The retries are those of allocations that met the memory limit.
    for_seeds(150, (50, &["right downloads", "retries"]), |seed| case(Device::Cpu, false, seed));
}

#[test]
fn without_faults_nothing_fails_on_pocl() {
    isolated(Driver::Pocl, &[], || {
        for_seeds(15, (100, &["right downloads"]), |seed| case(Device::OpenCl, false, seed));
    });
}

#[test]
fn under_faults_every_download_is_right_or_an_error_on_the_cpu() {
    for_seeds(300, (50, SURVIVED), |seed| case(Device::Cpu, true, seed));
}

#[test]
fn under_faults_every_download_is_right_or_an_error_on_pocl() {
    isolated(Driver::Pocl, &[], || {
        for_seeds(30, (5, SURVIVED), |seed| case(Device::OpenCl, true, seed));
    });
}
