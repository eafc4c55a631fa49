//! What the person at the terminal sees of a run, and can do to it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tickwright_engine::{Control, ms};

/// A bar on standard error, which is hidden unless that is a terminal.
pub(super) fn bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}  {eta} left");
    ProgressBar::new(length).with_style(style.expect("a valid template"))
}

/// Calls `run`, which takes the simulation `span` further, under a progress bar and with Ctrl-C
/// stopping it. Also returns the wall time that it took.
pub(super) fn attended<T>(
    control: Control,
    span: Duration,
    run: impl FnOnce() -> T,
) -> (T, Duration) {
    stop_on_ctrl_c(control.clone());
    watched(control, span, run)
}

/// Like [`attended`], leaving Ctrl-C to end the process.
pub(super) fn watched<T>(
    control: Control,
    span: Duration,
    run: impl FnOnce() -> T,
) -> (T, Duration) {
    let (bar, start) = (bar(span.as_micros() as u64), control.status().now);
    let (running, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        if !bar.is_hidden() {
            scope.spawn(move || {
                while finished.recv_timeout(ms(100)) == Err(RecvTimeoutError::Timeout) {
                    let done = control.status().now - start;
                    bar.set_message(format!("{:.1}s of {span:?}", done.as_secs_f64()));
                    bar.set_position(done.as_micros() as u64);
                }
                bar.finish_and_clear();
            });
        }
        let began = Instant::now();
        let outcome = run();
        drop(running);
        (outcome, began.elapsed())
    })
}

/// The first Ctrl-C ends the run at the end of a tick, and a second ends the process.
fn stop_on_ctrl_c(control: Control) {
    const KILLED_BY_SIGINT: i32 = 130;
    static RUNNING: Mutex<Option<Control>> = Mutex::new(None);
    static HANDLER: Once = Once::new();
    let running = || RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    *running() = Some(control);
    HANDLER.call_once(|| {
        // It fails only if the program has a handler of its own, which is then in charge.
        let _ = ctrlc::set_handler(move || match running().take() {
            Some(control) => control.stop(),
            None => std::process::exit(KILLED_BY_SIGINT),
        });
    });
}
