use tickwright::Summary;
use tickwright::prelude::*;
use tickwright::scenarios::built_in;

fn model(name: &str, settings: &str) -> Model {
    Scenario::find(&built_in(), name).unwrap().model(settings.split_whitespace()).unwrap()
}

fn run(name: &str, settings: &str, span: Duration) -> Summary {
    model(name, settings).lasting(span).run(SimPlugin::default()).unwrap()
}

#[test]
fn every_scenario_has_one_result_on_any_threads_cut_anywhere_and_watched_or_not() {
    let draw = ["phold", "warehouse", "patrol", "flocking", "schelling", "wolfsheep"];
    let defaults = built_in().into_iter().map(|scenario| (scenario.name(), ""));
    for (name, settings) in defaults.chain([("phold", "sites=3"), ("beachball", "sites=2")]) {
        let model = model(name, settings);
        let model = model.clone().lasting(model.duration() / 20);
        let plain = model.run(SimPlugin::default().threads(1)).unwrap();
        assert_eq!(model.run(SimPlugin::default().threads(8)).unwrap(), plain, "{name}");

        let mut cut = model.build(SimPlugin::default().threads(2)).unwrap();
        cut.sites_mut()
            .iter_mut()
            .for_each(|site| _ = site.add_watcher(|_, _: &tickwright::Observation| {}));
        cut.run_for(model.duration() / 3).unwrap();
        cut.run_until(model.duration()).unwrap();
        assert_eq!(cut.summary().unwrap(), plain, "{name}");

        let reseeded = model.run(SimPlugin::default().seed(1)).unwrap();
        assert_eq!(reseeded.digest != plain.digest, draw.contains(&name), "{name}");
    }
}

#[test]
fn the_engine_workloads_do_the_work_that_they_describe() {
    assert_eq!(run("multirate", "copies=3", ms(100)).metric("fired"), Some(3.0 * 55.0));
    let wakes: u64 = (0..500).map(|agent| 2000 / (10 + 7919 * agent % 991)).sum();
    assert_eq!(run("timers", "agents=500", secs(2)).metric("fired"), Some(wakes as f64));
    for sites in 1..=3 {
        let balls = run("beachball", &format!("pairs=7 latency=3ms sites={sites}"), ms(100));
        assert_eq!((balls.metric("catches"), balls.mail.in_flight), (Some(7.0 * 33.0), 7));
        // 400 messages, each hopping every 10 ms on average.
        let hops = run("phold", &format!("agents=100 sites={sites}"), secs(1));
        assert!((hops.metric("events").unwrap() / 40_000.0 - 1.0).abs() < 0.02);
        assert_eq!(hops.mail.in_flight, 400);
    }
}

#[test]
fn the_pole_follows_the_textbook_and_falls_when_the_controller_is_too_slow() {
    for (latency, angle) in [(10, -0.003399669), (50, -0.003378511), (100, -0.001301463)] {
        let found =
            run("cartpole", &format!("latency={latency}ms"), secs(1)).metric("angle").unwrap();
        assert!((found - angle).abs() < 1e-8, "{found} at {latency} ms");
    }
    let settled = run("cartpole", "latency=110ms", secs(30));
    assert!(
        settled.metric("angle").unwrap().abs() < 1e-3 && settled.metric("fell_at_ms").is_none()
    );
    let fallen = run("cartpole", "latency=130ms", secs(30));
    assert_eq!((fallen.metric("fell_at_ms"), fallen.now), (Some(5618.0), ms(5618).into()));
}

#[test]
fn a_parameter_can_be_negative_and_a_key_that_could_never_be_set_is_refused() {
    fn with_key(key: &'static str, params: &mut Params) -> Result<Model, BadInput> {
        let offset: i32 = params.get(key, "0", "")?;
        Ok(Model::new(ms(offset.unsigned_abs().into()), |_| Ok(())))
    }
    let sound = Scenario::new("sound", "", |params| with_key("max_offset", params));
    assert_eq!(sound.model(["Max-Offset=-7"]).unwrap().duration(), ms(7));
    let unsound = Scenario::new("unsound", "", |params| with_key("Max-Offset", params));
    crate::support::assert_error(unsound.model([]).map(drop), &["declare it as `max_offset`"]);
}
