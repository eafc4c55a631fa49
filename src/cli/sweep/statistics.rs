use tickwright_record::Row;
use tickwright_view::study::Estimate;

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
        let summary =
            |figure: &String| estimate(rows, figure).map_or("-".into(), |it| text(it, runs));
        table.row(settings.chain([runs.to_string()]).chain(figures.iter().map(summary)));
    }
    table
}

fn text(Estimate { mean, margin, runs }: Estimate, all_runs: usize) -> String {
    let margin = margin.map_or(String::new(), |margin| format!(" ± {}", rounded(margin)));
    let share = if runs < all_runs { format!(" (of {runs})") } else { String::new() };
    format!("{}{margin}{share}", rounded(mean))
}

/// Over the rows that have this figure.
pub(super) fn estimate(rows: &[Row], figure: &str) -> Option<Estimate> {
    let values: Vec<f64> = rows.iter().filter_map(|row| cell(row, figure)?.parse().ok()).collect();
    let (first, runs) = (*values.first()?, values.len());
    // Rounding in the mean must not pass for spread.
    let is_constant = values.iter().all(|&value| value == first);
    let mean = if is_constant { first } else { values.iter().sum::<f64>() / runs as f64 };
    let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
    let margin = || student_975(runs - 1) * (squares / (runs - 1) as f64 / runs as f64).sqrt();
    Some(Estimate { mean, margin: (runs > 1).then(margin), runs })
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
