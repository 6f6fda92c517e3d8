//! `%r` is the rank that the innermost launcher gave.

use crate::support::{Scene, argv, binary, number};

/// Each of `layers` is the variables that one launcher sets for its child, the outermost first.
#[track_caller]
fn expect_rank(layers: &[&str], rank: u64) {
    let scene = Scene::null();
    let launchers =
        layers.iter().flat_map(|it| argv(&["sh", "-c", &format!("{it} \"$@\"; exit"), "sh"]));
    let run = [vec![binary().into()], argv(&["run", "-o", "job-%r", "true"])].concat();
    scene.bare(&launchers.chain(run).collect::<Vec<_>>()).run().expect_status(0);
    let trace = format!("job-{rank}");
    assert_eq!(scene.files(), [trace.as_str()], "{layers:?}");
    assert_eq!(number(&scene.report_on(&[&trace]).list("recordings")[0], "rank"), rank);
}

#[test]
fn each_worker_of_torchrun_has_its_own_rank() {
    expect_rank(&["RANK=5 LOCAL_RANK=1"], 5);
    expect_rank(&["SLURM_PROCID=0 RANK=5 LOCAL_RANK=1"], 5);
    expect_rank(&["SLURM_PROCID=1 PMI_RANK=1", "RANK=5 LOCAL_RANK=1"], 5);
    expect_rank(&["OMPI_COMM_WORLD_RANK=1", "RANK=5 LOCAL_RANK=1"], 5);
}

#[test]
fn an_outer_launchers_rank_gives_way() {
    expect_rank(&["RANK=0 LOCAL_RANK=0", "OMPI_COMM_WORLD_RANK=3"], 3);
    expect_rank(&["PMI_RANK=0", "SLURM_PROCID=2", "UNRELATED=1"], 2);
    expect_rank(&["SLURM_PROCID=0", "RANK=4"], 4);
    expect_rank(&["RANK=0 SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=3"], 3);
}

#[test]
fn a_variable_that_is_no_number_is_no_rank() {
    expect_rank(&["SLURM_PROCID=2", "RANK=captain LOCAL_RANK=0"], 2);
    let scene = Scene::null();
    let run =
        scene.profiled_with(&["-o", "job-%r"], &argv(&["true"])).set(|it| it.env("RANK", "-1"));
    run.run().expect_complaint(125, "there is no rank");
}
