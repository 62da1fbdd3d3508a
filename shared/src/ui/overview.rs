//! The first page: what is failing, and why.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Visit,
    chart::chart,
    dead_letters, endpoints, events,
    layout::Section,
    parts::{Tone, count, when},
};
use crate::{
    dead_letters::DeadLetterQuery,
    error::Result,
    stats::Rates,
    time::{MINUTE, Span},
    webhooks::EventQuery,
};

const ROWS: usize = 8;

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    let (app, limit) = (visit.app, Some(ROWS));
    let dead = app.dead_letters.list(visit.owner(), &DeadLetterQuery { limit, ..Default::default() }).await?.data;
    let latest =
        app.webhooks.events(&EventQuery { tenant: visit.owner().cloned(), limit, ..Default::default() }).await?;
    let figures = if visit.is_operator() {
        figures(visit).await?
    } else {
        html! {}
    };
    let content = html! {
        (figures)
        h2 { "Endpoints, worst first" a href="endpoints" { "All endpoints" } }
        (endpoints::table(visit, &endpoints::worst(visit, ROWS).await?, endpoints::none_yet()))
        @if !dead.is_empty() {
            h2 { "Latest dead letters" a href="dead-letters" { "All dead letters" } }
            (dead_letters::table(visit, &dead, html! {}).await?)
        }
        h2 { "Latest events" a href="events" { "All events" } }
        (events::table(visit, &latest.data, events::none_yet(visit)))
    };
    visit.page(Section::Overview, "Overview", html! {}, content)
}

async fn figures(visit: &Visit<'_>) -> Result<Markup> {
    let (stats, mut samples) = tokio::try_join!(visit.app.monitor.stats(), visit.app.monitor.samples())?;
    // A rate over a few seconds would say little.
    let now = stats.sample();
    samples.retain(|sample| now.at.since(sample.at).as_secs() >= 5);
    samples.push(now);
    let sizes: Vec<_> = samples.iter().map(|sample| (sample.at, sample.pending as f64)).collect();
    let rate = |of: fn(Rates) -> f64| -> Vec<_> {
        samples.windows(2).map(|pair| (pair[1].at, of(pair[1].since(&pair[0])))).collect()
    };
    let whole =
        |value: f64| if value < 10.0 { ((value * 10.0).round() / 10.0).to_string() } else { count(value.round()) };
    let minute_ago = samples.iter().rfind(|sample| now.at.since(sample.at) >= MINUTE).unwrap_or(&samples[0]);
    let retries = |rates: Rates| rates.retries_per_second * 60.0;
    let percent = |share: f64| format!("{}%", whole(share * 100.0));

    let waited = Span(std::time::Duration::from_secs(stats.oldest_due_seconds as u64));
    let memory = match stats.redis.maxmemory {
        Some(_) => percent(stats.redis.memory_share),
        None => format!("{} MiB", count(stats.redis.used_memory.unwrap_or_default() >> 20)),
    };
    Ok(html! {
        div.charts {
            (chart("Queue size", Tone::Plain, now.pending as f64, &sizes, whole))
            (chart("Jobs a second", Tone::Good, stats.jobs_per_second, &rate(|rates| rates.jobs_per_second), whole))
            (chart("Failure rate", Tone::Bad, stats.failure_rate, &rate(|rates| rates.failure_rate), percent))
            (chart("Retries a minute", Tone::Warn, retries(now.since(minute_ago)), &rate(retries), whole))
        }
        dl.card.facts.figures {
            div { dt { "Dead letters" } dd.bad[stats.dead_letters > 0] { a href="dead-letters" { (count(stats.dead_letters)) } } }
            div { dt { "Waiting" } dd { (count(stats.queue.waiting)) } }
            div { dt { "Delayed" } dd { (count(stats.queue.delayed)) } }
            div { dt { "Longest wait" } dd { (waited) } }
            div { dt { "Redis memory" } dd.bad[stats.redis.is_nearly_full()] { (memory) } }
            div { dt { "Last drain" } dd.bad[stats.is_drain_silent()] { @if let Some(at) = stats.last_drain_at { (when(at)) } @else { "never" } } }
        }
    })
}
