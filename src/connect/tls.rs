//! Sets up TLS to take the certificates that Go takes and rustls by default does not.

use std::{fs, sync::Arc};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    client::ConfigExt,
    config::{AuthInfo, Cluster},
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;

pub enum Trust {
    Anyone,
    System,
    Only(Vec<CertificateDer<'static>>),
}

impl Trust {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        if cluster.insecure_skip_tls_verify == Some(true) {
            return Ok(Self::Anyone);
        }
        let (data, file) = (cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
        match load("certificate-authority", data, file)? {
            Some(pem) => certificates(&pem, file.unwrap_or("certificate-authority-data")).map(Self::Only),
            None => Ok(Self::System),
        }
    }
}

/// A client certificate and its key.
pub struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    pub fn of(user: &AuthInfo) -> Result<Option<Self>> {
        let (data, file) = (user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
        let Some(chain) = load("client-certificate", data, file)? else {
            return Ok(None);
        };
        let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let key = load("client-key", data, user.client_key.as_deref())?;
        Self::from_pem(&chain, &key.context("the client certificate has no key; pass --client-key")?).map(Some)
    }

    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        Ok(Self {
            chain: certificates(chain, "the client certificate")?,
            key: PrivateKeyDer::from_pem_slice(key).ok().context("the client key is not an unencrypted PEM key")?,
        })
    }
}

fn load(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    match (data, file) {
        // `base64` wraps its lines unless told not to.
        (Some(data), _) => BASE64_STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .map(Some)
            .map_err(|_| anyhow!("{field}-data in the kubeconfig is not base64")),
        (None, Some(path)) => fs::read(path).map(Some).with_context(|| format!("cannot read the {field} {path}")),
        (None, None) => Ok(None),
    }
}

fn certificates(pem: &[u8], source: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    ensure!(!certificates.is_empty(), "{source} holds no PEM certificate");
    Ok(certificates)
}

pub fn client_config(trust: &Trust, identity: Option<&Identity>) -> Result<ClientConfig> {
    super::p521::install();
    let mut base = kube::Config::new(http::Uri::default());
    base.accept_invalid_certs = matches!(trust, Trust::Anyone);
    // An empty list spares loading the system's roots, which is slow.
    base.root_cert = (!matches!(trust, Trust::System)).then(Vec::new);
    let mut config = base.rustls_client_config().map_err(|error| {
        anyhow!("cannot load the system's certificate authorities ({error}). Pass --certificate-authority")
    })?;
    if let Trust::Only(trusted) = trust {
        let verifier = Verifier::new(trusted, config.crypto_provider().clone())?;
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some(Identity { chain, key }) = identity {
        let key = config.crypto_provider().key_provider.load_private_key(key.clone_key());
        let pair = CertifiedKey::new(chain.clone(), key.context("cannot use the client key")?);
        // Any other complaint is the server's to make: it takes the version 1 certificates
        // that `openssl x509 -req` writes, which rustls cannot parse.
        if pair.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            bail!("the client key does not belong to the client certificate");
        }
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
    }
    Ok(config)
}

/// As in Go, a server's own certificate may stand in for its authority.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl Verifier {
    fn new(trusted: &[CertificateDer<'static>], provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Self { trusted: trusted.to_vec(), standard: standard.context("cannot use the certificate authority")? })
    }
}

/// A certificate that is its own authority is marked `CA:TRUE`; one that is pinned comes without its issuer.
fn lacks_only_an_issuer(fault: &CertificateError) -> bool {
    match fault {
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        fault => *fault == CertificateError::UnknownIssuer,
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.standard.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates have been checked by the time that the chain is found wanting; the name has not.
            Err(rustls::Error::InvalidCertificate(fault))
                if lacks_only_an_issuer(&fault) && self.trusted.contains(certificate) =>
            {
                verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Self-signed with `CA:TRUE`, as `openssl req -x509` makes them, for `api.test`.
    const SELF_SIGNED: &[u8] = include_bytes!("testdata/self-signed.crt");
    /// The same with another key.
    const IMPOSTOR: &[u8] = include_bytes!("testdata/impostor.crt");

    /// Self-signed for `api.test` with `CA:FALSE`, and a name constraint that excludes that name.
    const SELF_EXCLUDED: &[u8] = include_bytes!("testdata/self-excluded.crt");
    /// An authority with a P-521 key, and a certificate for `api.test` that it signed with SHA-256.
    const P521_AUTHORITY: &[u8] = include_bytes!("testdata/p521-authority.crt");
    const P521_ISSUED: &[u8] = include_bytes!("testdata/p521-issued.crt");

    fn is_accepted(presented: &[u8], name: &'static str, date: &str) -> bool {
        is_accepted_under(SELF_SIGNED, presented, name, date)
    }

    fn is_accepted_under(trusted: &[u8], presented: &[u8], name: &'static str, date: &str) -> bool {
        let provider = client_config(&Trust::Anyone, None).unwrap().crypto_provider().clone();
        let verifier = Verifier::new(&certificates(trusted, "").unwrap(), provider).unwrap();
        let seconds = format!("{date}T00:00:00Z").parse::<jiff::Timestamp>().unwrap().as_second();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds.unsigned_abs()));
        let presented = &certificates(presented, "").unwrap()[0];
        verifier.verify_server_cert(presented, &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_trusted_server_certificate_still_needs_its_name_and_dates() {
        assert!(is_accepted(SELF_SIGNED, "api.test", "2030-01-01"));
        assert!(!is_accepted(SELF_SIGNED, "other.test", "2030-01-01"));
        assert!(!is_accepted(SELF_SIGNED, "api.test", "2020-01-01"));
        assert!(!is_accepted(SELF_SIGNED, "api.test", "2040-01-01"));
        assert!(!is_accepted(IMPOSTOR, "api.test", "2030-01-01"));
    }

    #[test]
    fn no_other_fault_of_a_trusted_certificate_is_forgiven() {
        assert!(!is_accepted_under(SELF_EXCLUDED, SELF_EXCLUDED, "api.test", "2030-01-01"));
    }

    #[test]
    fn an_authority_may_have_a_p521_key() {
        assert!(is_accepted_under(P521_AUTHORITY, P521_ISSUED, "api.test", "2030-01-01"));
        assert!(is_accepted_under(P521_ISSUED, P521_ISSUED, "api.test", "2030-01-01"));
        let mut forged = certificates(P521_ISSUED, "").unwrap()[0].to_vec();
        *forged.last_mut().unwrap() ^= 1;
        let pem =
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(forged));
        assert!(!is_accepted_under(P521_AUTHORITY, pem.as_bytes(), "api.test", "2030-01-01"));
    }

    #[test]
    fn inline_data_may_be_wrapped() {
        assert_eq!(load("field", Some("YW\r\nJj\n"), None).unwrap().unwrap(), b"abc");
        assert!(load("field", Some("not base64"), None).is_err());
    }
}
