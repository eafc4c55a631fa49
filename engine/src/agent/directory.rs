use bevy_ecs::prelude::*;
use foldhash::HashMap;

use super::{AgentId, SiteId};

const PAGE_SIZE: usize = 256;

/// Finds a site's living agents by id and by name.
///
/// Serial numbers are never reused, so the table is kept in pages, and a page is freed with its
/// last agent. Memory then follows the population, not the number of births.
pub(crate) struct Directory {
    site: SiteId,
    /// How many ids have been given out.
    pub births: u64,
    pub living: usize,
    /// Whether a birth has been refused, which has ended the run.
    pub has_overflowed: bool,
    pages: Vec<Option<Box<Page>>>,
    pub names: HashMap<String, AgentId>,
    /// Whether the engine is told of each spawn and despawn, which only tasks and watchers need.
    pub announces_changes: bool,
}

struct Page {
    living: usize,
    entries: [Entry; PAGE_SIZE],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    entity: Option<Entity>,
    mail_sent: u64,
}

impl Directory {
    pub fn new(site: SiteId) -> Self {
        Self {
            site,
            births: 0,
            living: 0,
            has_overflowed: false,
            pages: Vec::new(),
            names: HashMap::default(),
            announces_changes: false,
        }
    }

    #[inline]
    pub fn reserve_id(&mut self) -> AgentId {
        self.births += 1;
        AgentId::new(self.site, self.births - 1)
    }

    /// Returns false for an id that was not reserved here, or that is taken.
    #[inline]
    pub fn enrol(&mut self, agent: AgentId, entity: Entity) -> bool {
        let is_reserved = agent.serial() < self.births;
        let Some((page, row)) = self.place(agent).filter(|_| is_reserved) else { return false };
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, || None);
        }
        let empty = || Box::new(Page { living: 0, entries: [Entry::default(); PAGE_SIZE] });
        let page = self.pages[page].get_or_insert_with(empty);
        let is_free = page.entries[row].entity.is_none();
        if is_free {
            page.entries[row].entity = Some(entity);
            page.living += 1;
            self.living += 1;
        }
        is_free
    }

    /// Forgets a living agent.
    #[inline]
    pub fn withdraw(&mut self, agent: AgentId) {
        let (index, row) = self.place(agent).expect("a living agent has a place");
        let page = self.pages[index].as_mut().expect("a living agent has a page");
        page.entries[row].entity = None;
        page.living -= 1;
        self.living -= 1;
        if page.living == 0 {
            self.pages[index] = None;
        }
    }

    #[inline]
    pub fn entity(&self, agent: AgentId) -> Option<Entity> {
        let (page, row) = self.place(agent)?;
        self.pages.get(page)?.as_ref()?.entries[row].entity
    }

    /// How many messages a living agent has sent.
    #[inline]
    pub fn mail_sent(&mut self, agent: AgentId) -> Option<&mut u64> {
        let (page, row) = self.place(agent)?;
        let entry = &mut self.pages.get_mut(page)?.as_mut()?.entries[row];
        entry.entity.map(|_| &mut entry.mail_sent)
    }

    #[inline]
    fn place(&self, agent: AgentId) -> Option<(usize, usize)> {
        let serial = agent.serial() as usize;
        (agent.site() == self.site).then_some((serial / PAGE_SIZE, serial % PAGE_SIZE))
    }
}
