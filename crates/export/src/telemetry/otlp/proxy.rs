//! Chooses the proxy for a collector. The HTTP client would use the first proxy variable that is set,
//! whatever the collector's scheme, and even for a collector on this machine.

use super::Warn;
use std::net::IpAddr;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

fn is_this_machine(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => {
            let last_label = host.trim_end_matches('.').rsplit('.').next();
            last_label.is_some_and(|it| it.eq_ignore_ascii_case("localhost"))
        }
    }
}

/// Whether a `no_proxy` list has the collector's host, or a domain that the host is in.
fn is_exempt(collector: &Uri, list: &str) -> bool {
    // This proxy is never contacted: only its `no_proxy` matching is used.
    let mut matcher = Proxy::builder(ProxyProtocol::Http);
    for entry in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        matcher = matcher.no_proxy(entry).no_proxy(&format!(".{entry}"));
    }
    matcher.build().is_ok_and(|it| it.is_no_proxy(collector))
}

/// The proxy that the environment, as `variable` reads it, names for `collector`.
pub(super) fn choose(
    collector: &Uri,
    variable: impl Fn(&str) -> Option<String>,
    warn: Warn,
) -> Option<Proxy> {
    let either_case = |stem: &str| {
        let names = [format!("{stem}_proxy"), format!("{}_PROXY", stem.to_uppercase())];
        names
            .into_iter()
            .find_map(|name| Some((variable(&name).filter(|it| !it.is_empty())?, name)))
    };
    if is_this_machine(collector.host()?)
        || either_case("no").is_some_and(|(list, _)| is_exempt(collector, &list))
    {
        return None;
    }
    let (url, name) = either_case(collector.scheme_str()?).or_else(|| either_case("all"))?;
    let is_web = |it: &Proxy| matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    let proxy = Proxy::new(&url).ok().filter(is_web);
    if proxy.is_none() {
        // The variable's value is not shown, because the value can hold a password.
        warn(&format!("{name} is ignored, as it is not the URL of an HTTP or HTTPS proxy"));
    }
    proxy
}

#[cfg(test)]
mod tests {
    /// The host of the proxy that is chosen. Nothing is sent.
    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        super::choose(&url.parse().unwrap(), variable, |_| {}).map(|it| it.host().into())
    }

    #[test]
    fn the_scheme_chooses_the_variable() {
        let (plain, secure, all) =
            (("http_proxy", "plain:1"), ("HTTPS_PROXY", "http://secure"), ("ALL_PROXY", "all:1"));
        for (url, variables, right) in [
            ("http://a.test", &[plain, secure, all][..], Some("plain")),
            ("https://a.test", &[plain, secure, all], Some("secure")),
            ("http://a.test", &[secure, all, ("http_proxy", "")], Some("all")),
            ("http://a.test", &[secure], None),
            ("https://a.test", &[plain], None),
            ("https://a.test", &[("all_proxy", "socks5://socks")], None),
        ] {
            assert_eq!(chosen(url, variables).as_deref(), right, "{url} with {variables:?}");
        }
    }

    #[test]
    fn this_machine_and_exempt_hosts_are_reached_directly() {
        let variables = [("all_proxy", "all:1"), ("no_proxy", "b.test, c.test,")];
        let is_direct = |host| chosen(&format!("http://{host}:4318"), &variables).is_none();
        for host in
            ["127.0.0.1", "127.8.8.8", "[::1]", "[::ffff:127.0.0.1]", "LocalHost", "a.localhost"]
        {
            assert!(is_direct(host), "{host}");
        }
        let hosts = ["c.test", "a.b.test", "ab.test", "localhost.test"];
        assert_eq!(hosts.map(is_direct), [true, true, false, false]);
    }
}
