use std::sync::Arc;

use tickwright_engine::Sight;

use crate::Pen;
use crate::layer::Layer;

/// A backdrop is stored once, and can afford more cells than what changes in every frame.
const MAX_BACKDROP_CELLS_ACROSS: usize = 2048;
const MAX_CELLS_ACROSS: usize = 512;

/// The encoded marks of each layer. A layer that has not changed shares its bytes with the last.
pub(super) type Frame = Vec<Arc<[u8]>>;

/// Draws a site's frames.
#[derive(Default)]
pub(super) struct Painter {
    layers: Vec<Painted>,
}

struct Painted {
    name: Arc<str>,
    marks: Arc<[u8]>,
    version: Option<u64>,
    one_in: u64,
    is_coarse: bool,
}

impl Painter {
    pub fn paint(&mut self, sight: &mut Sight) -> Frame {
        for (index, layer) in Layer::all(sight).iter().enumerate() {
            if index == self.layers.len() {
                let (name, marks) = (layer.name.clone(), Arc::default());
                self.layers.push(Painted {
                    name,
                    marks,
                    version: None,
                    one_in: 1,
                    is_coarse: false,
                });
            }
            self.layers[index].update(layer, sight);
        }
        self.layers.iter().map(|layer| layer.marks.clone()).collect()
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.layers.iter().map(|layer| layer.name.clone()).collect()
    }

    /// What has been left out.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.layers.iter().flat_map(|Painted { name, one_in, is_coarse, .. }| {
            let sampled = (*one_in > 1).then(|| format!("“{name}” shows one agent in {one_in}."));
            sampled.into_iter().chain(is_coarse.then(|| format!("“{name}” has its cells merged.")))
        })
    }
}

impl Painted {
    fn update(&mut self, layer: &Layer, sight: &mut Sight) {
        let version = layer.version.map(|version| version(sight));
        if version.is_some() && std::mem::replace(&mut self.version, version) == version {
            return;
        }
        let across = if version.is_some() { MAX_BACKDROP_CELLS_ACROSS } else { MAX_CELLS_ACROSS };
        let pen = loop {
            let mut pen = Pen::new(across);
            let agents = (layer.paint)(sight, &mut pen, self.one_in);
            let needed = agents.div_ceil(layer.max_agents) as u64;
            if needed <= self.one_in {
                break pen;
            }
            self.one_in = needed;
        };
        self.is_coarse |= pen.is_coarse;
        let marks = postcard::to_stdvec(&pen.marks).expect("marks are plain data");
        if *self.marks != *marks {
            self.marks = marks.into();
        }
    }
}
