//! What a made-up job's trace gives, against what the job did.

use std::fs;

use kernelscope_testkit::TrainingJob;
use serde_json::{Value, json};

use super::{FILE, events, origin, report, scene_with};
use crate::support::{number, text};

const JOB: TrainingJob = TrainingJob::SMALL;

#[test]
fn commands_calls_and_ranges_carry_over_and_the_rest_is_absent() {
    let report = report(TrainingJob { rank: 1, ..JOB }.text());
    let launches = JOB.steps * JOB.layers;
    for (kernel, count, each_ns) in [
        ("forward_gemm", launches, JOB.kernel_ns),
        ("backward_gemm", launches, 2 * JOB.kernel_ns),
        ("ncclKernel_AllReduce", JOB.steps, TrainingJob::ALL_REDUCE_NS),
    ] {
        report.expect_timed(kernel, count);
        let row = report.row("kernel", kernel);
        assert_eq!(
            (number(row, "total_ns"), text(row, "device")),
            (count * each_ns, "NVIDIA Imaginary")
        );
        assert_eq!(row["first_launches"], Value::Null);
    }
    for (kind, name, each) in [
        ("host_to_device", "memcpy HtoD pinned", TrainingJob::BATCH_BYTES),
        ("device_to_host", "memcpy DtoH pinned", 4),
        ("fill", "memset", 256),
    ] {
        assert_eq!(number(report.row(kind, name), "bytes"), JOB.steps * each, "{name}");
    }
    assert_eq!(number(report.row("wait", "cudaStreamSynchronize"), "count"), 2 * JOB.steps);
    assert_eq!(number(report.row("range", "ProfilerStep"), "count"), JOB.steps);
    assert_eq!(number(report.row("range", "forward"), "count"), JOB.steps);

    let recording = &report.list("recordings")[0];
    assert_eq!([&recording["program"], &recording["rank"]], [&json!("python3"), &json!(1)]);
    for absent in [
        &recording["host"],
        &recording["exit_code"],
        &report.json["peak_memory_bytes"],
        &report.json["overhead"],
    ] {
        assert_eq!(*absent, Value::Null, "{}", report.json);
    }
    assert!(report.complete() && report.warnings() == ["imported"], "{report}");
}

