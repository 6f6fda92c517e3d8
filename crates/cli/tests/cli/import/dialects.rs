//! The spellings of older versions and of ROCm, and events that the made-up job lacks.

use serde_json::{Value, json};

use super::{FILE, events, origin, scene_with};
use crate::support::number;

/// Microseconds since 1970, as PyTorch wrote them before 2.3.
const START: u64 = 1_623_142_623_460_111;

fn span(
    category: &str,
    name: &str,
    thread: impl Into<Value>,
    [at, length]: [u64; 2],
    args: Value,
) -> Value {
    let thread = thread.into();
    json!({"ph": "X", "cat": category, "name": name, "pid": 25738, "tid": thread, "ts": START + at, "dur": length, "args": args})
}

fn on_gpu(correlation: u64) -> Value {
    json!({"device": 2, "stream": 0, "correlation": correlation})
}

#[test]
fn the_oldest_versions_have_other_categories_and_list_each_operators_frames() {
    let frames = "/env/lib/python3.7/site-packages/torch/nn/functional.py(1847): linear;train.py(46): step;train.py(60): main";
    let call =
        |name, thread, times, id| span("Runtime", name, thread, times, json!({"correlation": id}));
    // An operator follows those within it, and whole microseconds often make their times equal.
    let trace = json!([
        span(
            "Operator",
            "aten::addmm",
            "4093687616",
            [10, 20],
            json!({"External id": 3, "Call stack": frames, "Sequence number": 5, "Fwd thread id": 0, "Input dims": [[8]]})
        ),
        span(
            "Operator",
            "aten::linear",
            "4093687616",
            [10, 20],
            json!({"External id": 2, "Call stack": frames})
        ),
        span("Operator", "my region", "4093687616", [5, 95], json!({"External id": 1})),
        span(
            "Operator",
            "AddmmBackward",
            "77",
            [40, 20],
            json!({"Sequence number": 5, "Fwd thread id": 1})
        ),
        call("cudaLaunchKernel", "4093687616", [20, 10], 1),
        call("cudaLaunchKernel", "77", [45, 10], 2),
        call("cudaMemcpy", "4093687616", [70, 20], 3),
        span("Kernel", "gemm", "stream 7", [31, 9], on_gpu(1)),
        span("Kernel", "gemm", "stream 7", [56, 0], on_gpu(2)),
        span("Memcpy", "Memcpy DtoH (Device -> Pageable)", "stream 7", [75, 5], on_gpu(3)),
        span(
            "Memset",
            "Memset (Device)",
            "stream 7",
            [0, 1],
            json!({"device": 2, "correlation": 0, "bytes": 16})
        ),
    ]);
    let scene = scene_with(trace.to_string());
    let kernels = events(&scene, FILE, "gemm");
    assert_eq!(
        Vec::from_iter(kernels.iter().map(origin)),
        ["step aten::linear -", "step aten::linear - backward"]
    );
    let figures =
        ["start_ns", "duration_ns", "call_begin_ns", "thread"].map(|key| number(&kernels[0], key));
    assert_eq!(figures, [31_000, 9_000, 20_000, 4_093_687_616]);
    assert_eq!(
        [&kernels[0]["site"]["line"], &kernels[0]["global_size"]],
        [&json!(46), &Value::Null]
    );

    let report = scene.report_on(&[FILE]);
    assert_eq!(report.row("device_to_host", "memcpy DtoH pageable")["bytes"], Value::Null);
    assert_eq!(number(report.row("fill", "memset"), "bytes"), 16);
    assert_eq!(number(report.row("range", "my region"), "total_ns"), 95_000);
    assert_eq!(report.list("devices")[0]["name"], "CUDA device 2");
    assert!(
        report.json["warnings"].to_string().contains("no call for 1 of its commands"),
        "{report}"
    );
}

