//! A limit on file sizes loses no record and does not harm the program.

use kernelscope_record::annex;
use kernelscope_record::control::Field;

use super::{control_of, expect_all, script};
use crate::support::{Scene, TRACE, binary, unix, workload};

#[test]
fn a_low_limit_on_file_sizes_loses_nothing() {
    // In blocks of 512 bytes. The first limit is below a full-sized region, and each is below the sum of the regions.
    for (blocks, threads) in [(256, 200), (2048, 3000)] {
        let scene = Scene::null();
        // The agent is larger than the limit, so it must be unpacked already.
        scene.record("clwork storm 1");
        let job = format!(
            r#"ulimit -f {blocks}; exec "$1" run -o {TRACE} -- \
                sh -ec '"$0" {threads} </dev/null; "$1" storm 3000' "$0" "$2""#
        );
        let words = [script(&job, "crowd"), vec![binary().into()], workload("clwork")];
        scene.bare(&words.concat()).run().expect_status(0);
        expect_all(&scene, TRACE, threads + 3000);
    }
}

#[test]
fn a_limit_on_file_sizes_loses_nothing_without_the_launcher() {
    // The limit is 1 MiB, and these launches fill 12 MiB of regions.
    let limited = |job: &str| format!("ulimit -f 2048; exec {job}");
    let run = format!(r#""$1" run -o {TRACE} --"#);
    let (both, child) = (limited(&format!(r#"{run} "$0""#)), limited(r#""$0""#));
    for job in [both, format!(r#"exec {run} sh -c '{child}' "$0""#)] {
        for signal in [libc::SIGCONT, libc::SIGKILL] {
            let scene = Scene::null();
            scene.record("clwork storm 1");
            let mut running =
                scene.bare(&[script(&job, "stepper"), vec![binary().into()]].concat()).start();
            running.step(10);
            unix::signal(running.id(), libc::SIGSTOP);
            running.step(100_000);
            let control = control_of(&scene);
            assert!(control.get(Field::AnnexArenas) > 0);
            unix::signal(running.id(), signal);
            running.finish();
            let report = scene.report();
            report.expect_timed("tick", 100_010);
            assert_eq!(
                (report.dropped(), report.complete()),
                (0, signal == libc::SIGCONT),
                "{report}"
            );
            scene.record("clwork storm 1");
            assert!(annex::files(&control).is_empty());
        }
    }
}

#[test]
fn a_limit_on_file_sizes_that_allows_no_region_lets_the_program_run() {
    let scene = Scene::null();
    scene.record("clwork storm 1");
    let job = format!(r#"ulimit -f 64; exec "$1" run -o {TRACE} -- "$0" storm 100"#);
    let outcome = scene.bare(&[script(&job, "clwork"), vec![binary().into()]].concat()).run();
    assert!(outcome.expect_status(0).stderr.contains("ulimit"));
    assert!(scene.report().dropped() >= 100);
}
