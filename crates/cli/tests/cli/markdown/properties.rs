//! Any report fits 8,000 characters, keeps the start of each section, and shows the program's text as text.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use kernelscope_analysis::By;
use kernelscope_analysis::reader::Reader;
use kernelscope_analysis::report::{
    Cause, Chain, Counters, Device, Diagnosis, Finding, Note, OpenCall, Operation, Queue, Rank,
    Refusal, Report, Step, SuspectName,
};
use kernelscope_analysis::sites::Site;
use kernelscope_analysis::window::Request;
use kernelscope_export::markdown::{self, Asked};
use kernelscope_export::text::printable;

use super::{Rendered, training};
use crate::support::Scene;

const PIECES: [&str; 48] = [
    "word",
    "gemm_f32",
    " ",
    " ",
    "  ",
    "`",
    "```",
    "~~~",
    "*",
    "**",
    "_",
    "~~",
    "\\",
    "|",
    "$",
    "<",
    ">",
    "(",
    ")",
    "[ ]",
    "[a](b)",
    "![",
    "<img src=x>",
    "&amp;",
    "@all",
    "#12",
    "GH-1",
    ":x:",
    "http://a.b",
    "www.a.b",
    "\n",
    "\n\n# ",
    "\t",
    "\x1b[2J",
    "\u{202e}",
    "\u{a0}",
    "界",
    "🚀",
    "a\u{301}",
    "- ",
    "+ ",
    "1. ",
    "2) ",
    "---",
    "===",
    ".",
    ",",
    "\"",
];

fn words(rng: &mut Rng, pieces: usize) -> String {
    (0..pieces).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

/// Makes up a report's text and the lengths of its lists.
struct Maker {
    rng: Rng,
    most_pieces: usize,
    most_items: usize,
}

impl Maker {
    fn text(&mut self) -> String {
        let pieces = self.rng.usize(1..=self.most_pieces);
        "x".to_owned()
            + &if self.rng.u8(..4) == 0 {
                words(&mut self.rng, 1).repeat(pieces)
            } else {
                words(&mut self.rng, pieces)
            }
    }

    fn list<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(..=most.min(self.most_items))).map(|_| item(self)).collect()
    }

    fn site(&mut self) -> Option<Site> {
        Some(Site {
            label: self.text(),
            file: Some(self.text()),
            function: Some(self.text()),
            ..Site::default()
        })
    }

    fn chain(&mut self) -> Chain {
        let step = |it: &mut Self| Step {
            via: None,
            kind: "kernel",
            name: it.text(),
            short_name: None,
            thread: 1,
            queue: Some(1),
            stream: true,
            state: "running",
            age_ns: 1,
            checked_ago_ns: Some(1),
            site: it.site(),
        };
        Chain { cause: Cause::Running, steps: self.list(9, step), steps_omitted: 3 }
    }

    fn diagnosis(&mut self) -> Diagnosis {
        let open_call = |it: &mut Self| OpenCall {
            thread: 1,
            call: it.text(),
            kernel: Some(it.text()),
            short_kernel: None,
            queue: None,
            stream: false,
            open_ns: 1,
            waits_for: it.chain(),
            site: it.site(),
        };
        let causes = [Cause::DeviceFault, Cause::CrashInCall, Cause::MissingRank, Cause::Running];
        Diagnosis {
            cause: self.rng.choice(causes).unwrap(),
            path: self.text(),
            message: self.text(),
            open_calls: self.list(4, open_call),
            queues: self.list(5, |it| Queue {
                queue: 1,
                unfinished_commands: 9,
                oldest_command: it.chain(),
            }),
            suspect_names: self.list(30, |it| SuspectName {
                name: it.text(),
                short_name: None,
                kind: "kernel",
                count: 2,
            }),
            ..Diagnosis::default()
        }
    }

    fn report(&mut self, base: &Report) -> Report {
        let mut report = base.clone();
        report.recordings[0].script = Some(self.text());
        report.devices.extend(self.list(8, |it| Device {
            name: it.text(),
            driver: Some(it.text()),
            ..Device::default()
        }));
        report.ranks = self.list(2000, |it| {
            let mut rank = Rank::default();
            (rank.rank, rank.compute_ns) = (Some(it.rng.u64(..)), Some(1));
            rank
        });
        report.operations.extend(self.list(40, |it| Operation {
            name: it.text(),
            label: it.rng.bool().then(|| it.text()),
            counters: it.rng.bool().then(|| Counters::default().into()),
            ..it.rng.choice(&base.operations).unwrap().clone()
        }));
        for row in report.steps.iter_mut().flat_map(|it| &mut it.sites) {
            (row.site, row.source) = (self.site().unwrap(), Some(self.text()));
        }
        for row in report.idle.iter_mut().flat_map(|it| &mut it.causes) {
            (row.site, row.source) = (self.site(), Some(self.text()));
        }
        report.findings = self.list(40, |it| Finding {
            message: it.text(),
            remedy: it.text(),
            site: it.site(),
            ..base.findings[0].clone()
        });
        report.warnings = self.list(60, |it| Note { id: "made_up", message: it.text() });
        report.errors = self.list(9, |it| Refusal {
            call: it.text(),
            code: it.text(),
            count: 2,
            detail: it.text(),
            site: it.site(),
        });
        report.diagnoses = self.list(5, Self::diagnosis);
        report.diagnoses.sort_by_key(|it| std::cmp::Reverse(it.cause));
        report
    }
}

