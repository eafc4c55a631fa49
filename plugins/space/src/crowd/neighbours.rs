//! Who is near whom in continuous space, while they move one by one.

use glam::DVec2;
use tickwright_engine::prefetch;

use super::Area;
use super::strips::{Circle, Strips};

/// The slot of a member that was removed.
const NO_SLOT: usize = usize::MAX;
/// With fewer members than this, the index stays in the processor's cache.
const MANY_MEMBERS: usize = 10_000;

/// An exact index of points in an [`Area`], each with a value that its neighbours can read.
///
/// Members are numbered from 0 in the order given. Every search sees every earlier change, and
/// its order depends on nothing but the calls made so far. Building takes linear time, so build
/// one from the agents' components in each step: then there is no index to save or go stale.
///
/// ```
/// # use tickwright_space::{DVec2, crowd::*};
/// let places = [(DVec2::new(1.0, 5.0), "ann"), (DVec2::new(5.0, 5.0), "bob")];
/// let mut park = Neighbours::new(Area::torus(10.0, 10.0)?, 2.0, places);
/// assert_eq!(park.around(0, 2.0).count(), 0);
///
/// park.update(1, DVec2::new(9.5, 5.0), "bob");
/// let seen = park.around(0, 2.0).next().unwrap();
/// assert_eq!((*seen.value, seen.offset), ("bob", DVec2::new(-1.5, 0.0)));
/// # Ok::<(), tickwright_engine::SimError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Neighbours<T> {
    area: Area,
    reach: f64,
    strips: Strips,
    /// Points and values by slot, so that neighbours are close in memory too. The point of a
    /// member that was removed is NaN, which is near nothing.
    entries: Vec<(DVec2, T)>,
    members: Vec<Member>,
    /// The furthest that any member is from where it was sorted. A short move changes no cell;
    /// searches look this much further instead.
    drift: f64,
    max_drift: f64,
    /// The slots that the latest search found, kept so that the next need not allocate.
    found: Vec<i32>,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    slot: usize,
    sorted_at: DVec2,
}

/// A member that a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour<'a, T> {
    /// The shortest way to it from the centre of the search.
    pub offset: DVec2,
    /// Its value.
    pub value: &'a T,
}

impl<T: Copy> Neighbours<T> {
    /// Indexes points with their values. Searches of any radius are exact, and those of about
    /// `reach` are the quickest. Here and below, a point outside the area is first
    /// [confined](Area::confine) to it.
    pub fn new(area: Area, reach: f64, members: impl IntoIterator<Item = (DVec2, T)>) -> Self {
        let confined = members.into_iter().map(|(point, value)| (area.confine(point), value));
        let given: Vec<_> = confined.collect();
        let (strips, slots) = Strips::new(area, reach, given.iter().map(|&(point, _)| point));
        let mut entries = given.clone();
        let enter = |(slot, (point, value)): (u32, _)| {
            entries[slot as usize] = (point, value);
            Member { slot: slot as usize, sorted_at: point }
        };
        let members = slots.into_iter().zip(given).map(enter).collect();
        let (drift, max_drift) = (0.0, strips.reach());
        Self { area, reach, strips, entries, members, drift, max_drift, found: Vec::new() }
    }

