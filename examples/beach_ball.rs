//! A throw and an "ouch", written once as jobs and once as scripts. The ball and the shout each
//! take 3 ms.

use tickwright::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
struct Throw;

#[derive(Clone, Serialize, Deserialize)]
struct Ouch;

/// The milliseconds at which the pitcher heard an answer.
#[derive(Component, Clone, Default)]
struct Heard(Vec<u64>);

mod as_jobs {
    use super::*;

    #[derive(Component)]
    struct Catcher;

    #[derive(Component)]
    struct Target(AgentId);

    struct WindUp;

    fn throw(
        mut wakes: Wakes<WindUp>,
        targets: Query<&Target>,
        mut outbox: Outbox<Throw>,
    ) -> Result {
        for wake in wakes.read() {
            outbox.from(wake.recipient()).ask::<Ouch>(targets.get(wake.entity())?.0, Throw, ms(50));
        }
        Ok(())
    }

    fn catch(mut inbox: Inbox<Throw, With<Catcher>>, mut outbox: Outbox<Ouch>) {
        for throw in inbox.read() {
            outbox.reply(&throw, Ouch);
        }
    }

    fn listen(
        time: JobTime,
        mut answers: Inbox<Answer<Throw, Ouch>>,
        mut pitchers: Query<&mut Heard>,
        mut commands: Commands,
    ) -> Result {
        for answer in answers.read() {
            answer.reply.clone()?;
            pitchers.get_mut(answer.entity())?.0.push(time.now().as_millis());
            commands.entity(answer.entity()).insert(Timer::<WindUp>::after(ms(100)));
        }
        Ok(())
    }

    pub fn set_up(app: &mut App) -> AgentId {
        app.add_job(throw.on_timer::<WindUp>())
            .add_job(catch.on_mail::<Throw>())
            .add_job(listen.on_mail::<Answer<Throw, Ouch>>());
        let catcher = app.spawn_agent(Catcher);
        app.spawn_agent((Heard::default(), Target(catcher), Timer::<WindUp>::after(ms(0))))
    }
}

mod as_scripts {
    use super::*;

    async fn pitcher(me: Agent, target: AgentId) {
        while me.ask::<Ouch>(target, Throw).timeout(ms(50)).await.is_ok() {
            me.update(|heard: &mut Heard| heard.0.push(me.now().as_millis()));
            me.sleep(ms(100)).await;
        }
    }

    async fn catcher(me: Agent) {
        loop {
            let throw = me.recv::<Throw>().await;
            me.reply(&throw, Ouch);
        }
    }

    pub fn set_up(app: &mut App) -> AgentId {
        let target = app.spawn_agent(Script::new(catcher));
        app.spawn_agent((Heard::default(), Script::new(move |me| pitcher(me, target))))
    }
}

fn play(style: &str, set_up: fn(&mut App) -> AgentId) -> Result<(), SimError> {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default()).add_link(Link::new("air").latency(ms(3)).carries_all());
    let pitcher = set_up(&mut app);
    app.run_for(ms(250))?;

    let Heard(times) = app.component(pitcher).cloned().unwrap_or_default();
    println!("as {style}: \"ouch\" at {times:?} ms");
    assert_eq!(times, [6, 112, 218]);
    Ok(())
}

fn main() -> Result<(), SimError> {
    play("jobs", as_jobs::set_up)?;
    play("scripts", as_scripts::set_up)
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
