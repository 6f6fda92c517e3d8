//! Exports a run's live metrics to Prometheus and to an OpenTelemetry collector.

use crate::arguments::Run;
use crate::output::complain;
use kernelscope_export::telemetry::{Source, otlp, prometheus};
use kernelscope_trace::Recording;
use std::io;
use std::net::TcpListener;

/// The exporters can be stopped and restarted, because the launcher must have only one thread when it forks.
#[derive(Debug)]
pub(super) struct Exporters {
    listener: Option<TcpListener>,
    server: Option<prometheus::Server>,
    collector: Option<otlp::Destination>,
    sender: Option<otlp::Sender>,
}

impl Exporters {
    /// Binds the port and checks the settings, but starts no thread yet.
    pub(super) fn claim(arguments: &Run, recording: &Recording) -> io::Result<Self> {
        let address = arguments.prometheus.as_deref();
        let listener = address.map(prometheus::listen).transpose()?;
        if let Some((address, listener)) = address.zip(listener.as_ref())
            && address.rsplit(':').next().is_some_and(|port| port.parse() == Ok(0))
        {
            complain(&format!("serving metrics at http://{}/metrics", listener.local_addr()?));
        }
        let Recording { name, host, rank, .. } = recording;
        let identity = otlp::Identity { service: name, host, rank: *rank };
        let warn = |why: &str| complain(&format!("OTLP: {why}"));
        let collector = match &arguments.otlp {
            Some(url) => otlp::Destination::new(url.as_deref(), identity, warn)?,
            None => None,
        };
        Ok(Self { listener, server: None, collector, sender: None })
    }

    pub(super) fn is_any_wanted(&self) -> bool {
        self.listener.is_some() || self.collector.is_some()
    }

    pub(super) fn open(&mut self, source: &Source) -> io::Result<()> {
        if let Some(listener) = &self.listener {
            self.server = Some(prometheus::Server::start(listener.try_clone()?, source.clone())?);
        }
        if let Some(collector) = &self.collector {
            // The SDK's thread works in bursts, which must not take the program's processor.
            let start = || otlp::Sender::start(collector, source.clone());
            self.sender = Some(super::system::at_low_priority(start)?);
        }
        Ok(())
    }

    pub(super) fn close(&mut self) {
        if let Some(Err(error)) = self.sender.take().map(|mut sender| sender.finish()) {
            complain(&error.to_string());
        }
        self.server = None;
    }
}
