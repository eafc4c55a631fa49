//! The cost of tasks, threads, scripts, requests, links, sites and the mail log.

use std::hint::black_box;

use tickwright::Summary;
use tickwright::prelude::*;
use tickwright::record::MailLog;

use crate::{Contender, Timing, Workload, model_of, time_scenario};

#[derive(Component, Clone, Serialize, Deserialize)]
pub(crate) struct Number(pub u64);

#[derive(Clone, Serialize, Deserialize)]
struct Reply;

fn time_app(
    threads: usize,
    span: Duration,
    units: fn(Summary) -> u64,
    set_up: impl FnOnce(&mut App),
) -> Timing {
    let mut app = App::new();
    set_up(app.add_plugins(SimPlugin::default().threads(threads)));
    // The tick at 0 is set-up too: it checks the order and starts the scripts.
    app.run_for(ms(0)).expect("it starts");
    let run = |app: &mut App| _ = app.run_for(span).expect("it runs");
    Timing::of(app, run, |mut app| units(app.summary().expect("a summary")))
}

/// The same run on every core, and on one.
fn on_threads(
    name: &'static str,
    target: &'static str,
    run: impl Fn(usize) -> Timing + Copy + 'static,
) -> Workload {
    let contenders = vec![
        Contender::new("default threads", move || run(0)),
        Contender::new("one thread", move || run(1)),
    ];
    Workload { name, target, contenders }
}

fn alone(name: &'static str, target: &'static str, run: impl Fn() -> Timing + 'static) -> Workload {
    Workload { name, target, contenders: vec![Contender::new("Tickwright", run)] }
}

fn churn(seed: u64, rounds: u64) -> u64 {
    (0..rounds).fold(seed, |x, _| black_box(x ^ x >> 29).wrapping_mul(0x5851_f42d_4c95_7f2d))
}

/// Each agent runs an asap task that does this many rounds of arithmetic.
fn tasks(threads: usize, agents: usize, rounds: u64, span: Duration) -> Timing {
    time_app(
        threads,
        span,
        |summary| summary.counts.tasks,
        |app| {
            let compute = move |seed, _: &mut TaskRun| Number(churn(seed, rounds));
            app.add_task(Task::new(|number: &Number| number.0, compute).asap().takes(ms(1)));
            (0..agents).for_each(|_| _ = app.spawn_agent(Number(1)));
        },
    )
}

/// One job that does next to nothing for each of 100,000 agents.
fn light_loop(threads: usize) -> Timing {
    let count = |mut parallel: Parallel, mut numbers: Query<&mut Number>| {
        parallel.for_each(&mut numbers, |mut number| number.0 += 1);
    };
    time_app(
        threads,
        secs(5),
        |summary| summary.counts.firings * 100_000,
        |app| {
            app.add_job(count.every(ms(1)));
            (0..100_000).for_each(|_| _ = app.spawn_agent(Number(0)));
        },
    )
}

/// Four jobs that share no data, and each do this many rounds of arithmetic.
fn independent_jobs(threads: usize, rounds: u64, span: Duration) -> Timing {
    time_app(
        threads,
        span,
        |summary| summary.counts.firings,
        |app| {
            for name in ["a", "b", "c", "d"] {
                let work = move |mut seed: Local<u64>| *seed = churn(*seed | 1, rounds);
                app.add_job(work.every(ms(1)).named(name));
            }
        },
    )
}

/// Gives this many agents a script that sleeps 1 ms at a time.
pub(crate) fn add_sleepers(app: &mut App, agents: u64) {
    for _ in 0..agents {
        app.spawn_agent(Script::new(async |me| {
            loop {
                me.sleep(ms(1)).await;
            }
        }));
    }
}

fn sleepers(agents: u64, span: Duration) -> Timing {
    let timing = time_app(
        1,
        span,
        |summary| summary.pending.scripts as u64,
        |app| add_sleepers(app, agents),
    );
    Timing { units: timing.units * span.as_millis() as u64, ..timing }
}

