//! A trace of ten million launches still opens: whole as a page, and by a window of time in Perfetto.

use std::fs;

use crate::html::{browse, make};
use crate::perfetto::load_with;
use crate::support::{Report, Scene, TRACE, number};

const LAUNCHES: u64 = 10_000_000;

#[test]
fn ten_million_launches_open_as_a_page_and_export_by_time() {
    let scene = Scene::null();
    scene.record(&format!("clwork storm {LAUNCHES}"));
    make(&scene, "storm", &[TRACE]);
    Report::parse(&fs::read_to_string(scene.path("storm.json")).unwrap())
        .expect_timed("tick", LAUNCHES);
    browse(&scene, &["storm:merged"]);

    let middle = scene.report_on(&[TRACE, "--from", "tick#5000001", "--to", "tick#5001000"]);
    let [from, to] =
        ["from_ns", "to_ns"].map(|edge| format!("{}ns", number(&middle.json["window"], edge)));
    let part = load_with(&scene, &[TRACE, "--from", &from, "--to", &to], "select 1");
    // The time runs on until the last of the thousand has ended, and more are enqueued by then.
    let launches = part.named("tick").len();
    assert!((1000..10_000).contains(&launches), "{launches} launches from {from} to {to}");
}
