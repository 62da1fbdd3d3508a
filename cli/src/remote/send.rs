//! `bullhook send`

use std::{
    collections::HashMap,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bullhook::{EventType, Label, RecordId, Span, Tenant, json::REQUEST_LIMIT, webhooks::NewEvent};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Client, client::raw_json, output::say};

const BATCH: usize = 1000;

#[derive(clap::Args, Serialize)]
pub struct Options {
    /// What happened, such as order.paid
    #[arg(value_name = "TYPE", required_unless_present = "file")]
    #[serde(rename = "type")]
    event_type: Option<EventType>,
    /// Any JSON
    #[arg(value_parser = raw_json, required_unless_present = "file", allow_negative_numbers = true)]
    payload: Option<Box<RawValue>>,
    /// Whose endpoints get it
    #[arg(long)]
    tenant: Option<Tenant>,
    /// How long to wait first, such as 10m
    #[arg(long)]
    delay: Option<Span>,
    /// Sending it again under this key does nothing
    #[arg(long)]
    idempotency_key: Option<Label>,
    /// A file with an event on each line, as `POST /v1/events` takes it; - for standard input
    #[arg(long, short, conflicts_with_all = ["event_type", "tenant", "delay", "idempotency_key"])]
    #[serde(skip)]
    file: Option<PathBuf>,
    /// Leave out this many of the file's events, which an earlier run has sent
    #[arg(long, default_value_t = 0, requires = "file", conflicts_with = "event_type")]
    #[serde(skip)]
    skip: usize,
}

#[derive(Deserialize)]
pub struct Created {
    pub id: RecordId,
}

pub async fn run(client: &Client, options: Options) -> Result<()> {
    let Some(path) = &options.file else {
        let request = client.post(&["events"]).json(&options);
        return client.show(request, |stored: &Created| stored.id.to_string()).await.map(drop);
    };
    let (checked, count) = check(path).with_context(|| format!("nothing was sent: {}", path.display()))?;
    ensure!(options.skip <= count, "--skip {} is past the end: the file has {count} events", options.skip);
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} events, {eta} left")?;
    let progress = ProgressBar::new((count - options.skip) as u64).with_style(style);
    let mut lines = BufReader::new(checked).lines().skip(options.skip).peekable();
    while lines.peek().is_some() {
        let (mut batch, mut room) = (Vec::new(), REQUEST_LIMIT - 100);
        while let Some(line) = lines.next_if(|line| batch.len() < BATCH && line.as_ref().map_or(0, String::len) < room)
        {
            batch.push(line?);
            room -= batch[batch.len() - 1].len() + 1;
        }
        let request = client.post(&["events", "batch"]).body(format!(r#"{{"events":[{}]}}"#, batch.join(",")));
        let done = options.skip + progress.position() as usize;
        client
            .open(request)
            .await
            .with_context(|| format!("{done} of {count} events are sent; --skip {done} goes on from there"))?;
        progress.inc(batch.len() as u64);
    }
    progress.finish_and_clear();
    let sent = progress.position();
    say(if client.wants_json { format!(r#"{{"sent":{sent}}}"#) } else { format!("Events sent: {sent}") })
}

/// A bad line is found before any is sent. The input may be a pipe, so its events are kept in a file meanwhile.
fn check(path: &Path) -> Result<(File, usize)> {
    const LONGEST_LINE: u64 = REQUEST_LIMIT as u64 / 2;
    let mut input: Box<dyn BufRead> =
        if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(BufReader::new(File::open(path)?)) };
    let (mut checked, mut count, mut line) = (BufWriter::new(tempfile::tempfile()?), 0, Vec::new());
    let mut keys = Keys::default();
    for number in 1.. {
        line.clear();
        if input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!((line.len() as u64) < LONGEST_LINE, "line {number} is over 2 MiB; a payload may have 256 KiB");
        let event = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !event.is_empty() {
            let read = bullhook::json::parse::<NewEvent>(event).and_then(|event| event.check().map(|()| event));
            keys.note(&read.with_context(|| format!("line {number} is not one whole event"))?, number)?;
            checked.write_all(&[event, b"\n"].concat())?;
            count += 1;
        }
    }
    ensure!(count > 0, "it holds no events");
    let mut checked = checked.into_inner()?;
    checked.rewind()?;
    Ok((checked, count))
}

/// A file's idempotency keys, each with its first line and that line's event. Only hashes are kept, since a file may be long.
#[derive(Default)]
struct Keys {
    hasher: RandomState,
    first: HashMap<u64, (usize, u64)>,
}

impl Keys {
    fn note(&mut self, event: &NewEvent, line: usize) -> Result<()> {
        let Some(key) = &event.idempotency_key else { return Ok(()) };
        let content = self.hasher.hash_one((&event.event_type, event.payload.get(), event.delay.unwrap_or_default().0));
        let scoped = self.hasher.hash_one((event.tenant.clone().unwrap_or_default(), key));
        let (first_line, first) = *self.first.entry(scoped).or_insert((line, content));
        ensure!(first == content, "lines {first_line} and {line} have the same idempotency_key and different events");
        Ok(())
    }
}
