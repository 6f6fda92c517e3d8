//! The recipe for a cluster in docs/fleets.md, under a real `mpirun`.

use serde_json::json;

use crate::export::readers::ask;
use crate::support::{Scene, argv, binary, workload};

const PAGE: &str = include_str!("../../../../../docs/fleets.md");

fn block(language: &str, with: &str) -> &'static str {
    let blocks = PAGE.split("```").skip(1).step_by(2).filter_map(|it| it.strip_prefix(language));
    blocks.into_iter().find(|it| it.contains(with)).unwrap()
}

#[test]
fn each_rank_has_a_trace_and_duckdb_finds_the_slow_one() {
    let scene = Scene::null()
        .with("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .with("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
        .with("OMPI_MCA_rmaps_base_oversubscribe", "1")
        .with("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
        .with("OMPI_MCA_plm", "isolated")
        .with("OMPI_MCA_oob_tcp_if_include", "lo");
    let solver = format!(
        "#!/bin/sh\nNULLCL_KERNEL_NS=$((OMPI_COMM_WORLD_RANK == 2 ? 3000 : 1000)) exec {:?} storm 1000\n",
        workload("clwork")[0]
    );
    std::fs::write(scene.path("solver"), solver).unwrap();
    let script = format!(r#"chmod +x solver; PATH=$0:$PATH; {}"#, block("sh", "--format parquet"));
    let folder = binary().parent().unwrap().into();
    scene.bare(&[argv(&["sh", "-ec", &script]), vec![folder]].concat()).run().expect_status(0);

    let rows = ask(&scene, include_str!("../parquet/query.py"), &[block("sql", "rank")]).remove(0);
    let found: Vec<_> = rows.iter().map(|it| json!([it["launches"], it["device_ms"]])).collect();
    assert_eq!(found, [3.0, 1.0, 1.0, 1.0].map(|ms| json!([1000, ms])));
    assert_eq!(rows[0]["rank"], 2);
}
