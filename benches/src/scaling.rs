//! Each feature at two sizes a factor of ten apart, on one thread.

use std::path::Path;
use std::time::Instant;

use tickwright::agents::{AStar, BLOCKED, Roadmap};
use tickwright::environments::{load_map, warehouse_floor};
use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::space::{Cell, Grid, Occupancy};

use crate::features::{Number, add_clients, add_sleepers, time_mail_log};
use crate::model_of;

/// Some work whose size can be chosen.
pub struct Case {
    /// What is done, where `n` is the size.
    pub name: &'static str,
    /// The larger size. The smaller is a tenth of it.
    pub size: u64,
    /// Does the work, and returns the time that counts.
    pub run: fn(u64) -> Duration,
}

const fn case(name: &'static str, size: u64, run: fn(u64) -> Duration) -> Case {
    Case { name, size, run }
}

/// Every case. A run includes its set-up, unless its name says that it is of one step alone.
pub const CASES: &[Case] = &[
    case("n jobs that commute, 10 ms", 10_000, |n| {
        scenario(&format!("multirate periods=1ms copies={n}"), ms(10))
    }),
    case("n jobs in a chain, 10 ms", 10_000, |n| app(ms(10), |app| add_chain(app, n))),
    case("`timers`, n agents, 1 s", 1_000_000, |n| {
        scenario(&format!("timers agents={n}"), secs(1))
    }),
    case("`beachball`, n players, 5 ms", 1_000_000, |n| {
        scenario(&format!("beachball pairs={}", n / 2), ms(5))
    }),
    case("`phold`, n agents, 3 ms", 1_000_000, |n| scenario(&format!("phold agents={n}"), ms(3))),
    case("n scripts, 10 sleeps each", 100_000, |n| app(ms(10), |app| add_sleepers(app, n))),
    case("n clients, 3 requests each over a link", 100_000, |n| {
        app(ms(39), |app| add_clients(app, n, false))
    }),
    case("n subscribers to a topic, 10 messages", 100_000, |n| app(ms(10), |it| add_topic(it, n))),
    case("n tasks on own processors, 5 runs each", 100_000, |n| {
        app(ms(5), |app| add_tasks(app, n, None))
    }),
    case("n tasks on one processor, 5 runs each", 100_000, |n| {
        app(ms(50), |app| {
            let server = app.spawn_agent(Processor::new(n as u32 / 10));
            add_tasks(app, n, Some(server));
        })
    }),
    case("a digest alone, `phold` of n agents", 100_000, |n| {
        after_phold(n, |_, run, _| timed(|| run.simulation_mut().digest().expect("a digest")))
    }),
    case("saving it alone", 100_000, |n| {
        after_phold(n, |_, run, file| timed(|| run.save(file).expect("it saves")))
    }),
    case("resuming it", 100_000, |n| {
        after_phold(n, |model, run, file| {
            run.save(file).expect("it saves");
            let snapshot = || Recording::read_snapshot(file).expect("a snapshot");
            timed(|| Run::resume(model, one_thread(), &snapshot()).expect("it resumes"))
        })
    }),
    case("replaying it", 100_000, |n| {
        after_phold(n, |model, run, _| {
            let recording = run.recording().expect("a recording");
            timed(|| Run::replay(model, one_thread(), &recording).expect("it replays"))
        })
    }),
    case("a mail log of n rows", 1_000_000, |n| time_mail_log(us(n)).time),
    case("loading alone, a map of n cells", 16_000_000, |n| {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let file = write_map(&floor(n), folder.path());
        timed(|| load_map(file, 1.0).expect("a map"))
    }),
    case("indexing it alone, with its roadmap", 16_000_000, |n| {
        let grid = floor(n);
        timed(|| Roadmap::new(&Map::new(grid), 0.2).scatter(100, 1.0, &mut Random::from_seed(0)))
    }),
    case("an exact A* alone, across it", 16_000_000, |n| {
        let costs = floor(n).map(|_, cell| if cell.is_wall() { BLOCKED } else { 0 });
        let (start, goal) =
            (Cell { x: 2, y: 2 }, Cell { x: costs.width() - 3, y: costs.height() - 3 });
        timed(|| AStar::new(&costs).find(start, goal).expect("a way"))
    }),
    case("`patrol`, n robots, 2 s", 1000, |n| scenario(&format!("patrol robots={n}"), secs(2))),
    case("`warehouse`, n robots, 3 s", 1000, |n| {
        scenario(&format!("warehouse robots={n}"), secs(3))
    }),
    case("`flocking`, n birds, 3 steps", 100_000, |n| {
        scenario(&format!("flocking birds={n} side={} sight=9.4", (10 * n).isqrt()), secs(3))
    }),
    case("`schelling`, n agents, 3 steps", 1_000_000, |n| {
        scenario(&format!("schelling agents={n} side={}", (2 * n).isqrt()), secs(3))
    }),
    case("`wolfsheep`, n sheep, 3 steps", 1_000_000, |n| {
        scenario(&format!("wolfsheep sheep={n} wolves={} side={}", n / 2, (9 * n).isqrt()), secs(3))
    }),
];

