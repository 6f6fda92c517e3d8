//! A program that is stuck behind a kernel: each thread's open call, and the oldest command on each stream.

use serde_json::Value;

use super::machine::Machine;
use super::programs::Run;
use crate::support::{Report, TRACE, number, text, unix, wait_until};
use crate::telemetry::Tmux;

/// Replays a hang, and kills the program once the live report has the cause.
fn replayed(capture: &str) -> Run {
    let machine = Machine::new(capture);
    let (mut running, id) = machine.start("init work");
    wait_until("the hang has a cause", || {
        let report = machine.scene.report_on(&[TRACE]);
        let is_stuck = |it: &Value| {
            it["cause"] == "running" && it["open_calls"][0]["open_ns"].as_u64() > Some(WAITED_NS)
        };
        report.list("diagnoses").iter().any(is_stuck)
    });
    unix::signal(id, libc::SIGKILL);
    Run { outcome: running.wait(), report: machine.scene.report() }
}

/// The least that each of these programs waits before it is killed.
const WAITED_NS: u64 = 500_000_000;

macro_rules! hangs {
    ($($name:ident: $capture:literal of $line:literal => $check:ident;)+) => {
        $(mod $name {
            use super::*;

            #[test]
            fn replayed() {
                $check(&super::replayed($capture).report);
            }

            #[test]
            #[ignore = "needs a GPU: run scripts/test-gpu"]
            fn gpu() {
                $check(&Run::on_gpu(&[], $line).report);
            }
        })+
    };
}

hangs! {
    two_streams: "hangs" of "cuwork hangs 1500" => both_threads_lead_to_the_kernel;
    graph: "graph-hangs" of "cuwork graph_hangs 1500" => the_node_is_named;
    pytorch: "torch-hang" of "python hang" => pytorch_waits_for_its_kernel;
}

/// The one diagnosis, whose only suspect is `kernel`, and whose open calls are `calls`.
#[track_caller]
fn hang<'a>(report: &'a Report, kernel: &str, calls: &[&str]) -> &'a Value {
    let [diagnosis] = report.list("diagnoses") else { panic!("{report}") };
    assert_eq!(diagnosis["cause"], "running", "{diagnosis}");
    let suspects = diagnosis["suspects"].as_array().unwrap();
    assert!(suspects.len() == 1 && suspects[0]["name"] == kernel, "{diagnosis}");
    let mut open: Vec<_> = diagnosis["open_calls"].as_array().unwrap().iter().collect();
    open.sort_by_key(|it| text(it, "call"));
    assert_eq!(Vec::from_iter(open.iter().map(|it| text(it, "call"))), calls);
    for call in open {
        assert_eq!(call["waits_for"]["steps"].as_array().unwrap().last().unwrap()["name"], kernel);
    }
    assert!(
        number(&report.json["wall_time"], "unknown_wait_ns") > WAITED_NS,
        "{}",
        report.json["wall_time"]
    );
    diagnosis
}

fn both_threads_lead_to_the_kernel(report: &Report) {
    let diagnosis = hang(report, "spin", &["cudaMemcpyAsync", "cudaStreamSynchronize"]);
    let streams = diagnosis["queues"].as_array().unwrap().iter();
    let oldest: Vec<_> =
        streams.map(|it| text(&it["oldest_command"]["steps"][0], "name")).collect();
    assert_eq!(oldest, ["spin", "tack"]);
    report.expect_timed("tick", 100);
}

fn the_node_is_named(report: &Report) {
    hang(report, "spin", &["cudaDeviceSynchronize"]);
    report.expect_timed("tick", 1);
}

fn pytorch_waits_for_its_kernel(report: &Report) {
    hang(report, "at::cuda::(anonymous namespace)::spin_kernel(long)", &["cudaMemcpyAsync"]);
    assert!(
        report.of_kind("kernel").iter().any(|it| it["short_name"] == "spin_kernel"),
        "{report}"
    );
    let adds =
        report.of_kind("kernel").into_iter().find(|it| text(it, "name").contains("add")).unwrap();
    assert!(adds["count"] == 500 && adds["timed"] == 500, "{adds}");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn neither_a_capture_nor_another_context_hides_the_kernel_on_a_gpu() {
    hang(
        &Run::on_gpu(&[], "cuwork hangs_beside_capture 1500").report,
        "spin",
        &["cudaStreamSynchronize"],
    );
    let report = Run::on_gpu(&[], "cuwork hangs_elsewhere 1500").report;
    let call = &hang(&report, "spin", &["cuStreamSynchronize"])["open_calls"][0];
    assert_eq!(call["waits_for"]["steps"][0]["via"], "queue");
}

#[test]
fn ctrl_c_and_top_name_the_calls_and_the_kernel() {
    let machine = Machine::new("hangs");
    let (mut running, id) = machine.start("ignore-interrupts init work");
    let screen = Tmux::top(&machine.scene).await_text("cudaStreamSynchronize on stream");
    assert!(["cudaMemcpyAsync", "spin", "tack"].iter().all(|it| screen.contains(it)), "{screen}");
    unix::signal(running.id(), libc::SIGINT);
    wait_until("the summary is shown", || running.stderr().contains("The interrupt did not end"));
    let said = running.stderr();
    assert!(
        said.contains("Kernel spin on stream") && said.contains("in cudaMemcpyAsync"),
        "{said}"
    );
    assert!(said.contains("not counting 3 unfinished kernels"), "{said}");
    unix::signal(id, libc::SIGKILL);
    running.wait().expect_status(137);
}
