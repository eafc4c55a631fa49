//! The cost of a firing or a message, on one thread.

use tickwright::prelude::*;

use crate::{Contender, Workload, bevy_peer, nexosim_peer, time_scenario};

fn ours(line: String, span: Duration, metric: &'static str) -> Contender {
    Contender::new("Tickwright", move || time_scenario(&line, span, 1, metric))
}

fn multirate(
    name: &'static str,
    target: &'static str,
    millis: &[u64],
    copies: usize,
    span: Duration,
) -> Workload {
    let periods: Vec<_> = millis.iter().map(|period| format!("{period}ms")).collect();
    let line = format!("multirate periods={} copies={copies}", periods.join(","));
    let (jobs, same_jobs) = (millis.repeat(copies), millis.repeat(copies));
    let contenders = vec![
        ours(line, span, "fired"),
        Contender::new("NeXosim", move || nexosim_peer::periodic(&jobs, span)),
        Contender::new("Bevy", move || bevy_peer::periodic(&same_jobs, span)),
    ];
    Workload { name, target, contenders }
}

fn timers(name: &'static str, target: &'static str, agents: u64, span: Duration) -> Workload {
    let periods: Vec<_> = (0..agents).map(|agent| 10 + 7919 * agent % 991).collect();
    let peer = Contender::new("NeXosim", move || nexosim_peer::periodic(&periods, span));
    Workload {
        name,
        target,
        contenders: vec![ours(format!("timers agents={agents}"), span, "fired"), peer],
    }
}

fn beachball(name: &'static str, target: &'static str, pairs: usize, span: Duration) -> Workload {
    let peer = Contender::new("NeXosim", move || nexosim_peer::beachball(pairs, span));
    Workload {
        name,
        target,
        contenders: vec![ours(format!("beachball pairs={pairs}"), span, "catches"), peer],
    }
}

fn phold(name: &'static str, target: &'static str, agents: usize, span: Duration) -> Workload {
    let peer = Contender::new("NeXosim", move || nexosim_peer::phold(agents, span));
    Workload {
        name,
        target,
        contenders: vec![ours(format!("phold agents={agents}"), span, "events"), peer],
    }
}

/// The built-in engine scenarios, beside NeXosim and Bevy.
pub fn workloads() -> Vec<Workload> {
    vec![
        multirate("multirate", "8× NeXosim", &[50, 5, 3], 1, secs(1000)),
        multirate("multirate, 1000 jobs", "16× NeXosim", &[1, 5, 10, 50, 100], 200, secs(3)),
        timers("timers, 100,000 agents", "20× NeXosim", 100_000, secs(2)),
        beachball("beachball, 1 pair", "3× NeXosim", 1, secs(400)),
        beachball("beachball, 1000 pairs", "10× NeXosim", 1000, ms(500)),
        beachball("beachball, 50,000 pairs", "30× NeXosim", 50_000, ms(20)),
        phold("phold, 1000 agents", "3× NeXosim", 1000, secs(1)),
        phold("phold, 100,000 agents", "8× NeXosim", 100_000, ms(15)),
    ]
}
