//! The collector's address and the sender's identity, from a URL and the `OTEL_*` variables that the SDK leaves to its caller.

use super::settings::{self, Setting, Settings, exporter_settings};
use super::{Warn, proxy};
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use ureq::ProxyProtocol;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

const PATH: &str = "/v1/metrics";

/// The process that sends the metrics.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    /// The program's name.
    pub service: &'a str,
    /// The machine's name.
    pub host: &'a str,
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
}

/// Validated settings, with the certificate and key files already read.
#[derive(Clone, Debug)]
pub struct Destination {
    /// `None` if the SDK reads the endpoint from the environment.
    pub(super) endpoint: Option<String>,
    pub(super) resource: Resource,
    pub(super) http: Config,
    pub(super) settings: Settings,
    pub(super) warn: Warn,
}

pub(super) fn invalid(message: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("cannot send metrics by OTLP: {message}"))
}

fn parse_url(url: &str) -> io::Result<Uri> {
    let is_web = |it: &Uri| {
        // A port that is not a number would be treated as the default port.
        let ends_in_host =
            it.authority().zip(it.host()).is_some_and(|it| it.0.as_str().ends_with(it.1));
        matches!(it.scheme_str(), Some("http" | "https")) && (it.port().is_some() || ends_in_host)
    };
    let uri = url.parse().ok().filter(is_web);
    uri.ok_or_else(|| invalid(format!("{url} is not a URL such as http://localhost:4318")))
}

/// `url`, with the path for metrics appended if the path is missing.
fn endpoint(url: &str) -> String {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    format!("{}{PATH}{query}", base.trim_end_matches('/').trim_end_matches(PATH))
}

/// The resource attributes from the environment, plus defaults that distinguish this process from others.
fn resource(Identity { service, host, rank }: Identity<'_>) -> Resource {
    let defaults = [
        KeyValue::new("service.name", service.to_owned()),
        KeyValue::new("service.instance.id", format!("{host}:{}", std::process::id())),
        KeyValue::new("host.name", host.to_owned()),
    ];
    let rank = rank.and_then(|it| Some(KeyValue::new("kernelscope.rank", i64::try_from(it).ok()?)));
    let given = Resource::builder().build();
    let is_unset = |key: &Key| {
        given.get(key).is_none_or(|value| value.as_str().starts_with("unknown_service"))
    };
    let defaults = defaults.into_iter().chain(rank).filter(|it| is_unset(&it.key));
    Resource::builder().with_attributes(defaults).build()
}

/// Parses the file that an environment variable names, if the variable is set.
fn from_file<T>(suffix: &str, read: fn(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
    let Some(Setting { name, value: path }) = exporter_settings(suffix).next() else {
        return Ok(None);
    };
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
    let client_cert = match (chain, from_file("CLIENT_KEY", |pem| PrivateKey::from_pem(pem).ok())?)
    {
        (Some(chain), Some(key)) => Some(ClientCert::new_with_certs(&chain, key)),
        (None, None) => None,
        _ => return Err(invalid("set OTEL_EXPORTER_OTLP_CLIENT_KEY and _CLIENT_CERTIFICATE both")),
    };
    let tls =
        TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(client_cert);
    #[allow(deprecated, reason = "the provider with post-quantum keys takes minutes to compile")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(tls.unversioned_rustls_crypto_provider(provider).build())
}

impl Destination {
    /// The collector at `url`, or else the collector that the environment names. `None` if the environment
    /// turns metrics off.
    ///
    /// `warn` is called for each ignored setting, and later once for each kind of collector failure.
    pub fn new(url: Option<&str>, identity: Identity<'_>, warn: Warn) -> io::Result<Option<Self>> {
        if !settings::is_enabled(warn) {
            return Ok(None);
        }
        let settings = Settings::read(warn);
        // Following a redirect would send the headers, which hold API keys, to another host.
        let mut http = Config::builder()
            .timeout_global(Some(settings.timeout))
            .http_status_as_error(false)
            .max_redirects(0);
        let chosen = url
            .map(String::from)
            .or_else(|| exporter_settings("ENDPOINT").next().map(|it| it.value));
        let chosen = chosen.as_deref().map(parse_url).transpose()?;
        // With no URL, the collector is on this machine.
        let proxy =
            chosen.as_ref().and_then(|it| proxy::choose(it, |name| std::env::var(name).ok(), warn));
        if chosen.is_some_and(|it| it.scheme_str() == Some("https"))
            || proxy.as_ref().is_some_and(|it| it.protocol() == ProxyProtocol::Https)
        {
            http = http.tls_config(tls()?);
        }
        Ok(Some(Self {
            endpoint: url.map(endpoint),
            resource: resource(identity),
            http: http.proxy(proxy).build(),
            settings,
            warn,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::{endpoint, parse_url};

    #[test]
    fn a_url_gets_the_path_for_metrics_once() {
        for (url, right) in [
            ("http://a:4318", "http://a:4318/v1/metrics"),
            ("https://a/otlp/", "https://a/otlp/v1/metrics"),
            ("http://u:p@a/otlp/v1/metrics/", "http://u:p@a/otlp/v1/metrics"),
            ("http://[::1]?tenant=b", "http://[::1]/v1/metrics?tenant=b"),
        ] {
            assert_eq!(parse_url(url).map(|_| endpoint(url)).unwrap(), right);
        }
        for url in ["a:4318", "grpc://a", "", "http://a b", "https://a:", "http://a:70000/b"] {
            assert!(parse_url(url).is_err(), "{url}");
        }
    }
}
