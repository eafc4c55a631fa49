//! Each stated limit is refused, with its remedy.

use tickwright::ErrorKind;
use tickwright::prelude::*;

use crate::cli::{assert_exit, command};
use crate::support::*;

#[track_caller]
fn assert_limit(app: &mut App, at: Option<Duration>, parts: &[&str]) {
    let outcome = app.run_for(secs(1));
    assert_error(outcome.clone(), parts);
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.time()), (ErrorKind::Limit, at.map(SimTime::from)));
}

#[test]
fn agents_past_the_limit_are_not_spawned_and_the_dead_do_not_count() {
    let limited = || sim_with(SimPlugin::default().max_agents(100));
    let population = |app: &mut App| app.world_mut().query::<&AgentId>().iter(app.world()).count();
    let mut app = limited();
    (0..1000).for_each(|_| _ = app.spawn_agent(()));
    assert_limit(&mut app, None, &["more than 100 agents", "max_agents"]);
    assert_eq!(population(&mut app), 100);

    let breed = |litter: usize| {
        move |agents: Query<&AgentId>, mut spawner: Spawner| {
            for &parent in &agents {
                spawner.despawn(parent);
                (0..litter).for_each(|_| _ = spawner.spawn(()));
            }
        }
    };
    let mut app = limited();
    app.add_job(breed(1).every(ms(1))).spawn_agent(());
    assert_eq!(app.run_for(secs(1)), Ok(Stopped::AtEnd));
    let mut app = limited();
    app.add_job(breed(2).every(ms(1))).spawn_agent(());
    assert_limit(&mut app, Some(ms(7)), &["more than 100 agents"]);
}

#[test]
fn mail_that_multiplies_or_piles_up_unread_ends_at_the_limit() {
    let double = |mut inbox: Inbox<Ping>, mut outbox: Outbox<Ping>| {
        for _ in inbox.read().flat_map(|_| 0..2) {
            outbox.publish(Ping(0)).after(ms(1));
        }
    };
    let mut app = sim_with(SimPlugin::default().max_messages(100));
    app.add_job(double.on_mail::<Ping>()).post(|mail| _ = mail.publish(Ping(0)));
    assert_limit(&mut app, Some(ms(6)), &["more than 100 messages", "`Ping`", "max_messages"]);

    let mut app = sim_with(SimPlugin::default().max_messages(100));
    app.add_job(
        (|mut outbox: Outbox<Ping>| _ = outbox.publish(Ping(0))).every(ms(1)).named("send"),
    );
    app.add_job((|_: Inbox<Ping>| {}).every(hours(1)).named("doze"));
    assert_limit(&mut app, Some(ms(101)), &["more than 100 `Ping` wait unread"]);
}

#[test]
fn unfinished_runs_end_at_the_sites_limit() {
    #[derive(Component, Serialize, Deserialize)]
    struct Plan;
    let mut app = sim_with(SimPlugin::default().max_runs(25));
    let plan = Task::new(|_: &AgentId| (), |(), _| Plan).takes(hours(1));
    app.add_task(plan.every(ms(1)).when_busy(WhenBusy::Overlap));
    (0..10).for_each(|_| _ = app.spawn_agent(()));
    assert_limit(&mut app, Some(ms(3)), &["`Plan`", "25 unfinished runs", "max_runs"]);
}

#[test]
fn too_many_jobs_are_refused_before_the_first_tick() {
    let mut app = sim();
    (0..=100_000).for_each(|index| _ = app.add_job((|| {}).every(ms(1)).named(index.to_string())));
    assert_limit(&mut app, None, &["more than 100000 jobs"]);
}

#[test]
fn a_map_file_or_grid_past_its_limit_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.map");
    std::fs::File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert_exit(command("map").arg(&path), 2, &["huge.map", "512"]);
    std::fs::write(&path, "type octile\nheight 100000\nwidth 100000\nmap\n").unwrap();
    assert_exit(command("map").arg(&path), 2, &["huge.map", "100000"]);
}
