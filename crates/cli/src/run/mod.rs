//! `kernelscope run`: starts the program with the agent, collects its records, and summarises them.

mod agent;
pub(crate) mod counters;
mod descendants;
mod destination;
mod exporters;
mod job_control;
mod live;
mod naming;
mod procfs;
mod recovery;
mod sampling;
mod scratch;
mod script;
pub(crate) mod signal_probe;
mod stuck;
mod summary;
mod supervise;
mod survivors;
pub(crate) mod system;

use crate::arguments::Run;
use crate::output::complain;
use anyhow::Context;
use counters::Counters;
use descendants::Descendants;
use destination::Destination;
use exporters::Exporters;
use kernelscope_analysis::describe_killed;
use kernelscope_record::clock::now_ns;
use kernelscope_trace::{Collector, Exit, Recording};
use live::Live;
use scratch::Scratch;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;
use supervise::{Finished, Kept, Supervisor};

/// A shell's statuses for a program that cannot be run, and for one that is not there.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(crate) fn run(arguments: &Run) -> anyhow::Result<u8> {
    let (program, words) = arguments.command.split_first().context("no program was given")?;
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
    let signals = system::Signals::take_over();
    let agent = agent::unpack()?;
    // Start the counters before the recording, because starting takes half a second that should not
    // count as the program's time.
    let interval = arguments.counter_interval.unwrap_or(kernelscope_counters::DEFAULT_INTERVAL);
    let counters = arguments.counters.then(|| Counters::start(interval));
    let recording = begin(&name, arguments);
    let exporters = Exporters::claim(arguments, &recording)?;
    let (mut scratch, mut destination, mut collector) = match arguments.no_trace {
        true => Scratch::open(&recording).map(|it| (Some(it.0), None, it.1))?,
        false => claim(arguments, &recording).map(|it| (None, Some(it.0), it.1))?,
    };
    let mut live = Live::begin(&mut collector, &recording, exporters)?;
    live.open_exporters()?;
    if let Some(Err(why)) = &counters {
        counters::warn(&mut collector, why.clone());
    }
    let probe = signal_probe::SignalProbe::start();
    let descendants = Descendants::expect(collector.spool(), agent.path())?;
    let mut command = Command::new(program);
    command.args(words).envs(agent::environment(agent.path(), collector.spool()));
    system::pass_on_inheritance(&mut command);
    system::adopt_orphans();
    let child = match command.spawn() {
        Ok(child) => child.id(),
        Err(error) => {
            complain(&format!("cannot run {}: {error}", program.display()));
            return Ok(if error.kind() == io::ErrorKind::NotFound {
                NOT_FOUND
            } else {
                NOT_EXECUTABLE
            });
        }
    };
    // Each arena takes a descriptor. The program has kept its own limit.
    system::allow_many_files();
    destination.iter_mut().for_each(Destination::start);
    scratch.iter_mut().for_each(Scratch::keep);

    // From here on the exit status is the program's, whatever happens to the recording.
    let totals = live.totals();
    let counters = counters.and_then(Result::ok);
    let mut supervisor =
        Supervisor::new(collector, signals, counters, live, descendants, destination, agent);
    supervisor.sampling =
        (!arguments.no_trace).then(|| sampling::Sampling::start(&recording)).flatten();
    let (exit, ended_ns) = supervisor.follow(child, probe);
    let wall_ns = ended_ns - recording.start_ns;
    let Finished { kept, closed, children } = supervisor.finish();
    match kept {
        Kept::Trace(path) => {
            if let Err(error) = closed {
                complain(&format!(
                    "cannot finish {}: {error}; the rest is in the .regions folder beside it",
                    path.display()
                ));
            }
            if let Ok(Err(error)) = std::panic::catch_unwind(|| summary::conclude(&path)) {
                complain(&error.to_string());
            }
        }
        Kept::Earlier(path) => {
            let failure = totals.snapshot().failure;
            [describe_killed(&children), failure].iter().flatten().for_each(|it| complain(it));
            complain(&format!(
                "{name} failed ({exit}) and recorded nothing, so the earlier {} was kept",
                path.display()
            ));
        }
        Kept::Nothing | Kept::Lost(_) => {
            if let Kept::Lost(error) = kept {
                complain(&format!("{error:#}"));
            } else if let Err(error) = closed {
                complain(&format!("cannot finish the recording: {error}"));
            }
            summary::conclude_without_trace(
                recording.script.as_deref().unwrap_or(&name),
                wall_ns,
                exit,
                &totals.snapshot(),
            );
            describe_killed(&children).inspect(|it| complain(it));
        }
    }
    if exit == Exit::Signal(libc::SIGINT as u8) {
        system::end_by_interrupt_under_a_shell();
    }
    Ok(match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => 128 + signal,
    })
}

/// Claims the trace's path, and begins the trace there.
fn claim(arguments: &Run, recording: &Recording) -> anyhow::Result<(Destination, Collector)> {
    let defaults = || naming::defaults(&recording.name);
    let claimed = match &arguments.output {
        Some(pattern) => Destination::replacing(naming::expand(pattern)?),
        None => Destination::first_free(defaults()),
    };
    match claimed.and_then(|it| open(it, recording)) {
        // A full disk must not keep the program from running.
        Err(error) if is_out_of_space(&error) => {
            let elsewhere = defaults().map(|name| std::env::temp_dir().join(name));
            let Ok(opened) = Destination::first_free(elsewhere).and_then(|it| open(it, recording))
            else {
                return Err(error);
            };
            complain(&format!("{error:#}; recording to {} instead", opened.0.path().display()));
            Ok(opened)
        }
        opened => opened,
    }
}

fn open(
    destination: Destination,
    recording: &Recording,
) -> anyhow::Result<(Destination, Collector)> {
    let collector = destination
        .spool()
        .alias(recording.id)
        .and_then(|spool| Collector::begin(destination.file()?, spool, recording))
        .with_context(|| format!("cannot write {}", destination.path().display()))?;
    Ok((destination, collector))
}

fn is_out_of_space(error: &anyhow::Error) -> bool {
    let kind = error.root_cause().downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

fn begin(name: &str, arguments: &Run) -> Recording {
    let (start_ns, since_epoch) = (now_ns(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    Recording {
        id: RandomState::new().hash_one(start_ns),
        name: name.into(),
        script: script::of(&arguments.command),
        host: system::host_name(),
        rank: kernelscope_record::rank::rank(),
        start_ns,
        start_unix_ns: since_epoch.as_nanos() as u64,
        max_overhead_ppm: arguments.max_overhead,
        max_size_bytes: arguments.max_size,
        keeps_last: arguments.keep == Some(crate::arguments::Keep::Last),
        syncs_each_launch: arguments.sync,
        stacks: arguments.stacks.into(),
    }
}
