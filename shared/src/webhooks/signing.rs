//! Keeps an endpoint's scheme, secret and headers in agreement.

use http::{HeaderName, header::AUTHORIZATION};

use super::{
    EndpointChange, credentials,
    settings::{Settings, is_reserved, require},
};
use crate::{
    error::{Error, Result},
    outbound::{Signature, SigningSecret, SigningSecrets},
    time::{DAY, Timestamp},
};

const HEADER_NAME_LIMIT: usize = 128;

/// The secret that a change gives, as the scheme that it leaves reads it.
pub(super) fn given_secret(change: &EndpointChange, stored: Option<&SigningSecrets>) -> Result<Option<SigningSecret>> {
    let scheme = match &change.signature {
        Some(signature) => signature.as_ref().map(|signature| signature.scheme),
        None => stored.map(SigningSecrets::scheme),
    };
    let secret = change.secret.as_ref().map(|secret| secret.under(scheme.unwrap_or_default()));
    secret.transpose().map_err(|expected| Error::invalid("secret", expected))
}

pub(super) fn apply(change: &EndpointChange, secrets: &mut SigningSecrets) -> Result<()> {
    if let Some(secret) = given_secret(change, Some(secrets))? {
        secrets.rotate(secret, DAY, Timestamp::now());
    }
    let Some(signature) = &change.signature else { return Ok(()) };
    if let Some(Signature { scheme, header: Some(header) }) = signature {
        require("signature.header", scheme.own_header().is_some(), "it is only for github and stripe")?;
        let name =
            HeaderName::try_from(header).ok().filter(|_| header.len() <= HEADER_NAME_LIMIT).ok_or_else(|| {
                Error::invalid("signature.header", "expected 1 to 128 ASCII characters, with no space or colon")
            })?;
        require("signature.header", !is_reserved(&name), "Bullhook sets this header itself")?;
    }
    secrets.signature = signature.clone().filter(|signature| *signature != Signature::default()).map(Box::new);
    let fits = secrets.current.under(secrets.scheme()).is_ok_and(|secret| secret == secrets.current);
    require(
        "signature",
        fits,
        "this scheme cannot use the endpoint's secret: give a new secret too, or rotate it first",
    )
}

/// A signature may not silently replace a header that was given.
pub(super) fn check_headers(settings: &Settings) -> Result<()> {
    for name in settings.secrets.signature.iter().flat_map(|signature| signature.header_names()) {
        if let Some(given) = settings.headers.keys().find(|given| given.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(credentials::header_field(given), "the endpoint's signature sets this header"));
        }
        let replaces_login = AUTHORIZATION == name && credentials::has_login(&settings.url);
        require("signature.header", !replaces_login, "the URL's login is sent in this header")?;
    }
    Ok(())
}
