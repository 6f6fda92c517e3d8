//! Runs PyTorch's workloads, and reads what the trace says of each launch.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use kernelscope_testkit::script;
use kernelscope_trace::{Batch, Kind, Language, Owner, StackIndex, Stacks, Trace};
use serde_json::{Value, json};

use crate::support::{Scene, TRACE, argv};

/// A Python with PyTorch, and the arguments that make a workload use its device.
pub(super) struct Pytorch {
    pub(super) scene: Scene,
    pub(super) python: OsString,
    pub(super) last_arguments: Vec<OsString>,
}

/// A kernel, or a fill or a copy on the device, which some operators use instead.
pub(super) struct Launch {
    pub(super) is_kernel: bool,
    pub(super) kernel: String,
    pub(super) device_ns: u64,
    /// The lines of the user's Python frames, innermost first.
    pub(super) lines: Vec<u32>,
    /// The innermost mark among those lines, then the next, and so on. A site without a mark is its line's number.
    pub(super) marks: Vec<String>,
    /// For a node of a graph, the marks of the graph's launch.
    pub(super) replay_marks: Vec<String>,
    pub(super) operator: Option<String>,
    pub(super) module: Option<String>,
    pub(super) is_backward: bool,
}

impl Launch {
    /// Such as `hook in hooked: aten::abs`.
    pub(super) fn summary(&self) -> String {
        let place = if self.marks.is_empty() { "nowhere".into() } else { self.marks.join(" in ") };
        format!("{place}: {}", self.operator.as_deref().unwrap_or("no operator"))
    }

    pub(super) fn is_at(&self, mark: &str) -> bool {
        self.marks.first().is_some_and(|it| it == mark)
    }
}

impl Pytorch {
    pub(super) fn command(&self, workload: &str, arguments: &[&str]) -> Vec<OsString> {
        let program = vec![self.python.clone(), script(workload).into()];
        [program, argv(arguments), self.last_arguments.clone()].concat()
    }

    /// The workload's launches, in order.
    pub(super) fn record(
        &self,
        options: &[&str],
        workload: &str,
        arguments: &[&str],
    ) -> Vec<Launch> {
        let options = [options, &["-o", TRACE]].concat();
        let job = self.scene.profiled_with(&options, &self.command(workload, arguments));
        println!("{}", job.run().expect_status(0).stderr);
        read(&self.scene.path(TRACE), &fs::read_to_string(script(workload)).unwrap())
    }

    /// Holds a job of `torch_models.py` against PyTorch's profiler, and gives the share of `weight` that agrees in the
    /// line, and the share that also agrees in the operator, the module and the pass.
    pub(super) fn agreement(&self, job: &str, weight: fn(&Launch) -> u64) -> [f64; 2] {
        let mut ours = self.record(&[], "torch_models", &["run", job]);
        ours.retain(|it| it.is_kernel);
        print_shares("recorded", ours.iter().map(|it| (it.summary(), weight(it))));
        let truth = self.scene.bare(&self.command("torch_models", &["profile", job]));
        let theirs: Vec<Value> =
            serde_json::from_value(truth.run().expect_status(0).json()).unwrap();
        let (mut agreeing, mut verdicts) = ([0; 2], Vec::new());
        for (launch, truth) in ours.iter().zip(&theirs) {
            let found =
                json!([launch.lines.first(), launch.operator, launch.module, launch.is_backward]);
            let expected = json!(["line", "operator", "module", "backward"].map(|key| &truth[key]));
            agreeing[0] += u64::from(found[0] == expected[0]) * weight(launch);
            agreeing[1] += u64::from(found == expected) * weight(launch);
            let verdict = match truth["unlinked"].as_str() {
                _ if found != expected => format!("{found}, not {expected}: {:.50}", launch.kernel),
                Some(node) => format!("agrees, at the line of backward(): {node}"),
                None => "agrees".into(),
            };
            verdicts.push((verdict, weight(launch)));
        }
        print_shares("against torch.profiler", verdicts);
        let shares = agreeing.map(|it| it as f64 / ours.iter().map(weight).sum::<u64>() as f64);
        println!("{job}: {} launches; line, and all labels: {shares:.4?}", ours.len());
        assert_eq!(ours.len(), theirs.len(), "the runs differ in their numbers of launches");
        shares
    }
}

/// Prints the texts with the most weight.
pub(super) fn print_shares(title: &str, weighted: impl IntoIterator<Item = (String, u64)>) {
    let mut totals = BTreeMap::<String, u64>::new();
    weighted.into_iter().for_each(|(text, weight)| *totals.entry(text).or_default() += weight);
    let all: u64 = totals.values().sum();
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|it| std::cmp::Reverse(it.1));
    println!("{title}:");
    for (text, weight) in totals.iter().take(20) {
        println!("{:6.2}% {text}", 100.0 * *weight as f64 / all as f64);
    }
}

fn read(path: &Path, source: &str) -> Vec<Launch> {
    let (mut trace, mut batch) = (Trace::open(path).unwrap(), Batch::default());
    let (stacks, mut launches) = (trace.stacks().clone(), Vec::new());
    let mark = |line: u32| {
        Some(source.lines().nth(line as usize - 1)?.split_once("# mark: ")?.1.to_owned())
    };
    let marks = |stack| {
        let lines = user_lines(&stacks, stack);
        let site = lines.first().map(|&line| mark(line).unwrap_or_else(|| format!("line {line}")));
        Vec::from_iter(site.into_iter().chain(lines.into_iter().skip(1).filter_map(mark)))
    };
    while trace.read(&mut batch).unwrap() {
        for event in batch.events().iter().filter(|it| {
            matches!(it.kind(), Some(Kind::Kernel | Kind::Fill | Kind::DeviceToDevice))
        }) {
            let ids = event.call().map(|call| batch.dictionary.stacks_of(call)).unwrap_or_default();
            let [stack, replay] = [ids.stack, ids.replay].map(|id| stacks.find(batch.process, id?));
            let labels = stack.map(|it| stacks.stack(it).labels.clone()).unwrap_or_default();
            let times = event.times();
            let launch = Launch {
                is_kernel: event.kind() == Some(Kind::Kernel),
                kernel: event
                    .name()
                    .and_then(|id| batch.dictionary.text_of(id))
                    .unwrap_or_default(),
                device_ns: times.start.zip(times.end).map_or(0, |(start, end)| end - start),
                lines: user_lines(&stacks, stack),
                marks: marks(stack),
                replay_marks: marks(replay),
                operator: labels.operator,
                module: labels.module,
                is_backward: labels.is_backward,
            };
            launches.push((event.host_begin_ns(), launch));
        }
    }
    launches.sort_by_key(|it| it.0);
    launches.into_iter().map(|it| it.1).collect()
}

fn user_lines(stacks: &Stacks, stack: Option<StackIndex>) -> Vec<u32> {
    let frames = stack.into_iter().flat_map(|it| stacks.frames_of(it).rev());
    let users = frames.filter(|it| it.owner == Owner::User && it.language == Language::Python);
    users.filter_map(|it| it.line).collect()
}
