//! Averages many strides into a few typical ones.

use super::{
    Pattern,
    align::{Fit, align, fit},
    patterns::Shapes,
};
use crate::{
    lanes::WIDTH,
    stride::{SHAPE_VALUES, Shape, TRAITS},
};

/// Seeds are chosen among this many patterns at most, so that the work stays linear.
const CANDIDATES: usize = 64;

const ROUNDS: usize = 2;

pub(crate) struct Cluster {
    pub centre: Pattern,
    /// Indices into the patterns that were clustered.
    pub members: Vec<usize>,
}

/// Groups `patterns` by shape into at most `count` clusters, none of them empty.
pub(crate) fn cluster(patterns: &[Pattern], count: usize) -> Vec<Cluster> {
    let groups: Vec<_> =
        patterns.chunks(WIDTH).map(|chunk| Shapes::of(chunk.iter().map(|p| &p.shape))).collect();
    let mut centres = seeds(patterns, &groups, count);
    let mut clusters = Vec::new();
    for _ in 0..ROUNDS {
        let fits: Vec<Vec<Fit>> = centres.iter().map(|centre| fit(centre, groups.iter())).collect();
        let mut memberships = vec![Vec::new(); centres.len()];
        for index in 0..patterns.len() {
            let likeness = |centre: &usize| fits[*centre][index / WIDTH].correlation.0[index % WIDTH];
            let nearest = (0..centres.len()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            memberships[nearest.unwrap_or(0)].push(index);
        }
        clusters = itertools::izip!(&centres, &fits, memberships)
            .filter(|(.., members)| !members.is_empty())
            .map(|(centre, fits, members)| {
                let shape = mean_shape(centre, &groups, fits, &members);
                Cluster { centre: Pattern { shape, traits: mean_traits(patterns, &members) }, members }
            })
            .collect();
        centres = clusters.iter().map(|cluster| cluster.centre.shape.clone()).collect();
    }
    clusters
}

/// Picks, one by one, the shape that most improves how well all patterns are represented.
fn seeds(patterns: &[Pattern], groups: &[Shapes], count: usize) -> Vec<Shape> {
    let step = patterns.len().div_ceil(CANDIDATES.max(4 * count)).max(1);
    let candidates: Vec<(&Shape, Vec<_>)> = patterns
        .iter()
        .step_by(step)
        .map(|p| (&p.shape, fit(&p.shape, groups.iter()).iter().map(|fit| fit.correlation).collect()))
        .collect();
    let mut covered = vec![crate::lanes::Lanes::ZERO; groups.len()];
    let mut seeds = Vec::new();
    for _ in 0..count.clamp(1, candidates.len().max(1)) {
        let gains = candidates.iter().map(|candidate| {
            let each = candidate.1.iter().zip(&covered).map(|(own, best)| own.max(*best).sum());
            (each.sum::<f32>(), candidate)
        });
        if let Some((_, (shape, likeness))) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) {
            covered.iter_mut().zip(likeness).for_each(|(best, own)| *best = own.max(*best));
            seeds.push((*shape).clone());
        }
    }
    seeds
}

fn mean_shape(centre: &Shape, groups: &[Shapes], fits: &[Fit], members: &[usize]) -> Shape {
    let mut sum = [0.0; SHAPE_VALUES];
    for neighbours in members.chunk_by(|a, b| a / WIDTH == b / WIDTH) {
        let group = neighbours[0] / WIDTH;
        for (sum, values) in sum.iter_mut().zip(&align(centre, &groups[group], fits[group].phase)) {
            *sum += neighbours.iter().map(|member| values.0[member % WIDTH]).sum::<f32>();
        }
    }
    Shape::from_values(&sum)
}

fn mean_traits(patterns: &[Pattern], members: &[usize]) -> [f32; TRAITS] {
    let mut mean = [0.0; TRAITS];
    for member in members {
        for (mean, value) in mean.iter_mut().zip(&patterns[*member].traits) {
            *mean += value / members.len() as f32;
        }
    }
    mean
}
