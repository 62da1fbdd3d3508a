//! Errors in the reader's words. A customer knows nothing of the deployment's settings, or of what it runs on.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};

use super::{Visit, dead_letters, events, jobs, layout};
use crate::{api::Problem, error::Error};

/// Each setting that a failure may name, and what that means to a customer.
const SETTINGS: [(&str, &str); 3] = [
    (", nor in BULLHOOK_ALLOW_NETWORKS", ""),
    (", since plain HTTP is only for BULLHOOK_ALLOW_NETWORKS", ""),
    ("neither public nor in BULLHOOK_CA_FILE", "not public"),
];

pub(super) struct Refusal {
    pub status: StatusCode,
    title: &'static str,
    /// The form's field that is at fault.
    pub field: Option<String>,
    cause: String,
}

impl Refusal {
    pub fn new(visit: Option<&Visit>, error: Error) -> Self {
        let Problem { status, detail, .. } = error.clone().into();
        let is_ours = status == 429 || status >= 500;
        let title = match status {
            404 => "Not found",
            _ if is_ours => "Not just now",
            _ => "That cannot be done",
        };
        let (field, cause) = match error {
            Error::Invalid { field, cause } => (field.split(['[', '.']).next().map(String::from), cause),
            _ if is_ours && !visit.is_some_and(Visit::is_operator) => {
                (None, "There is a problem on our side. Try again in a moment.".into())
            }
            _ => (None, detail),
        };
        let cause = visit.map(|visit| visit.reword(&cause)).unwrap_or(cause);
        Self { status: StatusCode::from_u16(status).unwrap_or_default(), title, field, cause }
    }

    pub fn notice(&self) -> Markup {
        html! {
            span.notice.bad role="alert" { @if let Some(field) = &self.field { (field.replace('_', " ")) ": " } (self.cause) }
        }
    }
}

impl Visit<'_> {
    pub(super) fn reword(&self, cause: &str) -> String {
        let hidden = SETTINGS.iter().filter(|_| !self.is_operator());
        hidden.fold(cause.into(), |cause, (setting, words)| cause.replace(setting, words))
    }

    /// A list keeps its filters, as they were typed.
    pub(super) fn failure(&self, page: &str, error: Error) -> Response {
        let refusal = Refusal::new(Some(self), error);
        let filters: &[&str] = match page {
            _ if refusal.field.is_none() => &[],
            "endpoints" => &["tenant"],
            "events" => &events::FILTERS,
            "jobs" => &jobs::FILTERS,
            "dead-letters" => &dead_letters::FILTERS,
            _ => &[],
        };
        let (title, content) = match filters {
            [] => (refusal.title, dead_end(&refusal)),
            _ => ("Check the filters", html! { (self.filters(page, filters)) (refusal.notice()) }),
        };
        (refusal.status, self.frame(None, title, html! {}, content)).into_response()
    }
}

/// For someone who is not known to be signed in.
pub(super) fn failure(error: Error) -> Response {
    let refusal = Refusal::new(None, error);
    let body = html! { main.door { div.card { h1 { (refusal.title) } (dead_end(&refusal)) } } };
    (refusal.status, layout::document(refusal.title, None, body)).into_response()
}

fn dead_end(refusal: &Refusal) -> Markup {
    html! { (refusal.notice()) p { a href="overview" { "Back to the overview" } } }
}
