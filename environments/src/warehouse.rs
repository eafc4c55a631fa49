//! A generated warehouse floor.

use tickwright_space::{Grid, Occupancy};

/// The side of a cell, in metres. The sizes below are in cells.
const RESOLUTION: f64 = 0.2;
const RACK_LENGTH: usize = 25;
const RACK_DEPTH: usize = 5;
const AISLE: usize = 10;
/// The open floor between the racks and the outer wall.
const APRON: usize = 15;

/// A walled floor with rows of 5 m x 1 m racks and 2 m aisles. It has about one rack for each of
/// `robots`, so the traffic is equally dense for a fleet of any size.
pub fn warehouse_floor(robots: usize) -> Grid<Occupancy> {
    let columns = (robots as f64 * 0.7).sqrt().round().max(2.0) as usize;
    let rows = robots.div_ceil(columns).max(2);
    let extent = |racks: usize, rack: usize| 2 * APRON + racks * (rack + AISLE) - AISLE;
    let (width, height) = (extent(columns, RACK_LENGTH), extent(rows, RACK_DEPTH));
    let in_rack = |at: usize, extent: usize, rack: usize| {
        (APRON..extent - APRON).contains(&at) && (at - APRON) % (rack + AISLE) < rack
    };
    Grid::from_fn(width, height, RESOLUTION, |cell| {
        let rack = in_rack(cell.x, width, RACK_LENGTH) && in_rack(cell.y, height, RACK_DEPTH);
        let wall = cell.x == 0 || cell.y == 0 || cell.x == width - 1 || cell.y == height - 1;
        if rack || wall { Occupancy::Occupied } else { Occupancy::Free }
    })
}
