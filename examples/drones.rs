//! The tutorial's study, with every command. Each drone follows a target. It cannot find the target
//! in its own camera's frames, so it sends them over a lossy radio to a server that they all share.
//!
//!     cargo run --release --example drones -- run drones --report drones.html

use tickwright::prelude::*;

#[derive(Component, Default, Serialize, Deserialize)]
struct Drone {
    at: DVec2,
    goal: DVec2,
}

#[derive(Component, Default, Serialize, Deserialize)]
struct Target {
    at: DVec2,
    heading: f64,
}

fn fly(time: JobTime, mut pairs: Query<(&mut Drone, &mut Target, &mut Random)>) {
    let dt = time.dt_secs();
    for (mut drone, mut target, mut random) in &mut pairs {
        target.heading += random.normal(0.0, dt.sqrt());
        target.at = target.at + 6.0 * dt * DVec2::from_angle(target.heading);
        drone.at = drone.at.move_towards(drone.goal, 9.0 * dt);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Frame(DVec2);

#[derive(Component, Clone, Serialize, Deserialize)]
struct Sighting(DVec2);

#[derive(Resource)]
struct Server(AgentId);

fn film(server: Res<Server>, targets: Query<(&AgentId, &Target)>, mut outbox: Outbox<Frame>) {
    for (drone, target) in &targets {
        outbox.from(drone).ask::<Sighting>(server.0, Frame(target.at), secs(1)).bytes(20_000);
    }
}

fn steer(mut answers: Inbox<Answer<Frame, Sighting>>, mut drones: Query<&mut Drone>) -> Result {
    for answer in answers.read() {
        if let Ok(sighting) = &answer.reply {
            drones.get_mut(answer.entity())?.goal = sighting.0;
        }
    }
    Ok(())
}

fn detector() -> Task<Sighting> {
    let detect = |(), run: &mut TaskRun| {
        let Frame(truth) = **run.letter::<Frame>().expect("only a frame starts it");
        Sighting(truth + DVec2::new(run.random().normal(0.0, 0.2), run.random().normal(0.0, 0.2)))
    };
    let answer = |done: In<Finished<Sighting>>, mut outbox: Outbox<Sighting>| {
        outbox.reply(done.letter::<Frame>().expect("as above"), done.result.clone());
    };
    Task::new(|_: &Processor| (), detect)
        .named("detect")
        .on_mail::<Frame>()
        .when_busy(WhenBusy::Serve)
        .takes(Spread::Uniform { least: ms(10), most: ms(30) })
        .on_own_processor()
        .deadline(ms(800))
        .commit_with(answer)
}

fn measure(pairs: Query<(&Drone, &Target)>, mut metrics: Metrics) {
    for (drone, target) in &pairs {
        metrics.sample("gap_m", drone.at.distance(target.at));
    }
}

fn draw(pen: &mut Pen, (drone, target): (&Drone, &Target)) {
    pen.arrow(drone.at, target.at - drone.at);
    pen.colour(Colour::Orange).dot(target.at);
}

fn drones(params: &mut Params) -> Result<Model, BadInput> {
    let count: u32 = params.within("drones", "8", 1..=1000, "how many fly")?;
    let cores = params.within("cores", "1", 1..=64, "how many frames the server takes at once")?;
    let loss = params.within("loss", "0.1", 0.0..=1.0, "the share of messages that are lost")?;

    Ok(Model::new(secs(60), move |app| {
        let server = app.spawn_agent((AgentName::new("server"), Processor::new(cores)));
        for _ in 0..count {
            app.spawn_agent((Drone::default(), Target::default()));
        }
        let radio = Link::new("radio").latency(ms(5)).bandwidth(50e6).shared().loss(loss);
        app.insert_resource(Server(server))
            .add_link(radio.carries_all())
            .add_job(fly.every(ms(20)).in_phase(Physics))
            .add_job(film.every(hz(5)).in_phase(Sense))
            .add_task(detector())
            .add_job(steer.on_mail::<Answer<Frame, Sighting>>())
            .add_job(measure.every(hz(10)).in_phase(Record))
            .draw("drones", draw)
            .register::<Drone>()
            .register::<Target>();
        Ok(())
    }))
}

const SCENARIO: Scenario = Scenario::new("drones", "Drones that share a server", drones);

fn main() -> std::process::ExitCode {
    tickwright::cli::main(&[SCENARIO])
}

#[test]
fn a_crowded_server_loses_the_targets_and_more_cores_win_them_back() {
    let gap = |settings: [&str; 2]| {
        let summary = SCENARIO.model(settings).unwrap().run(SimPlugin::default()).unwrap();
        summary.metric("gap_m").unwrap()
    };
    let crowded = gap(["drones=16", "cores=1"]);
    assert!(crowded > 2.0 * gap(["drones=4", "cores=1"]));
    assert!(crowded > 2.0 * gap(["drones=16", "cores=4"]));
    let check = ["drones", "check", "drones", "--for", "5s"];
    tickwright::cli::execute(&[SCENARIO], check, &mut Vec::new()).unwrap();
}
