//! A simulation that follows the wall clock on a thread of its own, while this thread watches it,
//! sends it input, pauses it and speeds it up.

use std::error::Error;
use std::thread::sleep;
use std::time::Instant;

use tickwright::prelude::*;

#[derive(Component, Default)]
struct Lift {
    height: f64,
    target: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Call(f64);

fn hoist(time: JobTime, mut lift: Single<&mut Lift>) {
    let reach = 4.0 * time.dt_secs();
    lift.height += (lift.target - lift.height).clamp(-reach, reach);
}

fn answer(time: JobTime, mut calls: Inbox<Call>, mut lift: Single<&mut Lift>) {
    for call in calls.read() {
        println!("the call to {} m was stamped {}", call.0, time.now());
        lift.target = call.0;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let began = Instant::now();
    let sim = SimThread::spawn(SimPlugin::default().paced(Pace::speed(1.0)), |app| {
        app.add_job(hoist.every(ms(1)).in_phase(Physics)).add_job(answer.on_mail::<Call>());
        let lift = app.spawn_agent(Lift::default());
        app.run_for(secs(10))?;
        Ok((app.component::<Lift>(lift).map(|lift| lift.height), app.summary()?))
    });
    let control = sim.control();
    let wait_and_show = || {
        sleep(ms(200));
        let status = control.status();
        println!(
            "{:>4} ms on the wall: {:?} at {}",
            began.elapsed().as_millis(),
            status.activity,
            status.now
        );
    };

    wait_and_show();
    control.send(Address::EVERYONE, Call(3.0))?;
    wait_and_show();
    control.pause();
    wait_and_show();
    control.set_speed(20.0);
    control.resume();
    wait_and_show();

    let (height, summary) = sim.join()?;
    println!(
        "half the ticks began within {:.1} µs",
        summary.lateness_us.quantile(0.5).unwrap_or_default()
    );
    assert_eq!(height, Some(3.0));
    assert!(began.elapsed() >= secs(10) / 20, "a paced run is never early");
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
