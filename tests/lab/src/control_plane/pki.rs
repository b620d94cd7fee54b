//! A certificate authority for one control plane.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, CertifiedKey, DnType, IsCa, KeyPair};

pub(crate) struct Pki {
    pub(crate) authority: CertifiedIssuer<'static, KeyPair>,
    /// Serves the API server, webhooks and proxies alike: all are on loopback.
    pub(crate) server: CertifiedKey<KeyPair>,
}

impl Pki {
    pub(crate) fn generate() -> Result<Self> {
        let mut params = subject("lab authority")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let server = issue(&authority, "lab server")?;
        Ok(Self { authority, server })
    }

    pub(crate) fn issue(&self, common_name: &str) -> Result<CertifiedKey<KeyPair>> {
        issue(&self.authority, common_name)
    }
}

fn issue(authority: &CertifiedIssuer<'_, KeyPair>, common_name: &str) -> Result<CertifiedKey<KeyPair>> {
    let signing_key = KeyPair::generate()?;
    let cert = subject(common_name)?.signed_by(&signing_key, authority)?;
    Ok(CertifiedKey { cert, signing_key })
}

fn subject(common_name: &str) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}
