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
mod overview;
mod parts;
mod replay;
mod session;

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequest, Path, Request, State},
    http::{HeaderValue, Method, header},
    middleware::map_response,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};

use self::{fields::Fields, session::Session};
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
}

pub(crate) fn router() -> Router<Arc<Api>> {
    let asset = |kind, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/ui", get(session::front_door))
        .route("/ui/", get(async || Redirect::to("overview")))
        .route("/ui/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/ui/script.js", asset("text/javascript; charset=utf-8", include_str!("script.js")))
        .route("/ui/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/ui/{page}", get(answer).post(answer))
        .layer(map_response(lock_down))
}

async fn answer(State(api): State<Arc<Api>>, Path(page): Path<String>, request: Request) -> Response {
    Box::pin(admit(&api, &page, request)).await.unwrap_or_else(|error| layout::failure(None, error))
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
    let Some(session) = Session::resume(api, &headers).await? else { return Ok(session::sign_in_page(None)) };
    if is_post {
        session.check_form(&mut fields)?;
    }
    let visit = Visit { app: &api.app, session, fields };
    let answer = if is_post { visit.act(page).await } else { visit.show(page).await };
    Ok(answer.unwrap_or_else(|error| layout::failure(Some(&visit), error)))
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
            "replay" => replay::preview(self).await,
            "jobs" if self.is_operator() => jobs::list(self).await,
            "job" if self.is_operator() => jobs::show(self).await,
            _ => Err(Error::NotFound("this page".into())),
        }
    }

    async fn act(&self, page: &str) -> Result<Response> {
        match page {
            "endpoint" => endpoints::act(self).await,
            "edit-endpoint" => endpoint_form::save(self).await,
            "replay" => replay::run(self).await,
            "dead-letters" => dead_letters::delete(self).await,
            "job" if self.is_operator() => jobs::cancel(self).await,
            "sign-out" => Ok(session::sign_out()),
            _ => Err(Error::NotFound("this action".into())),
        }
    }
}

fn go_to(address: &str) -> Result<Response> {
    Ok(Redirect::to(address).into_response())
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
