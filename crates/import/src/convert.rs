//! Writes a whole trace from the collected records, with what the trace must say about its origin.

use crate::contexts::Contexts;
use crate::error::Failure;
use crate::join::{Join, Tally};
use crate::output::Output;
use crate::profile::{Header, Profile};
use crate::samples::Sampler;
use crate::sweep::sweep;
use kernelscope_trace::{
    Abilities, Api, Builder, Device, Ending, Import, Process, Recording, TimeBase,
};
use std::io::Write;

pub(crate) fn write<W: Write>(profile: Profile, out: W) -> Result<W, Failure> {
    let (start_ns, end_ns) =
        profile.extent_ns.ok_or(Failure::OtherJson("its events have no times"))?;
    let mut notes = notes_on(&profile);
    let Profile { header, spans, activities, names, details, works, threads, .. } = profile;
    let pid =
        threads.values().filter(|it| it.calls != 0).max_by_key(|it| it.calls).map(|it| it.pid);
    let name =
        pid.and_then(|pid| profile.process_names.get(&pid)).map_or("PyTorch", |&it| names.get(it));
    let recording = Recording {
        id: profile.fingerprint ^ header.rank.unwrap_or(0),
        name: name.into(),
        host: header.host.clone().unwrap_or_default(),
        rank: header.rank,
        start_ns,
        start_unix_ns: header.base_ns.filter(|&ns| ns < 1 << 62).unwrap_or(0) + start_ns,
        ..Recording::default()
    };
    let mut builder = Builder::new(out, &recording)?;
    let process = builder.add_process(pid.map(|pid| Process {
        pid,
        name: name.into(),
        ..Process::default()
    }));
    let (mut output, mut contexts) = (Output::new(builder, process), Contexts::new(names, details));

    let sampler = Sampler::new(&threads, pid, (start_ns, end_ns));
    let calls = sweep(spans.finish()?, end_ns, sampler, &mut contexts, &mut output)?;
    let join = Join {
        contexts: &mut contexts,
        output: &mut output,
        works: &works,
        threads: &threads,
        describe: &|number| device(number, &header, profile.api.unwrap_or("cuda"), pid),
        start_ns,
        world_size: header.world_size,
        tally: Tally::default(),
    };
    let tally = join.run(calls, activities.finish()?)?;

    if !profile.is_cut_short {
        notes.extend(notes_on_join(&tally));
    }
    let import = Import {
        source: "PyTorch's profiler".into(),
        is_cut_short: profile.is_cut_short,
        lost_events: profile.lost_events,
        steps: tally
            .steps
            .map(|(first, last)| (u64::from(first.get() - 1), u64::from(last.get() - 1))),
        notes,
    };
    Ok(output.finish(&Ending {
        end_ns: Some(end_ns),
        import: Some(import),
        ..Ending::default()
    })?)
}

fn device(number: u8, header: &Header, api: &str, pid: Option<u32>) -> Device {
    // Launchers often show each rank its GPU as device 0, so a number identifies a GPU only within its process.
    let owner = match header.rank {
        Some(rank) => format!("rank {rank:06}"),
        None => format!("process {}", pid.unwrap_or(0)),
    };
    let unnamed = || match Api::each_in(api).next() {
        Some(api) => format!("{} device {number}", api.title),
        None => format!("GPU {number}"),
    };
    let abilities = Abilities {
        clock: TimeBase::Host,
        always_timed: true,
        ends_only: true,
        ..Abilities::default()
    };
    Device {
        name: header.device_names.get(&number).cloned().unwrap_or_else(unnamed),
        api: api.into(),
        identity: Some(format!("{owner}, device {number:03}")),
        streams: true,
        stated_abilities: Some(abilities),
        ..Device::default()
    }
}

/// The sentences of the rows whose conditions hold.
fn chosen<const N: usize>(rows: [(bool, String); N]) -> Vec<String> {
    rows.into_iter().filter(|row| row.0).map(|row| row.1).collect()
}

fn notes_on(profile: &Profile) -> Vec<String> {
    chosen([
        (
            profile.has_python_events,
            "PyTorch's profiler records functions and not their lines, so a site's line is usually where its function \
             begins. `kernelscope run` records the line of each call."
                .into(),
        ),
        (
            !profile.has_python_events && !profile.has_call_stacks && !profile.is_cut_short,
            "The PyTorch trace has no Python stacks. To see your functions and modules, profile with with_stack=True."
                .into(),
        ),
        (
            profile.lacks_details,
            "The PyTorch trace has more distinct shapes and stacks than kernelscope keeps, so some commands lack theirs."
                .into(),
        ),
        (
            profile.lost_labels != 0,
            format!(
                "Left out {} of the operators, annotations and Python calls, which could not be read. Commands within \
                 those can lack an operator or a frame.",
                profile.lost_labels
            ),
        ),
    ])
}

fn notes_on_join(Tally { steps, bare_launches, bare_commands }: &Tally) -> Vec<String> {
    chosen([
        (
            steps.is_none(),
            "The PyTorch trace marks no steps. Any steps were found from calls that repeat, and may be a model's layers. \
             To mark the steps, give the profiler a `schedule`, and call its step() in each."
                .into(),
        ),
        (
            *bare_launches != 0,
            format!(
                "The PyTorch trace has no kernel for {bare_launches} of its launches, so those count only as calls. A \
                 launch has none if a graph captured it, if it ran after the profiler stopped, or if the profiler dropped it."
            ),
        ),
        (
            *bare_commands != 0,
            format!(
                "The PyTorch trace has no call for {bare_commands} of its commands, so those have no operator or site. \
                 That is usual for commands that were queued before the profiler started."
            ),
        ),
    ])
}
