//! Orders: the dispatcher that hands them out, and the couriers that carry them.
//!
//! The radio loses mail, so a courier repeats its request until it is answered. The request names
//! the order that it last delivered, which makes a repeat harmless: until the dispatcher hears that
//! a courier's order was delivered, it answers with that same order. No order is thus lost, and none
//! is carried twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::agents::Estimate;
use crate::prelude::*;

/// How long it takes to load or unload.
const HANDLING: Duration = secs(1);
/// A courier is sent to the nearest of this many loads, which wait at random stations.
const WAITING_LOADS: usize = 8;

/// A load to be taken from one station to another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Counts all the sites' orders from 0.
    pub number: u64,
    /// Where the load is.
    pub pickup: DVec2,
    /// Where it is wanted.
    pub dropoff: DVec2,
}

/// A courier's request for an [`Order`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NextOrder {
    /// The number of the order that it last delivered.
    pub delivered: Option<u64>,
    /// Where it thinks that it is.
    pub position: DVec2,
}

/// The agent that makes up orders and keeps track of who has which.
#[derive(Component, Debug, Serialize, Deserialize)]
pub struct Dispatcher {
    stations: Arc<[DVec2]>,
    /// How many orders it has handed out.
    pub issued: u64,
    /// Each courier's order, until it is reported as delivered.
    pub open: BTreeMap<AgentId, Order>,
}

impl Dispatcher {
    /// There must be at least two stations.
    pub(super) fn new(stations: Arc<[DVec2]>) -> Self {
        Self { stations, issued: 0, open: BTreeMap::new() }
    }

    fn order_for(&mut self, courier: AgentId, request: NextOrder, random: &mut Random) -> Order {
        if let Some(&open) = self.open.get(&courier)
            && request.delivered != Some(open.number)
        {
            return open;
        }
        let count = self.stations.len();
        let away = |station: &usize| self.stations[*station].distance_squared(request.position);
        let waiting = (0..WAITING_LOADS).map(|_| random.index(count));
        let from = waiting.min_by(|a, b| away(a).total_cmp(&away(b))).unwrap_or_default();
        let to = (from + 1 + random.index(count - 1)) % count;
        let (pickup, dropoff) = (self.stations[from], self.stations[to]);
        let order = Order { number: self.issued, pickup, dropoff };
        self.issued += 1;
        self.open.insert(courier, order);
        order
    }
}

pub(super) fn dispatch(
    mut inbox: Inbox<NextOrder, With<Dispatcher>>,
    mut outbox: Outbox<Order>,
    mut dispatchers: Query<(&mut Dispatcher, &mut Random)>,
) -> Result {
    for request in inbox.read() {
        let Some(courier) = request.sender().agent() else { continue };
        let (mut dispatcher, mut random) = dispatchers.get_mut(request.entity())?;
        outbox.reply(&request, dispatcher.order_for(courier, *request, &mut random));
    }
    Ok(())
}

/// A robot that carries orders.
#[derive(Component, Debug, Serialize, Deserialize)]
#[require(Navigator)]
pub struct Courier {
    dispatcher: AgentId,
    timeout: Duration,
    errand: Errand,
    /// When the loading or unloading is over.
    busy_until: SimTime,
    /// How many orders it has delivered.
    pub deliveries: u64,
    /// The number of the last of them.
    pub delivered: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Errand {
    Free,
    Asking,
    Fetching(Order),
    Loading(Order),
    Carrying(Order),
}

impl Courier {
    /// It waits `timeout` for each answer from `dispatcher`.
    pub(super) fn new(dispatcher: AgentId, timeout: Duration) -> Self {
        let (errand, busy_until) = (Errand::Free, SimTime::ZERO);
        Self { dispatcher, timeout, errand, busy_until, deliveries: 0, delivered: None }
    }
}

pub(super) fn carry_orders(
    time: JobTime,
    mut answers: Inbox<Answer<NextOrder, Order>>,
    mut outbox: Outbox<NextOrder>,
    mut couriers: Query<(&AgentId, &Estimate, &mut Courier, &mut Navigator)>,
) {
    for answer in answers.read() {
        let Ok((.., mut courier, mut navigator)) = couriers.get_mut(answer.entity()) else {
            continue;
        };
        courier.errand = answer.reply.as_ref().map_or(Errand::Free, |&order| {
            navigator.go_to(order.pickup);
            Errand::Fetching(order)
        });
    }
    for (me, estimate, mut courier, mut navigator) in &mut couriers {
        if navigator.goal().is_some() || time.now() < courier.busy_until {
            continue;
        }
        courier.errand = match courier.errand {
            Errand::Free => {
                let Some(Pose { position, .. }) = estimate.pose() else { continue };
                let request = NextOrder { delivered: courier.delivered, position };
                outbox.from(me).ask::<Order>(courier.dispatcher, request, courier.timeout);
                Errand::Asking
            }
            Errand::Asking => continue,
            Errand::Fetching(order) => {
                courier.busy_until = time.now() + HANDLING;
                Errand::Loading(order)
            }
            Errand::Loading(order) => {
                navigator.go_to(order.dropoff);
                Errand::Carrying(order)
            }
            Errand::Carrying(order) => {
                courier.busy_until = time.now() + HANDLING;
                courier.deliveries += 1;
                courier.delivered = Some(order.number);
                Errand::Free
            }
        };
    }
}
