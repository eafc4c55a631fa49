//! Criterion's statistics for the engine's workloads and their peers.

use criterion::{Criterion, SamplingMode};
use tickwright_benches::{Workload, engine, features, robots};

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for Workload { name, contenders, .. } in
        engine::workloads().into_iter().chain(features::workloads()).chain(robots::workloads())
    {
        let mut group = criterion.benchmark_group(name);
        // An iteration is a whole run, without its set-up.
        group.sampling_mode(SamplingMode::Flat);
        for contender in contenders {
            group.bench_function(contender.name, |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| (contender.run)().time).sum());
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
