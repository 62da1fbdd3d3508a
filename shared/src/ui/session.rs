//! Signing in and out. The cookie holds the key or token, sealed, so revoking that ends the session.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{Fields, layout, once::FORM_ID};
use crate::{
    api::Api,
    app::App,
    error::{Error, Result},
    id::{Tenant, digest_of, unique},
    time::Timestamp,
    tokens,
};

const COOKIE: &str = "bullhook_session";
const FORM_FIELD: &str = "form_token";
const LASTS: Duration = Duration::from_secs(12 * 60 * 60);

#[derive(Clone)]
pub(super) struct Session {
    pub owner: Option<Tenant>,
    /// Random, and the same while a browser signs in again as the same owner, so that its other tabs go on working.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
struct Cookie {
    token: String,
    ends: Timestamp,
    id: String,
}

/// Why someone is not let in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    SignedOut,
    WrongKey,
    LinkEnded,
}

impl Session {
    pub async fn resume(api: &Api, headers: &HeaderMap) -> Result<Result<Self, Outside>> {
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let open = |cookie: &str| {
            let sealed = BASE64.decode(cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?).ok()?;
            api.app.vault().open_json::<Cookie>(COOKIE, sealed).ok().filter(|cookie| cookie.ends > Timestamp::now())
        };
        let Some(Cookie { token, id, .. }) = lines.flat_map(|line| line.split(';')).find_map(open) else {
            return Ok(Err(Outside::SignedOut));
        };
        let store = &api.app.backend.store;
        if store.query(&redis::Cmd::exists(store.keys.signed_out(&id))).await? {
            return Ok(Err(Outside::SignedOut));
        }
        Ok(owner_of(api, &token).await?.map(|owner| Self { owner, id }))
    }

    /// For every form that changes something.
    pub fn proof(&self) -> Markup {
        self.proof_for(&unique())
    }

    /// Forms with the same id and fields are one action.
    pub fn proof_for(&self, form_id: &str) -> Markup {
        html! {
            input type="hidden" name=(FORM_FIELD) value=(self.form_token());
            input type="hidden" name=(FORM_ID) value=(form_id);
        }
    }

    pub fn check_form(&self, fields: &mut Fields) -> Result<()> {
        let given = fields.take(FORM_FIELD).unwrap_or_default();
        aws_lc_rs::constant_time::verify_slices_are_equal(given.as_bytes(), self.form_token().as_bytes()).map_err(
            |_| {
                let now = self.owner.as_ref().map_or("the operator", Tenant::as_str);
                Error::Forbidden(format!(
                    "Nothing was changed: that page was opened before this browser signed in as {now}."
                ))
            },
        )
    }

    /// Another site cannot read the cookie, and so cannot work this out.
    fn form_token(&self) -> String {
        digest_of(&[self.id.as_bytes()])
    }

    pub async fn sign_out(&self, app: &App) -> Result<Response> {
        self.end(app).await.map(|()| set_cookie("", Duration::ZERO, "", "overview"))
    }

    /// Refuses every copy of its cookie, for as long as one could last.
    async fn end(&self, app: &App) -> Result<()> {
        let store = &app.backend.store;
        store.pipeline(redis::pipe().atomic().set_ex(store.keys.signed_out(&self.id), 1, LASTS.as_secs())).await
    }
}

async fn owner_of(api: &Api, token: &str) -> Result<Result<Option<Tenant>, Outside>> {
    if api.keys.is_api_key(token) {
        return Ok(Ok(None));
    }
    let refusal = if token.starts_with(tokens::PREFIX) { Outside::LinkEnded } else { Outside::WrongKey };
    Ok(tokens::owner(&api.app.backend.store, token).await?.map(Some).ok_or(refusal))
}

pub(super) fn refuse_other_sites(headers: &HeaderMap) -> Result<()> {
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" => Err(Error::Forbidden("This form came from another site.".into())),
        _ => Ok(()),
    }
}

/// `/ui` itself, which is a level above the other pages.
pub(super) async fn front_door(State(api): State<Arc<Api>>, headers: HeaderMap) -> Response {
    match Session::resume(&api, &headers).await {
        Ok(Ok(_)) => Redirect::to("ui/overview").into_response(),
        _ => layout::document("Sign in", Some("ui/"), door(Outside::SignedOut, None, false)).into_response(),
    }
}

pub(super) async fn sign_in(api: &Api, headers: &HeaderMap, fields: &Fields) -> Result<Response> {
    let (token, next) = (fields.get("token").unwrap_or_default(), fields.get("next"));
    let owner = match owner_of(api, token).await? {
        Ok(owner) => owner,
        Err(why) => return Ok(turn_away(why, next, false)),
    };
    let id = match Session::resume(api, headers).await? {
        Ok(session) if session.owner == owner => session.id,
        Ok(replaced) => replaced.end(&api.app).await.map(|()| unique())?,
        Err(_) => unique(),
    };
    let sealed = api.app.vault().seal_json(COOKIE, &Cookie { token: token.into(), ends: Timestamp::now() + LASTS, id });
    let is_https = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let next = next.and_then(own_page).unwrap_or_else(|| "overview".into());
    Ok(set_cookie(&BASE64.encode(sealed), LASTS, if is_https { "; Secure" } else { "" }, &next))
}

/// The address, if it can only lead to one of these pages.
fn own_page(address: &str) -> Option<String> {
    let (page, query) = address.split_once('?').unwrap_or((address, ""));
    let is_page = page.starts_with(|first: char| first.is_ascii_lowercase())
        && page.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        && !page.starts_with("sign-");
    is_page.then(|| Fields::read(query.as_bytes()).at(page))
}

/// `next` is where signing in leads.
pub(super) fn turn_away(why: Outside, next: Option<&str>, has_lost_form: bool) -> Response {
    let title = if why == Outside::LinkEnded { "This link has ended" } else { "Sign in" };
    (StatusCode::UNAUTHORIZED, layout::document(title, None, door(why, next, has_lost_form))).into_response()
}

/// With no `Path`, the browser keeps it for `/ui` under whatever prefix it sees.
fn set_cookie(value: &str, lasts: Duration, secure: &str, next: &str) -> Response {
    let cookie = format!("{COOKIE}={value}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lasts.as_secs());
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

fn door(why: Outside, next: Option<&str>, has_lost_form: bool) -> Markup {
    let form = html! {
        form method="post" action="sign-in" {
            input type="hidden" name="next" value=[next];
            label {
                "API key or portal token"
                input type="password" name="token" required autofocus autocomplete="current-password";
            }
            button.primary { "Sign in" }
        }
    };
    html! {
        main.door { div.card {
            h1.brand {
                img src="icon.svg" alt="" width="28" height="28";
                @if why == Outside::LinkEnded { "This link has ended" } @else { "Bullhook" }
            }
            @if has_lost_form { p.notice.bad role="alert" { "Nothing was saved." } }
            @if why == Outside::WrongKey { p.notice.bad role="alert" { "That key is wrong." } }
            @if why == Outside::LinkEnded {
                p { "It has expired, or was withdrawn. Get a new link where you got this one." }
                details { summary.muted { "Sign in another way" } (form) }
            } @else {
                (form)
                p.muted { "If a link brought you here, open it again, or get a new one where you got it." }
            }
        } }
    }
}
