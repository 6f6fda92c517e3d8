//! Sends the metrics by OpenTelemetry's SDK, from a thread of the SDK's own.

mod client;
mod destination;
mod instruments;

pub use destination::{Destination, Identity};

use super::Source;
use client::Client;
use instruments::Instruments;
use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How long the last export may take.
const PATIENCE: Duration = Duration::from_secs(2);

/// Sends what happens from its start on. Dropping it [finishes](Self::finish) it.
#[derive(Debug)]
pub struct Sender {
    /// Absent once it is finished.
    running: Option<(SdkMeterProvider, Arc<Instruments>, Client)>,
}

impl Sender {
    /// Starts. `on_failure` hears why, the first time that the collector fails.
    pub fn start(to: &Destination, source: Source, on_failure: fn(&str)) -> io::Result<Self> {
        let client = Client::new(to.http.clone(), on_failure);
        let mut exporter = MetricExporter::builder().with_http().with_http_client(client.clone());
        if let Some(endpoint) = &to.endpoint {
            exporter = exporter.with_endpoint(endpoint);
        }
        let provider = SdkMeterProvider::builder()
            .with_periodic_exporter(exporter.build().map_err(destination::invalid)?)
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
