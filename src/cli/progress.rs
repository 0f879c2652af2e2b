//! A progress bar on stderr, which shows only on a terminal and only once the work has turned out to be long.

use std::{
    sync::{Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const DELAY: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);
const SPINNER: &str = "{spinner} {msg} {elapsed}";
const COUNTER: &str = "{msg} {wide_bar} {pos} of {len} {elapsed}";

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
        let bar = ProgressBar::hidden().with_style(style(SPINNER)).with_message(doing);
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
        count(&self.bar, done, total);
    }
}

fn count(bar: &ProgressBar, done: usize, total: usize) {
    if total > 1 {
        bar.set_style(style(COUNTER));
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    }
}

/// Where pipelines are being counted.
enum PipelineBar {
    Own(Progress),
    /// A spinner, and what it said before.
    Borrowed(ProgressBar, String),
}

/// Counts the pipelines that are built, on any spinner or else on a bar of its own. A bar that counts is left to that.
pub fn show_pipelines(done: usize, total: usize) {
    const DOING: &str = "building pipelines";
    static SHOWN: Mutex<Option<PipelineBar>> = Mutex::new(None);
    let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if done == total {
        if let Some(PipelineBar::Borrowed(bar, message)) = shown.take() {
            bar.set_style(style(SPINNER));
            bar.unset_length();
            bar.set_message(message);
        }
        return;
    }
    if shown.is_none() {
        let outer = current().clone();
        *shown = match outer {
            Some(bar) if bar.length().is_some() => None,
            Some(bar) => Some(PipelineBar::Borrowed(bar.clone(), bar.message())),
            None => Some(PipelineBar::Own(Progress::new(DOING))),
        };
    }
    if let Some(PipelineBar::Own(Progress { bar, .. }) | PipelineBar::Borrowed(bar, _)) = &*shown {
        bar.set_message(DOING);
        count(bar, done, total);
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
