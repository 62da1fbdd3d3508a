//! An OpenID Connect provider whose keys can be rotated.

use std::sync::Arc;

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Receiver, Reply};

pub struct Issuer {
    pub url: String,
    /// The one that is published, with its id.
    key: Arc<Mutex<(String, EncodingKey)>>,
    _server: Receiver,
}

fn new_key() -> (String, EncodingKey) {
    let pem = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem();
    (rand::random::<u32>().to_string(), EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap())
}

impl Issuer {
    pub fn start() -> Self {
        let key = Arc::new(Mutex::new(new_key()));
        let published = key.clone();
        let server = Receiver::with(move |request| {
            let (id, key) = &*published.lock();
            let mut jwk = json!(Jwk::from_encoding_key(key, Algorithm::RS256).unwrap());
            jwk["kid"] = json!(id);
            Reply::status(200).body(match request.path.as_str() {
                "/.well-known/openid-configuration" => {
                    json!({ "jwks_uri": format!("http://{}/keys", request.header("host")) }).to_string()
                }
                _ => json!({ "keys": [{ "kty": "unheard of" }, jwk] }).to_string(),
            })
        });
        Self { url: server.url.clone(), key, _server: server }
    }

    pub fn rotate(&self) {
        *self.key.lock() = new_key();
    }

    /// A valid token for the audience `app`, unless `claims` says otherwise.
    pub fn token(&self, claims: Value) -> String {
        self.token_by(Algorithm::RS256, claims)
    }

    pub fn token_by(&self, algorithm: Algorithm, mut claims: Value) -> String {
        for (name, value) in [
            ("iss", json!(self.url)),
            ("aud", json!("app")),
            ("sub", json!("user")),
            ("exp", json!(chrono::Utc::now().timestamp() + 600)),
        ] {
            claims.as_object_mut().unwrap().entry(name).or_insert(value);
        }
        let (id, key) = &*self.key.lock();
        let shared = EncodingKey::from_secret(&[7; 32]).unwrap();
        let key = if algorithm == Algorithm::HS256 { &shared } else { key };
        jsonwebtoken::encode(&Header { kid: Some(id.clone()), ..Header::new(algorithm) }, &claims, key).unwrap()
    }
}
