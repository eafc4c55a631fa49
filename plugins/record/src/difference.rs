//! Where two runs part.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tickwright_engine::{Address, SimError, SimTime, Simulation, SiteId, Stopped};

/// Comparing can cost far more than a tick, so the step doubles after this many comparisons.
const COMPARISONS_PER_STEP: u32 = 24;
/// And never grows past this part of the run.
const LEAST_COMPARISONS: u32 = 100;
/// How many characters of a value are shown, around the first that differs.
const SHOWN_CHARACTERS: usize = 160;

/// The first thing that differs between two runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The first tick after which they differ.
    pub time: SimTime,
    /// The site, or `None` for a metric.
    pub site: Option<SiteId>,
    /// The agent, or `None` for a resource or a metric.
    pub holder: Option<Address>,
    /// The component, resource, mail or metric.
    pub name: String,
    /// Its value in each run, as JSON, or `None` where that run lacks it.
    pub values: [Option<String>; 2],
    /// The jobs and tasks that can write it.
    pub writers: Vec<String>,
    /// How many other things differ by then.
    pub others: usize,
}

/// Runs two simulations side by side up to `end`, and compares their state and their metrics.
///
/// It compares after every tick at first, and less often later. On a difference it builds both
/// again to find the tick. So late in a run, it can miss one that leaves no lasting trace.
pub fn first_difference<E: From<SimError>>(
    build: impl Fn() -> Result<[Simulation; 2], E>,
    end: SimTime,
) -> Result<Option<Difference>, E> {
    let (mut from, mut until, mut found) = (SimTime::ZERO, end, None);
    loop {
        let mut pair = build()?;
        // A run that chance decides may not differ in the same span twice.
        let Some((last_same, is_exact)) = compare(&mut pair, from, until)? else {
            return Ok(found);
        };
        found = describe(&mut pair)?;
        if is_exact || (last_same, pair[0].now()) == (from, until) {
            return Ok(found);
        }
        (from, until) = (last_same, pair[0].now());
    }
}

/// Stops the pair where they are seen to differ. Returns when they were last the same, and whether
/// no tick lies in between.
fn compare(
    pair: &mut [Simulation; 2],
    from: SimTime,
    until: SimTime,
) -> Result<Option<(SimTime, bool)>, SimError> {
    let mut last_same = from.max(pair[0].now());
    if last_same > SimTime::ZERO {
        pair.iter_mut().try_for_each(|simulation| run_to(simulation, last_same))?;
    }
    let (start, longest_step) = (last_same, (until - last_same) / LEAST_COMPARISONS);
    let (mut step, mut is_exact) = (Duration::ZERO, true);
    for comparisons in 1_u32.. {
        if fingerprint(&mut pair[0])? != fingerprint(&mut pair[1])? {
            return Ok(Some((last_same, is_exact)));
        }
        last_same = pair[0].now();
        if last_same >= until && comparisons > 1 {
            break;
        }
        if comparisons.is_multiple_of(COMPARISONS_PER_STEP) {
            step = ((last_same - start) / COMPARISONS_PER_STEP * 2).min(longest_step).max(step);
        }
        let next_tick = pair[0].next_tick(until)?.min(pair[1].next_tick(until)?);
        let target = next_tick.max(last_same + step).min(until);
        pair.iter_mut().try_for_each(|simulation| run_to(simulation, target))?;
        is_exact = target == next_tick;
    }
    Ok(None)
}

fn run_to(simulation: &mut Simulation, time: SimTime) -> Result<(), SimError> {
    while simulation.run_until(time)? != Stopped::AtEnd {}
    Ok(())
}

/// As bytes, in which a NaN equals itself.
fn fingerprint(simulation: &mut Simulation) -> Result<Vec<u8>, SimError> {
    let summary = simulation.summary()?;
    Ok(postcard::to_stdvec(&(summary.digest, summary.metrics)).expect("a summary is plain data"))
}

/// Metrics come last, since they follow from the rest.
type Key = (bool, Option<SiteId>, Option<Address>, String);
/// Each value's exact encoding, and its JSON. Mail can give one key several.
type Values = Vec<(Vec<u8>, String)>;

fn facts(simulation: &mut Simulation) -> Result<BTreeMap<Key, Values>, SimError> {
    fn forms(value: &(impl serde::Serialize + ?Sized)) -> (Vec<u8>, String) {
        let bytes = postcard::to_stdvec(value).unwrap_or_default();
        let json = serde_json::to_string(value).unwrap_or_else(|_| format!("the bytes {bytes:?}"));
        (bytes, json)
    }
    let mut facts = BTreeMap::<_, Values>::new();
    simulation.inspect(|site, fact| {
        let key = (false, Some(site), fact.holder, fact.name.to_owned());
        facts.entry(key).or_default().push(forms(fact.value));
    })?;
    for (name, metric) in simulation.summary()?.metrics {
        facts.insert((true, None, None, name), vec![forms(&metric)]);
    }
    facts.values_mut().for_each(|values| values.sort_unstable());
    Ok(facts)
}

fn describe(pair: &mut [Simulation; 2]) -> Result<Option<Difference>, SimError> {
    let mut both = BTreeMap::<Key, [Values; 2]>::new();
    for (side, simulation) in pair.iter_mut().enumerate() {
        facts(simulation)?
            .into_iter()
            .for_each(|(key, it)| both.entry(key).or_default()[side] = it);
    }
    both.retain(|_, [left, right]| left != right);
    Ok(both.pop_first().map(|((_, site, holder, name), [left, right])| {
        let same = left.iter().zip(&right).take_while(|(left, right)| left == right).count();
        let values = [left, right].map(|values| values.into_iter().nth(same).map(|(_, json)| json));
        let writers = site.map(|site| pair[0].writers_of(site, &name)).unwrap_or_default();
        Difference { time: pair[0].now(), site, holder, name, values, writers, others: both.len() }
    }))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, name, .. } = self;
        match (self.holder, self.site) {
            (Some(holder), _) if holder.agent().is_some() => {
                write!(f, "at {time}, `{name}` of agent {holder} differs")
            }
            (Some(holder), _) => write!(f, "at {time}, `{name}` for {holder} differs"),
            (None, Some(SiteId(site))) => write!(f, "at {time}, `{name}` of site {site} differs"),
            (None, None) => write!(f, "at {time}, the metric `{name}` differs"),
        }?;
        if self.others > 0 {
            write!(f, ", with {} more", self.others)?;
        }
        let [left, right] = self.values.each_ref().map(|it| it.as_deref().unwrap_or("absent"));
        let same = left.chars().zip(right.chars()).take_while(|(a, b)| a == b).count();
        let skipped = if same < SHOWN_CHARACTERS * 3 / 4 { 0 } else { same - SHOWN_CHARACTERS / 2 };
        for (label, value) in [("first: ", left), ("second:", right)] {
            let shown: String = value.chars().skip(skipped).take(SHOWN_CHARACTERS).collect();
            let dots = |is_cut| if is_cut { "…" } else { "" };
            let has_more = value.chars().count() > skipped + SHOWN_CHARACTERS;
            write!(f, "\n  {label} {}{shown}{}", dots(skipped > 0), dots(has_more))?;
        }
        if !self.writers.is_empty() {
            write!(f, "\n  written by: {}", self.writers[..self.writers.len().min(8)].join(", "))?;
        }
        Ok(())
    }
}
