//! Other senders' ways of signing, so that their receivers need no change.

use aws_lc_rs::hmac;
use data_encoding::HEXLOWER;
use http::{HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SigningSecret, SigningSecrets};
use crate::time::Timestamp;

const SVIX_HEADERS: [(&str, &str); 3] =
    [("svix-id", "webhook-id"), ("svix-timestamp", "webhook-timestamp"), ("svix-signature", "webhook-signature")];

/// How an endpoint's requests are signed. The `webhook-*` headers are sent under every scheme.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    /// Whose way it is.
    pub scheme: SignatureScheme,
    /// Another name for the header of `github` or `stripe`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

/// A way of signing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignatureScheme {
    /// Standard Webhooks, with a shared secret.
    #[default]
    Standard,
    /// Adds `svix-id`, `svix-timestamp` and `svix-signature`.
    Svix,
    /// Adds `X-Hub-Signature-256`.
    Github,
    /// Adds `Stripe-Signature`.
    Stripe,
    /// Standard Webhooks' `v1a`, which a public key verifies.
    Ed25519,
}

impl SignatureScheme {
    /// The header of a scheme whose key is the secret's text.
    pub(crate) fn own_header(self) -> Option<&'static str> {
        match self {
            Self::Github => Some("x-hub-signature-256"),
            Self::Stripe => Some("stripe-signature"),
            Self::Standard | Self::Svix | Self::Ed25519 => None,
        }
    }
}

impl Signature {
    /// Those that it sends besides `webhook-*`.
    pub(crate) fn header_names(&self) -> Vec<&str> {
        match self.scheme {
            SignatureScheme::Svix => SVIX_HEADERS.map(|(name, _)| name).into(),
            _ => self.own_header().into_iter().collect(),
        }
    }

    fn own_header(&self) -> Option<&str> {
        self.header.as_deref().or(self.scheme.own_header())
    }

    /// `headers` must hold the `webhook-*` ones already.
    pub(super) fn add_headers(
        &self,
        secrets: &SigningSecrets,
        now: Timestamp,
        body: &[u8],
        headers: &mut HeaderMap,
    ) -> http::Result<()> {
        let value = match self.scheme {
            SignatureScheme::Standard | SignatureScheme::Ed25519 => return Ok(()),
            SignatureScheme::Svix => {
                for (theirs, ours) in SVIX_HEADERS {
                    headers.insert(theirs, headers[ours].clone());
                }
                return Ok(());
            }
            // It holds one signature, and the receiver may have only the old secret until the grace ends.
            SignatureScheme::Github => {
                format!("sha256={}", hex_signature(secrets.signing(now).last().unwrap_or(&secrets.current), "", body))
            }
            SignatureScheme::Stripe => {
                let seconds = now.millis() / 1000;
                let signatures = secrets.signing(now).map(|secret| hex_signature(secret, &format!("{seconds}."), body));
                signatures.fold(format!("t={seconds}"), |header, signature| header + ",v1=" + &signature)
            }
        };
        headers.insert(HeaderName::try_from(self.own_header().unwrap_or_default())?, value.try_into()?);
        Ok(())
    }
}

fn hex_signature(secret: &SigningSecret, prefix: &str, body: &[u8]) -> String {
    HEXLOWER.encode(hmac_of(secret.expose().as_bytes(), prefix, body).as_ref())
}

pub(super) fn hmac_of(key: &[u8], prefix: &str, body: &[u8]) -> hmac::Tag {
    let mut signing = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    signing.update(prefix.as_bytes());
    signing.update(body);
    signing.sign()
}
