//! Reads the sizes, percentages and times of the command line.

use kernelscope_analysis::window::{Edge, Request, StepChoice};
use kernelscope_trace::Recording;
use std::time::Duration;

/// A size such as `500MB` (powers of ten) or `2GiB` (powers of two).
pub(crate) fn size_bytes(text: &str) -> Result<u64, String> {
    match parse_size::parse_size(String::from_iter(text.split_whitespace())) {
        Ok(bytes @ Recording::MIN_SIZE_BYTES..) => Ok(bytes),
        Ok(_) => Err(format!("a trace needs at least {}kB", Recording::MIN_SIZE_BYTES / 1000)),
        Err(_) => Err("give a size such as 500MB or 2GiB".into()),
    }
}

fn percent(text: &str) -> Option<f64> {
    let text = text.trim();
    text.strip_suffix('%').unwrap_or(text).trim_end().parse().ok()
}

/// The change above which a slowdown counts, such as `5` or `2.5%`.
pub(crate) fn threshold_percent(text: &str) -> Result<f64, String> {
    let allowed = percent(text).filter(|it| it.is_finite() && it.is_sign_positive());
    allowed.ok_or_else(|| "give a percentage of 0 or more, such as 5".into())
}

/// A percentage such as `5` or `2.5%`, in parts per million.
pub(crate) fn percent_as_ppm(text: &str) -> Result<u64, String> {
    match percent(text) {
        Some(percent @ 0.01..=1000.0) => Ok((percent * 1e4).round() as u64),
        _ => Err("give a percentage from 0.01 to 1000, such as 5".into()),
    }
}

/// A time such as `1.5s`, or a launch such as `scale#10`. A kernel's name may itself contain `#`.
pub(crate) fn edge(text: &str) -> Result<Edge, String> {
    if let Some((kernel, number)) = text.rsplit_once('#') {
        return match number.trim().parse() {
            Ok(number @ 1..) if !kernel.is_empty() => {
                Ok(Edge::Launch { kernel: kernel.into(), number })
            }
            _ => Err("give a kernel and a launch, counted from 1, such as scale#10".into()),
        };
    }
    time_ns(text).map(|ns| Edge::Time { ns }).ok_or_else(|| {
        "give a time with its unit, such as 1.5s or 200ms, or a launch, such as scale#10".into()
    })
}

/// Steps such as `steady`, `120` or `10..20`.
pub(crate) fn steps(text: &str) -> Result<Request, String> {
    let text = text.trim().to_lowercase();
    let (first, last) = text.split_once("..").or(text.split_once('-')).unwrap_or((&text, &text));
    match (text.as_str(), [first, last].map(|it| it.trim().parse())) {
        ("all", _) => Ok(Request::WHOLE),
        ("steady", _) => Ok(Request::Steps(StepChoice::Steady)),
        (_, [Ok(first @ 1..), Ok(last)]) if first <= last => {
            Ok(Request::Steps(StepChoice::Numbers(first, last)))
        }
        _ => {
            Err("give steady, a step counted from 1, or a first and a last step, such as 10..20"
                .into())
        }
    }
}

/// The time between samples of the hardware counters.
pub(crate) fn interval(text: &str) -> Result<Duration, String> {
    let interval = time_ns(text).map(Duration::from_nanos);
    let allowed = interval.filter(|it| kernelscope_counters::INTERVALS.contains(it));
    allowed.ok_or_else(|| "give a time from 50us to 10ms".into())
}

/// A time such as `1.5s` or `200 MS`. Only zero needs no unit.
pub(crate) fn time_ns(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit_ns = match unit {
        "ns" | "nsec" => 1.0,
        // The micro sign, and the Greek letter that looks like it.
        "us" | "usec" | "\u{b5}s" | "\u{3bc}s" => 1e3,
        "ms" | "msec" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "min" | "mins" | "minute" | "minutes" => 6e10,
        "h" | "hour" | "hours" => 3.6e12,
        "" if number == "0" => 0.0,
        _ => return None,
    };
    let ns = number.trim_end().parse::<f64>().ok()? * unit_ns;
    (0.0..1e19).contains(&ns).then_some(ns.round() as u64)
}
