//! A bounding-box hierarchy: the one index behind ray casting, collisions and clearances.

use std::ops::Range;

use glam::DVec2;

use crate::shapes::Rect;

/// Each side of a split gets at least about one in this many of the boxes.
const MAX_IMBALANCE: usize = 4;

/// Deep enough for a hundred million leaves at that imbalance, which is more than a map can have.
pub(crate) const MAX_DEPTH: usize = 72;

/// A binary tree over numbered boxes. The root is node 0.
#[derive(Clone, Debug)]
pub(crate) struct BoxTree {
    pub nodes: Vec<Node>,
    /// Each box with its number, in the order of the leaves.
    pub boxes: Vec<(Rect, usize)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub bounds: Rect,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    /// A run of [`BoxTree::boxes`].
    Leaf(Range<usize>),
    /// The first child follows its parent, and `second` says where the other is. Its boxes have
    /// their centres beyond `cut`, along `axis`.
    Fork { second: usize, axis: u8, cut: f64 },
}

impl BoxTree {
    /// Numbers `boxes` from 0, and gathers them into leaves of up to `per_leaf`.
    pub fn new(boxes: impl IntoIterator<Item = Rect>, per_leaf: usize) -> Self {
        let boxes: Vec<_> = boxes.into_iter().zip(0..).collect();
        let mut tree =
            Self { nodes: Vec::with_capacity(2 * boxes.len().div_ceil(per_leaf)), boxes };
        tree.grow(0..tree.boxes.len(), per_leaf);
        tree
    }

    fn grow(&mut self, run: Range<usize>, per_leaf: usize) {
        let boxes = &mut self.boxes[run.clone()];
        let Some(bounds) = boxes.iter().map(|one| one.0).reduce(Rect::union) else { return };
        let at = self.nodes.len();
        self.nodes.push(Node { bounds, content: Content::Leaf(run.clone()) });
        if boxes.len() <= per_leaf {
            return;
        }
        let size = bounds.max - bounds.min;
        let axis = usize::from(size.y > size.x);
        let place = |one: &(Rect, usize)| one.0.centre()[axis];
        // Cutting through the middle of the space gives tighter boxes than halving the count.
        let below = boxes.iter().filter(|one| place(one) < bounds.centre()[axis]).count();
        let least = boxes.len() / MAX_IMBALANCE;
        let wanted = below.clamp(least, boxes.len() - least);
        // Full leaves make loops of one length, which the processor predicts.
        let leaves = ((wanted + per_leaf / 2) / per_leaf).clamp(1, (boxes.len() - 1) / per_leaf);
        let half = leaves * per_leaf;
        boxes.select_nth_unstable_by(half, |a, b| place(a).total_cmp(&place(b)));
        let cut = place(&boxes[half]);
        self.grow(run.start..run.start + half, per_leaf);
        self.nodes[at].content = Content::Fork { second: self.nodes.len(), axis: axis as u8, cut };
        self.grow(run.start + half..run.end, per_leaf);
    }

    /// Visits every box within `reach` of `point`. The order is not defined, so no result may
    /// depend on it.
    pub fn near(&self, point: DVec2, reach: f64, mut visit: impl FnMut(usize, Rect)) {
        let is_near = |bounds: Rect| bounds.distance_squared(point) <= reach * reach;
        let mut waiting = [0; MAX_DEPTH];
        let mut depth = usize::from(!self.nodes.is_empty());
        while depth > 0 {
            depth -= 1;
            let at = waiting[depth];
            let node = &self.nodes[at];
            match &node.content {
                _ if !is_near(node.bounds) => {}
                Content::Leaf(run) => {
                    let near = self.boxes[run.clone()].iter().filter(|one| is_near(one.0));
                    near.for_each(|&(bounds, number)| visit(number, bounds));
                }
                &Content::Fork { second, .. } => {
                    waiting[depth..depth + 2].copy_from_slice(&[second, at + 1]);
                    depth += 2;
                }
            }
        }
    }
}
