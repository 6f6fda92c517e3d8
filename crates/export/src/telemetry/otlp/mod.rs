//! Sends the metrics by OpenTelemetry's SDK, from a thread of the SDK's own.

mod answer;
mod client;
mod destination;
mod instruments;
mod proxy;
mod settings;

pub use destination::{Destination, Identity};

use super::Source;
use client::Client;
use instruments::Instruments;
use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Shows a warning to the user. It may be called on any thread.
pub type Warn = fn(&str);

/// How long the last export may take.
const PATIENCE: Duration = Duration::from_secs(2);

/// Sends what happens from its start on. Dropping it [finishes](Self::finish) it.
#[derive(Debug)]
pub struct Sender {
    /// Absent once it is finished.
    running: Option<(SdkMeterProvider, Arc<Instruments>, Client)>,
}

impl Sender {
    /// Starts.
    pub fn start(to: &Destination, source: Source) -> io::Result<Self> {
        let client = Client::new(to.http.clone(), to.warn);
        let mut exporter = MetricExporter::builder()
            .with_http()
            .with_http_client(client.clone())
            .with_timeout(to.settings.timeout)
            .with_headers(to.settings.headers.clone());
        if let Some(endpoint) = &to.endpoint {
            exporter = exporter.with_endpoint(endpoint);
        }
        let reader = PeriodicReader::builder(exporter.build().map_err(destination::invalid)?);
        let provider = SdkMeterProvider::builder()
            .with_reader(reader.with_interval(to.settings.interval).build())
            .with_resource(to.resource.clone())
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
