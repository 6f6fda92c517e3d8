//! The Parquet export, as DuckDB reads it.

use kernelscope::{Format, Kind, ProfiledEvent, Session};
use serde_json::{Value, json};

use crate::export::made::Made;
use crate::export::readers::{HOSTILE_NAMES, ask, expect_sums, export_to, record_rank};
use crate::stored::stored;
use crate::support::{Scene, TRACE, argv, number, text, workload};

const SUMS: &str = "select kind, name, device, outcome, sum(count) as count,
    sum(duration_ns) as duration_ns, sum(bytes) as bytes from '*.parquet' group by all";

fn query<const N: usize>(scene: &Scene, queries: [&str; N]) -> [Vec<Value>; N] {
    ask(scene, include_str!("parquet/query.py"), &queries).try_into().unwrap()
}

/// Expects the export of `arguments` to have the CSV's rows, in its order, and the report's sums.
pub(crate) fn check(scene: &Scene, arguments: &[&str]) {
    export_to(scene, "out.parquet", "parquet", arguments);
    export_to(scene, "out.csv", "csv", arguments);
    let [_, _, differences, sums, notes] = query(
        scene,
        [
            "create table theirs as select * exclude origin_unix_ns from 'out.parquet' limit 0",
            "insert into theirs by name select regexp_replace(columns(*), '^''', '')
                from read_csv('out.csv', all_varchar = true, quote = '\"', escape = '\"')",
            "select ours::varchar as ours, theirs::varchar as theirs
                from (select * exclude origin_unix_ns from 'out.parquet') ours positional join theirs
                where ours is distinct from theirs limit 3",
            SUMS,
            "select decode(value) as notes from parquet_kv_metadata('out.parquet')",
        ],
    );
    assert_eq!(differences, [Value::Null; 0]);
    let report = scene.report_on(arguments);
    expect_sums(&sums, &report);
    let notes: Value = serde_json::from_str(text(&notes[0], "notes")).unwrap();
    for key in ["complete", "dropped", "warnings", "window"] {
        assert_eq!(notes[key], report.json[key]);
    }
}

fn exports(scene: &Scene, line: &str) {
    scene.profiled(&workload(line)).run();
    check(scene, &[TRACE]);
}

cases! {
    threads on null, gpu => exports("clwork threads 500");
    buffers on pocl, gpu => exports("enqueues buffers");
    refusals on pocl => exports("refusals");
    variants on null => exports("ranges variants");
    a_crash on null => exports("ranges crash");
}

#[test]
fn counts_and_counters_are_the_csvs() {
    for trace in ["v1-sampled.kscope", "v1-counters.kscope"] {
        check(&Scene::no_driver(), &[&stored(trace)]);
    }
}

#[test]
fn hostile_names_are_exact() {
    let scene = Scene::null();
    scene.profiled(&[workload("names"), argv(&HOSTILE_NAMES)].concat()).run().expect_status(0);
    check(&scene, &[TRACE]);
}

#[test]
fn a_window_has_its_own_rows_or_none() {
    let scene = Scene::null();
    scene.record("ranges frames");
    check(&scene, &[TRACE, "--range", "inner"]);
    let pause = scene.report_on(&[TRACE, "--range", "pause"]);
    let [from, to] =
        [1000, 2000].map(|ns| format!("{}ns", number(&pause.json["window"], "from_ns") + ns));
    export_to(&scene, "out.parquet", "parquet", &[TRACE, "--from", &from, "--to", &to]);
    assert_eq!(query(&scene, ["select count(name) as n from 'out.parquet'"]), [[json!({"n": 0})]]);
}

#[test]
fn row_groups_are_bounded_and_types_are_ones_that_spark_has() {
    let scene = Scene::null();
    exports(&scene, "clwork storm 140000");
    let [groups, types] = query(
        &scene,
        [
            "select count(distinct row_group_id) as groups, max(row_group_num_rows) as most,
                list(distinct compression) as codecs from parquet_metadata('out.parquet')",
            "select list(distinct column_type order by column_type) as types from (describe from 'out.parquet')",
        ],
    );
    assert_eq!(groups, [json!({"groups": 2, "most": 131_072, "codecs": ["SNAPPY"]})]);
    assert_eq!(types[0]["types"], json!(["BIGINT", "BIGINT[]", "BOOLEAN", "DOUBLE", "VARCHAR"]));
}

