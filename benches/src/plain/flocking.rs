use tickwright::Random;
use tickwright::space::DVec2;

/// Flocking with a list of birds for each cell of at least `sight` across. Returns the mean number
/// of neighbours. The torus must be three such cells across, or more.
pub fn flocking(seed: u64, side: f64, birds: usize, sight: f64, steps: u64) -> f64 {
    let random = &mut Random::from_seed(seed);
    let across = (side / sight) as usize;
    let cell_along = |at: f64| ((at * (across as f64 / side)) as usize).min(across - 1);
    let cell_of = |at: DVec2| cell_along(at.y) * across + cell_along(at.x);
    // The three cells along an axis, and what brings a point in each next to the middle one.
    let beside = |cell: usize| {
        let before = if cell == 0 { (across - 1, -side) } else { (cell - 1, 0.0) };
        let after = if cell == across - 1 { (0, side) } else { (cell + 1, 0.0) };
        [before, (cell, 0.0), after]
    };

    let mut positions: Vec<_> =
        (0..birds).map(|_| DVec2::new(random.unit(), random.unit()) * side).collect();
    let mut velocities: Vec<_> = (0..birds)
        .map(|_| DVec2::new(random.uniform(-1.0..1.0), random.uniform(-1.0..1.0)))
        .collect();
    let mut cells = vec![Vec::new(); across * across];
    (0..birds).for_each(|bird| cells[cell_of(positions[bird])].push(bird));

    let (mut order, mut sightings) = (Vec::from_iter(0..birds), 0);
    for _ in 0..steps {
        random.shuffle(&mut order);
        for &me in &order {
            let (at, mut steering, mut seen) = (positions[me], DVec2::ZERO, 0_u64);
            for (row, up) in beside(cell_along(at.y)) {
                for (column, right) in beside(cell_along(at.x)) {
                    for &other in &cells[row * across + column] {
                        let offset = positions[other] - (at - DVec2::new(right, up));
                        let squared = offset.length_squared();
                        if squared <= sight * sight && other != me {
                            let pull = if squared < 1.0 { 0.03 - 0.015 } else { 0.03 };
                            steering += pull * offset + 0.05 * velocities[other];
                            seen += 1;
                        }
                    }
                }
            }
            sightings += seen;
            velocities[me] = (velocities[me] + steering / seen.max(1) as f64).normalize();
            let wrap = |at: f64| {
                if at < 0.0 {
                    at + side
                } else if at >= side {
                    at - side
                } else {
                    at
                }
            };
            positions[me] = (at + velocities[me]).map(wrap);
            let (from, to) = (cell_of(at), cell_of(positions[me]));
            if from != to {
                let index = cells[from].iter().position(|&bird| bird == me);
                cells[from].swap_remove(index.expect("a bird is in its cell"));
                cells[to].push(me);
            }
        }
    }
    sightings as f64 / (birds as u64 * steps) as f64
}
