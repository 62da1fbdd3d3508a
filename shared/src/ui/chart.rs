//! A figure over time, as inline SVG.

use maud::{Markup, html};

use super::parts::{Tone, when};
use crate::time::Timestamp;

const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 80.0;

/// `points` are oldest first. `latest` is the figure as the API gives it.
pub(super) fn chart(
    name: &str,
    tone: Tone,
    latest: f64,
    points: &[(Timestamp, f64)],
    spell: impl Fn(f64) -> String,
) -> Markup {
    let ((began, _), (ended, _)) = points.first().copied().zip(points.last().copied()).unwrap_or_default();
    let peak = points.iter().map(|(_, value)| *value).fold(latest, f64::max);
    let place = |&(at, value): &(Timestamp, f64)| {
        let across = at.since(began).div_duration_f64(ended.since(began));
        format!("{:.1},{:.1} ", WIDTH * across, HEIGHT - 1.0 - (HEIGHT - 4.0) * value / peak.max(f64::EPSILON))
    };
    let line: String = if ended > began { points.iter().map(place).collect() } else { String::new() };
    html! {
        figure.card.chart.(tone.class()) {
            figcaption { span { (name) } strong { (spell(latest)) } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
                polygon points={ "0," (HEIGHT) " " (line) (WIDTH) "," (HEIGHT) } {}
                polyline points=(line) {}
            }
            div.muted {
                @if line.is_empty() { "No history yet" } @else { span { "From " (when(began)) } span { "Peak " (spell(peak)) } }
            }
        }
    }
}
