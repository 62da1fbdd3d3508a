//! Signing in. The cookie is the key or token, sealed, so revoking that ends the session and Redis keeps nothing.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use maud::{Markup, html};

use super::{Fields, layout};
use crate::{
    api::Api,
    error::{Error, Result},
    id::{Tenant, digest_of},
    time::Timestamp,
    tokens,
};

const COOKIE: &str = "bullhook_session";
const FORM_FIELD: &str = "form_token";
const LASTS: Duration = Duration::from_secs(12 * 60 * 60);

pub(super) struct Session {
    pub owner: Option<Tenant>,
    /// Another site cannot read the cookie, and so cannot work this out.
    form_token: String,
}

impl Session {
    pub async fn resume(api: &Api, headers: &HeaderMap) -> Result<Option<Self>> {
        let cookies = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let open = |cookie: &str| {
            let sealed = BASE64.decode(cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?).ok()?;
            let (token, ends): (String, Timestamp) = api.app.vault().open_json(COOKIE, sealed.clone()).ok()?;
            (ends > Timestamp::now()).then_some((token, sealed))
        };
        match cookies.flat_map(|line| line.split(';')).find_map(open) {
            Some((token, sealed)) => Self::of(api, &token, &sealed).await,
            None => Ok(None),
        }
    }

    async fn of(api: &Api, token: &str, sealed: &[u8]) -> Result<Option<Self>> {
        let session = |owner| Self { owner, form_token: digest_of(&[sealed]) };
        if api.keys.is_api_key(token) {
            return Ok(Some(session(None)));
        }
        Ok(tokens::owner(&api.app.backend.store, token).await?.map(|tenant| session(Some(tenant))))
    }

    /// For every form that changes something.
    pub fn proof(&self) -> Markup {
        html! { input type="hidden" name=(FORM_FIELD) value=(self.form_token); }
    }

    pub fn check_form(&self, fields: &mut Fields) -> Result<()> {
        let given = fields.take(FORM_FIELD).unwrap_or_default();
        aws_lc_rs::constant_time::verify_slices_are_equal(given.as_bytes(), self.form_token.as_bytes())
            .map_err(|_| Error::Forbidden("this form is from another session: load its page again".into()))
    }
}

pub(super) fn refuse_other_sites(headers: &HeaderMap) -> Result<()> {
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" => Err(Error::Forbidden("this form came from another site".into())),
        _ => Ok(()),
    }
}

/// `/ui` itself, which is a level above the other pages.
pub(super) async fn front_door(State(api): State<Arc<Api>>, headers: HeaderMap) -> Response {
    match Session::resume(&api, &headers).await {
        Ok(Some(_)) => Redirect::to("ui/overview").into_response(),
        _ => layout::document("Sign in", Some("ui/"), form(None)).into_response(),
    }
}

pub(super) async fn sign_in(api: &Api, headers: &HeaderMap, fields: &Fields) -> Result<Response> {
    let token = fields.get("token").unwrap_or_default();
    let sealed = api.app.vault().seal_json(COOKIE, &(token, Timestamp::now() + LASTS));
    if Session::of(api, token, &sealed).await?.is_none() {
        return Ok(sign_in_page(Some("That key is wrong, or that token has expired.")));
    }
    let is_https = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    Ok(set_cookie(&BASE64.encode(sealed), LASTS, if is_https { "; Secure" } else { "" }))
}

pub(super) fn sign_out() -> Response {
    set_cookie("", Duration::ZERO, "")
}

pub(super) fn sign_in_page(problem: Option<&str>) -> Response {
    (StatusCode::UNAUTHORIZED, layout::document("Sign in", None, form(problem))).into_response()
}

/// With no `Path`, the browser keeps it for `/ui` under whatever prefix it sees.
fn set_cookie(value: &str, lasts: Duration, secure: &str) -> Response {
    let cookie = format!("{COOKIE}={value}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lasts.as_secs());
    ([(header::SET_COOKIE, cookie)], Redirect::to("overview")).into_response()
}

fn form(problem: Option<&str>) -> Markup {
    html! {
        main.door {
            form.card method="post" action="sign-in" {
                h1.brand { img src="icon.svg" alt="" width="28" height="28"; "Bullhook" }
                @if let Some(problem) = problem { p.notice.bad role="alert" { (problem) } }
                label {
                    "API key or portal token"
                    input type="password" name="token" required autofocus autocomplete="current-password";
                }
                button.primary { "Sign in" }
            }
        }
    }
}
