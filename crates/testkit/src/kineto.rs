//! Writes the trace of a made-up training job, laid out as PyTorch's profiler lays out its JSON.
//!
//! Each step loads a batch, uploads it, runs the layers forward and backward, all-reduces, and reads some results.

use std::io::{self, Write};

const PID: u32 = 4000;
const AUTOGRAD_THREAD: u32 = 4001;

/// The job. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct TrainingJob {
    /// The number of steps. The profiler numbers them from 10.
    pub steps: u64,
    /// Each layer launches one `forward_gemm` and one `backward_gemm` in each step.
    pub layers: u64,
    /// The time of a `forward_gemm`. A `backward_gemm` takes twice as long.
    pub kernel_ns: u64,
    /// The time for which each step waits for its batch.
    pub loading_ns: u64,
    /// The calls of `Tensor.item` in each step, each with a copy of 4 bytes and a wait.
    pub items: u64,
    /// Whether the trace has Python's calls, as under `with_stack=True`.
    pub has_stacks: bool,
    /// The rank in `distributedInfo`.
    pub rank: u64,
}

impl TrainingJob {
    /// The bytes of a batch.
    pub const BATCH_BYTES: u64 = 1 << 20;
    /// The time of a step's all-reduce.
    pub const ALL_REDUCE_NS: u64 = 50_001;
    /// A small job with no fault.
    pub const SMALL: Self = Self {
        steps: 3,
        layers: 4,
        kernel_ns: 400_123,
        loading_ns: 0,
        items: 1,
        has_stacks: true,
        rank: 0,
    };

    /// Writes the trace. As in the profiler's files, all operators come first, then Python's calls, then the GPU's part.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let rank = self.rank;
        write!(
            out,
            r#"{{
  "schemaVersion": 1,
  "deviceProperties": [{{"id": 0, "name": "NVIDIA Imaginary", "numSms": 108}}],
  "distributedInfo": {{"backend": "nccl", "rank": {rank}, "world_size": 2}},
  "traceEvents": ["#
        )?;
        for part in [Part::Operators, Part::Python, Part::Gpu] {
            let (now_ns, free_ns, id, sequence) = (4_458_676_522_690_655, 0, 0, 0);
            let mut run =
                Run { job: *self, out: &mut out, part, thread: PID, now_ns, free_ns, id, sequence };
            run.python("train.py(30): <module>", |run| {
                (0..self.steps).try_for_each(|it| run.step(it))
            })?;
        }
        write!(
            out,
            r#"
  {{"name": "process_name", "ph": "M", "ts": 0, "pid": {PID}, "tid": 0, "args": {{"name": "python3"}}}}
  ],
  "displayTimeUnit": "ms",
  "baseTimeNanoseconds": 1711964646000000000
}}"#
        )
    }

    /// The trace as a string.
    pub fn text(&self) -> String {
        let mut out = Vec::new();
        self.write(&mut out).unwrap();
        String::from_utf8(out).unwrap()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Operators,
    Python,
    Gpu,
}

/// One pass through the job, which writes one part's events.
struct Run<'a> {
    job: TrainingJob,
    out: &'a mut dyn Write,
    part: Part,
    thread: u32,
    now_ns: u64,
    /// When the GPU's last command ends.
    free_ns: u64,
    id: u64,
    sequence: u64,
}

type Done = io::Result<()>;

fn microseconds(ns: u64) -> String {
    format!("{}.{:03}", ns / 1000, ns % 1000)
}

