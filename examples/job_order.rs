//! Two jobs that write the same data need a declared order. The order in which they are added
//! never matters.

use tickwright::prelude::*;

#[derive(Resource)]
struct X(u32);

fn add_one(mut x: ResMut<X>) {
    x.0 += 1;
}

fn double(mut x: ResMut<X>) {
    x.0 *= 2;
}

fn one_tick(first_added: Job, second_added: Job) -> Result<u32, SimError> {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default()).insert_resource(X(1));
    app.add_job(first_added).add_job(second_added).step()?;
    Ok(app.world().resource::<X>().0)
}

fn main() -> Result<(), SimError> {
    let unordered = one_tick(add_one.every(ms(1)), double.every(ms(1)));
    println!("With no order:\n{}\n", unordered.expect_err("the jobs conflict"));

    let by_label = one_tick(double.every(ms(1)), add_one.every(ms(1)).before(double))?;
    println!("add_one before double: {by_label}");

    let by_phase = one_tick(add_one.every(ms(1)).in_phase(Act), double.every(ms(1)))?;
    println!("add_one in a later phase: {by_phase}");

    assert_eq!((by_label, by_phase), (4, 3));
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