fn base(scene: &Scene) -> Report {
    fs::write(scene.path("job.json"), training(0)).unwrap();
    Reader::open(&[scene.path("job.json")]).unwrap().report_by(By::Name).unwrap()
}

fn rendered(report: &Report, traces: &[PathBuf], window: Option<&Request>) -> Rendered {
    let mut out = Vec::new();
    markdown::write(&mut out, report, Asked { traces, window, has_memory: true }).unwrap();
    Rendered::of(&String::from_utf8(out).unwrap())
}

#[test]
fn any_report_fits_and_keeps_each_section() {
    let scene = Scene::null();
    let (base, traces) = (base(&scene), [scene.path("job.json")]);
    let mut shortened = 0;
    for seed in 0..60 {
        println!("seed {seed}");
        let (most_pieces, most_items) = ([4, 60, 2000][seed % 3], [2, 2000][seed % 2]);
        let mut maker = Maker { rng: Rng::with_seed(seed as u64), most_pieces, most_items };
        let report = maker.report(&base);
        let rendered = rendered(&report, &traces, Some(&Request::Range(maker.text())));
        for (heading, count) in [
            ("Diagnosis", report.diagnoses.len()),
            ("The run", 1),
            ("Refused calls", report.errors.len()),
            ("Warnings", report.warnings.len()),
            ("Findings", report.findings.len()),
            ("Going deeper", 1),
        ] {
            assert_eq!(rendered.section(heading).is_empty(), count == 0, "{heading}");
        }
        // Each finding is shown with its fix, or else is counted.
        let findings = rendered.section("Findings");
        let fixes = findings.iter().filter(|it| it.starts_with("Fix: ")).count();
        let more =
            findings.last().and_then(|it| it.strip_prefix("… ")?.split(' ').next()?.parse().ok());
        assert_eq!(fixes + more.unwrap_or(0), report.findings.len());
        shortened += u32::from(more.is_some());
    }
    assert!((10..50).contains(&shortened), "{shortened} reports lost a finding");
}

#[test]
fn a_short_text_is_shown_exactly() {
    let scene = Scene::null();
    let (mut report, mut rng) = (base(&scene), Rng::with_seed(1));
    for _ in 0..200 {
        let texts = Vec::from_iter((0..12).map(|pieces| words(&mut rng, pieces) + "_"));
        report.warnings =
            texts.iter().map(|it| Note { id: "made_up", message: it.clone() }).collect();
        let expected = texts.iter().map(|it| printable(it).trim_matches(' ').to_owned());
        assert_eq!(
            rendered(&report, &[scene.path("job.json")], None).section("Warnings"),
            Vec::from_iter(expected)
        );
    }
}
