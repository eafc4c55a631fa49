use tickwright_record::Row;

use super::cell;
use super::plan::Plan;
use crate::cli::summary::rounded;
use crate::cli::table::Table;

/// A line for each combination, with each figure's mean and its 95% interval.
pub(super) fn table(plan: &Plan, rows: &[Row], figures: &[String]) -> Table {
    let mut table = Table::default();
    table.row(plan.keys().chain(["runs"]).chain(figures.iter().map(String::as_str)));
    for (combination, rows) in rows.chunks(plan.seeds).enumerate() {
        let settings = plan.settings(combination * plan.seeds).into_iter().map(|(_, value)| value);
        let runs = rows.iter().filter(|row| cell(row, "digest").is_some()).count();
        let summary = |figure: &String| {
            let values: Vec<f64> =
                rows.iter().filter_map(|row| cell(row, figure)?.parse().ok()).collect();
            let share = if (1..runs).contains(&values.len()) {
                format!(" (of {})", values.len())
            } else {
                String::new()
            };
            mean_and_interval(&values) + &share
        };
        table.row(settings.chain([runs.to_string()]).chain(figures.iter().map(summary)));
    }
    table
}

fn mean_and_interval(values: &[f64]) -> String {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
    match values {
        [] => "-".to_owned(),
        [only] => rounded(*only),
        // Rounding in the mean must not pass for spread.
        [first, rest @ ..] if rest.iter().all(|value| value == first) => {
            format!("{} ± 0", rounded(*first))
        }
        _ => {
            let standard_error = (squares / (count - 1.0) / count).sqrt();
            format!(
                "{} ± {}",
                rounded(mean),
                rounded(student_975(values.len() - 1) * standard_error)
            )
        }
    }
}

/// The 97.5th percentile of Student's t, within 0.1%.
fn student_975(degrees_of_freedom: usize) -> f64 {
    const FEW: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    FEW.get(degrees_of_freedom - 1).copied().unwrap_or_else(|| {
        // Its expansion about the normal distribution, in powers of 1 / degrees of freedom.
        let x = 1.0 / degrees_of_freedom as f64;
        1.959_964 + x * (2.372_27 + x * (2.822_5 + x * 2.555_8))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn percentiles_match_the_tables() {
        for (degrees, exact) in [(1, 12.706), (6, 2.447), (9, 2.262), (29, 2.045), (1000, 1.962)] {
            assert!((super::student_975(degrees) / exact - 1.0).abs() < 1e-3, "{degrees}");
        }
    }
}