#[test]
fn a_backward_kernel_has_the_site_operator_and_module_of_its_forward_call() {
    let scene = scene_with(JOB.text());
    let origins = |name| Vec::from_iter(events(&scene, FILE, name).iter().map(origin));
    let forward =
        Vec::from_iter((0..JOB.layers).map(|layer| format!("forward aten::linear Linear_{layer}")));
    let backward = Vec::from_iter(forward.iter().rev().map(|it| format!("{it} backward")));
    assert_eq!(origins("forward_gemm"), [&forward[..]; 3].concat());
    assert_eq!(origins("backward_gemm"), [&backward[..]; 3].concat());
    assert_eq!(origins("memset"), ["step AccumulateGrad - backward"; 3]);
    assert_eq!(origins("ncclKernel_AllReduce"), ["step c10d::allreduce_ - backward"; 3]);
    assert_eq!(origins("memcpy HtoD pinned"), ["load aten::to -"; 3]);

    let kernel = &events(&scene, FILE, "forward_gemm")[2];
    assert_eq!(kernel["site"], json!({"file": "models/net.py", "line": 8, "function": "forward"}));
    let inputs = json!({"inputs_of": "aten::mm", "input_shapes": "[[32,64],[64,2]]", "input_types": r#"["float","float"]"#});
    let launch =
        ["global_size", "local_size", "registers", "shared_memory_bytes", "queue", "metadata"];
    assert_eq!(
        json!(launch.map(|key| &kernel[key])),
        json!([[65536, 2], [128, 1], 40, 400, 7, inputs])
    );
}

#[test]
fn the_profilers_steps_are_the_steps_however_few() {
    let job = TrainingJob { loading_ns: 5_000_000, ..JOB };
    let scene = scene_with(job.text());
    let report = scene.report_on(&[FILE]);
    let steps = &report.json["steps"];
    let step_ns = number(report.row("range", "ProfilerStep"), "max_ns");
    assert_eq!(
        ["count", "steady_count", "min_ns", "max_ns"].map(|key| number(steps, key)),
        [3, 2, step_ns, step_ns]
    );
    for window in [["--steps", "2"], ["--range", "ProfilerStep#11"]] {
        scene.report_on(&[FILE, window[0], window[1]]).expect_timed("backward_gemm", job.layers);
    }

    let finding = &report.list("findings")[0];
    assert_eq!([&finding["id"], &finding["site"]["function"]], ["data_loading", "load"]);
    let causes = report.json["idle"]["causes"].as_array().unwrap().iter();
    let loading_ns: u64 =
        causes.filter(|it| it["cause"] == "data_loading").map(|it| number(it, "steady_ns")).sum();
    assert!(loading_ns.abs_diff(2 * job.loading_ns) < job.loading_ns / 20, "{loading_ns}");
    assert_eq!(super::report(TrainingJob { steps: 1, ..job }.text()).json["steps"], Value::Null);
}

#[test]
fn a_hidden_wait_is_found_with_or_without_stacks() {
    for (has_stacks, function) in [(true, json!("log")), (false, Value::Null)] {
        let found = |items| {
            let report = report(TrainingJob { items, has_stacks, ..JOB }.text());
            report.list("findings").iter().find(|it| it["id"] == "hidden_sync").cloned()
        };
        let finding = found(300).unwrap();
        assert_eq!(finding["site"]["function"], function);
        assert!(
            text(&finding, "message").contains("aten::item")
                && text(&finding, "remedy").contains("torch.stack"),
            "{finding}"
        );
        assert_eq!(found(1), None);
    }
}

#[test]
fn a_converted_trace_and_the_library_give_the_same_report() {
    let scene = scene_with(TrainingJob { loading_ns: 5_000_000, ..JOB }.text());
    let direct = scene.report_on(&[FILE]).json;
    let library = kernelscope::Reader::open(scene.path(FILE)).unwrap().report().unwrap().to_json();
    scene.kernelscope(&["export", FILE, "-o", "torch.kscope"]).run().expect_status(0);
    assert!(fs::read(scene.path("torch.kscope")).unwrap().starts_with(b"\x89KSCOPE"));
    for mut other in
        [scene.report_on(&["torch.kscope"]).json, serde_json::from_str(&library).unwrap()]
    {
        other["recordings"][0]["path"] = FILE.into();
        assert_eq!(other, direct);
    }
    let page = scene.kernelscope(&["report", FILE, "--format", "html"]).run().expect_status(0);
    assert!(page.stdout.contains("backward_gemm"));
    for more in [&["torch.kscope"][..], &["--steps", "1"]] {
        let job = scene.kernelscope(&[&["export", "-o", "part.kscope", FILE], more].concat());
        job.run().expect_complaint(2, "one whole recording");
    }
}

#[test]
fn ranks_have_their_own_devices_and_diff_finds_a_slower_kernel() {
    let scene = scene_with("");
    let mut arguments = vec!["diff".to_owned(), "--fail-above=5".into(), "--format=json".into()];
    for (side, kernel_ns) in [("base", 400_000), ("new", 600_000)] {
        arguments.push(format!("--{side}"));
        for (run, rank) in (0..4).flat_map(|run| [(run, 0), (run, 1)]) {
            let (job, file) = (
                TrainingJob { rank, kernel_ns: kernel_ns + run, ..JOB },
                format!("{side}-{run}-{rank}"),
            );
            fs::write(scene.path(&file), job.text()).unwrap();
            arguments.push(file);
        }
    }
    let both = scene.report_on(&["base-0-0", "base-0-1"]);
    assert_eq!((both.list("devices").len(), both.counts("forward_gemm")), (2, vec![12, 12]));
    assert_eq!(both.warnings(), ["imported"]);

    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let comparison = scene.kernelscope(&arguments).run().expect_status(1).json();
    let verdict = |name: &str| {
        &comparison["operations"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
            ["verdict"]
    };
    assert_eq!(verdict("forward_gemm"), "regression");
    assert_ne!(verdict("ncclKernel_AllReduce"), "regression");
}

#[test]
fn a_summary_of_many_ranks_has_one_gpus_step_and_one_line_for_a_model() {
    let scene = scene_with("");
    let files = Vec::from_iter((0..9).map(|rank| {
        fs::write(scene.path(&rank.to_string()), TrainingJob { rank, steps: 200, ..JOB }.text())
            .unwrap();
        rank.to_string()
    }));
    let table = |ranks: usize| {
        let files = Vec::from_iter(files[..ranks].iter().map(String::as_str));
        scene.kernelscope(&[&["report"], &files[..]].concat()).run().expect_status(0).stdout
    };
    let (one, all) = (table(1), table(9));
    for title in ["GPU busy, by line", "GPU idle, by cause"] {
        let [alone, mean] = [&one, &all].map(|table| {
            let first_row = table.split_once(title).expect(table).1.lines().nth(1).unwrap();
            first_row.split_whitespace().find_map(|word| word.parse::<f64>().ok()).unwrap()
        });
        assert!(
            (mean / alone - 1.0).abs() < 0.01 && all.contains(&format!("{title}, mean of 9 GPUs")),
            "{one}\n{all}"
        );
    }
    let opening = all.split_once("\nRanks").unwrap().0;
    assert!(opening.contains("Devices  9 × ") && opening.contains(" of rank "), "{all}");
    assert!(!opening.contains("\nDevice "), "{all}");
}
