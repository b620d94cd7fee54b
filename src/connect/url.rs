//! Reads the URLs of servers and proxies as Go does.

use std::net::IpAddr;

use anyhow::{Context as _, Result};
use http::{Uri, uri::Scheme};
use percent_encoding::percent_decode_str;

/// The result holds no `user:password@`, so it can be shown.
pub fn parse_server(server: &str) -> Result<Uri> {
    let server = without_userinfo(server);
    let with_scheme = if server.contains("://") { server.clone() } else { format!("http://{server}") };
    with_scheme
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .filter(|url| url.host().is_some_and(|host| !host.is_empty()))
        .with_context(|| format!("the server {server:?} is not a URL like https://HOST:6443"))
}

/// Splits `SCHEME://USERINFO@REST`, keeping the `://` and dropping the `@`.
fn split(url: &str) -> (&str, Option<&str>, &str) {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
        Some(at) => (scheme, Some(&rest[..at]), &rest[at + 1..]),
        None => (scheme, None, rest),
    }
}

pub fn without_userinfo(url: &str) -> String {
    let (scheme, _, rest) = split(url);
    format!("{scheme}{rest}")
}

/// Go lets a name such as `ann@corp` go unescaped; hyper would cut it at the first `@`.
pub fn with_escaped_userinfo(url: &str) -> String {
    match split(url) {
        (scheme, Some(userinfo), rest) => format!("{scheme}{}@{rest}", userinfo.replace('@', "%40")),
        _ => url.to_owned(),
    }
}

pub fn username_and_password(url: &str) -> Option<(String, String)> {
    let userinfo = split(url).1?;
    let (username, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(username), decode(password)))
}

pub fn is_https(url: &Uri) -> bool {
    url.scheme() == Some(&Scheme::HTTPS)
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn userinfo_ends_at_the_last_at_sign_before_the_path() {
        let url = "https://ann@corp:p%3Aw@api.test/a@b";
        assert_eq!(without_userinfo(url), "https://api.test/a@b");
        assert_eq!(with_escaped_userinfo(url), "https://ann%40corp:p%3Aw@api.test/a@b");
        assert_eq!(username_and_password(url), Some(("ann@corp".into(), "p:w".into())));
        assert_eq!(username_and_password("api.test/a@b"), None);
    }
}
