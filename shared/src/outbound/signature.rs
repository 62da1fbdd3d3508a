//! Standard Webhooks signatures, and the secrets that make them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use aws_lc_rs::{
    digest,
    signature::{Ed25519KeyPair, KeyPair},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::scheme::{Signature, SignatureScheme, hmac_of};
use crate::time::Timestamp;

/// Old secrets that still sign. Each adds a signature to every request.
const RETIRED_LIMIT: usize = 4;
/// Old secrets that are recognised: the first, which an import is likeliest to hold, and the latest.
const FORMER_LIMIT: usize = 16;
const TEXT_LIMIT: usize = 1024;

/// `whsec_` and 24 to 64 bytes in base64. Under `github` and `stripe` it may be any text, and under `ed25519` a `whsk_`
/// private key.
#[derive(Clone, PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz")]
pub struct SigningSecret(Form);

#[derive(Clone, PartialEq)]
enum Form {
    /// Its text is just what [`SigningSecret::expose`] makes of these bytes.
    Standard(Box<[u8]>),
    Text(Box<str>),
}

impl SigningSecret {
    pub(crate) fn random() -> Self {
        Self(Form::Standard(rand::random::<[u8; 32]>().into()))
    }

    /// As receivers' libraries take it.
    pub fn expose(&self) -> String {
        match &self.0 {
            Form::Standard(key) => format!("whsec_{}", STANDARD.encode(key)),
            Form::Text(text) => text.to_string(),
        }
    }

    /// As this scheme reads it. Where the key is the bytes and not the text, the prefix and padding may be missing.
    pub(crate) fn under(&self, scheme: SignatureScheme) -> Result<Self, &'static str> {
        let Form::Text(text) = &self.0 else { return Ok(self.clone()) };
        let is_ed25519 = scheme == SignatureScheme::Ed25519;
        if scheme.own_header().is_some() || (is_ed25519 && self.private_key().is_some()) {
            return Ok(self.clone());
        }
        decode(text).map(|key| Self(Form::Standard(key.into()))).ok_or(if is_ed25519 {
            "expected whsec_ followed by 24 to 64 bytes in base64, or whsk_ followed by an Ed25519 private key"
        } else {
            "expected whsec_ followed by 24 to 64 bytes in base64; only github and stripe signatures take any text"
        })
    }

    /// The key of `webhook-signature`.
    fn key(&self) -> Cow<'_, [u8]> {
        match &self.0 {
            Form::Standard(key) => Cow::Borrowed(key),
            Form::Text(text) => {
                text.strip_prefix("whsec_").and_then(decode).map_or(Cow::Borrowed(text.as_bytes()), Cow::Owned)
            }
        }
    }

    fn fingerprint(&self) -> u64 {
        u64::from_be_bytes(*digest::digest(&digest::SHA256, &self.key()).as_ref().first_chunk().expect("32 bytes"))
    }

    /// `whsk_` and a seed, which its public key may follow.
    fn private_key(&self) -> Option<Ed25519KeyPair> {
        let Form::Text(text) = &self.0 else { return None };
        match decode(text.strip_prefix("whsk_")?)?.split_at_checked(32)? {
            (seed, []) => Ed25519KeyPair::from_seed_unchecked(seed).ok(),
            (seed, public) => Ed25519KeyPair::from_seed_and_public_key(seed, public).ok(),
        }
    }

    fn key_pair(&self) -> Ed25519KeyPair {
        self.private_key().unwrap_or_else(|| {
            Ed25519KeyPair::from_seed_unchecked(hmac_of(&self.key(), "ed25519", b"").as_ref()).expect("32 bytes")
        })
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let encoded = text.trim().trim_start_matches("whsec_").trim_end_matches('=');
    STANDARD_NO_PAD.decode(encoded).ok().filter(|bytes| (24..=64).contains(&bytes.len()))
}

impl FromStr for SigningSecret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !(1..=TEXT_LIMIT).contains(&text.len()) {
            return Err("expected 1 to 1,024 bytes, such as whsec_ followed by 24 to 64 bytes in base64");
        }
        let standard = decode(text).map(|key| Self(Form::Standard(key.into())));
        if text.contains(char::is_control) {
            return standard.ok_or("it may hold no line break or control character");
        }
        Ok(standard.filter(|secret| secret.expose() == text).unwrap_or_else(|| Self(Form::Text(text.into()))))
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
    /// Nothing for the standard scheme.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<Signature>>,
}

impl SigningSecrets {
    pub fn new(current: SigningSecret) -> Self {
        Self { current, retired: Vec::new(), former: Vec::new(), signature: None }
    }

    pub fn scheme(&self) -> SignatureScheme {
        self.signature.as_ref().map(|signature| signature.scheme).unwrap_or_default()
    }

    pub fn public_key(&self) -> Option<String> {
        let encoded = || STANDARD.encode(self.current.key_pair().public_key());
        (self.scheme() == SignatureScheme::Ed25519).then(|| format!("whpk_{}", encoded()))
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

    /// The current secret and those in their grace, newest first.
    pub(super) fn signing(&self, now: Timestamp) -> impl Iterator<Item = &SigningSecret> {
        let in_grace = self.retired.iter().filter(move |(_, until)| *until > now).map(|(secret, _)| secret);
        std::iter::once(&self.current).chain(in_grace)
    }

    /// When each old secret that still signs will stop.
    pub fn grace_ends(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        self.retired.iter().map(|(_, until)| *until).filter(move |until| *until > now)
    }

    /// Whether one more rotation would end a secret that still signs.
    pub fn is_full(&self, now: Timestamp) -> bool {
        self.grace_ends(now).count() >= RETIRED_LIMIT
    }

    /// The `webhook-signature` header.
    pub(super) fn sign(&self, id: &str, now: Timestamp, body: &[u8]) -> String {
        let prefix = format!("{id}.{}.", now.millis() / 1000);
        let mut header = String::with_capacity(48);
        for secret in self.signing(now) {
            if !header.is_empty() {
                header.push(' ');
            }
            if self.scheme() == SignatureScheme::Ed25519 {
                header.push_str("v1a,");
                STANDARD.encode_string(secret.key_pair().sign(&[prefix.as_bytes(), body].concat()), &mut header);
            } else {
                header.push_str("v1,");
                STANDARD.encode_string(hmac_of(&secret.key(), &prefix, body), &mut header);
            }
        }
        header
    }
}
