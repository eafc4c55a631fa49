//! The plots of a sweep.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tickwright_engine::SimError;
use tickwright_record::write_whole;

use crate::page::{Page, pack};

/// The results of a sweep, to be plotted: each metric against each varied parameter.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Study {
    /// The heading.
    pub title: String,
    /// What all the runs have in common, by name.
    pub fixed: BTreeMap<String, String>,
    /// The parameters that differ between the points.
    pub varied: Vec<Varied>,
    /// One for each combination of their values.
    pub points: Vec<Point>,
    /// How many runs failed, and are left out.
    pub failures: usize,
}

/// A parameter that a sweep varies.
#[derive(Clone, Debug, Serialize)]
pub struct Varied {
    /// Its name.
    pub key: String,
    /// Its values, as they were typed.
    pub values: Vec<String>,
    /// Where each value lies on an axis, if they are all quantities of one kind.
    pub positions: Option<Vec<f64>>,
}

/// The runs of one combination of values.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    /// Its value of each varied parameter.
    pub values: Vec<String>,
    /// By metric.
    pub estimates: BTreeMap<String, Estimate>,
}

/// A mean over runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The mean.
    pub mean: f64,
    /// Half the width of its 95% interval, unless there is only one run.
    pub margin: Option<f64>,
    /// How many runs gave a value.
    pub runs: usize,
}

impl Study {
    /// Writes one HTML file, which needs no network.
    pub fn write_report(&self, path: &Path) -> Result<(), SimError> {
        write_whole(path, Page::STUDY.holding(&pack(self, &[])).as_bytes()).map(drop)
    }
}
