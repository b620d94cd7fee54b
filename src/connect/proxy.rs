//! Decides which proxy carries the connection, by Go's rules.

use anyhow::{Context as _, Result, ensure};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use itertools::Itertools;

use super::url::{is_https, is_loopback, with_escaped_userinfo};

/// `configured` is the cluster's `proxy-url`, to which no exception applies.
pub fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let is_https = is_https(server);
    let name = if is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let (setting, proxy, exceptions) = match (configured, either_case(name)) {
        (Some(proxy), _) => ("proxy-url", proxy.to_owned(), String::new()),
        (None, Some(proxy)) if !is_loopback(server) => (name, proxy, either_case("NO_PROXY").unwrap_or_default()),
        (None, _) => return Ok(None),
    };

    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    let host = server.host().unwrap_or_default();
    let exceptions = exceptions.split(',').filter_map(|entry| in_curl_syntax(entry, host, port)).join(",");
    // The value is not quoted: it may hold a password.
    let invalid = || format!("{setting} is not an http, https or socks5 URL");
    let matcher = Matcher::builder().all(with_escaped_userinfo(&proxy)).no(exceptions);
    let chosen = matcher.build_strict().ok().with_context(invalid)?.intercept(server);
    let scheme = chosen.as_ref().and_then(|proxy| proxy.uri().scheme_str());
    ensure!(!matches!(scheme, Some("socks4" | "socks4a")), invalid());
    Ok(chosen)
}

/// The matcher follows curl. In Go an entry may also have a port or start with `*.`, and a leading
/// dot matches subdomains only. None stands for an entry that cannot match this server.
fn in_curl_syntax<'a>(entry: &'a str, host: &str, port: u16) -> Option<&'a str> {
    let entry = entry.trim();
    let name = match entry.rsplit_once(':') {
        Some((name, only)) if name.ends_with(']') || !name.contains(':') => {
            (only.parse() == Ok(port)).then(|| name.trim_matches(['[', ']']))?
        }
        _ => entry,
    };
    let name = name.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(name);
    let is_parent = name.strip_prefix('.').is_some_and(|rest| rest.eq_ignore_ascii_case(host));
    (!is_parent).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, env: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| env.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let proxy = choose(&server.parse().unwrap(), configured, variable).unwrap();
        proxy.map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn the_variable_follows_the_servers_scheme() {
        let env = [("https_proxy", "ann:hush@secure:1"), ("HTTP_PROXY", "socks5://plain:2")];
        assert_eq!(chosen("https://api.test", None, &env).unwrap(), "http://secure:1/");
        assert_eq!(chosen("http://api.test", None, &env).unwrap(), "socks5://plain:2/");
        assert_eq!(chosen("https://api.test", None, &[("ALL_PROXY", "all:3")]), None);
    }

    #[test]
    fn only_the_kubeconfig_can_proxy_loopback() {
        let env = [("HTTPS_PROXY", "env:1"), ("NO_PROXY", "*")];
        for server in ["https://localhost", "https://127.0.0.2:6443", "https://[::1]"] {
            assert_eq!(chosen(server, None, &env[..1]), None);
            assert_eq!(chosen(server, Some("http://file:2"), &env).unwrap(), "http://file:2/");
        }
    }

    #[test]
    fn exceptions_are_read_as_go_reads_them() {
        for (server, exceptions, is_direct) in [
            ("https://api.corp.test", "other, corp.test,,", true),
            ("https://api.corp.test", "*.CORP.test", true),
            ("https://api.corp.test", "not a host,*", true),
            ("https://api.corp.test", "api.corp.test:443", true),
            ("https://api.corp.test", "api.corp.test:6443", false),
            ("https://api.corp.test", "orp.test", false),
            ("https://corp.test", ".corp.test", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://[2001:db8::7]:6443", "2001:db8::7", true),
            ("https://[2001:db8::7]:6443", "[2001:db8::7]:6443", true),
            ("https://[2001:db8::7]:6443", "2001:db9::/32", false),
        ] {
            let proxy = chosen(server, None, &[("HTTPS_PROXY", "p:1"), ("no_proxy", exceptions)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }

    #[test]
    fn an_unusable_proxy_is_not_bypassed() {
        for proxy in ["ftp://ann:hush@proxy", "socks4://proxy"] {
            let error = choose(&Uri::from_static("https://api.test"), Some(proxy), |_| None);
            let message = format!("{:#}", error.unwrap_err());
            assert_eq!(message, "proxy-url is not an http, https or socks5 URL");
        }
    }
}
