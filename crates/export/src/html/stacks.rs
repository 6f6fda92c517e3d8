//! The stacks of a page, and the device time and the idle time of each. A comparison has those of two sides.

use super::values::deflated;
use crate::frames::{self, file_name};
use crate::profiles::samples_of;
use crate::table::steps::PerStep;
use crate::text::shortened;
use kernelscope_analysis::compare::Side;
use kernelscope_analysis::html_timeline::StackTimes;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::sites::{StackNumber, StackTable};
use kernelscope_trace::{Frame, Owner};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};
use std::hash::Hash;
use std::io;

/// The most stacks and samples. Both are halved until the stacks fit their bytes.
const MOST_STACKS: usize = 20_000;
const SAMPLES_FOR_EACH_STACK: usize = 3;
const MAX_BYTES: usize = 1_500_000;
const TEXT_COLUMNS: usize = 240;

/// Numbers distinct values from 0.
struct Interned<T> {
    list: Vec<T>,
    positions: FxHashMap<T, u32>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { list: Vec::new(), positions: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Interned<T> {
    fn add(&mut self, value: T) -> u32 {
        *self.positions.entry(value).or_insert_with_key(|value| {
            self.list.push(value.clone());
            self.list.len() as u32 - 1
        })
    }
}

#[derive(Clone, Eq, Hash, PartialEq, Serialize)]
struct ShownFrame {
    name: String,
    /// The source file, or else the library.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    owner: &'static str,
}

#[derive(Clone, Eq, Hash, PartialEq, Serialize)]
struct ShownStack {
    frames: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    backward: bool,
    /// Whether outer frames are missing.
    cut: bool,
}

/// An operation, or a cause of idle time.
#[derive(Clone, Eq, Hash, PartialEq, Serialize)]
struct Leaf {
    name: String,
    idle: bool,
}

/// For each side, the sums over its runs: of the whole time, and of the time in the mean steady step on the mean device.
type Times = [[f64; 2]; 2];

/// What the flame graphs are drawn from.
#[derive(Default)]
pub struct Stacks {
    frames: Interned<ShownFrame>,
    stacks: Interned<ShownStack>,
    leaves: Interned<Leaf>,
    samples: FxHashMap<(Option<u32>, u32), Times>,
    runs: [u32; 2],
    /// The hashes that the user's files have had, by the files' names.
    hashes: FxHashMap<String, FxHashSet<u64>>,
    /// Whether some run has no steps, has no idle time, or has estimated times.
    lacks_steps: bool,
    lacks_idle: bool,
    is_estimated: bool,
    is_windowed: bool,
    /// What the runs' tables say of a step's devices.
    step_remarks: FxHashSet<String>,
}

fn text(text: &str) -> String {
    shortened(text, TEXT_COLUMNS)
}

impl Stacks {
    /// Adds one run to a side of a comparison.
    pub fn add(&mut self, side: Side, report: &Report, times: &StackTimes) {
        self.add_run(side, report, times);
    }

    /// Adds a run, and gives the index of each of its stacks, in the order of their numbers.
    pub(super) fn add_run(&mut self, side: Side, report: &Report, times: &StackTimes) -> Vec<u32> {
        let indexes = self.add_table(&report.stack_table);
        let steps = PerStep::of(report);
        let mut add = |stack: Option<StackNumber>, leaf: Leaf, ns: u64, steady_ns: u64| {
            let key = (stack.map(|it| indexes[it.get() as usize - 1]), self.leaves.add(leaf));
            let [whole, step] = &mut self.samples.entry(key).or_default()[side as usize];
            (*whole, *step) = (
                *whole + ns as f64,
                *step + steps.as_ref().map_or(0.0, |it| steady_ns as f64 / it.count),
            );
        };
        for (position, row) in report.operations.iter().enumerate() {
            for part in samples_of(row) {
                let leaf = Leaf { name: text(row.shown_name()), idle: false };
                let steady_ns = times.steady_work.get(&(position, part.stack)).copied();
                add(part.stack, leaf, part.device_ns, steady_ns.unwrap_or(0));
                self.is_estimated |= row.estimated;
            }
        }
        for part in &times.idle {
            let leaf = Leaf { name: part.cause.words().into(), idle: true };
            add(part.stack, leaf, part.ns, part.steady_ns);
        }
        self.runs[side as usize] += 1;
        self.lacks_steps |= steps.is_none();
        self.step_remarks.extend(steps.map(|it| it.remark));
        self.is_windowed |= report.window.is_some();
        self.lacks_idle |= report.idle.is_none();
        indexes
    }

    fn add_table(&mut self, table: &StackTable) -> Vec<u32> {
        let frames = Vec::from_iter(table.frames().map(|(_, frame)| self.add_frame(frame)));
        let indexes = table.stacks().map(|(_, stack)| {
            self.stacks.add(ShownStack {
                frames: stack.frames.iter().map(|it| frames[it.get() as usize - 1]).collect(),
                site: table.site(stack.site).map(super::answer::label),
                operator: table.label(stack.operator).map(text),
                module: table.label(stack.module).map(text),
                backward: stack.is_backward,
                cut: stack.cut.is_some(),
            })
        });
        indexes.collect()
    }

    fn add_frame(&mut self, frame: &Frame) -> u32 {
        let path = frame.file.as_deref().or(frame.library.as_deref()).map(text);
        if let Some((path, hash)) =
            path.as_deref().zip(frame.source_hash).filter(|_| frame.owner == Owner::User)
        {
            self.hashes.entry(file_name(path).into()).or_default().insert(hash);
        }
        self.frames.add(ShownFrame {
            name: text(&frames::function(frame)),
            path,
            line: frame.line,
            owner: frames::owner(frame),
        })
    }

    /// The stacks as JSON, deflated. Where there are too many, those with the least time are left out.
    pub(super) fn pack(&self) -> io::Result<String> {
        let mut most = MOST_STACKS;
        loop {
            let packed = deflated(&[self.largest(most).to_string().as_bytes()])?;
            if packed.len() <= MAX_BYTES {
                return Ok(packed);
            }
            most /= 2;
        }
    }

    /// In a comparison, a line's number means the same on both sides only if its file has not changed.
    fn comparable(&self, frame: &ShownFrame) -> ShownFrame {
        let hashes = frame.path.as_deref().and_then(|it| self.hashes.get(file_name(it)));
        let is_sound =
            self.runs[Side::Base as usize] == 0 || hashes.is_some_and(|it| it.len() == 1);
        ShownFrame { line: frame.line.filter(|_| is_sound), ..frame.clone() }
    }

    fn largest(&self, most: usize) -> Value {
        let size = |times: &Times| times[0][0] + times[1][0];
        let mut samples = Vec::from_iter(self.samples.iter().map(|(&key, &times)| (key, times)));
        samples.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)).then(a.0.cmp(&b.0)));
        let mut kept = FxHashSet::default();
        for stack in samples.iter().filter_map(|it| it.0.0).chain(0..self.stacks.list.len() as u32)
        {
            kept.extend((kept.len() < most).then_some(stack));
        }

