//! What surrounds every page.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::Visit;
use crate::{
    api::Problem,
    error::{Error, Result},
};

/// What a page says after the action that led to it. The address names one, and so cannot put words in our mouth.
const NOTICES: [(&str, &str); 6] = [
    ("saved", "Saved."),
    ("pause", "Paused. It goes on collecting events."),
    ("resume", "Resumed."),
    ("deleted", "Deleted."),
    ("sent", "On its way. Load this page again to see how it went."),
    ("cancelled", "Cancelled."),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Overview,
    Endpoints,
    Events,
    Jobs,
    DeadLetters,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "overview", "Overview"),
    (Section::Endpoints, "endpoints", "Endpoints"),
    (Section::Events, "events", "Events"),
    (Section::Jobs, "jobs", "Jobs"),
    (Section::DeadLetters, "dead-letters", "Dead letters"),
];

pub(super) fn document(title: &str, base: Option<&str>, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if let Some(base) = base { base href=(base); }
                title { (title) " · Bullhook" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="style.css";
                script src="script.js" type="module" {}
            }
            body { (body) }
        }
    }
}

impl Visit<'_> {
    pub(super) fn page(&self, section: Section, title: &str, actions: Markup, content: Markup) -> Result<Response> {
        Ok(self.frame(Some(section), title, actions, content).into_response())
    }

    fn frame(&self, current: Option<Section>, title: &str, actions: Markup, content: Markup) -> Markup {
        let sections = SECTIONS.iter().filter(|(section, ..)| *section != Section::Jobs || self.is_operator());
        let notice = NOTICES.iter().find(|(name, _)| self.fields.get("done") == Some(name));
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.top {
                a.brand href="overview" {
                    img src="icon.svg" alt="" width="24" height="24";
                    span { @if let Some(tenant) = self.owner() { "Webhooks for " (tenant) } @else { "Bullhook" } }
                }
                nav aria-label="Sections" {
                    @for (section, page, name) in sections {
                        a href=(page) aria-current=[(current == Some(*section)).then_some("page")] { (name) }
                    }
                }
                form role="search" action="search" {
                    input type="search" name="q" required aria-label="Search" placeholder="Id or idempotency key";
                }
                form method="post" action="sign-out" { (self.session.proof()) button.quiet { "Sign out" } }
            }
            main #content tabindex="-1" {
                header.heading { h1 { (title) } div.actions { (actions) } }
                @if let Some((_, words)) = notice { p.notice.good role="status" { (words) } }
                (content)
            }
        };
        document(title, None, body)
    }
}

pub(super) fn failure(visit: Option<&Visit>, error: Error) -> Response {
    let Problem { status, title, detail, .. } = error.into();
    let content = html! { p.notice.bad role="alert" { (detail) } p { a href="overview" { "Back to the overview" } } };
    let page = match visit {
        Some(visit) => visit.frame(None, title, html! {}, content),
        None => document(title, None, html! { main.door { div.card { h1 { (title) } (content) } } }),
    };
    (StatusCode::from_u16(status).unwrap_or_default(), page).into_response()
}