#[test]
fn large_rows_end_a_group_early_and_a_number_too_large_is_null() {
    let (scene, session) = (Scene::no_driver(), Session::begin("large").unwrap());
    for step in 0..1000 {
        let mut event = ProfiledEvent::new(Kind::Fill, "fill", step, step + 1);
        event.metadata.insert("note".into(), format!("{step:10000}").into());
        event.bytes = Some(if step == 0 { u64::MAX } else { 1 });
        session.record_event(&event).unwrap();
    }
    session.end().unwrap().export(scene.path(TRACE), Format::Trace).unwrap();
    export_to(&scene, "out.parquet", "parquet", &[TRACE]);
    let [found] = query(
        &scene,
        ["select count(distinct metadata) as notes, count(bytes) as sized, sum(bytes) as bytes,
            (select num_row_groups from parquet_file_metadata('out.parquet')) as groups from 'out.parquet'"],
    );
    assert_eq!(found, [json!({"notes": 1000, "sized": 999, "bytes": 999, "groups": 2})]);
}

#[test]
fn several_ranks_files_are_one_table() {
    let (scene, traces) = (Scene::null(), ["rank0", "rank1", "rank2"]);
    for (rank, trace) in (0..).zip(traces) {
        record_rank(&scene, rank, &format!("clwork storm {}", 10 * (rank + 1)));
        export_to(&scene, &format!("{trace}.parquet"), "parquet", &[trace]);
    }
    let by_rank = "select rank, count(*) as ticks, count(distinct (host, process)) as processes
        from '*.parquet' where name = 'tick' and host is not null group by rank order by rank";
    let [sums, ranks] = query(&scene, [SUMS, by_rank]);
    expect_sums(&sums, &scene.report_on(&traces));
    let expected =
        (0..3).map(|rank| json!({"rank": rank, "ticks": 10 * (rank + 1), "processes": 1}));
    assert_eq!(ranks, expected.collect::<Vec<_>>());
}

#[test]
fn the_origin_puts_separate_files_on_one_clock() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    made.launch([10, 20], &[("work", 1, [30, 40])]);
    for (rank, host) in (0..).zip(["east", "west"]) {
        made.save(&scene, host, rank);
        export_to(&scene, &format!("{host}.parquet"), "parquet", &[host]);
    }
    export_to(&scene, "both", "parquet", &["east", "west"]);
    let starts = |files| {
        format!(
            "select host, origin_unix_ns + start_ns as ns from read_parquet('{files}') order by host"
        )
    };
    let [apart, together] = query(&scene, [&starts("*.parquet"), &starts("both")]);
    assert_eq!(number(&apart[1], "ns") - number(&apart[0], "ns"), 1_000_000_000);
    assert_eq!(apart, together);
}

#[test]
fn a_column_that_is_constant_in_one_group_can_differ_in_the_next() {
    const FULL: i64 = 131_072;
    let (scene, session) = (Scene::no_driver(), Session::begin("groups").unwrap());
    let parts = [("a", 2 * FULL), ("b", FULL), ("b", 5)];
    let names = parts.into_iter().flat_map(|(name, rows)| (0..rows).map(move |_| name));
    for (step, name) in (0..).zip(names) {
        session.record_event(&ProfiledEvent::new(Kind::Compile, name, step, step + 1)).unwrap();
    }
    session.end().unwrap().export(scene.path("out.parquet"), Format::Parquet).unwrap();
    let [found] = query(
        &scene,
        [
            "select name, count(kind) as n, min(start_ns) as first from 'out.parquet' group by name order by name",
        ],
    );
    let expected = [("a", 2 * FULL, 0), ("b", FULL + 5, 2 * FULL)];
    assert_eq!(
        found,
        expected.map(|(name, n, first)| json!({"name": name, "n": n, "first": first}))
    );
}
