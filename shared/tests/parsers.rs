//! Seeded properties of the parsers that we wrote: none panics, and what one accepts prints back to the same value.
//!
//! For a longer run: `PARSER_CASES=5000000 cargo test --workspace --lib --test parsers -- parser`.

use std::{fmt::Debug, str::FromStr};

use bullhook::{
    App, Config, Cursor, EndpointId, Error, EventType, RecordId, ReplayCursor, Settings, SigningSecret, Span, Tenant,
    Timestamp, TraceParent, TypePattern,
    jobs::{NewJob, Processors},
    json,
    webhooks::{EndpointChange, NewEvent},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const PIECES: &[&str] = &[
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
    "}",
    "\"",
    "\\",
    "?",
    "#",
    "e308",
    "y",
    "null",
];

fn cases() -> usize {
    std::env::var("PARSER_CASES").map_or(3000, |count| count.parse().expect("PARSER_CASES is a number"))
}

fn required_settings() -> Settings {
    let key = "k".repeat(32);
    [("REDIS_URL", "redis://a"), ("BULLHOOK_API_KEY", &key), ("BULLHOOK_ENCRYPTION_KEY", &key)].into_iter().collect()
}

/// Each is the sample with up to three edits.
fn mutations(sample: &str) -> impl Iterator<Item = String> {
    let mut random = StdRng::seed_from_u64(sample.len() as u64);
    (0..cases()).map(move |_| {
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
    let mut accepted = 0;
    for text in mutations(sample).filter_map(|text| text.parse().ok()).map(|value| print(&value)) {
        assert_eq!(print(&text.parse().unwrap_or_else(|cause| panic!("{text}: {cause:?}"))), text);
        assert!(!text.contains(char::is_control), "{text:?} is not safe in a header or a log line");
        accepted += 1;
    }
    assert!((100..cases()).contains(&accepted), "{sample}: the edits try both outcomes");
}

#[test]
fn what_a_parser_accepts_prints_back_unchanged() {
    prints_back("1h 30m 5s", Span::to_string);
    prints_back("2027-01-31T09:00:00.25+01:00", Timestamp::to_string);
    prints_back("evt_06a1b2c3d4e5f6g7h8i9j0k1l0", RecordId::to_string);
    prints_back("ep_gs9h94u5kd43al1n", EndpointId::to_string);
    prints_back("order.paid", EventType::to_string);
    prints_back("café: north", Tenant::to_string);
    prints_back("order.item.*", TypePattern::to_string);
    prints_back("1801386000000000_1801386000000001", ReplayCursor::to_string);
    prints_back("whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz", SigningSecret::expose);
}

#[test]
fn the_traceparent_parser_takes_all_or_nothing() {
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
fn the_settings_parser_accepts_a_mistyped_setting_or_names_it() {
    for (name, sample) in [
        ("REDIS_URL", "rediss+sentinel://app:p%40ss@one:26379,[::1]:7/main/3?ssl=true&db=2"),
        ("BULLHOOK_RETRY_SCHEDULE", "30s,2m,10m"),
        ("BULLHOOK_ALLOW_NETWORKS", "10.0.0.0/8,::1"),
        ("BULLHOOK_HTTP_PROCESSORS", "resize=https://app.internal/a?b=c,emails/*=http://b"),
        ("BULLHOOK_BULLMQ_QUEUES", "emails,ours:reports"),
        ("BULLHOOK_LOG", "warn,bullhook=debug"),
    ] {
        for text in mutations(sample).take(cases() / 3) {
            let mut settings = required_settings();
            settings.set(name, &text);
            match Config::new(&settings) {
                Err(Error::Setting { name: named, .. }) => assert_eq!(named, name, "{text}"),
                other => assert!(other.is_ok(), "{text}"),
            }
        }
    }
}

#[test]
fn the_cursor_parser_reads_what_it_printed() {
    let cursors = mutations("1801386000000000").filter_map(|text| Cursor::try_from(text).ok());
    assert!(cursors.inspect(|&cursor| assert_eq!(Cursor::try_from(String::from(cursor)), Ok(cursor))).count() > 100);
}

/// The bodies of requests, and of the messages that producers put on the broker.
#[test]
fn the_json_parser_accepts_only_json_and_refuses_in_a_few_words() {
    type Parse = fn(&[u8]) -> bullhook::Result<()>;
    let parsers: [(&str, Parse); 3] = [
        (r#"{"type":"a.b","payload":{"a":[1.5,"\u00e9"]},"delay":1.5,"idempotency_key":"k"}"#, |bytes| {
            json::parse::<NewEvent>(bytes)?.check()
        }),
        (r#"{"processor":"log","arguments":[1],"delay":"1h","backoff":{"type":"fixed","delay":9}}"#, |bytes| {
            json::parse::<NewJob>(bytes).map(drop)
        }),
        (r#"{"url":"https://a/","timeout":"2s","retry_schedule":[9,"1m"],"headers":{"a":"b"}}"#, |bytes| {
            json::parse::<EndpointChange>(bytes).map(drop)
        }),
    ];
    for (sample, parse) in parsers {
        parse(sample.as_bytes()).unwrap();
        for text in mutations(sample) {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            match parse(text.as_bytes()) {
                Ok(()) => assert!(is_json, "{text}"),
                Err(Error::Malformed(_)) => assert!(!is_json || !text.trim_start().starts_with('{'), "{text}"),
                Err(refusal) => assert!(matches!(refusal, Error::Invalid { .. }) && refusal.to_string().len() < 900),
            }
        }
    }
}

#[test]
fn the_parser_of_sealed_values_opens_nothing_that_was_edited() {
    let app = App::new(Config::new(&required_settings()).unwrap(), Processors::new()).unwrap();
    let mut random = StdRng::seed_from_u64(3);
    let samples =
        [Vec::new(), b"short".into(), b"compressed ".repeat(99)].map(|plain| app.vault().seal("here", &plain));
    for sealed in samples.iter().cycle().take(cases()) {
        let (mut edited, start) = (sealed.clone(), random.random_range(0..=sealed.len()));
        let end = random.random_range(start..=sealed.len());
        let inserted: Vec<u8> = (0..random.random_range(0..3)).map(|_| random.random()).collect();
        edited.splice(start..end, inserted);
        assert_eq!(edited == *sealed, app.vault().open("here", edited).is_ok());
    }
}
