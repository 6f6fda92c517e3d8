//! Live metrics of sessions and runtimes.

mod hub;
mod runtimes;

pub(crate) use hub::Hub;

use crate::{Error, Result, Session};
use std::fmt;
use std::sync::Arc;
#[cfg(any(feature = "otlp", feature = "prometheus"))]
use {crate::striped::lock, kernelscope_export::telemetry as exporter, std::sync::Mutex};

/// The servers and senders, which live as long as the caller's handles do.
#[derive(Default)]
struct Exporters {
    #[cfg(feature = "otlp")]
    senders: Mutex<Vec<exporter::otlp::Sender>>,
    #[cfg(feature = "prometheus")]
    servers: Mutex<Vec<exporter::prometheus::Server>>,
}

/// Publishes what sessions and runtimes record, with the same metrics as `kernelscope run`.
///
/// A background thread aggregates new events ten times a second, so publishing adds no cost to
/// recording. Clones share one instance, and dropping the last clone [closes](Self::close) it. The
/// features `prometheus` and `otlp` each add an exporter.
///
/// ```
/// # #[cfg(feature = "prometheus")] {
/// use kernelscope::{Kind, Operation, Telemetry};
/// use std::time::Duration;
///
/// let telemetry = Telemetry::new()?;
/// let address = telemetry.serve_prometheus("0")?; // "9464" in a service
/// let session = telemetry.session("service")?;
/// session.record(Operation::new(Kind::Other, "decode"), Duration::from_millis(3))?;
/// let line = r#"kernelscope_operation_duration_seconds_sum{kind="other",name="decode"} 0.003"#;
/// assert!(address.ip().is_loopback() && telemetry.prometheus_text().contains(line));
/// # }
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Telemetry {
    pub(crate) hub: Arc<Hub>,
    #[cfg_attr(not(any(feature = "otlp", feature = "prometheus")), allow(dead_code))]
    exporters: Arc<Exporters>,
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").finish_non_exhaustive()
    }
}

impl Telemetry {
    /// Creates empty metrics, with no exporter yet.
    ///
    /// # Errors
    /// [`Error::Telemetry`], if the system cannot start a thread.
    pub fn new() -> Result<Self> {
        Ok(Self { hub: Hub::start().map_err(Error::Telemetry)?, exporters: Arc::default() })
    }

    /// Begins a session that discards each event once it is in the metrics, and so can stay open
    /// indefinitely. The session's profile is empty. The session does keep each distinct name, so
    /// do not put serial numbers in names.
    ///
    /// # Errors
    /// [`Error::BlankName`].
    pub fn session(&self, name: &str) -> Result<Session> {
        let session = Session::begin(name)?;
        session.publish_to(&self.hub, false).map(|()| session)
    }

    /// Also publishes the events of an ordinary session, including those already recorded.
    ///
    /// # Errors
    /// [`Error::Ended`]; [`Error::InvalidArgument`] if the session is already published.
    pub fn watch(&self, session: &Session) -> Result<()> {
        session.publish_to(&self.hub, true)
    }

    /// Serves `/metrics` at a port of the loopback interface, such as `9464`, or at a host and
    /// port, such as `0.0.0.0:9464`. Returns the bound address, which shows the port chosen for
    /// port `0`.
    ///
    /// # Errors
    /// [`Error::Telemetry`], if the address is invalid or in use.
    #[cfg(feature = "prometheus")]
    pub fn serve_prometheus(&self, address: &str) -> Result<std::net::SocketAddr> {
        let server = exporter::prometheus::listen(address)
            .and_then(|listener| exporter::prometheus::Server::start(listener, self.hub.source()))
            .map_err(Error::Telemetry)?;
        let address = server.address();
        lock(&self.exporters.servers).push(server);
        Ok(address)
    }

    /// The metrics in Prometheus's text format, version 0.0.4, for a server of your own.
    #[cfg(feature = "prometheus")]
    pub fn prometheus_text(&self) -> String {
        exporter::prometheus::text(&self.hub.figures())
    }

    /// Sends what happens from now on to an OpenTelemetry collector, such as
    /// `http://localhost:4318`. The standard `OTEL_*` variables apply, and give the endpoint if
    /// `url` is `None`.
    ///
    /// If the collector is down, nothing blocks and the export is retried. The collector's errors,
    /// and each ignored variable, are logged through `tracing` as the warning `otlp_warning`.
    ///
    /// # Errors
    /// [`Error::Telemetry`], if the URL is wrong, or a certificate's file cannot be read.
    #[cfg(feature = "otlp")]
    pub fn send_otlp(&self, url: Option<&str>) -> Result<()> {
        let program = std::env::current_exe().unwrap_or_default();
        let service = program.file_stem().unwrap_or("unknown".as_ref()).to_string_lossy();
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let identity = exporter::otlp::Identity { service: &service, host: &host, rank: None };
        let warn = |reason: &str| {
            tracing::warn!(
                name: "otlp_warning",
                target: "kernelscope::telemetry",
                { event_id = 5900_u64, name = "otlp_warning", reason },
                "OTLP: {reason}"
            );
        };
        let destination = exporter::otlp::Destination::new(url, identity, warn);
        if let Some(to) = destination.map_err(Error::Telemetry)? {
            let sender = exporter::otlp::Sender::start(&to, self.hub.source());
            lock(&self.exporters.senders).push(sender.map_err(Error::Telemetry)?);
        }
        Ok(())
    }

    /// Stops serving and sending, for all clones. Each collector is sent the final figures, with a
    /// timeout of two seconds.
    ///
    /// # Errors
    /// [`Error::Telemetry`], with the reason why a collector did not accept the final figures.
    pub fn close(self) -> Result<()> {
        #[cfg(feature = "prometheus")]
        lock(&self.exporters.servers).clear();
        #[cfg(feature = "otlp")]
        for mut sender in std::mem::take(&mut *lock(&self.exporters.senders)) {
            sender.finish().map_err(Error::Telemetry)?;
        }
        Ok(())
    }
}
