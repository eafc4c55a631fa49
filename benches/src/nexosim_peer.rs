//! The engine workloads for NeXosim, on its single-threaded executor, which is its fastest here.

use std::cell::Cell;
use std::time::Duration;

use nexosim::model::{Context, Model, schedulable};
use nexosim::ports::Output;
use nexosim::simulation::{Mailbox, SimInit};
use nexosim::time::MonotonicTime;
use serde::{Deserialize, Serialize};
use tickwright::{Random, ms, ns};

use crate::Timing;

/// The least that its mailboxes need here, which keeps many models in the cache.
const MAILBOX_CAPACITY: usize = 2;

thread_local! {
    /// The models run on the calling thread, so counting costs them no atomic.
    static UNITS: Cell<u64> = const { Cell::new(0) };
}

fn count() {
    UNITS.set(UNITS.get() + 1);
}

fn time<M: Model<Env = ()>>(
    models: impl IntoIterator<Item = (M, Mailbox<M>)>,
    span: Duration,
) -> Timing {
    let add = |bench: SimInit, (index, (model, mailbox)): (usize, _)| {
        bench.add_model::<M>(model, mailbox, &index.to_string())
    };
    let bench = models.into_iter().enumerate().fold(SimInit::with_num_threads(1), add);
    let simulation = bench.init(MonotonicTime::EPOCH).expect("it starts");
    Timing::of(simulation, |it| it.step_until(span).expect("it runs"), |_| UNITS.take())
}

#[derive(Serialize, Deserialize)]
struct Ticker {
    period: Duration,
}

#[Model]
impl Ticker {
    #[nexosim(init)]
    async fn init(&mut self, cx: &Context<Self>) {
        cx.schedule_periodic_event(self.period, self.period, schedulable!(Self::tick), ())
            .expect("a period");
    }

    #[nexosim(schedulable)]
    fn tick(&mut self) {
        count();
    }
}

pub fn periodic(periods_ms: &[u64], span: Duration) -> Timing {
    let ticker =
        |&period| (Ticker { period: ms(period) }, Mailbox::with_capacity(MAILBOX_CAPACITY));
    time(periods_ms.iter().map(ticker), span)
}

/// NeXosim's mail takes no time, so the thrower holds the ball for the latency.
#[derive(Serialize, Deserialize)]
struct Player {
    partner: Output<()>,
    throws_first: bool,
}

#[Model]
impl Player {
    #[nexosim(init)]
    async fn init(&mut self, cx: &Context<Self>) {
        if self.throws_first {
            self.throw(cx);
        }
    }

    fn catch(&mut self, (): (), cx: &Context<Self>) {
        count();
        self.throw(cx);
    }

    fn throw(&self, cx: &Context<Self>) {
        cx.schedule_event(ms(1), schedulable!(Self::land), ()).expect("a delay");
    }

    #[nexosim(schedulable)]
    async fn land(&mut self) {
        self.partner.send(()).await;
    }
}

pub fn beachball(pairs: usize, span: Duration) -> Timing {
    let pair = |_| {
        let mailboxes = [(); 2].map(|()| Mailbox::with_capacity(MAILBOX_CAPACITY));
        let players = [0, 1].map(|index| {
            let mut partner = Output::new();
            partner.connect(Player::catch, &mailboxes[1 - index]);
            Player { partner, throws_first: index == 0 }
        });
        players.into_iter().zip(mailboxes)
    };
    time((0..pairs).flat_map(pair), span)
}

#[derive(Serialize, Deserialize)]
struct Holder {
    neighbours: [Output<()>; 8],
    random: Random,
}

#[Model]
impl Holder {
    #[nexosim(init)]
    async fn init(&mut self, cx: &Context<Self>) {
        (0..4).for_each(|_| self.pass_on(cx));
    }

    fn receive(&mut self, (): (), cx: &Context<Self>) {
        count();
        self.pass_on(cx);
    }

    fn pass_on(&mut self, cx: &Context<Self>) {
        let neighbour = self.random.index(self.neighbours.len());
        let delay = ms(1) + ns(self.random.exponential(9e6) as u64);
        cx.schedule_event(delay, schedulable!(Self::land), neighbour).expect("a delay");
    }

    #[nexosim(schedulable)]
    async fn land(&mut self, neighbour: usize) {
        self.neighbours[neighbour].send(()).await;
    }
}

pub fn phold(agents: usize, span: Duration) -> Timing {
    let mailboxes: Vec<_> = (0..agents).map(|_| Mailbox::with_capacity(MAILBOX_CAPACITY)).collect();
    let mut random = Random::from_seed(0);
    let holder = |_| {
        let neighbours = std::array::from_fn(|_| {
            let mut output = Output::new();
            output.connect(Holder::receive, &mailboxes[random.index(agents)]);
            output
        });
        Holder { neighbours, random: random.fork() }
    };
    let holders: Vec<_> = (0..agents).map(holder).collect();
    time(holders.into_iter().zip(mailboxes), span)
}
