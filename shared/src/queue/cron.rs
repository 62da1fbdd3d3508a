//! Cron patterns and time zones that Node takes and the Rust crate does not, spelt so that it does.

/// The last value of each field, from seconds to weekdays.
const LAST: [u32; 6] = [59, 59, 23, 31, 12, 7];

/// A step needs a range: `5/15` becomes `5-59/15`.
pub(super) fn pattern(text: &str) -> String {
    let with_range = |part: &str, last| match part.split_once('/') {
        Some(("", step)) => format!("*/{step}"),
        Some((first, step)) if !first.contains(['*', '-']) => format!("{first}-{last}/{step}"),
        _ => part.into(),
    };
    let mut fields: Vec<String> = text.split(' ').map(Into::into).collect();
    for (field, last) in fields.iter_mut().rev().filter(|field| !field.is_empty()).zip(LAST.into_iter().rev()) {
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
