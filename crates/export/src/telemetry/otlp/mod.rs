//! Sends the metrics through OpenTelemetry's SDK, on the SDK's own thread.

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

/// Shows a warning to the user. Any thread may call the function.
pub type Warn = fn(&str);

/// How long the last export may take.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends the metrics recorded after the sender starts. Dropping the sender calls [`finish`](Self::finish).
#[derive(Debug)]
pub struct Sender {
    /// `None` once the sender has finished.
    running: Option<(SdkMeterProvider, Arc<Instruments>, Client)>,
}

impl Sender {
    /// Starts the periodic export.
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
        // The SDK's shutdown has no working timeout, so the shutdown runs on another thread.
        let (result_sender, result_receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = provider.shutdown();
            drop((provider, instruments));
            result_sender.send(result)
        })?;
        let outcome = result_receiver.recv_timeout(SHUTDOWN_TIMEOUT);
        if outcome.is_ok() {
            drop(thread.join());
        }
        let why = match (outcome, client.failure()) {
            (Ok(Ok(())), _) => return Ok(()),
            (_, Some(why)) => why,
            (Ok(Err(why)), None) => why.to_string(),
            (Err(_), None) => format!("the collector did not answer within {SHUTDOWN_TIMEOUT:?}"),
        };
        Err(io::Error::other(format!("the last metrics were not sent by OTLP: {why}")))
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        drop(self.finish());
    }
}