fn one_thread() -> SimPlugin {
    SimPlugin::default().threads(1)
}

/// Leaves out the time that it takes to drop what `work` returns.
fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let (began, _kept) = (Instant::now(), work());
    began.elapsed()
}

fn scenario(line: &str, span: Duration) -> Duration {
    timed(|| {
        let mut simulation = model_of(line).build(one_thread()).expect("it builds");
        simulation.run_for(span).expect("it runs");
        simulation
    })
}

fn app(span: Duration, set_up: impl FnOnce(&mut App)) -> Duration {
    timed(|| {
        let mut app = App::new();
        set_up(app.add_plugins(one_thread()));
        app.run_for(span).expect("it runs");
        app
    })
}

fn after_phold(agents: u64, time: fn(&Model, &mut Run, &Path) -> Duration) -> Duration {
    let model = model_of(&format!("phold agents={agents}"));
    let mut run = Run::start(&model, one_thread()).expect("it builds");
    run.run_for(ms(2)).expect("it runs");
    let folder = tempfile::tempdir().expect("a temporary folder");
    time(&model, &mut run, &folder.path().join("phold.snapshot"))
}

fn add_chain(app: &mut App, jobs: u64) {
    #[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
    struct Step(u64);
    let count = |mut numbers: Query<&mut Number>| numbers.iter_mut().for_each(|mut it| it.0 += 1);
    app.spawn_agent(Number(0));
    for step in 0..jobs {
        let job = count.every(ms(1)).named(format!("step {step}")).in_set(Step(step));
        app.add_job(if step == 0 { job } else { job.after(Step(step - 1)) });
    }
}

fn add_topic(app: &mut App, subscribers: u64) {
    const NEWS: Topic = Topic::new("news");
    let announce = |mut outbox: Outbox<Number>| _ = outbox.send(NEWS, Number(0));
    let listen = |mut inbox: Inbox<Number>| inbox.read().for_each(drop);
    app.add_job(announce.every(ms(1)).named("announce"));
    app.add_job(listen.on_mail::<Number>().named("listen"));
    for _ in 0..subscribers {
        let agent = app.spawn_agent(());
        app.subscribe(agent, NEWS);
    }
}

fn add_tasks(app: &mut App, agents: u64, server: Option<AgentId>) {
    let task = Task::new(|number: &Number| number.0, |number, _| Number(number + 1));
    let task = task.asap().takes(ms(1));
    app.add_task(match server {
        Some(server) => task.on_processor(server),
        None => task.on_own_processor(),
    });
    (0..agents).for_each(|_| _ = app.spawn_agent((Number(0), Processor::new(1))));
}

/// A warehouse floor of about this many cells.
fn floor(cells: u64) -> Grid<Occupancy> {
    const CELLS_PER_RACK: u64 = 525;
    warehouse_floor((cells / CELLS_PER_RACK) as usize)
}

/// Writes a ROS map, and returns its path.
fn write_map(grid: &Grid<Occupancy>, folder: &Path) -> std::path::PathBuf {
    let mut image = format!("P5 {} {} 255\n", grid.width(), grid.height()).into_bytes();
    image.extend(grid.values().iter().map(|cell| if cell.is_wall() { 0 } else { 254 }));
    let about = "image: floor.pgm\nresolution: 0.2\norigin: [0, 0, 0]\nnegate: 0\n\
                 occupied_thresh: 0.65\nfree_thresh: 0.2\n";
    let file = folder.join("floor.yaml");
    std::fs::write(folder.join("floor.pgm"), image).expect("a writable folder");
    std::fs::write(&file, about).expect("a writable folder");
    file
}
