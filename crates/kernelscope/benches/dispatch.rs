//! What the runtime adds to a dispatch, beside plain `opencl3` doing the same timed work.
//!
//! Both set three arguments and launch, wait after every 1,000, and read each launch's queued, submitted,
//! start and end times. It runs on the null driver, or with `--gpu` on the machine's own.
//!
//! Each round gives each contender a process of its own. With two contexts in one, NVIDIA's driver favours
//! the later by 3%.
#![allow(unsafe_code)]

use kernelscope::opencl::opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use kernelscope::opencl::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use kernelscope::opencl::opencl3::{context::Context, kernel::Kernel, program::Program};
use kernelscope::runtime::{Runtime, Source};
use kernelscope_testkit::Driver;
use std::error::Error;
use std::time::Instant;
use std::{env, hint, process, ptr};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = "kernel void tick(global const float *x, global float *y, float a) {
    y[get_global_id(0)] = a * x[get_global_id(0)];
}";
const BATCH: usize = 1000;
const THREADS: [usize; 3] = [64, 1, 1];
const ROUNDS: usize = 11;
/// Stretches that one process times, after one to warm up.
const STRETCHES: usize = 5;
/// Tells a process what to be, `opencl3` or `runtime`, and on how many queues.
const CONTENDER: &str = "DISPATCH_CONTENDER";

/// A function that runs one batch. Launches go to the queues in turn, each with buffers of its own.
fn plain(queues: usize) -> Result<impl FnMut() -> Result<()>> {
    let context = Context::from_device(&kernelscope::opencl::default_device()?)?;
    let queue = || CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE);
    let kernel =
        Kernel::create(&Program::create_and_build_from_source(&context, SOURCE, "")?, "tick")?;
    // SAFETY: there is no host pointer.
    let buffer = || unsafe {
        Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, THREADS[0], ptr::null_mut())
    };
    let lanes = (0..queues).map(|_| Ok((queue()?, buffer()?, buffer()?)));
    let (lanes, mut events) = (lanes.collect::<Result<Vec<_>>>()?, Vec::with_capacity(BATCH));
    Ok(move || {
        for (queue, x, y) in lanes.iter().cycle().take(BATCH) {
            // SAFETY: the arguments are the kernel's, and it has a thread for each element.
            events.push(unsafe {
                kernel.set_arg(0, &x.get())?;
                kernel.set_arg(1, &y.get())?;
                kernel.set_arg(2, &2.0_f32)?;
                queue.enqueue_nd_range_kernel(
                    kernel.get(),
                    3,
                    ptr::null(),
                    THREADS.as_ptr(),
                    THREADS.as_ptr(),
                    &[],
                )?
            });
        }
        lanes.iter().try_for_each(|lane| lane.0.finish())?;
        for event in events.drain(..) {
            hint::black_box([
                event.profiling_command_queued()?,
                event.profiling_command_submit()?,
                event.profiling_command_start()?,
                event.profiling_command_end()?,
            ]);
        }
        hint::black_box(&context);
        Ok(())
    })
}

/// The same as [`plain`].
fn with_runtime(runtime: &Runtime, streams: usize) -> Result<impl FnMut() -> Result<()>> {
    // SAFETY: as in `plain`.
    let tick = unsafe { runtime.compile(Source::new().opencl(SOURCE))? }.pipeline("tick")?;
    let buffer = || runtime.buffer::<f32>(THREADS[0]);
    let lanes = (0..streams).map(|_| Ok((runtime.stream()?, buffer()?, buffer()?)));
    let lanes = lanes.collect::<Result<Vec<_>>>()?;
    Ok(move || {
        for (stream, x, y) in lanes.iter().cycle().take(BATCH) {
            let mut encoder = runtime.encoder();
            encoder.pipeline(&tick)?.bind(0, x.input())?.bind(1, y.output())?;
            encoder.constant(2, 2.0_f32)?.dispatch([1; 3], THREADS)?;
            stream.submit(encoder.end())?;
        }
        Ok(lanes.iter().try_for_each(|lane| lane.0.finish())?)
    })
}

fn ns_each(batches: usize, batch: &mut impl FnMut() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    (0..batches).try_for_each(|_| batch())?;
    Ok(began.elapsed().as_nanos() as f64 / (batches * BATCH) as f64)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// One contender's nanoseconds for a dispatch.
fn contend(who: &str, streams: usize, batches: usize) -> Result<f64> {
    let stretches: Result<Vec<f64>> = if who == "opencl3" {
        let mut batch = plain(streams)?;
        (0..=STRETCHES).map(|_| ns_each(batches, &mut batch)).collect()
    } else {
        let runtime = Runtime::new()?;
        let mut batch = with_runtime(&runtime, streams)?;
        let stretch = |_| {
            let (ns, profile) = (ns_each(batches, &mut batch)?, runtime.take_profile()?);
            let timed = profile.statistics().kind(kernelscope::Kind::Kernel).map(|it| it.timed);
            assert_eq!(timed, Some((batches * BATCH) as u64));
            Ok(ns)
        };
        (0..=STRETCHES).map(stretch).collect()
    };
    Ok(median(stretches?.split_off(1)))
}

fn main() -> Result<()> {
    let on_gpu = env::args().any(|it| it == "--gpu");
    let batches = if on_gpu { 5 } else { 100 };
    if let Some((who, streams)) = env::var(CONTENDER).unwrap_or_default().split_once(' ') {
        println!("{}", contend(who, streams.parse()?, batches)?);
        return Ok(());
    }
    let run = |who: &str, streams: usize| -> Result<f64> {
        let mut child = process::Command::new(env::current_exe()?);
        child.args(env::args().skip(1)).env(CONTENDER, format!("{who} {streams}"));
        if !on_gpu {
            Driver::Null.select(child.env("NULLCL_ARGUMENTS", "3"));
        }
        let output = child.stderr(process::Stdio::inherit()).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    println!("medians of {ROUNDS} rounds of {} dispatches", STRETCHES * batches * BATCH);
    for (streams, label) in [(1, "one stream"), (2, "two streams")] {
        let rounds = (0..ROUNDS).map(|_| Ok([run("opencl3", streams)?, run("runtime", streams)?]));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let figures = |&[plain, ours]: &[f64; 2]| [plain, ours, ours - plain, ours / plain];
        let [plain, ours, more, ratio] = [0, 1, 2, 3]
            .map(|column| median(rounds.iter().map(|it| figures(it)[column]).collect()));
        println!(
            "opencl3 {plain:.0} ns, {label} {ours:.0} ns: {more:.0} ns more, {ratio:.3} times"
        );
    }
    Ok(())
}
