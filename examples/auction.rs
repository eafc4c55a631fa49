//! Robots bid for orders over a radio that loses a third of everything.
//!
//! A lost bid only costs the best price. A lost award must be repeated to the same robot, since
//! the auctioneer cannot tell whether it was the award or the acceptance that went missing.

use std::collections::BTreeSet;

use tickwright::prelude::*;

const ORDERS: u32 = 30;
const TENDERS: Topic = Topic::new("tenders");

#[derive(Clone, Serialize, Deserialize)]
struct Tender {
    order: u32,
    place: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Bid {
    order: u32,
    cost: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Award(u32);

#[derive(Clone, Serialize, Deserialize)]
struct Accepted;

#[derive(Component)]
struct Robot {
    place: f64,
    orders: BTreeSet<u32>,
}

fn bid(
    mut tenders: Inbox<Tender, With<Robot>>,
    robots: Query<&Robot>,
    mut outbox: Outbox<Bid>,
) -> Result {
    for tender in tenders.read() {
        let robot = robots.get(tender.entity())?;
        let cost = (robot.place - tender.place).abs() + 10.0 * robot.orders.len() as f64;
        outbox.reply(&tender, Bid { order: tender.order, cost });
    }
    Ok(())
}

fn accept(
    mut awards: Inbox<Award, With<Robot>>,
    mut robots: Query<&mut Robot>,
    mut outbox: Outbox<Accepted>,
) -> Result {
    for award in awards.read() {
        // A set, so that a repeated award changes nothing.
        robots.get_mut(award.entity())?.orders.insert(award.0);
        outbox.reply(&award, Accepted);
    }
    Ok(())
}

/// Calls for bids until some come, and returns the cheapest bidder.
async fn best_bidder(me: &Agent, tender: Tender) -> Address {
    loop {
        me.send(TENDERS, tender.clone());
        let (closes, mut bids) = (me.now() + ms(50), Vec::new());
        while let Some(bid) = me.recv_within::<Bid>(closes - me.now()).await {
            bids.push(bid);
        }
        let current = bids.iter().filter(|bid| bid.order == tender.order);
        if let Some(best) = current.min_by(|a, b| a.cost.total_cmp(&b.cost)) {
            return best.sender();
        }
    }
}

async fn auctioneer(me: Agent) {
    for order in 0..ORDERS {
        let place = me.update(|random: &mut Random| random.uniform(0.0..100.0));
        let winner = best_bidder(&me, Tender { order, place }).await;
        while me.ask::<Accepted>(winner, Award(order)).timeout(ms(50)).await.is_err() {}
    }
}

fn main() -> Result<(), SimError> {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default())
        .add_link(Link::new("radio").latency(ms(5)).jitter(ms(10)).loss(1.0 / 3.0).carries_all())
        .add_job(accept.on_mail::<Award>())
        .add_job(bid.on_mail::<Tender>().after(accept));
    let robots = [10.0, 30.0, 50.0, 70.0, 90.0]
        .map(|place| app.spawn_agent(Robot { place, orders: BTreeSet::new() }));
    robots.iter().for_each(|&robot| app.subscribe(robot, TENDERS));
    app.spawn_agent(Script::new(auctioneer));
    app.run_until_idle()?;

    let mut awarded = Vec::new();
    for robot in robots.iter().filter_map(|&robot| app.component::<Robot>(robot)) {
        println!("the robot at {} m won {:?}", robot.place, robot.orders);
        awarded.extend(robot.orders.iter().copied());
    }
    let mail = app.summary()?.mail;
    println!(
        "that took {} ms and {} messages, {} of them lost",
        app.now().as_millis(),
        mail.sent,
        mail.lost
    );
    awarded.sort_unstable();
    assert_eq!(awarded, Vec::from_iter(0..ORDERS), "each order is awarded exactly once");
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
