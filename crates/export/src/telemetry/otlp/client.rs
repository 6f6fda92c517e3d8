//! The HTTP client that the SDK sends with. Its own ones bring an asynchronous runtime, and read
//! none of the variables for certificates.

use super::{invalid, variable};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use std::io;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::Duration;
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

/// The default of `OTEL_EXPORTER_OTLP_TIMEOUT`.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Client {
    agent: Agent,
    /// Why the last request failed. The SDK keeps that to itself.
    failure: Arc<Mutex<Option<String>>>,
    on_failure: Arc<(Once, fn(&str))>,
}

/// What `read` finds in the file that a variable names, if it is set.
fn from_file<T>(suffix: &str, read: fn(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
    let Some((name, path)) = variable(suffix) else { return Ok(None) };
    let found = std::fs::read(&path).and_then(|bytes| {
        read(&bytes).ok_or(io::Error::other("it does not hold that in PEM's format"))
    });
    found.map(Some).map_err(|error| invalid(format!("{name} is {path}: {error}")))
}

fn certificates(pem: &[u8]) -> Option<Vec<Certificate<'static>>> {
    let found = ureq::tls::parse_pem(pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Some(found.collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

fn tls() -> io::Result<TlsConfig> {
    let roots = from_file("CERTIFICATE", certificates)?.unwrap_or_else(|| {
        let system = rustls_native_certs::load_native_certs().certs;
        system.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
    });
    let chain = from_file("CLIENT_CERTIFICATE", certificates)?;
    let own = match (chain, from_file("CLIENT_KEY", |pem| PrivateKey::from_pem(pem).ok())?) {
        (Some(chain), Some(key)) => Some(ClientCert::new_with_certs(&chain, key)),
        (None, None) => None,
        _ => return Err(invalid("set OTEL_EXPORTER_OTLP_CLIENT_KEY and _CLIENT_CERTIFICATE both")),
    };
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(own);
    #[allow(deprecated, reason = "the provider with post-quantum keys takes minutes to compile")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(tls.unversioned_rustls_crypto_provider(provider).build())
}

impl Client {
    pub(super) fn new(is_secure: bool, on_failure: fn(&str)) -> io::Result<Self> {
        let timeout = variable("TIMEOUT").and_then(|it| it.1.parse().ok()).filter(|&ms| ms != 0);
        // Following a redirection would take the headers, which hold keys, to another host.
        let mut settings = Agent::config_builder()
            .timeout_global(Some(timeout.map_or(TIMEOUT, Duration::from_millis)))
            .http_status_as_error(false)
            .max_redirects(0);
        if is_secure {
            settings = settings.tls_config(tls()?);
        }
        let on_failure = Arc::new((Once::new(), on_failure));
        Ok(Self { agent: settings.build().into(), failure: Arc::default(), on_failure })
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (head, mut body) = self.agent.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The rest of the URL can hold a password.
        let uri = request.uri();
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let collector = format!("{}{port}", uri.host().unwrap_or_default());
        let response = self.exchange(request);
        let failure = match response.as_ref().map(Response::status) {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("{collector} answered {status}")),
            Err(error) => Some(format!("cannot reach {collector} ({error})")),
        };
        if let Some(why) = &failure {
            self.on_failure.0.call_once(|| self.on_failure.1(why));
        }
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
        Ok(response?)
    }
}
