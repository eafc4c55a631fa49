//! How closely a paced run follows the wall clock.

use std::time::Instant;

use tickwright::Histogram;
use tickwright::prelude::*;

/// How a loop at 1 kHz kept time.
pub struct Punctuality {
    /// How late each tick began, in microseconds.
    pub lateness_us: Histogram,
    /// How long after its due time the whole run ended.
    pub drift: Duration,
    /// The share of a core that it used, where the system tells.
    pub core_share: Option<f64>,
}

/// How long this thread has run, on Linux.
pub fn thread_cpu_time() -> Option<Duration> {
    let stats = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(ns(stats.split(' ').next()?.parse().ok()?))
}

fn measure(span: Duration, run: impl FnOnce() -> Histogram) -> Punctuality {
    let (cpu_before, began) = (thread_cpu_time(), Instant::now());
    let lateness_us = run();
    let wall = began.elapsed();
    let core_share = thread_cpu_time()
        .zip(cpu_before)
        .map(|(after, before)| (after - before).div_duration_f64(wall));
    Punctuality { lateness_us, drift: wall.saturating_sub(span), core_share }
}

/// An empty job in a paced run.
pub fn tickwright(span: Duration) -> Punctuality {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default().paced(Pace::speed(1.0))).add_job((|| {}).every(ms(1)));
    app.run_for(ms(0)).expect("it starts");
    measure(span, || app.run_for(span).and_then(|_| app.summary()).expect("it runs").lateness_us)
}

/// A loop that sleeps until each absolute deadline.
pub fn plain_sleep(span: Duration) -> Punctuality {
    measure(span, || {
        let (began, mut lateness_us) = (Instant::now(), Histogram::default());
        for deadline in (1..=span.as_millis() as u64).map(|tick| began + ms(tick)) {
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
            lateness_us.record(deadline.elapsed().as_secs_f64() * 1e6);
        }
        lateness_us
    })
}
