//! What a graph refuses, when its nodes run, and what a failed one takes with it.

use crate::support::script::{HELD, Script};
use crate::support::*;
use kernelscope::runtime::*;

fn graph_of(script: &Script<'_>, nodes: &[(&str, &[&str])]) -> Graph {
    let mut graph = Graph::new();
    for (number, (name, after)) in (1..).zip(nodes) {
        graph.add(name, after, script.note(number));
    }
    graph
}

#[test]
fn a_bad_graph_is_refused_by_name_before_anything_runs() {
    let rig = Rig::new();
    let script = Script::new(&rig);
    let run = |nodes: &[(&str, &[&str])]| rig.stream.run(graph_of(&script, nodes));
    let ring = run(&[("free", &[]), ("a", &["c"]), ("b", &["a"]), ("c", &["b"]), ("tail", &["c"])]);
    assert_fails!(ring, Error::Cycle(names) if names == ["a", "b", "c"]);
    assert_fails!(run(&[("free", &[]), ("a", &["a"])]), Error::Cycle(names) if names == ["a"]);
    let error = run(&[("free", &[]), ("a", &["typo"])]).unwrap_err();
    assert!(matches!(&error, Error::UnknownDependency { node, dependency, .. }
        if node == "a" && dependency == "typo"));
    assert_invalid(run(&[("twin", &[]), ("twin", &[])]), "twin");
    assert_invalid(run(&[("free", &[]), (" ", &[])]), "blank");
    let mut graph = graph_of(&script, &[("free", &[])]);
    graph.add("short", &[], rig.blank().upload(&[0]));
    assert_invalid(rig.stream.run(graph), "short");
    assert_eq!((rig.faults.calls(Call::Dispatch), rig.statistics().active_operations), (0, 0));
}

#[test]
fn a_node_waits_for_its_own_dependencies_and_no_others() {
    let rig = Rig::new();
    let script = Script::new(&rig);
    let mut graph =
        graph_of(&script, &[("a", &[]), ("b", &["a"]), ("c", &["b"]), ("d", &["slow"])]);
    graph.add("slow", &[], script.note(HELD));
    let ticket = rig.group("workers").unwrap().run(graph).unwrap();
    eventually(|| script.ran() == [1, 2, 3]);
    assert_eq!((ticket.is_done(), rig.faults.calls(Call::Dispatch)), (false, 4));
    script.release();
    assert_eq!((done(&ticket).value.levels, script.ran()), (3, vec![1, 2, 3, HELD, 4]));
}

#[test]
fn a_failed_node_cancels_only_its_dependants() {
    let rig = Rig::new();
    let script = Script::new(&rig);
    let nodes: [(_, &[_]); 4] = [
        ("free", &[]),
        ("child", &["bad", "free"]),
        ("grandchild", &["child"]),
        ("next", &["free"]),
    ];
    let mut graph = graph_of(&script, &nodes);
    let bad = graph.add("bad", &[], rig.blank().fill(0));
    rig.inject(Fault::fail(ErrorClass::Permanent), Call::Fill);
    let report = done(&rig.group("workers").unwrap().run(graph).unwrap()).value;
    assert_class(report.get(&bad), ErrorClass::Permanent);
    assert_fails!(&report.nodes[1].outcome, Error::Cancelled(cause) if cause == "bad");
    assert_fails!(&report.nodes[2].outcome, Error::Cancelled(cause) if cause == "child");
    assert_eq!((script.ran(), report.succeeded()), (vec![1, 4], false));
    let placed: Vec<_> = report.nodes.iter().map(|it| it.stream_id.is_some()).collect();
    assert_eq!(placed, [true, false, false, true, true]);
}