#[test]
fn a_graph_a_lost_kernel_and_a_kernel_without_times_are_each_counted_as_what_they_are() {
    let call =
        |name, times, id| span("cuda_runtime", name, 25738, times, json!({"correlation": id}));
    let mut untimed = span("kernel", "node", 0, [0, 0], on_gpu(5));
    untimed["ts"] = 0.into();
    let trace = json!({"traceEvents": [
        call("hipMalloc", [0, 5], 1),
        call("hipGetDevice", [6, 1], 2),
        call("hipGraphLaunch", [10, 10], 3),
        span("kernel", "node", 0, [20, 3], on_gpu(3)),
        span("kernel", "node", 0, [25, 4], on_gpu(3)),
        call("hipLaunchKernel", [30, 5], 4),
        call("hipLaunchKernel", [40, 5], 5),
        untimed,
        call("hipStreamSynchronize", [50, 10], 6),
        span("cuda_sync", "Stream Sync", 0, [51, 8], on_gpu(6)),
    ]});
    let scene = scene_with(trace.to_string());
    let report = scene.report_on(&[FILE]);
    let nodes = report.row("kernel", "node");
    assert_eq!(
        ["count", "timed", "invalid", "total_ns"].map(|key| number(nodes, key)),
        [3, 2, 1, 7000]
    );
    assert_eq!(number(report.row("other", "hipLaunchKernel"), "count"), 1);
    assert!(
        report.json["warnings"].to_string().contains("no kernel for 1 of its launches"),
        "{report}"
    );
    assert_eq!(report.row("allocate", "hipMalloc")["bytes"], Value::Null);
    assert_eq!((number(&report.json, "wall_ns"), report.list("operations").len()), (60_000, 4));
    assert_eq!(report.list("devices")[0]["api"], "hip");
    assert_eq!(events(&scene, FILE, "hipStreamSynchronize")[0]["device"], "GPU 2");
}

#[test]
fn two_threads_that_number_their_nodes_alike_keep_their_own_forward_calls() {
    let operator = |name, thread, at, sequence, forward| {
        span(
            "cpu_op",
            name,
            thread,
            [at, 8],
            json!({"Sequence number": sequence, "Fwd thread id": forward}),
        )
    };
    let mut trace = vec![
        operator("aten::sin", 1, 0, 7, 0),
        operator("aten::exp", 2, 10, 7, 0),
        operator("aten::cos", 1, 20, 8, 0),
        operator("aten::log", 2, 30, 6, 0),
    ];
    for (id, (sequence, forward)) in (1..).zip([(7, 1), (8, 1), (7, 1), (6, 2), (7, 2)]) {
        let at = 100 * id;
        trace.push(operator("SomeBackward0", 3, at, sequence, forward));
        trace.push(span(
            "cuda_runtime",
            "cudaLaunchKernel",
            3,
            [at + 1, 5],
            json!({"correlation": id}),
        ));
        trace.push(span("kernel", "gradient", 7, [at + 9, 5], on_gpu(id)));
    }
    let kernels = events(&scene_with(json!(trace).to_string()), FILE, "gradient");
    // At the first node, nothing has shown yet which thread the profiler's number stands for.
    let operators = ["SomeBackward0", "aten::cos", "aten::sin", "aten::log", "aten::exp"];
    assert_eq!(
        Vec::from_iter(kernels.iter().map(|it| it["operator"].as_str().unwrap())),
        operators
    );
}

#[test]
fn a_sleep_is_a_cause_and_a_very_deep_stack_keeps_its_site() {
    let python = |name: &str, times| span("python_function", name, 25738, times, json!({}));
    let mut trace = Vec::from_iter(
        (0..600)
            .map(|depth| python(&format!("a.py({}): f", depth + 1), [depth, 30_000 - 2 * depth])),
    );
    trace.push(python("<built-in function sleep>", [1100, 20_000]));
    for (id, at) in [(1, 1000), (2, 21_200)] {
        trace.push(span(
            "cuda_driver",
            "cuLaunchKernel",
            25738,
            [at, 5],
            json!({"correlation": id}),
        ));
        trace.push(span("kernel", "tick", 7, [at + 9, 5], on_gpu(id)));
    }
    let report = scene_with(json!(trace).to_string()).report_on(&[FILE]);
    let cause = &report.json["idle"]["causes"][0];
    assert_eq!([&cause["cause"], &cause["site"]["line"]], [&json!("sleep"), &json!(600)]);
    assert!(number(cause, "ns").abs_diff(20_000_000) <= 200_000, "{cause}");
    assert!(report.json["stacks"].to_string().contains("too_deep"), "{}", report.json["stacks"]);
}

