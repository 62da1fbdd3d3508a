//! What surrounds every page.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::Visit;
use crate::{error::Result, id::Tenant};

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

    /// What a page says after the action `done`, while it is still so. The address only names the action, and so cannot
    /// put words in our mouth.
    pub(super) fn notice(&self, done: &str, is_still_so: bool, words: &str) -> Markup {
        html! { @if is_still_so && self.fields.get("done") == Some(done) { p.notice.good role="status" { (words) } } }
    }

    pub(super) fn frame(&self, current: Option<Section>, title: &str, actions: Markup, content: Markup) -> Markup {
        let sections = SECTIONS.iter().filter(|(section, ..)| *section != Section::Jobs || self.is_operator());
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
                p.notice.warn role="alert" data-owner=(self.owner().map_or("", Tenant::as_str)) hidden {
                    "Another tab has signed in as someone else, so this page is out of date and its links lead to their pages."
                }
                (self.notice("deleted", true, "Deleted."))
                (content)
            }
        };
        document(title, None, body)
    }
}
