//! Gathers log lines, so that many share one write.

use std::{io::Write, time::Duration};

use parking_lot::{Condvar, Mutex};

const FLUSH_AT: usize = 32 * 1024;
const FLUSH_AFTER: Duration = Duration::from_millis(20);

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static HAS_LINES: Condvar = Condvar::new();

pub(super) fn write(line: &[u8]) {
    let mut pending = PENDING.lock();
    if pending.is_empty() {
        HAS_LINES.notify_one();
    }
    pending.extend(line);
    if pending.len() >= FLUSH_AT {
        empty(&mut pending);
    }
}

/// Writes out every line logged so far. A function calls this before it answers, since it may then be frozen.
pub fn flush() {
    empty(&mut PENDING.lock());
}

pub(super) fn flush_regularly() {
    std::thread::spawn(|| {
        loop {
            HAS_LINES.wait_while(&mut PENDING.lock(), |pending| pending.is_empty());
            std::thread::sleep(FLUSH_AFTER);
            flush();
        }
    });
}

fn empty(pending: &mut Vec<u8>) {
    // A closed log must not stop deliveries.
    let _ = std::io::stdout().write_all(pending);
    pending.clear();
}
