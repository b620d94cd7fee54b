//! Puts a failure to reach the server into words.

use std::{error::Error, io, iter::successors};

use rustls::{AlertDescription, CertificateError};

use super::{session::RenewalError, transport::ProxyError};

/// One line that names the server, the cause and what to try.
pub fn explain(server: &str, error: &kube::Error) -> String {
    if let Some(renewal) = find::<RenewalError>(error) {
        return format!("cannot sign in to {server}: {renewal}");
    }
    let (cause, advice) = diagnose(error);
    format!("cannot reach {server}: {cause}. {advice}")
}

const CHECK_ADDRESS: &str = "Check that the API server is running, and that --context or --server names the right one";
const CHECK_NETWORK: &str = "Check your network, VPN or firewall, and whether you need HTTPS_PROXY";

fn diagnose(error: &kube::Error) -> (String, &'static str) {
    let cause = root_cause(error);
    if let Some(proxy) = find::<ProxyError>(error) {
        let advice = "Check HTTPS_PROXY or the cluster's proxy-url, or add the server to NO_PROXY";
        return (format!("{proxy}: {cause}"), advice);
    }
    if let Some(tls) = find::<rustls::Error>(error) {
        return diagnose_tls(tls);
    }
    if let kube::Error::Auth(auth) = error {
        return (auth.to_string(), "Sign in again to renew the kubeconfig's credentials");
    }
    // hyper's connector does not export its error type.
    if causes(error).any(|cause| cause.to_string().starts_with("dns error")) {
        let advice = "Check the name in the kubeconfig or --server, and your DNS or VPN";
        return (format!("its name does not resolve in DNS ({cause})"), advice);
    }
    match find::<io::Error>(error).map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => ("connection refused".into(), CHECK_ADDRESS),
        Some(io::ErrorKind::TimedOut) => ("the connection timed out".into(), CHECK_NETWORK),
        Some(io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable) => (cause, CHECK_NETWORK),
        _ if find::<hyper::Error>(error).is_some_and(hyper::Error::is_parse) => {
            ("its answer is not HTTP".into(), "Check the port, and try https://")
        }
        _ => (cause, CHECK_ADDRESS),
    }
}

fn diagnose_tls(error: &rustls::Error) -> (String, &'static str) {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            NotValidForName | NotValidForNameContext { .. } => (
                format!("its TLS certificate is for another name ({problem})"),
                "Use one of its names in --server, or pass it as --tls-server-name",
            ),
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => (
                format!("its TLS certificate is not valid now ({problem})"),
                "Check this machine's clock, or renew the certificate",
            ),
            UnknownIssuer | BadSignature => (
                "its TLS certificate is signed by an unknown authority".into(),
                "Fetch a fresh kubeconfig, or pass the cluster's --certificate-authority",
            ),
            _ => (
                format!("its TLS certificate is not trusted ({problem})"),
                "Check --certificate-authority, or the cluster's in the kubeconfig",
            ),
        },
        rustls::Error::AlertReceived(
            AlertDescription::BadCertificate
            | AlertDescription::CertificateExpired
            | AlertDescription::CertificateRequired
            | AlertDescription::UnknownCA,
        ) => (
            format!("it wants another client certificate ({error})"),
            "Fetch a fresh kubeconfig, or check --client-certificate",
        ),
        rustls::Error::InvalidMessage(_) => ("it does not speak TLS".into(), "Check the port, or try http://"),
        _ => (format!("the TLS handshake failed ({error})"), CHECK_ADDRESS),
    }
}

/// The innermost message; those around it only name layers of the HTTP stack.
pub(super) fn root_cause(error: &kube::Error) -> String {
    causes(error).last().map_or_default(ToString::to_string)
}

fn find<T: Error + 'static>(error: &kube::Error) -> Option<&T> {
    causes(error).filter_map(|cause| cause.downcast_ref()).last()
}

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    successors(Some(error as &(dyn Error + 'static)), |&cause| {
        // An `io::Error` skips the error that it wraps when asked for its source.
        match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
            None => cause.source(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(cause: impl Into<tower::BoxError>) -> String {
        let wrapped = io::Error::other(io::Error::other(cause));
        explain("https://api.test", &kube::Error::Service(wrapped.into()))
    }

    #[test]
    fn each_cause_has_its_advice() {
        let tls = |problem| explained(rustls::Error::InvalidCertificate(problem));
        for (message, expected) in [
            (tls(CertificateError::UnknownIssuer), "--certificate-authority"),
            (tls(CertificateError::NotValidForName), "--tls-server-name"),
            (tls(CertificateError::Expired), "clock"),
            (explained(io::Error::from(io::ErrorKind::TimedOut)), "timed out. Check your network"),
            (explained("dns error"), "does not resolve"),
        ] {
            assert!(message.starts_with("cannot reach https://api.test: "), "{message}");
            assert!(message.contains(expected), "{message}");
        }
    }
}
