//! Standard Webhooks signatures, and the secrets that make them.

use std::{fmt, str::FromStr, time::Duration};

use aws_lc_rs::{digest, hmac};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::time::Timestamp;

/// Old secrets that still sign. Each adds a signature to every request.
const RETIRED_LIMIT: usize = 4;
/// Old secrets that are recognised: the first, which an import is likeliest to hold, and the latest.
const FORMER_LIMIT: usize = 16;

/// `whsec_` and 24 to 64 bytes in base64.
#[derive(Clone, PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz")]
pub struct SigningSecret(Vec<u8>);

impl SigningSecret {
    pub(crate) fn random() -> Self {
        Self(rand::random::<[u8; 32]>().into())
    }

    /// As receivers' libraries take it.
    pub fn expose(&self) -> String {
        format!("whsec_{}", STANDARD.encode(&self.0))
    }

    fn fingerprint(&self) -> u64 {
        u64::from_be_bytes(*digest::digest(&digest::SHA256, &self.0).as_ref().first_chunk().expect("32 bytes"))
    }

    fn sign(&self, prefix: &str, body: &[u8]) -> hmac::Tag {
        let mut signing = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.0));
        signing.update(prefix.as_bytes());
        signing.update(body);
        signing.sign()
    }
}

impl FromStr for SigningSecret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let encoded = text.trim().trim_start_matches("whsec_").trim_end_matches('=');
        let bytes = STANDARD_NO_PAD.decode(encoded).ok().filter(|bytes| (24..=64).contains(&bytes.len()));
        bytes.map(Self).ok_or("expected whsec_ followed by 24 to 64 bytes in base64")
    }
}

impl TryFrom<String> for SigningSecret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Serialize for SigningSecret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.expose())
    }
}

impl fmt::Debug for SigningSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SigningSecret(..)")
    }
}

/// The secret in use, and those it replaced, each until its grace ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SigningSecrets {
    pub current: SigningSecret,
    retired: Vec<(SigningSecret, Timestamp)>,
    /// Fingerprints of those it replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<u64>,
}

impl SigningSecrets {
    pub fn new(current: SigningSecret) -> Self {
        Self { current, retired: Vec::new(), former: Vec::new() }
    }

    pub fn has_replaced(&self, secret: &SigningSecret) -> bool {
        self.former.contains(&secret.fingerprint()) || self.retired.iter().any(|(retired, _)| retired == secret)
    }

    /// No old secret outlives `grace`, so a grace of zero is the way to deal with a leak.
    pub fn rotate(&mut self, next: SigningSecret, grace: Duration, now: Timestamp) {
        if next == self.current {
            return;
        }
        if self.former.len() == FORMER_LIMIT {
            self.former.remove(1);
        }
        self.former.push(self.current.fingerprint());
        self.retired.insert(0, (std::mem::replace(&mut self.current, next), now + grace));
        self.retired.iter_mut().for_each(|(_, until)| *until = (*until).min(now + grace));
        self.retired.retain(|(_, until)| *until > now);
        self.retired.truncate(RETIRED_LIMIT);
    }

    /// The `webhook-signature` header.
    pub(super) fn sign(&self, id: &str, now: Timestamp, body: &[u8]) -> String {
        let prefix = format!("{id}.{}.", now.millis() / 1000);
        let in_grace = self.retired.iter().filter(|(_, until)| *until > now).map(|(secret, _)| secret);
        let mut header = String::with_capacity(48);
        for secret in std::iter::once(&self.current).chain(in_grace) {
            header.push_str(if header.is_empty() { "v1," } else { " v1," });
            STANDARD.encode_string(secret.sign(&prefix, body), &mut header);
        }
        header
    }
}
