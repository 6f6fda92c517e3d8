//! The library's `Reader` and `Diff` give what the command gives.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kernelscope::{By, Diff, Edge, Error, Format, Kind, Profile, Reader, Verdict, Window};
use serde_json::Value;

use crate::export::readers::{export_to, record_rank};
use crate::stored::stored;
use crate::support::{Scene, TRACE, text, workload};

fn parse(json: String) -> Value {
    serde_json::from_str(&json).unwrap()
}

fn printed(scene: &Scene, arguments: &[&str]) -> String {
    scene.kernelscope(arguments).run().expect_status(0).stdout
}

fn launches(reader: &Reader) -> usize {
    reader.events().filter(|event| event.as_ref().unwrap().kind == Kind::Kernel).count()
}

#[test]
fn reports_are_the_commands() {
    let scene = Scene::no_driver();
    for name in ["v1-pipeline", "v1-killed", "v1-rotated", "v1-sampled"] {
        let path = stored(&format!("{name}.kscope"));
        let reader = Reader::open(&path).unwrap();
        // One reader serves any number of reports.
        for (by, option) in [(By::Name, "name"), (By::Queue, "queue"), (By::Variant, "variant")] {
            let (report, command) =
                (reader.report_by(by).unwrap(), ["report", &path, "--by", option]);
            assert_eq!(parse(report.to_json()), scene.report_on(&command[1..]).json, "{name}");
            assert_eq!(report.to_string(), printed(&scene, &command).trim_end(), "{name}");
        }
    }
    let (path, mut page) = (stored("v1-pipeline.kscope"), Vec::new());
    Reader::open(&path).unwrap().report().unwrap().write_html(&mut page).unwrap();
    assert!(page == printed(&scene, &["report", &path, "--format", "html"]).into_bytes());
}

#[test]
fn findings_and_rows_are_typed() {
    let path = stored("v1-pipeline.kscope");
    let report = Profile::open(&path).unwrap().reader().report().unwrap();
    let json = Scene::no_driver().report_on(&[&path]);
    assert_eq!(report.findings().len(), 2);
    for (finding, expected) in report.findings().iter().zip(json.list("findings")) {
        let texts = ["id", "message", "remedy"].map(|key| text(expected, key));
        assert_eq!([&finding.id, &finding.message, &finding.remedy], texts);
        assert_eq!(
            finding.saving_at_most,
            expected["saving_at_most_ns"].as_u64().map(Duration::from_nanos)
        );
    }
    let truth = parse(fs::read_to_string(stored("v1-pipeline.json")).unwrap());
    let rows = report.operations();
    let scale = rows.iter().find(|row| row.summary.name.as_deref() == Some("scale")).unwrap();
    assert_eq!(truth["scale_ns"], scale.summary.durations.unwrap().total_ns);
    assert!(scale.on_device && report.is_complete() && report.diagnoses().is_empty());
}

#[test]
fn a_crash_has_its_diagnosis() {
    let scene = Scene::null();
    scene.profiled(&workload("ranges crash")).run();
    let (report, json) =
        (Reader::open(scene.path(TRACE)).unwrap().report().unwrap(), scene.report());
    let ([diagnosis], [expected]) = (&report.diagnoses()[..], json.list("diagnoses")) else {
        panic!("{report}")
    };
    assert_eq!(
        [&diagnosis.cause, &diagnosis.message],
        ["cause", "message"].map(|key| text(expected, key))
    );
    assert_eq!(
        Vec::from_iter(report.warnings().into_iter().map(|warning| warning.id)),
        json.warnings()
    );
    assert!(!report.is_complete() && report.recordings()[0].signal.is_some());
}

#[test]
fn ranks_are_one_run_and_a_copy_is_read_once() {
    let scene = Scene::null();
    record_rank(&scene, 0, "clwork storm 10");
    record_rank(&scene, 1, "clwork storm 20");
    fs::copy(scene.path("rank0"), scene.path("copy")).unwrap();
    let reader = Reader::open_all(&["rank1", "rank0", "copy"].map(|it| scene.path(it))).unwrap();
    assert_eq!(Vec::from_iter(reader.duplicates()), [scene.path("copy")]);

    let (recordings, mut by_rank) = (reader.report().unwrap().recordings(), [0, 0]);
    for event in reader.events().map(Result::unwrap).filter(|event| event.kind == Kind::Kernel) {
        by_rank[recordings[event.recording].rank.unwrap() as usize] += 1;
    }
    assert_eq!(by_rank, [10, 20]);
    assert_eq!(reader.statistics().unwrap().kind(Kind::Kernel).unwrap().count, 30);

    assert!(matches!(
        reader.export(scene.path("copy"), Format::Csv),
        Err(Error::OverwritesInput(_))
    ));
    assert!(matches!(
        reader.export(scene.path("all"), Format::Trace),
        Err(Error::InvalidArgument(_))
    ));
    assert!(!scene.path("all").exists());
}

