//! Files as people save them, files that are cut short or broken, and files that are no PyTorch trace.

use std::fs;

use kernelscope_testkit::TrainingJob;
use serde_json::{Value, json};

use super::{FILE, report, scene_with};
use crate::support::argv;

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let scene = scene_with(bytes);
    scene.bare(&argv(&["gzip", FILE])).run().expect_status(0);
    fs::read(scene.path(&format!("{FILE}.gz"))).unwrap()
}

/// Longer than the importer's window, so that events lie across its edges.
fn long_trace() -> String {
    TrainingJob { layers: 100, ..TrainingJob::SMALL }.text()
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let text = long_trace();
    let mut parsed: Value = serde_json::from_str(&text).unwrap();
    let pretty = serde_json::to_string_pretty(&parsed).unwrap();
    fastrand::Rng::with_seed(1).shuffle(parsed["traceEvents"].as_array_mut().unwrap());
    let expected = report(&text).json;
    for (form, bytes) in [
        (
            "a byte order mark and CRLF",
            format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into_bytes(),
        ),
        ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("sorted keys", pretty.into_bytes()),
        ("shuffled events on one line", parsed.to_string().into_bytes()),
        ("gzip", gzipped(text.as_bytes())),
    ] {
        assert!(report(bytes).json == expected, "{form}");
    }
}

#[test]
fn a_cut_file_gives_every_whole_event() {
    let (text, mut random) = (long_trace(), fastrand::Rng::with_seed(2));
    let first = text.find("backward_gemm").unwrap() + 1000;
    let after_event = first + text[first..].find("\n  },").unwrap() + "\n  }".len();
    let cuts = (0..8).map(|_| random.usize(first..text.len())).chain([
        after_event,
        after_event + 1,
        text.len() - 1,
    ]);
    for cut in cuts {
        let whole = &text[..text[..cut].rfind("\n  }").unwrap()];
        let report = report(&text[..cut]);
        report.expect_timed("backward_gemm", whole.matches("backward_gemm").count() as u64);
        assert!(report.warns("cut_short") && !report.complete(), "{cut}: {report}");
        assert_eq!([&report.json["steps"], &report.json["idle"]], [&Value::Null; 2]);
    }

    let archive = gzipped(text.as_bytes());
    let scene = scene_with(&archive[..archive.len() * 9 / 10]);
    scene.kernelscope(&["export", FILE, "-o", "cut.kscope"]).run().expect_status(0);
    let cut = scene.report_on(&["cut.kscope"]);
    assert!(cut.warns("cut_short") && (1..300).contains(&cut.counts("backward_gemm")[0]), "{cut}");
}

#[test]
fn an_event_that_is_no_valid_json_is_left_out_with_a_warning() {
    let text = TrainingJob::SMALL.text();
    let frame = report(text.replacen("train.py(20): log", r#"{"a": 1}.py(20): log"#, 1));
    assert!(
        frame.complete() && frame.json["warnings"].to_string().contains("Left out 1 of"),
        "{frame}"
    );
    frame.expect_timed("forward_gemm", 12);

    let kernel = report(text.replacen(r#""shared memory": 400"#, r#""shared memory": inf"#, 2));
    assert!(kernel.warns("damaged") && !kernel.complete(), "{kernel}");
    kernel.expect_timed("forward_gemm", 10);

    let mut bytes = text.clone().into_bytes();
    bytes[text.find("forward_gemm").unwrap()] = 0xff;
    report(bytes).expect_timed("\u{fffd}orward_gemm", 1);
}

#[test]
fn another_file_gets_an_error_that_says_why() {
    let job = TrainingJob::SMALL.text();
    let with_event = |event: &str| {
        job.replacen(r#""traceEvents": ["#, &format!(r#""traceEvents": [{event},"#), 1)
    };
    let call = r#"{"ph": "X", "cat": "cuda_runtime", "name": "cudaFree", "pid": 9, "tid": 9, "ts": 1, "dur": 1, "args": {"correlation": 7}}"#;
    let chromes =
        json!({"ph": "X", "cat": "v8", "name": "parse", "ts": 1, "dur": 1}).to_string() + ",";
    for (contents, why) in [
        (r#"{"name": "a package"}"#.to_owned(), "no `traceEvents`"),
        ("[1, 2]".into(), "PyTorch's categories"),
        // The file is refused before its broken end is reached.
        (format!(r#"{{"traceEvents": [{} oops"#, chromes.repeat(50_001)), "PyTorch's categories"),
        ("{oops}".into(), "not valid JSON"),
        (job.repeat(2), "more text follows"),
        (job[..2000].into(), "cut short before the first kernel"),
        (
            with_event(&format!(r#"{{"args": {{"a": {}"#, "[".repeat(300))),
            "nested more than 200 deep",
        ),
        (with_event(&format!(r#"{{"name": "{}"}}"#, "x".repeat(17 << 20))), "more than 16 MiB"),
        (with_event(call), "one file for each rank"),
    ] {
        scene_with(contents).kernelscope(&["report", FILE]).run().expect_complaint(2, why);
    }
    let scene = scene_with(job);
    let job = scene.kernelscope(&["report", FILE]).set(|it| it.env("TMPDIR", scene.path("absent")));
    job.run().expect_complaint(2, "set TMPDIR");
}