    /// A member's place and value. In a large crowd this is quicker than reading its components,
    /// which are scattered in memory.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    pub fn get(&self, member: usize) -> (DVec2, T) {
        self.entries[self.slot_of(member)]
    }

    /// The members no further than `radius` from a point, each once.
    #[inline]
    pub fn within(&mut self, point: DVec2, radius: f64) -> impl Iterator<Item = Neighbour<'_, T>> {
        self.search(Circle { centre: self.area.confine(point), radius, except: NO_SLOT })
    }

    /// The other members no further than `radius` from this one, each once.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    pub fn around(&mut self, member: usize, radius: f64) -> impl Iterator<Item = Neighbour<'_, T>> {
        let slot = self.slot_of(member);
        if self.members.len() >= MANY_MEMBERS {
            self.prepare_for_next(member, radius);
        }
        self.search(Circle { centre: self.entries[slot].0, radius, except: slot })
    }

    /// Gives a member a new place and value.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    pub fn update(&mut self, member: usize, point: DVec2, value: T) {
        let (area, slot) = (self.area, self.slot_of(member));
        let point = area.confine(point);
        let drift = area.offset(self.members[member].sorted_at, point).abs();
        if drift.x <= self.max_drift && drift.y <= self.max_drift {
            if drift.max_element() > self.drift {
                self.drift = drift.max_element();
            }
            self.strips.set(slot, point);
            self.entries[slot] = (point, value);
        } else {
            self.remove(member);
            self.place_unsorted(member, point, value);
        }
    }

    /// Adds a member, and returns its number.
    pub fn insert(&mut self, point: DVec2, value: T) -> usize {
        let (member, point) = (self.members.len(), self.area.confine(point));
        self.members.push(Member { slot: NO_SLOT, sorted_at: point });
        self.place_unsorted(member, point, value);
        member
    }

    /// Removes a member, unless it is gone already. The others keep their numbers.
    pub fn remove(&mut self, member: usize) -> Option<T> {
        let slot = std::mem::replace(&mut self.members.get_mut(member)?.slot, NO_SLOT);
        let (point, value) = self.entries.get_mut(slot)?;
        *point = DVec2::NAN;
        Some(*value)
    }

    #[inline]
    fn slot_of(&self, member: usize) -> usize {
        match self.members.get(member) {
            Some(&Member { slot, .. }) if slot != NO_SLOT => slot,
            _ => panic!("member {member} was removed from these neighbours, or never added"),
        }
    }

    /// Members usually search in turn, and in a large crowd each search is mostly waits for memory.
    #[inline(never)]
    fn prepare_for_next(&self, member: usize, radius: f64) {
        let Some(next) = self.members.get(member + 1) else { return };
        prefetch_entry(&self.entries, next.slot);
        self.strips.prefetch(next.sorted_at, radius + self.drift);
    }

    fn place_unsorted(&mut self, member: usize, point: DVec2, value: T) {
        self.members[member] = Member { slot: self.strips.push(point), sorted_at: point };
        self.entries.push((point, value));
        // Balances the searches, which read every unsorted point, against the cost of sorting.
        if self.strips.unsorted().len() > 8 * self.members.len().isqrt() {
            self.sort_again();
        }
    }

    fn sort_again(&mut self) {
        let mut members = std::mem::take(&mut self.members);
        let present = members.iter().filter(|member| member.slot != NO_SLOT);
        let present = present.map(|member| self.entries[member.slot]);
        *self = Self::new(self.area, self.reach, present);
        let present = members.iter_mut().filter(|member| member.slot != NO_SLOT);
        present.zip(&self.members).for_each(|(member, sorted)| *member = *sorted);
        self.members = members;
    }

    #[inline]
    fn search(&mut self, circle: Circle) -> impl Iterator<Item = Neighbour<'_, T>> {
        let count = self.strips.search(circle, self.drift, &mut self.found);
        let (area, Circle { centre, radius, .. }) = (self.area, circle);
        let may_wrap = area.is_near_seam(centre, radius);
        let entries = self.entries.as_slice();
        if entries.len() >= MANY_MEMBERS {
            self.found[..count].iter().for_each(|&slot| prefetch_entry(entries, slot as usize));
        }
        self.found[..count].iter().filter_map(move |&slot| {
            let (point, value) = &entries[slot as usize];
            let offset = if may_wrap { area.offset(centre, *point) } else { point - centre };
            (offset.length_squared() <= radius * radius).then_some(Neighbour { offset, value })
        })
    }
}

#[inline(always)]
fn prefetch_entry<E>(entries: &[E], slot: usize) {
    prefetch(entries.get(slot..=slot).unwrap_or_default().as_ptr_range());
}

#[cfg(test)]
mod tests {
    use fearless_simd::Level;
    use tickwright_engine::Random;

    use super::*;

    /// Often on an edge, a hair from one, or on a lattice, so that distances tie with radii.
    fn awkward_point(area: Area, random: &mut Random) -> DVec2 {
        area.size().map(|side| match random.below(8) {
            0 => *random.pick(&[0.0, -1e-20, side, side.next_down(), 2.5 * side]).unwrap(),
            1..4 => random.uniform(0.0..side).floor(),
            _ => random.uniform(0.0..side),
        })
    }

    /// Tries each of the nine images of a point on a torus.
    fn least_distance_squared(area: Area, from: DVec2, to: DVec2) -> f64 {
        let laps: &[f64] = if area.is_torus() { &[-1.0, 0.0, 1.0] } else { &[0.0] };
        let images = laps.iter().flat_map(|&x| laps.iter().map(move |&y| DVec2::new(x, y)));
        images
            .map(|laps| (to - from + laps * area.size()).length_squared())
            .fold(f64::MAX, f64::min)
    }

