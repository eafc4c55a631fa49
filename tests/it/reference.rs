//! Random jobs, labels, rates and mail, against a simulator too simple to be wrong: it visits
//! every millisecond, and keeps all mail in one list.

use proptest::prelude::*;
use tickwright::prelude::*;

use crate::support::*;

const END: u64 = 40;
const HOPS: u64 = 3;
const PHASES: [Phase; 4] = [Physics, Sense, Decide, Act];

/// A job that reads the mail sent to it, and on each firing may send some.
#[derive(Clone, Debug)]
struct Plan {
    name: String,
    phase: usize,
    period: u64,
    is_on_mail: bool,
    /// Jobs earlier in the list of plans.
    after: Vec<usize>,
    /// The recipient, or everyone, and the delay.
    sends: Option<(Option<usize>, u64)>,
}

/// The time, the job, and the sender and hops of each letter that it read.
type Trace = Vec<(u64, usize, Vec<(Address, u64)>)>;

#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct Label(usize);

fn address(plan: &Plan) -> Address {
    Address::of_job(SiteId(0), &plan.name)
}

/// The hops of the mail that a firing sends, which bounds every chain of mail.
fn next_hops(read: &[(Address, u64)]) -> Option<u64> {
    Some(read.iter().map(|letter| letter.1 + 1).min().unwrap_or(0)).filter(|&hops| hops <= HOPS)
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let sends = proptest::option::weighted(
        0.8,
        (proptest::option::weighted(0.6, 0..64_usize), prop_oneof![Just(0), 0..6_u64]),
    );
    let after = proptest::collection::vec(0..64_usize, 0..3);
    let job = ("[a-d]", 0..4_usize, 1..12_u64, any::<bool>(), after, sends);
    proptest::collection::vec(job, 1..9).prop_map(|mut jobs| {
        jobs.sort_by_key(|job| job.1);
        let count = jobs.len();
        let plan = |(index, (name, phase, period, is_on_mail, after, sends)): (
            usize,
            (String, usize, u64, bool, Vec<usize>, Option<(Option<usize>, u64)>),
        )| Plan {
            name: format!("{name}{index}"),
            phase,
            period,
            is_on_mail: is_on_mail && phase > 0,
            after: after.into_iter().filter_map(|other| other.checked_rem(index)).collect(),
            sends: sends.map(|(to, delay)| (to.map(|to| to % count), delay)),
        };
        jobs.into_iter().enumerate().map(plan).collect()
    })
}

fn engine_trace(plans: &[Plan], threads: usize, shuffle: u64) -> Trace {
    let mut app = sim_on(threads);
    let (log, writer) = Log::pair();
    let mut order: Vec<_> = (0..plans.len()).collect();
    Random::from_seed(shuffle).shuffle(&mut order);
    for index in order {
        let (plan, writer) = (&plans[index], writer.clone());
        let sends = plan
            .sends
            .map(|(to, delay)| (to.map_or(Address::EVERYONE, |to| address(&plans[to])), delay));
        let system = move |time: JobTime, mut inbox: Inbox<Ping>, mut outbox: Outbox<Ping>| {
            let read: Vec<_> = inbox.read().map(|ping| (ping.sender(), ping.0)).collect();
            if let Some(((to, delay), hops)) = sends.zip(next_hops(&read)) {
                outbox.send(to, Ping(hops)).after(ms(delay));
            }
            writer.push((time.now().as_millis(), index, read));
        };
        let job = system.every(ms(plan.period)).named(&plan.name).in_phase(PHASES[plan.phase]);
        let job = plan.after.iter().fold(job.in_set(Label(index)), |job, &it| job.after(Label(it)));
        app.add_job(if plan.is_on_mail { job.on_mail::<Ping>() } else { job });
    }
    app.run_for(ms(shuffle % END)).unwrap();
    app.run_until(ms(END)).unwrap();
    log.take()
}

struct Copy {
    /// Due time, round, sender, and the sender's count.
    order: (u64, u64, Address, u64),
    hops: u64,
    to: usize,
    is_delivered: bool,
}

struct Reference<'a> {
    plans: &'a [Plan],
    mail: Vec<Copy>,
    sent: Vec<u64>,
    is_due: Vec<bool>,
    trace: Trace,
}

impl Reference<'_> {
    fn is_declared_after(&self, job: usize, other: usize) -> bool {
        let plan = &self.plans[job];
        plan.phase > self.plans[other].phase
            || plan.after.iter().any(|&it| it == other || self.is_declared_after(it, other))
    }

    fn canonical_order(&self) -> Vec<usize> {
        let mut order = Vec::new();
        while order.len() < self.plans.len() {
            let is_free = |job: &usize| {
                !order.contains(job) && self.plans[*job].after.iter().all(|it| order.contains(it))
            };
            let free = (0..self.plans.len()).filter(is_free);
            order.push(
                free.min_by_key(|&job| (self.plans[job].phase, &self.plans[job].name)).unwrap(),
            );
        }
        order
    }

    fn fire(&mut self, job: usize, now: u64, round: u64) {
        if !std::mem::take(&mut self.is_due[job]) {
            return;
        }
        self.mail.sort_by_key(|copy| copy.order);
        let read = self.mail.extract_if(.., |copy| copy.to == job && copy.is_delivered);
        let read: Vec<_> = read.map(|copy| (copy.order.2, copy.hops)).collect();
        let plan = &self.plans[job];
        if let Some(((to, delay), hops)) = plan.sends.zip(next_hops(&read)) {
            self.sent[job] += 1;
            let order =
                (now + delay, if delay == 0 { round } else { 0 }, address(plan), self.sent[job]);
            for to in to.map_or(0..self.plans.len(), |to| to..to + 1) {
                let is_delivered = delay == 0 && self.is_declared_after(to, job);
                self.is_due[to] |= is_delivered && self.plans[to].is_on_mail;
                self.mail.push(Copy { order, hops, to, is_delivered });
            }
        }
        self.trace.push((now, job, read));
    }

    fn run(mut self) -> Trace {
        let (physics, others): (Vec<_>, Vec<_>) =
            self.canonical_order().into_iter().partition(|&job| self.plans[job].phase == 0);
        for now in 1..=END {
            self.is_due = self.plans.iter().map(|plan| now % plan.period == 0).collect();
            physics.iter().for_each(|&job| self.fire(job, now, 1));
            for round in 1.. {
                for copy in self.mail.iter_mut().filter(|it| !it.is_delivered && it.order.0 == now)
                {
                    copy.is_delivered = true;
                    self.is_due[copy.to] |= self.plans[copy.to].is_on_mail;
                }
                others.iter().for_each(|&job| self.fire(job, now, round));
                if self.mail.iter().all(|copy| copy.is_delivered || copy.order.0 > now) {
                    break;
                }
            }
        }
        self.trace
    }
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn the_engine_matches_a_naive_simulator(plans in plans(), threads in 1..4_usize, shuffle: u64) {
        let (mail, is_due, trace) = Default::default();
        let reference = Reference { plans: &plans, mail, sent: vec![0; plans.len()], is_due, trace };
        prop_assert_eq!(engine_trace(&plans, threads, shuffle), reference.run());
    }
}
