//! Verifies OpenID Connect ID tokens against the keys that their issuer publishes.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, jwk::Jwk};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    config::Issuer,
    error::{Error, Result, with_causes},
    time::MINUTE,
};

/// A key that its issuer has withdrawn is trusted for at most this long.
const KEYS_LAST: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// Made-up key ids cannot make us ask the issuer more often.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Verifier {
    issuer: Issuer,
    keys: parking_lot::Mutex<Option<Arc<Keys>>>,
    /// When the last fetch began.
    fetching: Mutex<Option<Instant>>,
}

struct Keys {
    all: Vec<Jwk>,
    fetched: Instant,
}

#[derive(Deserialize)]
pub(crate) struct Identity {
    pub sub: String,
    email: Option<String>,
    /// Cognito spells it as text.
    email_verified: Option<serde_json::Value>,
}

impl Identity {
    pub fn verified_email(&self) -> Option<&str> {
        self.email
            .as_deref()
            .filter(|_| self.email_verified.as_ref().is_some_and(|flag| *flag == true || *flag == "true"))
    }
}

impl Verifier {
    pub fn new(issuer: Issuer) -> Self {
        Self { issuer, keys: None.into(), fetching: None.into() }
    }

    pub async fn verify(&self, token: &str) -> Result<Identity> {
        let refused = |cause: &dyn std::fmt::Display| {
            Error::Unauthorized(format!("Authorization: not a key, nor a valid ID token ({cause})"))
        };
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused(&"malformed"))?;
        let jwk = self.key(header.kid.as_deref()).await?.ok_or_else(|| refused(&"its key is not the issuer's"))?;
        let key = DecodingKey::from_jwk(&jwk).map_err(|cause| refused(&cause))?;
        // A published key is no secret, so it can prove nothing by HMAC.
        let is_keys_own = jwk.common.key_algorithm.is_none_or(|own| own.to_string() == format!("{:?}", header.alg));
        if key.family() == AlgorithmFamily::Hmac || !is_keys_own {
            return Err(refused(&"wrong algorithm"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer.url]);
        validation.set_audience(&self.issuer.audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (validation.validate_nbf, validation.leeway) = (true, 10);
        let identity: Identity =
            jsonwebtoken::decode(token, &key, &validation).map_err(|cause| refused(&cause))?.claims;
        if (1..=255).contains(&identity.sub.len()) { Ok(identity) } else { Err(refused(&"no subject")) }
    }

    async fn key(&self, id: Option<&str>) -> Result<Option<Jwk>> {
        let known = || {
            let keys = self.keys.lock().clone().filter(|keys| keys.fetched.elapsed() < KEYS_LAST)?;
            Some(keys.all.iter().find(|key| key.common.key_id.as_deref() == id).cloned())
        };
        if let Some(Some(key)) = known() {
            return Ok(Some(key));
        }
        // Those who ask meanwhile share the next fetch.
        let asked = Instant::now();
        let mut last_fetch = self.fetching.lock().await;
        if last_fetch.is_none_or(|began| began < asked) {
            tokio::time::sleep_until(last_fetch.map_or(asked, |began| began + FETCH_AT_MOST_EVERY)).await;
            *last_fetch = Some(Instant::now());
            match self.fetch().await {
                Ok(all) => *self.keys.lock() = Some(Arc::new(Keys { all, fetched: Instant::now() })),
                Err(cause) => tracing::error!(cause = with_causes(&cause), "the issuer's keys could not be read"),
            }
        }
        known().ok_or_else(|| Error::Unavailable(format!("the keys of {} could not be read", self.issuer.url)))
    }

    async fn fetch(&self) -> reqwest::Result<Vec<Jwk>> {
        #[derive(Deserialize)]
        struct Discovery {
            jwks_uri: String,
        }
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<serde_json::Value>,
        }
        async fn get<T: DeserializeOwned>(client: &reqwest::Client, url: &str) -> reqwest::Result<T> {
            client.get(url).send().await?.error_for_status()?.json().await
        }
        let client = super::platform_client()?;
        let discovery = format!("{}/.well-known/openid-configuration", self.issuer.url.trim_end_matches('/'));
        let set: KeySet = get(&client, &get::<Discovery>(&client, &discovery).await?.jwks_uri).await?;
        // One key of a kind that we do not know must not spoil the rest.
        Ok(set.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok()).collect())
    }
}
