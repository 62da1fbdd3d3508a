//! Cron patterns and time zones that Node takes and the Rust crate does not, spelt so that it does.

use bullmq::job_scheduler::next_cron_millis;
use chrono::{Offset, TimeZone};

/// The last value of each field, from seconds to weekdays.
const LAST: [u32; 6] = [59, 59, 23, 31, 12, 7];

/// A step needs a range: `5/15` becomes `5-59/15`.
pub(super) fn pattern(text: &str) -> String {
    let with_range = |part: &str, last| match part.split_once('/') {
        Some(("", step)) => format!("*/{step}"),
        Some((first, step)) if !first.contains(['*', '-']) => format!("{first}-{last}/{step}"),
        _ => part.into(),
    };
    let mut fields: Vec<String> = text.split_whitespace().map(Into::into).collect();
    for (field, last) in fields.iter_mut().rev().zip(LAST.into_iter().rev()) {
        *field = field.split(',').map(|part| with_range(part, last)).collect::<Vec<_>>().join(",");
    }
    fields.join(" ")
}

/// In its proper case, if it is known.
pub(super) fn zone(text: &str) -> String {
    chrono_tz::TZ_VARIANTS
        .iter()
        .map(|zone| zone.name())
        .find(|name| name.eq_ignore_ascii_case(text))
        .unwrap_or(text)
        .into()
}

/// The zone that Node reads a pattern in if it names none.
pub(super) fn local_zone() -> String {
    match std::env::var("TZ") {
        // Lambda sets `:UTC`.
        Ok(zone) if !zone.is_empty() && !zone.ends_with("/localtime") => zone.trim_start_matches(':').into(),
        _ => iana_time_zone::get_timezone().unwrap_or_else(|_| "UTC".into()),
    }
}

/// Before BullMQ 6, a field of days that lists them all counts as `*`, so the other field of days alone decides.
pub(super) fn with_old_wildcards(pattern: &str) -> String {
    let mut fields: Vec<_> = pattern.split(' ').collect();
    for (field, all) in fields.iter_mut().rev().step_by(2).zip([&["0-7", "1-7"][..], &["1-31"]]) {
        if *field == "*/1" || all.contains(field) {
            *field = "*";
        }
    }
    fields.join(" ")
}

/// The next time after `after`, in milliseconds. When the clocks skip 2:30, Node runs at 3:30, and the crate at 3:00.
pub(super) fn next_as_in_node(pattern: &str, zone: &str, after: u64) -> Option<u64> {
    let (next, rules) =
        (next_cron_millis(pattern, after, Some(zone), None).ok()??, zone.parse::<chrono_tz::Tz>().ok()?);
    let offset = |at: u64| {
        Some(1000 * i64::from(rules.timestamp_millis_opt(at as i64).single()?.offset().fix().local_minus_utc()))
    };
    let (old, new) = (offset(next - 1)?, offset(next)?);
    if new <= old {
        return Some(next);
    }
    let on_old_clock = next_cron_millis(pattern, (next - 1).checked_add_signed(old)?, None, None).ok()??;
    Some(on_old_clock.checked_add_signed(-old)?).filter(|&at| at < next.saturating_add_signed(new - old)).or(Some(next))
}