#[test]
fn a_windows_events_and_exports_are_the_commands() {
    let scene = Scene::null();
    scene.record("clwork storm 100");
    let (whole, launch) = (Reader::open(scene.path(TRACE)).unwrap(), |n| Edge::launch("tick", n));
    let part = whole.within(&Window::between(launch(10), launch(20))).unwrap();
    let windows = [Window::since(launch(91)), Window::until(launch(5))];
    let [last, first] = windows.map(|window| part.within(&window).unwrap());
    // Readers of one trace share its file.
    let counts = std::thread::scope(|scope| {
        let threads =
            [&whole, &part, &last, &first].map(|reader| scope.spawn(move || launches(reader)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!(counts, [100, 11, 10, 5]);

    let formats = [
        (Format::Json, "json"),
        (Format::Csv, "csv"),
        (Format::Parquet, "parquet"),
        (Format::Perfetto, "perfetto"),
    ];
    for (format, name) in formats {
        export_to(&scene, "expected", name, &[TRACE, "--from", "tick#10", "--to", "tick#20"]);
        part.export(scene.path("found"), format).unwrap();
        let [found, expected] =
            ["found", "expected"].map(|file| fs::read(scene.path(file)).unwrap());
        assert!(found == expected, "{name}");
    }
    assert!(matches!(part.export_to(Vec::new(), Format::Trace), Err(Error::InvalidArgument(_))));
}

#[test]
fn bad_input_gets_its_own_error() {
    let path = stored("v1-pipeline.kscope");
    let reader = Reader::open(&path).unwrap();
    assert!(matches!(Reader::open_all(&[] as &[PathBuf]), Err(Error::InvalidArgument(_))));
    assert!(matches!(Reader::open(stored("v1-pipeline.json")), Err(Error::Read { .. })));
    assert!(matches!(
        reader.within(&Window::since(Edge::launch("scale", 0))),
        Err(Error::InvalidArgument(_))
    ));
    for (window, reason) in [
        (Window::range("absent"), "no range is named 'absent'"),
        (Window::since(Edge::launch("scale", 6)), "there is no scale#6"),
        (Window::since(Edge::time(Duration::MAX)), "the window is empty"),
    ] {
        let error = reader.within(&window).unwrap_err();
        assert!(matches!(&error, Error::Window(message) if message.contains(reason)), "{error}");
    }

    let (rotated, sampled) = (stored("v1-rotated.kscope"), stored("v1-sampled.kscope"));
    for (other, reason) in [(&path, "the same recording"), (&rotated, "was discarded")] {
        let error = Diff::new(&[&path], &[other]).compare().unwrap_err();
        assert!(
            matches!(&error, Error::Comparison(message) if message.contains(reason)),
            "{error}"
        );
    }
    let diff = Diff::new(&[&path], &[&sampled]);
    let one_sided = Diff::new(&[&path], &[] as &[PathBuf]);
    for bad in [diff.clone().threshold_percent(f64::NAN), diff.by(By::Queue), one_sided] {
        assert!(matches!(bad.compare(), Err(Error::InvalidArgument(_))), "{bad:?}");
    }
}

#[test]
fn a_comparison_is_the_commands() {
    let scene = Scene::null();
    let [base, new] = [("base", "1000"), ("new", "1100")].map(|(side, kernel_ns)| {
        [1, 2, 3].map(|run| {
            let trace = scene.path(&format!("{side}{run}")).display().to_string();
            let scene = scene.with("NULLCL_KERNEL_NS", kernel_ns);
            scene
                .profiled_with(&["-o", &trace], &workload("clwork storm 50"))
                .run()
                .expect_status(0);
            trace
        })
    });
    let run = Reader::open(&base[0]).unwrap();
    let json = |reader: &Reader| parse(reader.report().unwrap().to_json());
    assert_eq!(json(&run.within(&Window::whole_run()).unwrap()), json(&run));
    let whole = Diff::new(&base, &new).within(Window::whole_run()).compare().unwrap();
    let comparison = Diff::new(&base, &new).compare().unwrap();
    let tick = whole.operations().into_iter().find(|row| row.name == "tick").unwrap().change;
    assert_eq!((tick.base_ns, tick.new_ns), (Some(50_000.0), Some(55_000.0)));
    assert_eq!(tick.verdict, Some(Verdict::Regression));
    let lenient = Diff::new(&base, &new)
        .threshold_percent(20.0)
        .within(Window::until(Edge::launch("tick", 10)));
    let lenient = lenient.compare().unwrap();
    assert_eq!((lenient.regressions(), lenient.total().base_ns), (Some(0), Some(10_000.0)));

    let command = |format| {
        let [base, new] = [&base, &new].map(|side| side.each_ref().map(String::as_str));
        printed(
            &scene,
            &[&["diff", "--format", format, "--base"][..], &base, &["--new"], &new].concat(),
        )
    };
    assert_eq!(parse(comparison.to_json()), parse(command("json")));
    assert_eq!(comparison.to_markdown(), command("markdown").trim_end());
    assert_eq!(comparison.to_string(), command("table").trim_end());
}