#[test]
fn collectives_carry_over_and_name_the_late_rank() {
    let scene = scene_with("");
    for rank in [0, 1] {
        let step = |number: u64| {
            let (name, elements) =
                [("allreduce", [1000, 1000]), ("_reduce_scatter_base", [2000, 1000])]
                    [number as usize % 2];
            let details = json!({
                "device": 0, "stream": 7, "correlation": number + 1, "Collective name": name, "dtype": "BFloat16",
                "In msg nelems": elements[0], "Out msg nelems": elements[1], "Group size": 2,
                "Process Group Name": "0", "Process Group Ranks": "[0, 1]",
            });
            // The second rank comes 9 ms late, and its clock is 5 s ahead.
            let (at, length) = (number * 10_000 + rank * 5_009_000, 9500 - rank * 9000);
            let call = span(
                "cuda_runtime",
                "cudaLaunchKernelExC",
                1,
                [at, 5],
                json!({"correlation": number + 1}),
            );
            [
                call,
                span("kernel", "ncclDevKernel_Generic(ncclWork*)", 7, [at + 10, length], details),
            ]
        };
        let file = json!({"distributedInfo": {"rank": rank}, "traceEvents": Vec::from_iter((0..20).flat_map(step))});
        std::fs::write(scene.path(&format!("{rank}.json")), file.to_string()).unwrap();
    }
    let report = scene.report_on(&["0.json", "1.json"]);
    let facts = |it: &Value| {
        json!(
            ["operation", "ranks", "matched", "bytes", "transfer_ns", "bus_gb_per_s"]
                .map(|key| &it[key])
        )
    };
    assert_eq!(
        json!(Vec::from_iter(report.list("collectives").iter().map(facts))),
        json!(
            ["all_reduce", "reduce_scatter"]
                .map(|kind| json!([kind, 2, 20, 40_000, 10_000_000, 0.004]))
        )
    );
    assert_eq!(
        (&report.json["findings"][0]["rank"], number(&report.json["ranks"][1], "late_ns")),
        (&json!(1), 180_000_000)
    );
}

#[test]
fn traces_of_different_steps_are_not_matched() {
    let scene = scene_with("");
    for (rank, first_step) in [(0, 5), (1, 5), (1, 7)] {
        let step = |number: u64| {
            let (at, id) = (number * 10_000, json!({"correlation": number + 1}));
            [
                span(
                    "user_annotation",
                    &format!("ProfilerStep#{}", first_step + number),
                    1,
                    [at, 9990],
                    json!({}),
                ),
                span("cuda_runtime", "cudaLaunchKernel", 1, [at + 1, 5], id),
                span(
                    "kernel",
                    "ncclKernel_AllReduce_RING_LL_Sum_float",
                    7,
                    [at + 10, 900],
                    on_gpu(number + 1),
                ),
            ]
        };
        let file = json!({"distributedInfo": {"rank": rank}, "traceEvents": Vec::from_iter((0..10).flat_map(step))});
        std::fs::write(scene.path(&format!("{rank}-{first_step}.json")), file.to_string()).unwrap();
    }
    let [same, other] =
        ["1-5.json", "1-7.json"].map(|second| scene.report_on(&["0-5.json", second]).json);
    assert_eq!(
        (&same["ranks"][1]["late_ns"], &same["collectives_unmatched"]),
        (&json!(0), &Value::Null)
    );
    assert_eq!(other["ranks"][1]["late_ns"], Value::Null);
    assert!(other["collectives_unmatched"].to_string().contains("different steps"), "{other}");
}

#[test]
fn an_older_collective_has_its_operators_kind_and_the_jobs_size() {
    let events = json!([
        span("cpu_op", "c10d::allreduce_", 1, [10, 50], json!({"External id": 1})),
        span("cuda_runtime", "cudaLaunchKernel", 1, [20, 5], json!({"correlation": 1})),
        span(
            "kernel",
            "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*)",
            7,
            [30, 99],
            on_gpu(1)
        ),
    ]);
    let file = json!({"traceEvents": events, "distributedInfo": {"rank": 3, "world_size": 128}});
    let all = &super::report(file.to_string()).json["collectives"][0];
    assert_eq!(
        json!([all["operation"], all["ranks"], all["bytes"]]),
        json!(["all_reduce", 128, null])
    );
}
