//! Seeded properties of the parsers that we wrote: none panics, and what one accepts prints back to the same value.

use std::{fmt::Debug, str::FromStr};

use bullhook::{
    Config, Error, RecordId, ReplayCursor, Settings, SigningSecret, Span, Tenant, Timestamp, TraceParent, TypePattern,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const PIECES: [&str; 24] = [
    "",
    " ",
    "0",
    "9",
    "99999999999999999999",
    "-",
    "+",
    ".",
    ",",
    ":",
    "/",
    "@",
    "%",
    "=",
    "*",
    "_",
    "[",
    "]",
    "Z",
    "m",
    "é",
    "\u{0}",
    "\n",
    "{",
];

/// Each is the sample with up to three edits.
fn mutations(sample: &str) -> impl Iterator<Item = String> {
    let mut random = StdRng::seed_from_u64(sample.len() as u64);
    (0..3000).map(move |_| {
        let mut text: Vec<char> = sample.chars().collect();
        for _ in 0..random.random_range(0..=3) {
            let start = random.random_range(0..=text.len());
            let end = text.len().min(start + random.random_range(0..3));
            text.splice(start..end, PIECES.choose(&mut random).unwrap().chars());
        }
        text.into_iter().collect()
    })
}

fn prints_back<T: FromStr<Err: Debug>>(sample: &str, print: impl Fn(&T) -> String) {
    let printed: Vec<_> = mutations(sample).filter_map(|text| text.parse().ok()).map(|value| print(&value)).collect();
    assert!((100..3000).contains(&printed.len()), "{sample}: the edits try both outcomes");
    for text in printed {
        assert_eq!(print(&text.parse().unwrap()), text);
        assert!(!text.contains(char::is_control), "{text:?} is not safe in a header or a log line");
    }
}

#[test]
fn what_is_accepted_prints_back_unchanged() {
    prints_back("1h 30m 5s", Span::to_string);
    prints_back("2027-01-31T09:00:00.25+01:00", Timestamp::to_string);
    prints_back("evt_06a1b2c3d4e5f6g7h8i9j0k1l0", RecordId::to_string);
    prints_back("café: north", Tenant::to_string);
    prints_back("order.item.*", TypePattern::to_string);
    prints_back("1801386000000000_1801386000000001", ReplayCursor::to_string);
    prints_back("whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz", SigningSecret::expose);
}

#[test]
fn a_traceparent_is_taken_whole_or_not_at_all() {
    let taken: Vec<_> = mutations("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
        .filter_map(|text| TraceParent::parse(&text))
        .collect();
    assert!(taken.len() > 100);
    for trace in taken {
        assert_eq!(
            trace
                .as_str()
                .split('-')
                .map(|part| u128::from_str_radix(part, 16).map(|_| part.len()).unwrap())
                .collect::<Vec<_>>(),
            [2, 32, 16, 2]
        );
    }
}

#[test]
fn a_mistyped_setting_is_accepted_or_named() {
    let key = "k".repeat(32);
    for (name, sample) in [
        ("REDIS_URL", "rediss+sentinel://app:p%40ss@one:26379,[::1]:7/main/3"),
        ("BULLHOOK_RETRY_SCHEDULE", "30s,2m,10m"),
        ("BULLHOOK_ALLOW_NETWORKS", "10.0.0.0/8,::1"),
        ("BULLHOOK_HTTP_PROCESSORS", "resize=https://app.internal/a?b=c,emails/*=http://b"),
        ("BULLHOOK_BULLMQ_QUEUES", "emails,ours:reports"),
        ("BULLHOOK_LOG", "warn,bullhook=debug"),
    ] {
        for text in mutations(sample).take(1000) {
            let required = [("REDIS_URL", "redis://a"), ("BULLHOOK_API_KEY", &key), ("BULLHOOK_ENCRYPTION_KEY", &key)];
            match Config::new(&required.into_iter().chain([(name, text.as_str())]).collect::<Settings>()) {
                Err(Error::Setting { name: named, .. }) => assert_eq!(named, name, "{text}"),
                other => assert!(other.is_ok(), "{text}"),
            }
        }
    }
}
