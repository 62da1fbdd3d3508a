//! The dashboard, and under a tenant's token the customer portal. Pages are made here, and work without a script.
//!
//! Every page is one level below `/ui` and every link is relative, so they work under an API Gateway stage too.

mod chart;
mod dead_letters;
mod endpoint_form;
mod endpoints;
mod events;
mod fields;
mod jobs;
mod layout;
mod once;
mod overview;
mod parts;
mod refusal;
mod replay;
mod secrets;
mod session;

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequest, Path, Request, State},
    http::{HeaderValue, Method, header},
    middleware::map_response,
    response::{Redirect, Response},
    routing::get,
};
use tracing::Instrument;

use self::{fields::Fields, once::Done, session::Session};
use crate::{
    api::{Api, Body},
    app::App,
    error::{Error, Result},
    id::Tenant,
};

const FORM_LIMIT: usize = 64 * 1024;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; \
    base-uri 'self'; frame-ancestors 'none'";

/// One request by someone who is signed in.
struct Visit<'a> {
    app: &'a App,
    session: Session,
    /// The query, or the form that was posted.
    fields: Fields,
    /// What the action that led here has to show.
    result: Fields,
}

pub(crate) fn router() -> Router<Arc<Api>> {
    let asset = |kind, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(async || Redirect::to("ui")))
        .route("/ui", get(session::front_door))
        .route("/ui/", get(async || Redirect::to("overview")))
        .route("/ui/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/ui/script.js", asset("text/javascript; charset=utf-8", include_str!("script.js")))
        .route("/ui/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/ui/{page}", get(answer).post(answer))
        .layer(map_response(lock_down))
}

async fn answer(State(api): State<Arc<Api>>, Path(page): Path<String>, request: Request) -> Response {
    // A second click closes the first one's connection, which must not cut its action short.
    let answer = tokio::spawn(async move { admit(&api, &page, request).await }.in_current_span()).await;
    answer.unwrap_or_else(|panic| Err(Error::Internal(panic.to_string()))).unwrap_or_else(refusal::failure)
}

async fn admit(api: &Api, page: &str, request: Request) -> Result<Response> {
    let (is_post, headers) = (request.method() == Method::POST, request.headers().clone());
    let mut fields = Fields::read(request.uri().query().unwrap_or_default().as_bytes());
    if is_post {
        session::refuse_other_sites(&headers)?;
        fields = Fields::read(&Body::<FORM_LIMIT>::from_request(request, &()).await?.bytes);
    }
    if is_post && page == "sign-in" {
        return session::sign_in(api, &headers, &fields).await;
    }
    let session = match Session::resume(api, &headers).await? {
        Ok(session) => session,
        Err(why) if is_post => return Ok(session::turn_away(why, None, page != "sign-out")),
        Err(why) => return Ok(session::turn_away(why, Some(&fields.at(page)), false)),
    };
    let mut visit = Visit { app: &api.app, session, fields, result: Fields::default() };
    let answer = if !is_post {
        visit.result = visit.stored_result().await?;
        visit.show(page).await
    } else if let Err(error) = visit.session.check_form(&mut visit.fields) {
        Err(error)
    } else {
        match page {
            "sign-out" => visit.session.sign_out(visit.app).await,
            "edit-endpoint" => visit.act_once(page).await.or_else(|error| endpoint_form::refuse(&visit, error)),
            _ => visit.act_once(page).await,
        }
    };
    Ok(answer.unwrap_or_else(|error| visit.failure(page, error)))
}

impl Visit<'_> {
    /// The tenant whose portal this is. The operator has none, and sees all.
    fn owner(&self) -> Option<&Tenant> {
        self.session.owner.as_ref()
    }

    fn is_operator(&self) -> bool {
        self.owner().is_none()
    }

    async fn show(&self, page: &str) -> Result<Response> {
        match page {
            "overview" => overview::show(self).await,
            "search" => events::search(self).await,
            "events" => events::list(self).await,
            "event" => events::show(self).await,
            "endpoints" => endpoints::list(self).await,
            "endpoint" => endpoints::show(self).await,
            "edit-endpoint" => endpoint_form::show(self).await,
            "dead-letters" => dead_letters::list(self).await,
            "replay" => replay::show(self).await,
            "jobs" if self.is_operator() => jobs::list(self).await,
            "job" if self.is_operator() => jobs::show(self).await,
            _ => Err(Error::NotFound("this page".into())),
        }
    }

    async fn act(&self, page: &str) -> Result<Done> {
        match page {
            "endpoint" => endpoints::act(self).await,
            "edit-endpoint" => endpoint_form::save(self).await,
            "replay" => replay::run(self).await,
            "dead-letters" => dead_letters::delete(self).await,
            "job" if self.is_operator() => jobs::cancel(self).await,
            _ => Err(Error::NotFound("this action".into())),
        }
    }
}

async fn lock_down(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
