//! Keeps log lines for tests to look at.

use std::sync::{Mutex, MutexGuard, PoisonError};

use log::{Level, Log, Metadata, Record};

/// A logger that keeps this crate's lines, down to the debug level. Install it with
/// [`log::set_logger`], and run one test at a time.
#[derive(Default)]
pub struct LogBuffer {
    lines: Mutex<Vec<String>>,
    next: Option<Box<dyn Log>>,
}

impl LogBuffer {
    /// A buffer that also hands every record to another logger.
    pub fn forwarding_to(next: impl Log + 'static) -> LogBuffer {
        LogBuffer { lines: Mutex::default(), next: Some(Box::new(next)) }
    }

    fn lines(&self) -> MutexGuard<'_, Vec<String>> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lines since the last call.
    pub(super) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.lines())
    }
}

impl Log for LogBuffer {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        if record.level() <= Level::Debug && record.target().starts_with(env!("CARGO_CRATE_NAME")) {
            let line = format!("{}: {}", record.target(), record.args());
            self.lines().push(line);
        }
        self.next.iter().for_each(|next| next.log(record));
    }

    fn flush(&self) {
        self.next.iter().for_each(|next| next.flush());
    }
}
