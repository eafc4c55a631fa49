//! Jobs at several rates, which do next to nothing: the cost of a firing.

use crate::prelude::*;

/// `tickwright run multirate`
pub const SCENARIO: Scenario =
    Scenario::new("multirate", "Jobs at several rates that add to one counter", set_up);

#[derive(Resource, Default, Serialize, Deserialize)]
struct Fired(u64);

fn count(mut fired: ResMut<Fired>) {
    fired.0 += 1;
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let periods: Vec<Rate> = params.get("periods", "50ms,5ms,3ms", "a job fires at each")?;
    let most_copies = 100_000 / periods.len();
    let copies = params.within("copies", "1", 1..=most_copies, "jobs for each period")?;
    Ok(Model::new(secs(100), move |app| {
        app.init_resource::<Fired>().register::<Fired>().all_state_is_registered();
        app.add_metric("fired", |fired: Res<Fired>| Metric::Counter(fired.0));
        for (index, &period) in periods.iter().enumerate() {
            for copy in 0..copies {
                let name = format!("count {index}.{copy}");
                app.add_job(count.every(period).named(name).commutes_with(count));
            }
        }
        Ok(())
    }))
}
