use std::io::Write;

use super::table::Table;
use crate::scenario::{Failure, Scenario};

pub(super) fn list(
    scenarios: &[Scenario],
    name: Option<&str>,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let mut table = Table::default();
    let Some(name) = name else {
        scenarios.iter().for_each(|scenario| table.row([scenario.name(), scenario.about()]));
        writeln!(out, "Scenarios (`list SCENARIO` shows one's parameters):")?;
        return Ok(table.write(out)?);
    };
    let scenario = Scenario::find(scenarios, name)?;
    let (params, model) = scenario.describe()?;
    writeln!(out, "{}: {}", scenario.name(), scenario.about())?;
    writeln!(out, "It runs for {:?} unless `--for` says otherwise.\n", model.duration())?;
    table.row(["parameter", "default", "takes", "meaning"]);
    for param in params {
        table.row([param.key, &param.default, &param.kind, param.about]);
    }
    Ok(table.write(out)?)
}
