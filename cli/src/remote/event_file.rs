//! Reads a file of events: JSON objects one after another, as in JSON Lines, or an array of them.

use std::{
    collections::HashMap,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use bullhook::{json::REQUEST_LIMIT, webhooks::NewEvent};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde_json::value::RawValue;

const LARGEST_EVENT: u64 = REQUEST_LIMIT as u64 / 2;
/// No JSON holds it.
const SEPARATOR: u8 = 0;

/// A bad event is found before any is sent. The input may be a pipe, so its events are kept in a file meanwhile.
pub fn check(path: &Path) -> Result<(impl Iterator<Item = io::Result<Vec<u8>>> + use<>, usize)> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = Reader { input: BufReader::new(DecodeReaderBytes::new(input)), line: 1, is_in_array: false };
    let (mut checked, mut count, mut keys) = (BufWriter::new(tempfile::tempfile()?), 0, Keys::default());
    while let Some((line, json)) = reader.next()? {
        let bytes = json.get().as_bytes();
        let event = bullhook::json::parse::<NewEvent>(bytes).and_then(|event| event.check().map(|()| event));
        keys.note(&event.with_context(|| format!("line {line} is not an event"))?, line)?;
        checked.write_all(bytes).and_then(|()| checked.write_all(&[SEPARATOR]))?;
        count += 1;
    }
    ensure!(count > 0, "it holds no events");
    let mut checked = checked.into_inner()?;
    checked.rewind()?;
    Ok((BufReader::new(checked).split(SEPARATOR), count))
}

/// Holds one object at a time, however long the array.
struct Reader<R> {
    input: R,
    line: usize,
    is_in_array: bool,
}

impl<R: BufRead> Reader<R> {
    /// The next object, and the line on which it starts.
    fn next(&mut self) -> Result<Option<(usize, Box<RawValue>)>> {
        loop {
            match (self.input.fill_buf()?.first().copied(), self.is_in_array) {
                (None, false) => return Ok(None),
                (None, true) => bail!("its array has no end, so it may have been cut short"),
                (Some(b'{'), _) => break,
                (Some(b'['), false) | (Some(b']'), true) => self.is_in_array ^= true,
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b'\r' | b','), _) => {}
                // Files that were joined keep their byte order marks.
                (Some(0xef | 0xbb | 0xbf), _) => {}
                (Some(_), _) => bail!("line {}: expected an event, which is a JSON object", self.line),
            }
            self.input.consume(1);
        }
        let (line, mut limited) = (self.line, self.input.by_ref().take(LARGEST_EVENT));
        let json = Box::<RawValue>::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited));
        ensure!(limited.limit() > 0, "the event at line {line} is over 2 MiB; a payload may have 256 KiB");
        let json = json.map_err(|cause| {
            let (line, cause) = (line + cause.line().saturating_sub(1), cause.to_string());
            let cause =
                cause.split(" at line ").next().unwrap_or_default().replace("invalid unicode code point", "not UTF-8");
            anyhow::anyhow!("line {line} is not valid JSON: {cause}")
        })?;
        self.line += json.get().matches('\n').count();
        Ok(Some((line, json)))
    }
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
        let content = self.hasher.hash_one((
            &event.event_type,
            event.payload.get(),
            &event.content_type,
            event.delay.unwrap_or_default().0,
        ));
        let scoped = self.hasher.hash_one((event.tenant.clone().unwrap_or_default(), key));
        let (first_line, first) = *self.first.entry(scoped).or_insert((line, content));
        ensure!(first == content, "lines {first_line} and {line} have the same idempotency_key and different events");
        Ok(())
    }
}