    #[test]
    fn searches_agree_with_brute_force_while_members_move_come_and_go() {
        for seed in 0..300 {
            let random = &mut Random::from_seed(seed);
            let [width, height] = [(); 2].map(|()| *random.pick(&[0.3, 7.0, 20.0, 64.0]).unwrap());
            let area = [Area::walled, Area::torus][seed as usize % 2](width, height).unwrap();
            let radii = [0.0, 1e-9, 1.0, 2.0, 5.0, width / 2.0, 0.7 * width, 1e300, f64::INFINITY];
            let count = *random.pick(&[0, 1, 9, 200]).unwrap();
            let given: Vec<_> = (0..count).map(|_| awkward_point(area, random)).collect();
            let reach = *random.pick(&radii).unwrap();
            let mut index = Neighbours::new(area, reach, given.iter().copied().zip(0..));
            let mut points: Vec<_> = given.iter().map(|&it| Some(area.confine(it))).collect();

            for _ in 0..200 {
                let (member, anywhere) = (random.index(points.len()), awkward_point(area, random));
                let radius = *random.pick(&radii).unwrap();
                let at = points.get(member).copied().flatten();
                let (centre, mut found): (_, Vec<_>) = match at {
                    Some(at) => (at, index.around(member, radius).collect()),
                    None => (area.confine(anywhere), index.within(anywhere, radius).collect()),
                };
                found.sort_by_key(|other| other.value);
                let found = found.iter().map(|it| (*it.value, it.offset.length_squared()));
                let expected = (0..points.len())
                    .filter(|&other| other != member)
                    .filter_map(|it| Some((it, least_distance_squared(area, centre, points[it]?))))
                    .filter(|&(_, squared)| squared <= radius * radius);
                assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "seed {seed}");

                match (at, random.below(8)) {
                    (None, _) | (_, 0) => {
                        assert_eq!(index.insert(anywhere, points.len()), points.len());
                        points.push(Some(area.confine(anywhere)));
                    }
                    (_, 1) => {
                        assert_eq!([(); 2].map(|()| index.remove(member)), [Some(member), None]);
                        points[member] = None;
                    }
                    (Some(at), kind) => {
                        let step = DVec2::new(random.uniform(-1.0..1.0), random.uniform(-1.0..1.0));
                        let to = if kind < 4 { anywhere } else { at + step };
                        index.update(member, to, member);
                        assert_eq!(index.get(member), (area.confine(to), member));
                        points[member] = Some(area.confine(to));
                    }
                }
            }
        }
    }

    #[test]
    fn a_crowd_large_enough_to_be_prefetched_is_searched_exactly() {
        for area in [Area::walled(300.0, 200.0).unwrap(), Area::torus(300.0, 200.0).unwrap()] {
            let random = &mut Random::from_seed(1);
            let point = |_| area.confine(awkward_point(area, random));
            let points: Vec<_> = (0..MANY_MEMBERS).map(point).collect();
            let mut index = Neighbours::new(area, 5.0, points.iter().map(|&point| (point, ())));
            for member in MANY_MEMBERS - 40..MANY_MEMBERS {
                let radius = [5.0, 170.0, f64::INFINITY, f64::NAN][member % 4];
                let squares =
                    points.iter().map(|&to| least_distance_squared(area, points[member], to));
                let near = squares.filter(|&squared| squared <= radius * radius).count();
                assert_eq!(index.around(member, radius).count(), near.saturating_sub(1));
            }
        }
    }

    #[test]
    fn the_width_of_vectors_changes_neither_the_neighbours_nor_their_order() {
        let (area, random) = (Area::torus(30.0, 20.0).unwrap(), &mut Random::from_seed(1));
        let mut widest =
            Neighbours::new(area, 4.0, (0..500).map(|it| (awkward_point(area, random), it)));
        let mut narrowest = widest.clone();
        narrowest.strips.level = Level::baseline();
        assert!((0..500).all(|it| widest.around(it, 4.0).eq(narrowest.around(it, 4.0))));
    }

    #[test]
    fn what_is_not_a_number_is_near_nothing() {
        for area in [Area::walled(9.0, 9.0).unwrap(), Area::torus(9.0, 9.0).unwrap()] {
            let mut index = Neighbours::new(area, f64::NAN, [(DVec2::ONE, 'a'), (DVec2::NAN, 'b')]);
            let searches = [(0, 99.0), (1, 99.0), (0, f64::NAN), (0, -99.0)];
            assert_eq!(
                searches.map(|(member, radius)| index.around(member, radius).count()),
                [0; 4]
            );
        }
    }
}
