use tickwright::Random;

const EMPTY: u8 = 0;

/// Twenty steps of Schelling's model on a byte for each cell. Returns the mean share of
/// neighbours that are alike.
pub fn schelling(seed: u64, side: usize, agents: usize, radius: usize, wants: usize) -> f64 {
    let random = &mut Random::from_seed(seed);
    // A border of empty cells saves checking for walls.
    let width = side + 2 * radius;
    let mut cells = vec![EMPTY; width * width];
    let inside = |cell: usize| (radius + cell / side) * width + radius + cell % side;
    let mut homes: Vec<_> = (0..side * side).map(inside).collect();
    random.shuffle(&mut homes);
    let mut empty = homes.split_off(agents);
    homes.iter().zip([1, 2].into_iter().cycle()).for_each(|(&home, group)| cells[home] = group);

    let count = |cells: &[u8], home: usize, group: u8| -> usize {
        let corner = home - radius * width - radius;
        let rows = (0..=2 * radius).map(|row| &cells[corner + row * width..][..=2 * radius]);
        rows.map(|row| row.iter().filter(|&&cell| cell == group).count()).sum()
    };
    for _ in 0..20 {
        random.shuffle(&mut homes);
        for home in &mut homes {
            if count(&cells, *home, cells[*home]) - 1 < wants {
                let vacancy = random.index(empty.len());
                cells.swap(*home, empty[vacancy]);
                std::mem::swap(home, &mut empty[vacancy]);
            }
        }
    }

    let share = |&home: &usize| {
        let alike = count(&cells, home, cells[home]) - 1;
        let all = alike + count(&cells, home, 3 - cells[home]);
        (all > 0).then(|| alike as f64 / all as f64)
    };
    let shares: Vec<_> = homes.iter().filter_map(share).collect();
    shares.iter().sum::<f64>() / shares.len() as f64
}