#[test]
fn a_failed_queue_is_replaced_and_only_repeatable_bystanders_run_again() {
    let rig = Rig::new();
    let (script, mut graph) = (Script::new(&rig), Graph::new());
    // This keeps the failure from being seen until all are on the queue.
    graph.add("first", &[], script.note(HELD));
    let bad = graph.add("bad", &[], script.note(1));
    let safe = graph.add("safe", &[], script.note(2).repeatable());
    let risky = graph.add("risky", &[], rig.push_digit(&rig.ramp(Storage::Private), 3));
    rig.inject(Fault::fail_queue(ErrorClass::Permanent).nth(2), Call::Dispatch);
    let ticket = rig.stream.run(graph).unwrap();
    eventually(|| rig.faults.calls(Call::Dispatch) == 4);
    script.release();
    let report = done(&ticket).value;
    assert_class(report.get(&bad), ErrorClass::Permanent);
    // The fallback cannot take it either, as it may have changed its buffer.
    assert_fails!(report.get(&risky), Error::Disrupted);
    assert_eq!((report.get(&safe).unwrap().attempts, script.ran()), (2, vec![HELD, 2]));
    assert_eq!([Call::Queue, Call::Dispatch].map(|it| rig.faults.calls(it)), [2, 5]);
    assert_eq!(rig.statistics().retries, 0);
}

#[test]
fn the_critical_path_has_the_most_device_time_and_not_the_most_nodes() {
    let rig = Rig::new();
    let script = Script::new(&rig);
    let nodes: [(_, &[_]); 4] = [("a", &[]), ("b", &["a"]), ("c", &["b"]), ("end", &["c", "slow"])];
    let mut graph = graph_of(&script, &nodes);
    graph.add("slow", &[], script.note(HELD));
    let ticket = rig.group("workers").unwrap().run(graph).unwrap();
    eventually(|| script.ran().len() == 3);
    std::thread::sleep(MOMENT);
    script.release();
    let report = done(&ticket).value;
    let time = |node: usize| report.nodes[node].outcome.as_ref().unwrap().device_time.unwrap();
    // On a busy machine the slow node may have begun late, so the times decide.
    let (path, before) = match (time(0) + time(1) + time(2), time(4)) {
        (chain, slow) if chain >= slow => (vec!["a", "b", "c", "end"], chain),
        (_, slow) => (vec!["slow", "end"], slow),
    };
    assert_eq!(report.critical_path, path);
    assert_eq!((report.critical_time, report.levels), (Some(before + time(3)), 4));
}

#[test]
fn an_empty_graph_succeeds_and_knows_no_other_graphs_node() {
    let rig = Rig::new();
    let report = done(&rig.stream.run(Graph::new()).unwrap()).value;
    assert_eq!((report.succeeded(), report.levels, report.critical_time), (true, 0, None));
    assert_invalid(report.get(&Graph::new().add("a", &[], rig.blank().fill(0))), "another graph");
}

#[test]
fn a_chain_of_ten_thousand_nodes_runs_in_order() {
    let rig = Rig::new();
    let (script, mut graph) = (Script::new(&rig), Graph::new());
    graph.add("0", &[], rig.blank().fill(0));
    for number in (1..10_000).rev() {
        graph.add(&number.to_string(), &[&(number - 1).to_string()], script.note(number));
    }
    assert_eq!(done(&rig.stream.run(graph).unwrap()).value.levels, 10_000);
    assert!(script.ran().into_iter().eq(1..10_000));
}

#[test]
fn a_graph_on_one_stream_keeps_to_its_waits_and_its_finish() {
    let rig = Rig::new();
    let (script, other, event) =
        (Script::new(&rig), rig.stream().unwrap(), rig.sync_event().unwrap());
    other.submit(script.note(HELD)).unwrap();
    other.record(&event).unwrap();
    rig.stream.wait_for(&event).unwrap();
    let ticket = rig.stream.run(graph_of(&script, &[("a", &[]), ("b", &["a"])])).unwrap();
    assert_fails!(ticket.wait_timeout(MOMENT), Error::TimedOut(_));
    script.release();
    rig.stream.finish_timeout(PATIENCE).unwrap();
    assert_eq!(script.ran(), [HELD, 1, 2]);
}
