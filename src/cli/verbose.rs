//! `-v`: the library's log, on stderr.

use std::{sync::LazyLock, time::Instant};

use log::{LevelFilter, Log, Metadata, Record};

static LOGGER: LazyLock<Logger> = LazyLock::new(|| Logger(Instant::now()));

/// Holds the time at which it began.
struct Logger(Instant);

/// `count` is how often `-v` was given.
pub(super) fn enable(count: u8) {
    // This fails only where the process has a logger already, perhaps ours from an earlier command.
    let _ = log::set_logger(&*LOGGER);
    log::set_max_level(match count {
        0 => LevelFilter::Off,
        1 => LevelFilter::Info,
        _ => LevelFilter::Debug,
    });
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            note!("[{:7.3} s] {}", self.0.elapsed().as_secs_f64(), record.args());
        }
    }

    fn flush(&self) {}
}
