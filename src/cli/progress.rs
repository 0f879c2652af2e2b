//! A progress bar on stderr, which shows only on a terminal and only once the work has turned out to be long.

use std::{
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const DELAY: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);

/// The bar that printing must step around.
static CURRENT: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Dropping it clears the line.
pub(super) struct Progress {
    bar: ProgressBar,
    ticker: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// A spinner, until [`set`](Self::set) gives it an end.
    pub fn new(doing: &'static str) -> Progress {
        let bar = ProgressBar::hidden().with_style(style("{spinner} {msg} {elapsed}")).with_message(doing);
        if ProgressDrawTarget::stderr().is_hidden() {
            return Progress { bar, ticker: None };
        }
        *current() = Some(bar.clone());
        let ((alive, stopped), shown) = (mpsc::channel(), bar.clone());
        let tick = move || {
            let lasts = |time| stopped.recv_timeout(time) == Err(mpsc::RecvTimeoutError::Timeout);
            if lasts(DELAY) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while lasts(FRAME) {
                    shown.tick();
                }
            }
        };
        Progress { bar, ticker: thread::Builder::new().spawn(tick).ok().map(|ticker| (alive, ticker)) }
    }

    pub fn set(&self, done: usize, total: usize) {
        if total > 1 {
            self.bar.set_style(style("{msg} {wide_bar} {pos} of {len} {elapsed}"));
            self.bar.set_length(total as u64);
            self.bar.set_position(done as u64);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((alive, ticker)) = self.ticker.take() {
            drop(alive);
            drop(ticker.join());
        }
        *current() = None;
        self.bar.finish_and_clear();
    }
}

/// Runs `print` with any bar out of its way.
pub(super) fn aside<T>(print: impl FnOnce() -> T) -> T {
    let bar = current().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

fn current() -> MutexGuard<'static, Option<ProgressBar>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
