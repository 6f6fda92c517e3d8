//! The summary of a real Python program.

use kernelscope_testkit::python;

use super::{expect_text, fields, squeezed};
use crate::support::{Scene, argv};
use serde_json::json;

const SCRIPT: &str = "\
import pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
tick = cl.Program(context, 'kernel void tick() {}').build().tick
def step():
    tick(queue, (64,), None)
    for _ in range(3):
        tick(queue, (32,), None)
for _ in range(50):
    step()
queue.finish()
";

#[test]
fn it_names_the_script_and_shows_its_lines() {
    let scene = Scene::pocl();
    std::fs::write(scene.path("job.py"), SCRIPT).unwrap();
    let command = [vec![python().into()], argv(&["-X", "utf8", "job.py", "--key=secret"])].concat();
    let summary = squeezed(&scene.profiled_with(&[], &command).run().expect_status(0).stderr);
    for part in [
        "\nProgram job.py, wall time",
        "\njob.py:6 tick(queue, (64,), None) ",
        "\nTrace python.kscope\n",
    ] {
        expect_text(&summary, part);
    }
    let report = scene.report_on(&["python.kscope"]);
    assert_eq!(
        fields(report.list("recordings"), &["program", "script"]),
        json!([["python", "job.py"]])
    );
    let at = |line: u32| report.list("sites").iter().filter(move |it| it["site"]["line"] == line);
    assert_eq!(
        fields([6, 8, 11].into_iter().flat_map(at), &["launches", "waits"]),
        json!([[50, 0], [150, 0], [0, 1]])
    );
    let trace = std::fs::read(scene.path("python.kscope")).unwrap();
    assert!(!String::from_utf8_lossy(&trace).contains("secret"));
}
