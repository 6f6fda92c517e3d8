//! Options as people type them: any letter case, a space before a unit, and a format by its extension.

use std::fs;

use crate::support::{Outcome, Scene, TRACE, workload};

const DIFF: &str = "diff --base test.kscope --new again";

/// An underscore stands for a space within a word.
fn typed(scene: &Scene, line: &str) -> Outcome {
    let words = Vec::from_iter(line.split(' ').map(|word| word.replace('_', " ")));
    scene.kernelscope(&Vec::from_iter(words.iter().map(String::as_str))).run()
}

fn recorded() -> Scene {
    let scene = Scene::null();
    for trace in [TRACE, "again"] {
        scene.profiled_with(&["-o", trace], &workload("ranges frames")).run().expect_status(0);
    }
    scene
}

#[test]
fn other_spellings_give_the_same_output() {
    let scene = recorded();
    let report = "report test.kscope --format json --by queue --to 2s";
    let diff = format!("{DIFF} --format json --by variant --fail-above 2.5");
    for (usual, other) in [
        (report, "REPORT test.kscope --Format JSON --BY=Queue --to 2S"),
        (report, "report --to 2 s test.kscope --format Json --by QUEUE"),
        (report, "report --to=2000 MS test.kscope --format json --by queue"),
        (report, "report test.kscope --format json --by queue --to _2_Seconds_"),
        (report, "report test.kscope --format json --by queue --to 2e6\u{3bc}s"),
        (&diff, &format!("{DIFF} --format JSON --by Variant --fail-above 2.5_%")),
        (&diff, &format!("{DIFF} --format json --by variant --fail-above 2.5 %")),
        (
            "export test.kscope -o - --format csv --from 0",
            "export test.kscope -o - --format CSV --from 0 s",
        ),
        (&format!("{DIFF} --format markdown"), &format!("{DIFF} --format MD")),
        ("devices --format json", "Devices --format JSON"),
        ("completions zsh", "completions ZSH"),
    ] {
        let [usual, other] = [usual, other].map(|line| typed(&scene, line));
        assert!(!usual.stdout.is_empty(), "{usual:?}");
        assert!((usual.status, &usual.stdout) == (other.status, &other.stdout), "{other:?}");
    }
    typed(&scene, "report test.kscope --range FRAME").expect_complaint(2, "the run has 'frame'");
}

#[test]
fn run_takes_them_too_and_leaves_the_programs_words_alone() {
    let scene = Scene::null();
    for options in [
        "--MAX-SIZE 10 mb --keep LAST --max-overhead 5 % --",
        "--max-size 10_Mb --max-overhead=5_%",
        "--max-overhead 5 % --max-size 10 MiB",
        "--max-size 50000",
    ] {
        let run = typed(&scene, &format!("Run -o {TRACE} {options} echo --MAX-SIZE 10 mb"));
        assert_eq!(run.expect_status(0).stdout, "--MAX-SIZE 10 mb\n");
    }
    let run = typed(&scene, "run --no-trace --max-overhead 5 % kb").expect_status(127);
    assert!(run.stderr.contains("kb"), "{run:?}");
    let run = typed(&scene, "run -o test.kscope --max-size 50000 kb").expect_status(127);
    assert!(run.stderr.contains("kb"), "{run:?}");
    typed(&scene, "RUN --max-size 10 -- true").expect_status(125);
}

#[test]
fn the_extension_gives_the_format() {
    let scene = recorded();
    for (command, format, file) in [
        ("report test.kscope", "html", "r.html"),
        ("report test.kscope", "json", "r.JSON"),
        ("report test.kscope", "markdown", "r.md"),
        ("report test.kscope", "table", "r.txt"),
        ("export test.kscope", "csv", "e.csv"),
        ("export test.kscope", "json", "e.v2.json"),
        ("export test.kscope", "parquet", "e.parquet"),
        ("export test.kscope", "perfetto", "e.pftrace"),
        (DIFF, "markdown", "d.Md"),
        (DIFF, "json", "d.json"),
        (DIFF, "html", "d.html"),
        (DIFF, "table", "d"),
    ] {
        for options in [format!("-o {file}"), format!("--format {format} -o expected")] {
            assert_eq!(typed(&scene, &format!("{command} {options}")).expect_status(0).stderr, "");
        }
        let [found, expected] = [file, "expected"].map(|it| fs::read(scene.path(it)).unwrap());
        assert!(found == expected, "{file} is not {format}");
    }
}

#[test]
fn a_name_that_does_not_fit_is_never_passed_over_in_silence() {
    let scene = recorded();
    for (line, status, words) in [
        ("report test.kscope -o r.csv", 2, "use `export`"),
        ("report test.kscope -o r.json.gz", 2, "a format that kernelscope does not write"),
        ("export test.kscope -o e.dat", 2, "add --format json|csv|perfetto|parquet"),
        ("export test.kscope -o -", 2, "add --format"),
        ("export test.kscope -o e.html", 2, "use `report` or `diff`"),
    ] {
        typed(&scene, line).expect_complaint(status, words);
    }
    assert_eq!(scene.files(), ["again", TRACE]);
    let run = typed(&scene, "run -o t.json -- true").expect_status(0);
    assert!(run.stderr.contains("`run` writes a trace; make json from the trace"), "{run:?}");
    typed(&scene, "report test.kscope -o tmp.Xa3").expect_complaint(0, "Writing plain text");
    typed(&scene, "report test.kscope --format json -o r.html").expect_complaint(0, "writing json");
    assert!(fs::read_to_string(scene.path("r.html")).unwrap().starts_with('{'));
}