        let (mut frames, mut leaves) = (Interned::default(), Interned::default());
        let stacks = Vec::from_iter((0..).zip(&self.stacks.list).map(|(index, stack)| {
            let shown = stack
                .frames
                .iter()
                .map(|&it| frames.add(self.comparable(&self.frames.list[it as usize])));
            kept.contains(&index).then(|| ShownStack { frames: shown.collect(), ..stack.clone() })
        }));
        let (mut shown, mut rests) = (Vec::new(), [Times::default(); 2]);
        for ((stack, leaf), times) in samples {
            let leaf = &self.leaves.list[leaf as usize];
            if shown.len() < SAMPLES_FOR_EACH_STACK * most
                && stack.is_none_or(|it| kept.contains(&it))
            {
                shown.push((stack, leaves.add(leaf.clone()), times));
            } else {
                let rest = rests[usize::from(leaf.idle)].as_flattened_mut();
                rest.iter_mut().zip(times.as_flattened()).for_each(|(sum, ns)| *sum += ns);
            }
        }
        for (idle, times) in [false, true].into_iter().zip(rests).filter(|it| size(&it.1) > 0.0) {
            shown.push((None, leaves.add(Leaf { name: "(smaller parts)".into(), idle }), times));
        }
        let samples = shown.into_iter().map(|(stack, leaf, times)| {
            let [base, new] =
                [0, 1].map(|side| times[side].map(|ns| ns / f64::from(self.runs[side].max(1))));
            json!([stack, leaf, new, base])
        });
        let step_remark = match self.step_remarks.len() {
            ..=1 => self.step_remarks.iter().next().map_or("", String::as_str),
            _ => ", mean of each run's GPUs",
        };
        json!({
            "step_remark": step_remark,
            "windowed": self.is_windowed,
            "samples": Vec::from_iter(samples),
            "frames": frames.list,
            "stacks": stacks,
            "leaves": leaves.list,
            "has_steps": !self.lacks_steps,
            "has_idle": !self.lacks_idle,
            "estimated": self.is_estimated,
        })
    }
}
