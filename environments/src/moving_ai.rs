//! The MovingAI path-finding benchmarks: `.map` grids, and `.scen` lists of problems on them.

use std::path::Path;

use tickwright_space::{Cell, Grid, Occupancy};

use crate::file::{check_resolution, check_size, read_text};
use crate::{MapError, MapFault};

/// One row of a `.scen` file. Its cells count rows from the bottom, as every [`Grid`] does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PathProblem {
    /// Where the path begins.
    pub start: Cell,
    /// Where it ends.
    pub goal: Cell,
    /// The shortest length in cells, unless the file has 0 as a placeholder.
    pub length: Option<f64>,
}

/// Loads a `.map` file, making its cells `cell` metres wide.
pub fn load_moving_ai_map(path: impl AsRef<Path>, cell: f64) -> Result<Grid<Occupancy>, MapError> {
    let path = path.as_ref();
    read_text(path).and_then(|text| parse_map(&text, cell)).map_err(|fault| fault.in_file(path))
}

/// Loads a `.scen` file, and checks that its problems lie on `map`. The map's name in the file is
/// ignored, since it is often a path on someone else's machine.
pub fn load_path_problems(
    path: impl AsRef<Path>,
    map: &Grid<Occupancy>,
) -> Result<Vec<PathProblem>, MapError> {
    let path = path.as_ref();
    read_text(path).and_then(|text| parse_problems(&text, map)).map_err(|fault| fault.in_file(path))
}

fn parse_map(text: &str, cell: f64) -> Result<Grid<Occupancy>, MapFault> {
    check_resolution("cell", cell)?;
    let mut lines = Lines::new(text);
    lines
        .keyed("type", "`type octile`", |kind| kind.eq_ignore_ascii_case("octile").then_some(()))?;
    let height = lines.keyed("height", "`height` and a whole number", |n| n.parse().ok())?;
    let width = lines.keyed("width", "`width` and a whole number", |n| n.parse().ok())?;
    lines.keyed("map", "`map`", |rest| rest.is_empty().then_some(()))?;
    check_size(width, height)?;

    let mut grid = Grid::from_fn(width, height, cell, |_| Occupancy::Unknown);
    for y in (0..height).rev() {
        let Some(row) = lines.next() else {
            return Err(lines.fault(format!("{height} rows"), format!("only {}", height - 1 - y)));
        };
        if row.chars().count() != width {
            return Err(lines.fault(format!("a row of {width} cells"), row.chars().count()));
        }
        for (x, symbol) in row.chars().enumerate() {
            grid[Cell { x, y }] = match symbol.to_ascii_uppercase() {
                '.' | 'G' | 'S' => Occupancy::Free,
                '@' | 'O' | 'T' | 'W' => Occupancy::Occupied,
                _ => {
                    let found = format!("{symbol:?} in column {}", x + 1);
                    return Err(lines.fault("one of . G S @ O T W", found));
                }
            };
        }
    }
    match lines.next() {
        Some(_) => Err(lines.fault(format!("{height} rows"), "more")),
        None => Ok(grid),
    }
}

fn parse_problems(text: &str, map: &Grid<Occupancy>) -> Result<Vec<PathProblem>, MapFault> {
    let mut lines = Lines::new(text);
    lines.keyed("version", "`version 1`", |version| (version.parse() == Ok(1.0)).then_some(()))?;
    let mut problems = Vec::new();
    while let Some(row) = lines.next() {
        problems.push(parse_problem(row, map, &lines)?);
    }
    Ok(problems)
}

fn parse_problem(row: &str, map: &Grid<Occupancy>, lines: &Lines) -> Result<PathProblem, MapFault> {
    // Read from the end, because the map's name may hold spaces.
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, _, .., width, height, start_x, start_y, goal_x, goal_y, length] = fields[..] else {
        let expected = "bucket, map, width, height, start x, start y, goal x, goal y and length";
        return Err(lines.fault(expected, quoted(row)));
    };
    let whole = |field: &str| {
        field.parse::<usize>().map_err(|_| lines.fault("a whole number", quoted(field)))
    };
    if (whole(width)?, whole(height)?) != (map.width(), map.height()) {
        let expected = format!("a problem for this {} x {} map", map.width(), map.height());
        return Err(lines.fault(expected, format!("one for {width} x {height}")));
    }
    let cell = |x, y| {
        // A row below the map wraps round to one far above it.
        let cell = Cell { x: whole(x)?, y: (map.height() - 1).wrapping_sub(whole(y)?) };
        match map.get(cell) {
            Some(here) if !here.is_wall() => Ok(cell),
            Some(_) => Err(lines.fault("a free cell", format!("a wall at ({x}, {y})"))),
            None => Err(lines.fault("a cell on the map", format!("({x}, {y})"))),
        }
    };
    let length = (length.parse().ok().filter(|length| (0.0..f64::INFINITY).contains(length)))
        .ok_or_else(|| lines.fault("a length such as 12.5", quoted(length)))?;
    Ok(PathProblem {
        start: cell(start_x, start_y)?,
        goal: cell(goal_x, goal_y)?,
        length: (length > 0.0).then_some(length),
    })
}

/// The lines that are not blank, trimmed, with the number of the latest for errors.
struct Lines<'a> {
    rest: std::str::Lines<'a>,
    number: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.lines(), number: 0 }
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest
            .by_ref()
            .inspect(|_| self.number += 1)
            .map(str::trim)
            .find(|line| !line.is_empty())
    }

    /// Reads a line made of `key` and a value.
    fn keyed<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, MapFault> {
        let line = self.next().ok_or_else(|| self.fault(expected, "the end of the file"))?;
        let (word, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let value = parse(value.trim()).filter(|_| word.eq_ignore_ascii_case(key));
        value.ok_or_else(|| self.fault(expected, quoted(line)))
    }

    fn fault(&self, expected: impl ToString, found: impl ToString) -> MapFault {
        let line = self.number.max(1);
        MapFault::Line { line, expected: expected.to_string(), found: found.to_string() }
    }
}

/// Enough of `text` to recognise it by, safe to print.
fn quoted(text: &str) -> String {
    format!("`{}`", text.chars().take(60).flat_map(char::escape_debug).collect::<String>())
}
