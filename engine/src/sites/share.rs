use std::ops::Range;

use crate::error::SimResult;
use crate::{SimError, SiteId};

/// Each site costs a world of its own, and a visit in every window.
const MAX_SITES: usize = 4096;

/// Which sites a node runs. Each has a block of them, so the order of nodes is that of sites.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub node: usize,
    pub nodes: usize,
    pub site_count: usize,
}

impl Share {
    pub fn new((node, nodes): (u16, u16), site_count: usize) -> SimResult<Self> {
        if !(1..=MAX_SITES).contains(&site_count) {
            return Err(SimError::setup(format!("a simulation cannot have {site_count} sites"))
                .help(format!("give it from 1 to {MAX_SITES}")));
        }
        if node >= nodes {
            return Err(SimError::setup(format!("there is no node {node} among {nodes}"))
                .help("nodes are numbered from 0"));
        }
        if usize::from(nodes) > site_count {
            let cause = format!("{nodes} nodes need a site each, and the model has {site_count}");
            return Err(SimError::setup(cause).help("use fewer nodes, or give it more sites"));
        }
        Ok(Self { node: node.into(), nodes: nodes.into(), site_count })
    }

    #[inline]
    pub fn sites(self) -> Range<usize> {
        if self.nodes == 1 {
            return 0..self.site_count;
        }
        let first_of = |node: usize| (node * self.site_count).div_ceil(self.nodes);
        first_of(self.node)..first_of(self.node + 1)
    }

    pub fn node_of(self, site: SiteId) -> usize {
        usize::from(site.0) * self.nodes / self.site_count
    }

    /// The site's place among this node's, if it is one of them.
    #[inline]
    pub fn index_of(self, site: SiteId) -> Option<usize> {
        let (sites, site) = (self.sites(), usize::from(site.0));
        sites.contains(&site).then(|| site - sites.start)
    }
}
