use tickwright::Random;

#[derive(Clone, Copy)]
struct Animal {
    x: usize,
    y: usize,
    energy: f64,
}

impl Animal {
    /// Moves to an adjacent cell, and returns its number.
    fn wander(&mut self, side: usize, random: &mut Random) -> usize {
        self.energy -= 1.0;
        loop {
            let step = [0, 1, 2, 3, 5, 6, 7, 8][random.index(8)];
            let (x, y) = ((self.x + step % 3).wrapping_sub(1), (self.y + step / 3).wrapping_sub(1));
            if x < side && y < side {
                (self.x, self.y) = (x, y);
                return y * side + x;
            }
        }
    }
}

/// A hundred steps of wolves and sheep, each species in a vector. `animals` and `breeding` are for
/// sheep and then wolves. Returns how many cells have grown grass.
pub fn wolfsheep(
    seed: u64,
    side: usize,
    animals: [usize; 2],
    regrowth: u16,
    breeding: [f64; 2],
) -> f64 {
    let random = &mut Random::from_seed(seed);
    let countdown =
        |_| if random.chance(0.5) { 0 } else { 1 + random.below(regrowth.into()) as u16 };
    let mut grass: Vec<_> = (0..side * side).map(countdown).collect();
    let [mut sheep, mut wolves] = [(animals[0], 5), (animals[1], 13)].map(|(count, meal)| {
        let animal = |_| Animal {
            x: random.index(side),
            y: random.index(side),
            energy: (1 + random.below(2 * meal)) as f64,
        };
        Vec::from_iter((0..count).map(animal))
    });

    let mut prey = vec![Vec::new(); side * side];
    for _ in 0..100 {
        random.shuffle(&mut sheep);
        for me in 0..sheep.len() {
            let cell = sheep[me].wander(side, random);
            if grass[cell] == 0 {
                grass[cell] = regrowth;
                sheep[me].energy += 5.0;
            }
            if sheep[me].energy < 1.0 {
                sheep[me].energy = -1.0;
                continue;
            }
            prey[cell].push(me);
            if random.chance(breeding[0]) {
                sheep[me].energy /= 2.0;
                prey[cell].push(sheep.len());
                sheep.push(sheep[me]);
            }
        }
        random.shuffle(&mut wolves);
        for me in 0..wolves.len() {
            let here = &mut prey[wolves[me].wander(side, random)];
            if !here.is_empty() {
                sheep[here.swap_remove(random.index(here.len()))].energy = -1.0;
                wolves[me].energy += 13.0;
            }
            if wolves[me].energy >= 0.0 && random.chance(breeding[1]) {
                wolves[me].energy /= 2.0;
                wolves.push(wolves[me]);
            }
        }
        sheep.retain(|sheep| sheep.energy >= 0.0);
        wolves.retain(|wolf| wolf.energy >= 0.0);
        sheep.iter().for_each(|sheep| prey[sheep.y * side + sheep.x].clear());
        grass.iter_mut().for_each(|steps| *steps = steps.saturating_sub(1));
    }
    grass.iter().filter(|&&steps| steps == 0).count() as f64
}
