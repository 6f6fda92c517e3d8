//! `report --format markdown`, as a Markdown parser reads it.

mod commands;
mod properties;

use std::fs;

use kernelscope_testkit::TrainingJob;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::idle::stalls;
use crate::support::{Scene, TRACE, text, workload};

const HEADINGS: [&str; 10] = [
    concat!("kernelscope ", env!("CARGO_PKG_VERSION"), " report"),
    "Diagnosis",
    "The run",
    "Refused calls",
    "Warnings",
    "Findings",
    "Where the time went",
    "Memory",
    "Source files",
    "Going deeper",
];

/// What a reader sees.
#[derive(Default)]
struct Rendered {
    /// The text of each list item, with its section's heading.
    items: Vec<(String, String)>,
    tables: String,
    commands: Vec<String>,
}

impl Rendered {
    /// Fails if the text is too long, or has any markup that kernelscope does not write.
    fn of(markdown: &str) -> Self {
        assert!(markdown.len() <= 8000, "{} bytes:\n{markdown}", markdown.len());
        assert!(!markdown.contains(|it: char| it != '\n' && it.is_control() || it == '\u{202e}'));
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_STRIKETHROUGH
            | Options::ENABLE_TASKLISTS
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_MATH
            | Options::ENABLE_GFM;
        let (mut rendered, mut open, mut heading) = (Self::default(), Vec::new(), String::new());
        for event in Parser::new_ext(markdown, options) {
            match (event, open.last()) {
                (Event::Start(Tag::Item), _) => {
                    rendered.items.push((heading.clone(), String::new()));
                    open.push(TagEnd::Item);
                }
                (
                    Event::Start(tag @ (Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::Paragraph)),
                    None,
                )
                | (Event::Start(tag @ Tag::Strong), Some(TagEnd::Item)) => open.push(tag.to_end()),
                (Event::Start(tag @ Tag::List(None)), _) if open.len() <= 2 => {
                    open.push(tag.to_end())
                }
                (Event::End(_), _) => drop(open.pop()),
                (Event::Text(text), Some(TagEnd::Heading(_))) if HEADINGS.contains(&&*text) => {
                    heading = text.to_string()
                }
                (Event::Text(text), Some(TagEnd::CodeBlock)) => rendered.tables += &text,
                (Event::Text(text), Some(TagEnd::Paragraph)) if text.starts_with("Some parts") => {}
                (Event::Text(text), Some(TagEnd::Item | TagEnd::Strong)) => {
                    // GitHub acts on these after it has parsed the Markdown.
                    let acts =
                        ["@", "#", "://", "www.", "GH-", ":x:"].iter().any(|it| text.contains(it));
                    assert!(!acts, "{text:?} is not code in:\n{markdown}");
                    rendered.items.last_mut().unwrap().1 += &text;
                }
                (Event::Code(code), Some(TagEnd::Item)) => {
                    rendered.items.last_mut().unwrap().1 += &code;
                    if heading == "Going deeper" && code.starts_with("kernelscope report ") {
                        rendered.commands.push(code.to_string());
                    }
                }
                (event, within) => panic!("{event:?} within {within:?} in:\n{markdown}"),
            }
        }
        rendered
    }

    fn section(&self, heading: &str) -> Vec<&str> {
        self.items.iter().filter(|it| it.0 == heading).map(|it| it.1.as_str()).collect()
    }
}

fn markdown(scene: &Scene, arguments: &[&str]) -> String {
    let job = scene.kernelscope(&[&["report", "--format", "markdown"], arguments].concat());
    job.run().expect_status(0).stdout
}

/// The trace of one rank of a training job, with stacks, steps and findings.
fn training(rank: u64) -> String {
    TrainingJob { rank, steps: 6, loading_ns: 20_000_000, ..TrainingJob::SMALL }.text()
}

#[test]
fn it_has_the_findings_with_their_lines_and_no_source_text_unless_asked() {
    let scene = Scene::pocl();
    let line = scene.profiled(&stalls("checkpoint")).run().expect_status(0).json()["line"]
        .as_u64()
        .unwrap();
    let (report, plain) = (scene.report(), markdown(&scene, &[TRACE]));
    let rendered = Rendered::of(&plain);
    let findings = rendered.section("Findings");
    assert_eq!(findings.len(), 2 * report.list("findings").len(), "{plain}");
    for (finding, shown) in report.list("findings").iter().zip(findings.chunks(2)) {
        let words = |text: &str| text.replace('`', "");
        assert!(shown[0].starts_with(&words(text(finding, "message"))), "{plain}");
        assert_eq!(shown[1], format!("Fix: {}", words(text(finding, "remedy"))));
    }
    let (place, path) = (format!("stalls.py:{line}"), stalls("").remove(1));
    assert!(plain.contains(&format!("`{place}`")) && rendered.tables.contains(&place), "{plain}");
    assert!(rendered.section("Source files").contains(&path.to_str().unwrap()), "{plain}");
    assert!(rendered.commands.iter().any(|it| it.contains("--steps")), "{plain}");
    commands::expect_to_run(&scene, &rendered);

    let source = fs::read_to_string(path).unwrap();
    let code = &source.lines().nth(line as usize - 1).unwrap().trim()[..12];
    assert!(!plain.contains(code) && markdown(&scene, &[TRACE, "--embed-source"]).contains(code));
    for (options, has_code) in [(&[][..], false), (&["--embed-source"], true)] {
        scene
            .kernelscope(&[&["report", TRACE, "-o", "r.txt"], options].concat())
            .run()
            .expect_status(0);
        assert_eq!(fs::read_to_string(scene.path("r.txt")).unwrap().contains(code), has_code);
    }
}

#[test]
fn a_crash_comes_first() {
    let scene = Scene::null();
    scene.profiled(&workload("hangs crash-in-call")).run();
    let (rendered, report) = (Rendered::of(&markdown(&scene, &[TRACE])), scene.report());
    let message = format!("Crash: {}", text(&report.list("diagnoses")[0], "message"));
    assert_eq!(rendered.items[0], ("Diagnosis".into(), message));
    let warnings = report.list("warnings").iter().map(|it| text(it, "message"));
    assert_eq!(rendered.section("Warnings"), Vec::from_iter(warnings));
}

#[test]
fn splits_and_the_memory_section_are_the_terminals() {
    let scene = Scene::null();
    scene.record("clwork pipeline 3");
    let options = [TRACE, "--memory", "--by", "thread"];
    let table = scene.kernelscope(&[&["report"], &options[..]].concat()).run().stdout;
    let tables = Rendered::of(&markdown(&scene, &options)).tables;
    for title in ["GPU busy, by thread", "Transfers", "Allocations"] {
        let from_title = |text: &str| {
            Vec::from_iter(
                text.lines().skip_while(|it| !it.starts_with(title)).take(2).map(String::from),
            )
        };
        assert!(
            from_title(&tables).len() == 2 && from_title(&tables) == from_title(&table),
            "{tables}"
        );
    }
}
