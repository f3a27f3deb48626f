//! Averages many strides into a few typical ones.

use super::{
    BySensor, Pattern, PatternGroup,
    align::{Fit, align, fit},
    patterns::Shapes,
};
use crate::{
    lanes::{Lanes, WIDTH},
    stride::{SHAPE_VALUES, Shape, TRAITS, Traits},
};

/// Seeds are chosen among this many patterns at most, so that the work stays linear.
const CANDIDATES: usize = 64;

const ROUNDS: usize = 2;

pub(crate) struct Cluster {
    pub centre: Pattern,
    /// Indices into the patterns that were clustered.
    pub members: Vec<usize>,
}

/// Groups `patterns` by shape into at most `count` clusters, none of them empty. All have the gyroscope, or none.
pub(crate) fn cluster(patterns: &[Pattern], count: usize) -> Vec<Cluster> {
    let groups: Vec<_> = patterns.chunks(WIDTH).map(|chunk| PatternGroup::new(chunk).shapes).collect();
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
                let shapes = mean_shapes(centre, &groups, fits, &members);
                let traits =
                    BySensor::gather(members.iter().map(|member| patterns[*member].traits.each_ref()))
                        .map(mean_traits);
                Cluster { centre: Pattern { shapes, traits }, members }
            })
            .collect();
        centres = clusters.iter().map(|cluster| cluster.centre.shapes.clone()).collect();
    }
    clusters
}

/// Picks, one by one, the shape that most improves how well all patterns are represented.
fn seeds(patterns: &[Pattern], groups: &[BySensor<Shapes>], count: usize) -> Vec<BySensor<Shape>> {
    let step = patterns.len().div_ceil(CANDIDATES.max(4 * count)).max(1);
    let candidates: Vec<(_, Vec<_>)> = patterns
        .iter()
        .step_by(step)
        .map(|p| (&p.shapes, fit(&p.shapes, groups.iter()).iter().map(|fit| fit.correlation).collect()))
        .collect();
    let mut covered = vec![Lanes::ZERO; groups.len()];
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

fn mean_shapes(
    centre: &BySensor<Shape>,
    groups: &[BySensor<Shapes>],
    fits: &[Fit],
    members: &[usize],
) -> BySensor<Shape> {
    let group_sums = members.chunk_by(|a, b| a / WIDTH == b / WIDTH).map(|neighbours| {
        let group = neighbours[0] / WIDTH;
        let sum = |values: &Lanes| neighbours.iter().map(|member| values.0[member % WIDTH]).sum::<f32>();
        align(centre, &groups[group], fits[group].phase).map(|aligned| aligned.each_ref().map(sum))
    });
    let total =
        |sums: Vec<[f32; SHAPE_VALUES]>| std::array::from_fn(|index| sums.iter().map(|sum| sum[index]).sum());
    BySensor::gather(group_sums).map(|sums| Shape::from_values(&total(sums)))
}

fn mean_traits(members: Vec<&Traits>) -> Traits {
    let mut sums = [0; TRAITS];
    for traits in &members {
        for (sum, value) in sums.iter_mut().zip(*traits) {
            *sum += i32::from(*value);
        }
    }
    sums.map(|sum| (sum as f32 / members.len() as f32).round() as i16)
}
