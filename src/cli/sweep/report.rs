use std::time::Duration;

use tickwright_record::Row;
use tickwright_view::study::{Point, Study, Varied};

use super::plan::Plan;
use super::statistics::estimate;
use super::{ERROR, cell};
use crate::scenario::Value;

/// What the page plots.
pub(super) fn study(plan: &Plan, rows: &[Row], figures: &[String]) -> Study {
    let point = |(combination, rows): (usize, &[Row])| Point {
        values: plan.settings(combination * plan.seeds).into_iter().map(|it| it.1).collect(),
        estimates: figures
            .iter()
            .filter_map(|it| Some((it.clone(), estimate(rows, it)?)))
            .collect(),
    };
    let varied = |(key, values): &(String, Vec<String>)| Varied {
        key: key.clone(),
        values: values.clone(),
        positions: positions(values),
    };
    let (title, fixed) = plan.common_settings();
    Study {
        title,
        fixed,
        varied: plan.varied.iter().map(varied).collect(),
        points: rows.chunks(plan.seeds).enumerate().map(point).collect(),
        failures: rows.iter().filter_map(|row| cell(row, ERROR)).count(),
    }
}

fn positions(values: &[String]) -> Option<Vec<f64>> {
    let readers: [fn(&str) -> Option<f64>; 3] = [
        |text| f64::parse(&text.replace('_', "")).ok(),
        |text| Duration::parse(text).ok().map(|span| span.as_secs_f64()),
        |text| f64::parse(text.to_lowercase().strip_suffix("hz")?.trim_end()).ok(),
    ];
    readers.iter().find_map(|read| values.iter().map(|text| read(text)).collect())
}
