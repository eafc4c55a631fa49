//! A pole balanced on a cart by a controller that takes time: how late may it be?
//!
//! The plant is the frictionless one of Barto, Sutton and Anderson (1983).

use crate::prelude::*;

/// `tickwright run cartpole`
pub const SCENARIO: Scenario =
    Scenario::new("cartpole", "A pole balanced by a controller whose answers come late", set_up);

const CART_MASS: f64 = 1.0;
const POLE_MASS: f64 = 0.1;
const HALF_LENGTH: f64 = 0.5;
const GRAVITY: f64 = 9.8;
const START_ANGLE: f64 = 0.01;
const FALLEN_ANGLE: f64 = 0.5;

/// The cart's position and speed, and the pole's angle and angular rate.
#[derive(Component, Clone, Copy, Serialize, Deserialize)]
struct CartPole([f64; 4]);

#[derive(Component, Serialize, Deserialize)]
struct Force(f64);

#[derive(Resource, Default, Serialize, Deserialize)]
struct FellAt(Option<SimTime>);

/// A knock on the pole from outside, in radians a second.
#[derive(Clone, Serialize, Deserialize)]
pub struct Knock(pub f64);

impl CartPole {
    fn angle(self) -> f64 {
        self.0[2]
    }

    fn slope(self, force: f64) -> [f64; 4] {
        let [_, speed, angle, rate] = self.0;
        let ((sin, cos), mass) = (libm::sincos(angle), CART_MASS + POLE_MASS);
        let push = (force + POLE_MASS * HALF_LENGTH * rate * rate * sin) / mass;
        let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / mass);
        let spin = (GRAVITY * sin - cos * push) / inertia;
        [speed, push - POLE_MASS * HALF_LENGTH * spin * cos / mass, rate, spin]
    }

    fn along(self, slope: [f64; 4], dt: f64) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + slope[i] * dt))
    }

    /// One step of the classical Runge-Kutta method.
    fn stepped(self, force: f64, dt: f64) -> Self {
        let a = self.slope(force);
        let b = self.along(a, dt / 2.0).slope(force);
        let c = self.along(b, dt / 2.0).slope(force);
        let d = self.along(c, dt).slope(force);
        self.along(std::array::from_fn(|i| (a[i] + 2.0 * (b[i] + c[i]) + d[i]) / 6.0), dt)
    }
}

fn swing(
    time: JobTime,
    plant: Single<(&mut CartPole, &Force)>,
    mut fell_at: ResMut<FellAt>,
    mut stop: Stop,
) {
    let (mut state, force) = plant.into_inner();
    *state = state.stepped(force.0, time.dt_secs());
    if state.angle().abs() > FALLEN_ANGLE || state.angle().is_nan() {
        fell_at.0.get_or_insert(time.now());
        stop.request();
    }
}

fn take_knocks(mut knocks: Inbox<Knock>, mut state: Single<&mut CartPole>) {
    state.0[3] += knocks.read().map(|knock| knock.0).sum::<f64>();
}

fn draw_cart(pen: &mut Pen, state: &CartPole) {
    let hinge = DVec2::new(state.0[0], 0.0);
    let tip = hinge + 2.0 * HALF_LENGTH * DVec2::from_angle(-state.angle()).perp();
    pen.colour(Colour::Grey).line((-1.5, -0.11), (1.5, -0.11), 0.02);
    pen.colour(Colour::Blue).rectangle(hinge, (0.4, 0.2));
    pen.colour(Colour::Orange).line(hinge, tip, 0.04);
    pen.colour(Colour::Ink).disc(hinge, 0.025);
}

fn draw_force(pen: &mut Pen, (state, force): (&CartPole, &Force)) {
    let below = DVec2::new(state.0[0], -0.2);
    pen.colour(Colour::Red).line(below, below + 0.05 * force.0 * DVec2::X, 0.02);
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let latency: Duration = params.get("latency", "10ms", "from sensing the state to pushing")?;
    let period: Rate = params.get("period", "10ms", "how often the controller starts")?;
    let about = "newtons for each unit of position, speed, angle and angular rate";
    let gains: [f64; 4] = params.get("gains", "1,2.3,32,8.2", about)?;

    Ok(Model::new(secs(30), move |app| {
        let control = Task::new(
            |state: &CartPole| state.0,
            move |state, _| Force(state.iter().zip(gains).map(|(part, gain)| part * gain).sum()),
        );
        app.init_resource::<FellAt>()
            .add_job(swing.every(ms(1)).in_phase(Physics))
            .add_task(control.every(period).takes(latency).when_busy(WhenBusy::Overlap))
            .add_job(take_knocks.on_mail::<Knock>().in_phase(Sense))
            .accept_input::<Knock>()
            .draw("cart", draw_cart)
            .draw("force", draw_force)
            .register::<CartPole>()
            .register::<Force>()
            .register::<FellAt>()
            .all_state_is_registered()
            .add_metric("angle", |state: Single<&CartPole>| Metric::Gauge(state.angle()))
            .add_metric("fell_at_ms", |fell_at: Res<FellAt>| {
                fell_at.0.map(|time| Metric::Counter(time.as_millis()))
            });
        app.spawn_agent((CartPole([0.0, 0.0, START_ANGLE, 0.0]), Force(0.0)));
        Ok(())
    }))
}
