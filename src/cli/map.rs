//! `tickwright map`: describes a map, and solves the path problems of a MovingAI scenario file.

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::table::Table;
use crate::agents::{AStar, BLOCKED};
use crate::environments::{PathProblem, load_map, load_path_problems};
use crate::scenario::{BadInput, Failure};
use crate::space::{Grid, Occupancy};

/// Files round their lengths to as few as two decimals.
const ROUNDING: f64 = 0.005 + 1e-6;

#[derive(clap::Args)]
pub(super) struct MapOptions {
    /// A ROS map's .yaml, or a MovingAI .map
    file: PathBuf,
    /// Find the shortest path for each row of this MovingAI .scen file
    #[arg(long, value_name = "FILE")]
    scen: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A problem, and the length that was found for it if there is a path.
type Solved = (PathProblem, Option<f64>);

pub(super) fn map(options: &MapOptions, out: &mut dyn Write) -> Result<(), Failure> {
    let grid = load_map(&options.file, 1.0).map_err(BadInput::new)?;
    let problems = options.scen.as_ref().map(|file| load_path_problems(file, &grid)).transpose();
    let solved = problems.map_err(BadInput::new)?.map(|problems| solve(&grid, problems));
    let write = if options.json { write_json } else { write_text };
    Ok(write(&grid, solved.as_deref(), out)?)
}

fn solve(grid: &Grid<Occupancy>, problems: Vec<PathProblem>) -> Vec<Solved> {
    let costs = grid.map(|_, cell| if cell.is_wall() { BLOCKED } else { 0 });
    let length =
        |it: PathProblem| AStar::new(&costs).find(it.start, it.goal).ok().map(|it| it.cost);
    problems.into_iter().map(|problem| (problem, length(problem))).collect()
}

fn census(grid: &Grid<Occupancy>) -> [(&'static str, usize); 4] {
    let count = |is: fn(&&Occupancy) -> bool| grid.values().iter().filter(is).count();
    [
        ("free", count(|cell| **cell == Occupancy::Free)),
        ("occupied", count(|cell| **cell == Occupancy::Occupied)),
        ("unknown", count(|cell| **cell == Occupancy::Unknown)),
        ("costly", count(|cell| matches!(cell, Occupancy::Costly(_)))),
    ]
}

fn write_json(
    grid: &Grid<Occupancy>,
    solved: Option<&[Solved]>,
    out: &mut dyn Write,
) -> std::io::Result<()> {
    let origin = grid.origin();
    let mut result = json!({
        "width": grid.width(),
        "height": grid.height(),
        "resolution": grid.resolution(),
        "origin": [origin.position.x, origin.position.y, origin.yaw],
    });
    for (kind, count) in census(grid) {
        result[kind] = json!(count);
    }
    if let Some(solved) = solved {
        result["lengths"] = solved.iter().map(|&(_, length)| length).collect();
    }
    writeln!(out, "{result}")
}

fn write_text(
    grid: &Grid<Occupancy>,
    solved: Option<&[Solved]>,
    out: &mut dyn Write,
) -> std::io::Result<()> {
    let (mut table, size, origin) = (Table::default(), grid.size(), grid.origin());
    let cells = format!("{} x {} of {} m", grid.width(), grid.height(), grid.resolution());
    table.row(["cells", &cells]);
    table.row(["size", &format!("{:.2} m x {:.2} m", size.x, size.y)]);
    let corner =
        format!("({}, {}), turned by {} rad", origin.position.x, origin.position.y, origin.yaw);
    table.row(["origin", &corner]);
    census(grid).iter().for_each(|(kind, count)| table.row([*kind, &count.to_string()]));

    if let Some(solved) = solved {
        let found = solved.iter().filter(|(_, length)| length.is_some()).count();
        table.row(["paths", &format!("{found} found, for {} problems", solved.len())]);
        let stated = solved.iter().filter_map(|&(problem, found)| Some((problem.length?, found)));
        let agrees = |&(stated, found): &(f64, Option<f64>)| {
            found.is_some_and(|found| (found - stated).abs() <= ROUNDING)
        };
        let (agreeing, all) = (stated.clone().filter(agrees).count(), stated.count());
        table.row(["lengths", &format!("{agreeing} agree with the {all} that the file gives")]);
    }
    table.write(out)
}
