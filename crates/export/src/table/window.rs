//! Says which part of the run the summary covers.

use super::{BOLD, Sink};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::units::{counted, duration};
use std::io;

pub(super) fn write(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    let Some((window, wall_ns)) = report.window.as_ref().zip(report.wall_ns) else { return Ok(()) };
    let time = |ns: u64| duration(ns as f64);
    let edge = |asked: &Option<String>, ns: u64| match asked {
        Some(launch) if launch.contains('#') => format!("{launch} ({})", time(ns)),
        _ => time(ns),
    };
    let [from, to] = [edge(&window.from, window.from_ns), edge(&window.to, window.to_ns)];
    let which = match window.range.as_ref().zip(window.occurrences) {
        Some((name, times)) => {
            format!("range {name}, {} between {from} and {to}", counted(times, "time"))
        }
        None => match window.steps {
            Some([first, last]) if first == last => format!("step {first}, from {from} to {to}"),
            Some([first, last]) => format!("steps {first} to {last}, from {from} to {to}"),
            None => format!("from {from} to {to}"),
        },
    };
    let text = format!("{which}; the figures below cover those {}", time(wall_ns));
    out.labelled(BOLD, "Window", &text)
}
