//! Paths, functions and source text in the HTML pages.

use kernelscope_trace::{Frame, StackLabels, source_hash};

use super::program::{Program, python};
use crate::html::{browse, make, make_comparison};
use crate::support::{Scene, TRACE};

fn record(scene: &Scene, trace: &str, site: Frame, kernel_ns: u64) {
    let mut program = Program::new(scene, trace);
    let from = program.through(site, &StackLabels::default());
    program.launch(from, "<img src=k>", kernel_ns);
    program.launch(from, "steady", 5_000);
    program.exit();
}

#[test]
fn source_text_is_embedded_on_request_and_stays_text() {
    let scene = Scene::no_driver();
    let path = scene.path("<img src=z>.py");
    std::fs::write(&path, "def step():\n    y = \"</script><img src=c>\"\n").unwrap();
    let site = python(path.to_str().unwrap(), 2, "<img src=f>");
    record(&scene, TRACE, Frame { source_hash: source_hash(&path), ..site }, 1_000);
    make(&scene, "source", &[TRACE, "--embed-source"]);
    browse(&scene, &["source:embedded"]);
}

#[test]
fn a_regression_is_one_path_of_the_flame_graph_though_its_line_has_moved() {
    let (scene, mut arguments) = (Scene::no_driver(), Vec::new());
    for (side, line, kernel_ns) in [("base", 2, 10_000), ("new", 7, 20_000)] {
        arguments.push(format!("--{side}"));
        for run in 0..3 {
            let site = python(&format!("/{side}/model.py"), line, "step");
            let trace = format!("{side}-{run}.kscope");
            record(
                &scene,
                &trace,
                Frame { source_hash: Some(line.into()), ..site },
                kernel_ns + run,
            );
            arguments.push(trace);
        }
    }
    make_comparison(&scene, "diff", &Vec::from_iter(arguments.iter().map(String::as_str)));
    browse(&scene, &["diff:regressed"]);
}
