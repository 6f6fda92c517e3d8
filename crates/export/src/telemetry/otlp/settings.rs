//! Reads the `OTEL_*` variables as OpenTelemetry's specification says: an empty value counts as unset, and
//! an invalid value is ignored with a warning. The SDK would ignore an invalid value silently.

use super::Warn;
use std::collections::HashMap;
use std::time::Duration;

/// The default of `OTEL_EXPORTER_OTLP_TIMEOUT`.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The default of `OTEL_METRIC_EXPORT_INTERVAL`.
const INTERVAL: Duration = Duration::from_secs(60);
/// About 50 days. The specification allows this duration to stand for no limit.
const MAX_DURATION: Duration = Duration::from_millis(u32::MAX as u64);

/// A variable that is set.
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) value: String,
}

fn setting(name: &str) -> Option<Setting> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty())?;
    Some(Setting { name: name.into(), value: value.to_string_lossy().into() })
}

/// The exporter variables that are set: first the variable for metrics, then the variable for all signals.
pub(super) fn exporter_settings(suffix: &str) -> impl Iterator<Item = Setting> {
    let names = ["METRICS_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"));
    names.into_iter().filter_map(|name| setting(&name))
}

impl Setting {
    fn read<T>(&self, warn: Warn, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let Self { name, value } = self;
        let parsed = parse(value);
        if parsed.is_none() {
            warn(&format!("{name} is {value:?}, which is ignored; give {wanted}"));
        }
        parsed
    }

    fn one_of(&self, warn: Warn, known: &[&'static str]) -> Option<&'static str> {
        let find = |value: &str| known.iter().copied().find(|it| it.eq_ignore_ascii_case(value));
        self.read(warn, &known.join(" or "), find)
    }

    fn timeout(&self, warn: Warn) -> Option<Duration> {
        let limit = self.read(warn, "milliseconds, or 0 for no limit", milliseconds)?;
        Some(if limit.is_zero() { MAX_DURATION } else { limit })
    }
}

fn milliseconds(value: &str) -> Option<Duration> {
    Some(Duration::from_millis(value.parse().ok()?).min(MAX_DURATION))
}

/// Whether the variables leave the export of metrics on.
pub(super) fn is_enabled(warn: Warn) -> bool {
    let disabled = setting("OTEL_SDK_DISABLED").and_then(|it| it.one_of(warn, &["true", "false"]));
    if disabled == Some("true") {
        return false;
    }
    let has_otlp = |list: &str| {
        let has = |name| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(name));
        (has("otlp") || has("none")).then(|| has("otlp"))
    };
    let chosen = setting("OTEL_METRICS_EXPORTER");
    chosen.and_then(|it| it.read(warn, "otlp or none", has_otlp)).unwrap_or(true)
}

/// The settings that are passed to the SDK explicitly, because the SDK's reading differs from the specification.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) interval: Duration,
    /// The limit for one request, and the time within which a retry may start.
    pub(super) timeout: Duration,
    /// The header values are still percent-encoded.
    pub(super) headers: HashMap<String, String>,
}

impl Settings {
    pub(super) fn read(warn: Warn) -> Self {
        // The SDK applies these variables itself, so they are only validated here.
        for (suffix, known) in
            [("PROTOCOL", &["http/protobuf"][..]), ("COMPRESSION", &["gzip", "none"])]
        {
            exporter_settings(suffix).find_map(|it| it.one_of(warn, known));
        }
        setting("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")
            .and_then(|it| it.one_of(warn, &["cumulative", "delta", "lowmemory"]));

        let interval = setting("OTEL_METRIC_EXPORT_INTERVAL").and_then(|it| {
            it.read(warn, "milliseconds above 0", |it| milliseconds(it).filter(|it| !it.is_zero()))
        });
        let request = exporter_settings("TIMEOUT").find_map(|it| it.timeout(warn));
        let export = setting("OTEL_METRIC_EXPORT_TIMEOUT").and_then(|it| it.timeout(warn));
        // To the SDK, an empty variable for metrics hides the one for all signals.
        let headers = exporter_settings("HEADERS").next().map(|it| it.value).unwrap_or_default();
        let headers = headers.split(',').filter_map(|pair| pair.split_once('='));
        Self {
            interval: interval.unwrap_or(INTERVAL),
            timeout: request.unwrap_or(TIMEOUT).min(export.unwrap_or(MAX_DURATION)),
            headers: headers
                .map(|(name, value)| (name.trim().into(), value.trim().into()))
                .collect(),
        }
    }
}