/// Each of these agents asks a server every 10 ms over a link with jitter and loss.
pub(crate) fn add_clients(app: &mut App, agents: u64, as_scripts: bool) {
    fn serve(mut inbox: Inbox<Number>, mut outbox: Outbox<Reply>) {
        inbox.read().for_each(|request| _ = outbox.reply(&request, Reply));
    }
    let link = Link::new("radio").latency(ms(1)).jitter(ms(1)).loss(0.01).carries_all();
    let server = app.add_link(link).add_job(serve.on_mail::<Number>()).spawn_agent(());
    let ask = move |clients: Query<(&AgentId, &Number)>,
                    mut outbox: Outbox<Number>,
                    mut answers: Inbox<Answer<Number, Reply>>| {
        answers.read().for_each(drop);
        for (me, number) in &clients {
            outbox.from(me).ask::<Reply>(server, number.clone(), ms(5));
        }
    };
    let client = move || {
        Script::new(async move |me| {
            loop {
                _ = me.ask::<Reply>(server, Number(0)).timeout(ms(5)).await;
                me.sleep(ms(7)).await;
            }
        })
    };
    app.add_job(ask.every(ms(10)));
    for _ in 0..agents {
        _ = if as_scripts { app.spawn_agent(client()) } else { app.spawn_agent(Number(0)) };
    }
}

fn requests(as_scripts: bool) -> Timing {
    time_app(1, secs(2), |summary| summary.mail.sent, |app| add_clients(app, 1000, as_scripts))
}

/// From the first tick until the file is closed.
pub(crate) fn time_mail_log(span: Duration) -> Timing {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let model = model_of("beachball");
    let (mut simulation, log) =
        (model.build(SimPlugin::default()).expect("it builds"), MailLog::default());
    simulation.sites_mut()[0].add_watcher(log.watcher());
    let log = log.open(&folder.path().join("mail.sqlite")).expect("it opens");
    let run = |simulation: &mut Simulation| {
        simulation.run_for(span).and_then(|_| log.close(simulation.sites_mut())).expect("it runs");
    };
    Timing::of(simulation, run, |mut it| it.summary().expect("a summary").mail.sent)
}

/// Workloads that no peer is run on.
pub fn workloads() -> Vec<Workload> {
    vec![
        on_threads("empty task, 1000 agents", "300 ns", |threads| tasks(threads, 1000, 0, ms(500))),
        on_threads("task of about 1 ms, 8 agents", "1.7× on 2 cores", |threads| {
            tasks(threads, 8, 900_000, ms(40))
        }),
        on_threads("task of about 10 µs, 1 agent", "0.9×", |threads| {
            tasks(threads, 1, 9000, secs(20))
        }),
        on_threads("task of about 10 µs, 100 agents", "0.9×", |threads| {
            tasks(threads, 100, 9000, ms(200))
        }),
        on_threads("4 independent jobs of about 200 µs", "0.9×", |threads| {
            independent_jobs(threads, 180_000, ms(250))
        }),
        on_threads("4 independent jobs that do nothing", "0.9×", |threads| {
            independent_jobs(threads, 0, secs(1000))
        }),
        on_threads("a light parallel loop, for each agent", "0.9×", light_loop),
        on_threads("phold, by threads", "0.9×", |threads| {
            time_scenario("phold", secs(2), threads, "events")
        }),
        alone("script resume, 1000 scripts", "", || sleepers(1000, secs(1))),
        alone("script resume, 100,000 scripts", "", || sleepers(100_000, ms(20))),
        alone("request or reply over a link, jobs", "", || requests(false)),
        alone("request or reply over a link, scripts", "", || requests(true)),
        alone("phold, 4 sites", "", || time_scenario("phold sites=4", secs(1), 1, "events")),
        alone("row of the mail log", "2000 ns", || time_mail_log(secs(1))),
    ]
}