impl Run<'_> {
    fn event(
        &mut self,
        category: &str,
        name: &str,
        [pid, tid]: [u32; 2],
        [from, to]: [u64; 2],
        args: &str,
    ) -> Done {
        let (ts, dur) = (microseconds(from), microseconds(to - from));
        write!(
            self.out,
            r#"
  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": {tid},
    "ts": {ts}, "dur": {dur},
    "args": {{
      {args}
    }}
  }},"#
        )
    }

    fn span(
        &mut self,
        category: &str,
        name: &str,
        args: &str,
        inside: impl FnOnce(&mut Self) -> Done,
    ) -> Done {
        let (from, id) = (self.now_ns, self.id + 1);
        (self.now_ns, self.id) = (from + 500, id);
        inside(self)?;
        self.now_ns += 500;
        let (part, key) = match category {
            "python_function" => (Part::Python, "Python id"),
            "cuda_runtime" => (Part::Gpu, "correlation"),
            _ => (Part::Operators, "External id"),
        };
        if part != self.part || part == Part::Python && !self.job.has_stacks {
            return Ok(());
        }
        self.event(
            category,
            name,
            [PID, self.thread],
            [from, self.now_ns],
            &format!(r#""{key}": {id}{args}"#),
        )
    }

    fn python(&mut self, name: &str, inside: impl FnOnce(&mut Self) -> Done) -> Done {
        self.span("python_function", name, "", inside)
    }

    fn operator(&mut self, name: &str, args: &str, inside: impl FnOnce(&mut Self) -> Done) -> Done {
        self.span("cpu_op", name, args, inside)
    }

    fn command(&mut self, call: &str, category: &str, name: &str, ns: u64, args: &str) -> Done {
        self.span("cuda_runtime", call, "", |run| {
            run.now_ns += 4000;
            let from = run.free_ns.max(run.now_ns);
            run.free_ns = from + ns;
            if run.part != Part::Gpu {
                return Ok(());
            }
            let args = format!(
                r#""device": 0, "context": 1, "stream": 7, "correlation": {}, {args}"#,
                run.id
            );
            run.event(category, name, [0, 7], [from, from + ns], &args)
        })
    }

    fn launch(&mut self, kernel: &str, ns: u64) -> Done {
        let args = r#""registers per thread": 40, "shared memory": 400, "grid": [512, 2, 1], "block": [128, 1, 1]"#;
        self.command("cudaLaunchKernel", "kernel", kernel, ns, args)
    }

    fn copy_and_wait(&mut self, name: &str, bytes: u64) -> Done {
        self.command(
            "cudaMemcpyAsync",
            "gpu_memcpy",
            name,
            2000 + bytes / 20,
            &format!(r#""bytes": {bytes}"#),
        )?;
        self.span("cuda_runtime", "cudaStreamSynchronize", "", |run| {
            run.now_ns = run.now_ns.max(run.free_ns) + 20_000;
            Ok(())
        })
    }

    fn step(&mut self, number: u64) -> Done {
        self.span("user_annotation", &format!("ProfilerStep#{}", 10 + number), "", |run| {
            run.python("train.py(5): load", Self::load)?;
            run.python("train.py(10): step", |run| {
                run.span("user_annotation", "forward", "", |run| {
                    run.python("nn.Module: Net_0", Self::forward)
                })?;
                run.python("torch/autograd/__init__.py(255): backward", Self::backward)
            })?;
            run.python("train.py(20): log", |run| (0..run.job.items).try_for_each(|_| run.item()))
        })
    }

    fn load(&mut self) -> Done {
        self.span(
            "user_annotation",
            "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
            "",
            |run| {
                run.now_ns += run.job.loading_ns;
                Ok(())
            },
        )?;
        let upload = |run: &mut Self| {
            run.copy_and_wait("Memcpy HtoD (Pinned -> Device)", TrainingJob::BATCH_BYTES)
        };
        self.operator("aten::to", "", |run| run.operator("aten::copy_", "", upload))
    }

    fn forward(&mut self) -> Done {
        (0..self.job.layers).try_for_each(|layer| {
            self.sequence += 1;
            let node = format!(r#", "Sequence number": {}, "Fwd thread id": 0"#, self.sequence);
            let inputs = format!(r#"{node}, "Input type": ["float", "float"], "Input Dims": [[32, 64], [64, {layer}]]"#);
            let multiply = |run: &mut Self| run.launch("forward_gemm", run.job.kernel_ns);
            let linear = |run: &mut Self| run.operator("aten::linear", &node, |run| run.operator("aten::mm", &inputs, multiply));
            self.python("models/net.py(8): forward", |run| {
                run.python(&format!("nn.Module: Linear_{layer}"), |run| {
                    run.python("torch/nn/modules/linear.py(130): forward", |run| {
                        run.python(&format!("<built-in method linear of type object at {:#x}>", run.id), linear)
                    })
                })
            })
        })
    }

    fn backward(&mut self) -> Done {
        const NODE: &str = "autograd::engine::evaluate_function: ";
        self.thread = AUTOGRAD_THREAD;
        for layer in 0..self.job.layers {
            let node =
                format!(r#", "Sequence number": {}, "Fwd thread id": 1"#, self.sequence - layer);
            let multiply = |run: &mut Self| run.launch("backward_gemm", 2 * run.job.kernel_ns);
            self.operator(&format!("{NODE}MmBackward0"), &node, |run| {
                run.operator("MmBackward0", &node, |run| run.operator("aten::mm", "", multiply))
            })?;
        }
        self.operator(&format!("{NODE}torch::autograd::AccumulateGrad"), "", |run| {
            run.command(
                "cudaMemsetAsync",
                "gpu_memset",
                "Memset (Device)",
                1000,
                r#""bytes": 256"#,
            )?;
            run.operator("c10d::allreduce_", "", |run| {
                run.launch("ncclKernel_AllReduce", TrainingJob::ALL_REDUCE_NS)
            })
        })?;
        self.thread = PID;
        Ok(())
    }

    fn item(&mut self) -> Done {
        self.operator("aten::item", "", |run| {
            run.copy_and_wait("Memcpy DtoH (Device -> Pinned)", 4)
        })
    }
}
