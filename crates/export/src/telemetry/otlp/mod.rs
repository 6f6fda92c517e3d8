//! Sends the metrics by OpenTelemetry's SDK, from a thread of the SDK's own.

mod client;
mod instruments;

use super::Source;
use client::Client;
use instruments::Instruments;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use std::io::{self, ErrorKind};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use ureq::http::Uri;

/// How long the last export may take.
const PATIENCE: Duration = Duration::from_secs(2);
const PATH: &str = "/v1/metrics";

/// Where to send, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The collector, unless the environment is to say.
    pub url: Option<String>,
    /// The program's name.
    pub service: String,
    /// The machine's.
    pub host: String,
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
}

/// Sends what happens from its start on. Dropping it [finishes](Self::finish) it.
#[derive(Debug)]
pub struct Sender {
    /// Absent if the environment turns the SDK off.
    running: Option<(SdkMeterProvider, Arc<Instruments>, Client)>,
}

fn invalid(message: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("cannot send metrics by OTLP: {message}"))
}

/// An exporter's variable with its value: the one for metrics, or else the one for all signals.
fn variable(suffix: &str) -> Option<(String, String)> {
    ["METRICS_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
        std::env::var(&name).ok().filter(|it| !it.is_empty()).map(|value| (name, value))
    })
}

fn parse_url(url: &str) -> io::Result<Uri> {
    let is_web = |it: &Uri| matches!(it.scheme_str(), Some("http" | "https"));
    let uri = url.parse().ok().filter(is_web);
    uri.ok_or_else(|| invalid(format!("{url} is not a URL such as http://localhost:4318")))
}

/// `url`, with the path for metrics unless it has that.
fn endpoint(url: &str) -> io::Result<String> {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    Ok(match parse_url(url)?.path().ends_with(PATH) {
        true => url.into(),
        false => format!("{}{PATH}{query}", base.trim_end_matches('/')),
    })
}

/// What the environment says of this process, and for the rest, what tells it from others.
fn resource(Settings { service, host, rank, .. }: &Settings) -> Resource {
    let defaults = [
        KeyValue::new("service.name", service.clone()),
        KeyValue::new("service.instance.id", format!("{host}:{}", std::process::id())),
        KeyValue::new("host.name", host.clone()),
    ];
    let rank = rank.and_then(|it| Some(KeyValue::new("kernelscope.rank", i64::try_from(it).ok()?)));
    let given = Resource::builder().build();
    let is_unset = |key: &Key| {
        given.get(key).is_none_or(|value| value.as_str().starts_with("unknown_service"))
    };
    let defaults = defaults.into_iter().chain(rank).filter(|it| is_unset(&it.key));
    Resource::builder().with_attributes(defaults).build()
}

impl Sender {
    /// Checks the settings and starts. `on_failure` hears why, the first time that the collector fails.
    pub fn start(settings: &Settings, source: Source, on_failure: fn(&str)) -> io::Result<Self> {
        if std::env::var("OTEL_SDK_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("true")) {
            return Ok(Self { running: None });
        }
        if let Some((name, value)) =
            variable("PROTOCOL").filter(|it| !it.1.eq_ignore_ascii_case("http/protobuf"))
        {
            return Err(invalid(format!(
                "{name} is {value}; set OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf, which a \
                 collector takes on port 4318"
            )));
        }
        let url = settings.url.clone().or_else(|| variable("ENDPOINT").map(|it| it.1));
        let is_secure = url.as_deref().map(parse_url).transpose()?;
        let is_secure = is_secure.is_some_and(|it| it.scheme_str() == Some("https"));
        let client = Client::new(is_secure, on_failure)?;
        let mut exporter = MetricExporter::builder().with_http().with_http_client(client.clone());
        if let Some(url) = &settings.url {
            exporter = exporter.with_endpoint(endpoint(url)?);
        }
        let provider = SdkMeterProvider::builder()
            .with_periodic_exporter(exporter.build().map_err(invalid)?)
            .with_resource(resource(settings))
            .with_view(instruments::view)
            .build();
        let instruments = Instruments::register(&provider, source);
        Ok(Self { running: Some((provider, instruments, client)) })
    }

    /// Sends the last figures, and gives up on a collector that takes over two seconds.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some((provider, instruments, client)) = self.running.take() else { return Ok(()) };
        instruments.refresh();
        // The SDK takes no limit for this.
        let (tell, told) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = provider.shutdown();
            drop((provider, instruments));
            tell.send(result)
        })?;
        let outcome = told.recv_timeout(PATIENCE);
        if outcome.is_ok() {
            drop(thread.join());
        }
        let why = match (outcome, client.failure()) {
            (Ok(Ok(())), _) => return Ok(()),
            (_, Some(why)) => why,
            (Ok(Err(why)), None) => why.to_string(),
            (Err(_), None) => format!("the collector did not answer within {PATIENCE:?}"),
        };
        Err(io::Error::other(format!("the last metrics were not sent by OTLP: {why}")))
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        drop(self.finish());
    }
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn a_url_gets_the_path_for_metrics_once() {
        for (url, right) in [
            ("http://a:4318", "http://a:4318/v1/metrics"),
            ("https://a/otlp/", "https://a/otlp/v1/metrics"),
            ("http://a/otlp/v1/metrics", "http://a/otlp/v1/metrics"),
            ("http://a?tenant=b", "http://a/v1/metrics?tenant=b"),
        ] {
            assert_eq!(endpoint(url).unwrap(), right);
        }
        assert!(["a:4318", "grpc://a", "", "http://a b"].iter().all(|url| endpoint(url).is_err()));
    }
}
