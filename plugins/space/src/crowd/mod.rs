//! Crowds: many simple agents that take turns, on a board of squares or in a continuous area.
//!
//! | To | Use |
//! | --- | --- |
//! | have agents act one after another, in a random order | [`Turns`] |
//! | find who is near in continuous space | [`Area`], [`Neighbours`] |
//! | keep a value on each square | [`Board`], [`Square`], [`Layer`] |
//! | place agents on squares | [`SingleGrid`], [`MultiGrid`] |

mod area;
mod board;
mod line;
mod multi_grid;
mod neighbours;
mod single_grid;
mod strips;
mod turns;

pub use area::Area;
pub use board::{Board, Layer, Square};
pub use multi_grid::MultiGrid;
pub use neighbours::{Neighbour, Neighbours};
pub use single_grid::SingleGrid;
pub use turns::Turns;
