//! Which certificates are trusted, and why a handshake failed.

use std::sync::Arc;

use rustls::{
    AlertDescription as Alert, CertificateError as Flaw, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// Trusts `others` as authorities, and each certificate of the PEM `listed` both as one and as a server's own.
pub(crate) fn trusting(listed: &[u8], others: Vec<CertificateDer<'static>>) -> Arc<ClientConfig> {
    let provider = crypto::aws_lc_rs::default_provider();
    let listed: Vec<_> = CertificateDer::pem_slice_iter(listed).flatten().collect();
    let (mut roots, is_private) = (RootCertStore::empty(), others.is_empty());
    roots.add_parsable_certificates(others.into_iter().chain(listed.clone()));
    let trust = Trust { roots, listed, is_private, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().expect("the default provider has them");
    Arc::new(builder.dangerous().with_custom_certificate_verifier(Arc::new(trust)).with_no_client_auth())
}

/// Rustls's own checks, but for one: it would refuse the certificate that `openssl req -x509` makes, even when listed,
/// for being marked as an authority's.
#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    listed: Vec<CertificateDer<'static>>,
    /// No public authority is trusted.
    is_private: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(presented)?;
        let is_listed = self.listed.iter().any(|listed| listed == presented);
        match verify_server_cert_signed_by_trust_anchor(&certificate, &self.roots, chain, now, self.algorithms.all) {
            // Its dates have been checked by then.
            Err(Error::InvalidCertificate(flaw)) if is_listed && lacks_issuer(&flaw) => {}
            verified => verified?,
        }
        match verify_server_name(&certificate, host) {
            Err(Error::InvalidCertificate(flaw)) if is_listed && names_no_host(&flaw) => {}
            // Memorystore is reported to put its address nowhere else.
            Err(Error::InvalidCertificate(flaw))
                if self.is_private && names_no_host(&flaw) && has_address_as_common_name(presented, host) => {}
            verified => verified?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn detail(flaw: &Flaw) -> Option<&webpki::Error> {
    let Flaw::Other(other) = flaw else { return None };
    other.0.downcast_ref()
}

fn lacks_issuer(flaw: &Flaw) -> bool {
    *flaw == Flaw::UnknownIssuer || detail(flaw) == Some(&webpki::Error::CaUsedAsEndEntity)
}

fn names_no_host(flaw: &Flaw) -> bool {
    matches!(flaw, Flaw::NotValidForNameContext { presented, .. } if presented.is_empty())
}

fn has_address_as_common_name(certificate: &CertificateDer<'_>, host: &ServerName<'_>) -> bool {
    let (ServerName::IpAddress(_), Ok(certificate)) = (host, webpki::EndEntityCert::try_from(certificate)) else {
        return false;
    };
    // In DER: the attribute 2.5.4.3, then a UTF8String or a PrintableString with its length.
    let address = host.to_str();
    let attributes =
        [0x0c, 0x13].map(|tag| [&[6, 3, 0x55, 4, 3, tag, address.len() as u8], address.as_bytes()].concat());
    attributes.iter().any(|wanted| certificate.subject().windows(wanted.len()).any(|part| part == wanted))
}

/// `ca_setting` is where the operator would list a private authority.
pub(crate) fn explain(error: &Error, ca_setting: &str) -> String {
    let cause = match error {
        Error::InvalidCertificate(flaw) if lacks_issuer(flaw) => &format!(
            "its certificate is self-signed, lacks an intermediate certificate, or is from an authority that is \
             neither public nor in {ca_setting}"
        ),
        Error::InvalidCertificate(flaw) => &format!("its certificate {}", describe(flaw)),
        Error::AlertReceived(Alert::ProtocolVersion) => "it offers neither TLS 1.2 nor TLS 1.3",
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) | Error::PeerIncompatible(_) => {
            "it offers no cipher that we accept (TLS 1.2 or later, with ECDHE and with AES-GCM or ChaCha20; not CBC \
             or RSA key exchange), or it requires a client certificate"
        }
        Error::AlertReceived(Alert::CertificateRequired | Alert::BadCertificate | Alert::UnknownCA) => {
            "it requires a client certificate that it trusts"
        }
        Error::AlertReceived(Alert::UnrecognisedName) => "it has no certificate for this host",
        Error::AlertReceived(alert) => &format!("it broke off, with TLS alert {}", u8::from(*alert)),
        Error::InvalidMessage(_) => "it does not speak TLS on this port",
        _ => "it did not follow the protocol",
    };
    format!("TLS handshake failed: {cause}")
}

fn describe(flaw: &Flaw) -> &'static str {
    match flaw {
        Flaw::Expired | Flaw::ExpiredContext { .. } => "has expired",
        Flaw::NotValidYet | Flaw::NotValidYetContext { .. } => "is not valid yet",
        _ if names_no_host(flaw) => "names no host: it needs a subjectAltName, since the common name is not read",
        Flaw::NotValidForName | Flaw::NotValidForNameContext { .. } => "is for another host",
        Flaw::InvalidPurpose | Flaw::InvalidPurposeContext { .. } => "is not meant for a server",
        Flaw::BadSignature => "has a signature that does not match its issuer, or a key of under 2,048 bits",
        Flaw::UnsupportedSignatureAlgorithmContext { .. }
        | Flaw::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "is signed in a way that is not accepted, such as with SHA-1"
        }
        _ if detail(flaw) == Some(&webpki::Error::UnsupportedCertVersion) => {
            "is of X.509 version 1: issue it again with a subjectAltName"
        }
        _ => "is malformed, or breaks its issuer's constraints",
    }
}
