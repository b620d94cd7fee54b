//! Adds ECDSA on P-521, which Go has and ring lacks, to rustls.

use std::sync::{Arc, Once};

use p521::{
    SecretKey,
    ecdsa::{
        self, Signature, VerifyingKey,
        signature::{Signer as _, hazmat::PrehashVerifier},
    },
    pkcs8::DecodePrivateKey,
};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::{KeyProvider, ring},
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        alg_id,
    },
    sign::{Signer, SigningKey, public_key_to_spki},
};
use sha2::{Digest, Sha256, Sha384, Sha512};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;
/// A certificate may be signed with any of the hashes; a handshake only with the first.
const ALGORITHMS: &[&dyn SignatureVerificationAlgorithm] = &[&Verify::Sha512, &Verify::Sha384, &Verify::Sha256];

/// kube builds its TLS settings on the provider of the process.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[expect(deprecated, reason = "it is the provider that kube would choose; it lacks post-quantum key exchange")]
        let mut provider = ring::default_provider();
        let known = &mut provider.signature_verification_algorithms;
        known.all = [known.all, ALGORITHMS].concat().leak();
        known.mapping = [known.mapping, &[(SCHEME, ALGORITHMS)]].concat().leak();
        provider.key_provider = &Keys;
        // It fails only where a program that embeds this one has chosen its own.
        let _ = provider.install_default();
    });
}

#[derive(Debug)]
enum Verify {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Verify {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let verify =
            || VerifyingKey::from_sec1_bytes(public_key)?.verify_prehash(&hash, &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        ring::sign::any_supported_type(&key).or_else(|unsupported| {
            let secret = match &key {
                PrivateKeyDer::Sec1(_) => SecretKey::from_sec1_der(key.secret_der()).ok(),
                _ => SecretKey::from_pkcs8_der(key.secret_der()).ok(),
            };
            Ok(Arc::new(Key(secret.ok_or(unsupported)?.into())))
        })
    }
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
