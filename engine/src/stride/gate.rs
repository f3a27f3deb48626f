//! Tells gait from other rhythms, such as brushing teeth or clapping, with a small forest.

use linfa::{Dataset, traits::Fit};
use linfa_trees::{DecisionTree, TreeNode};
use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng, seq::index};
use rand_pcg::Pcg64;
use rustfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};

use super::Harmonics;
use crate::{
    BodyPart,
    tree::{Node, Tree},
};

const FEATURES: usize = 27;
const TREES: usize = 12;
const DEPTH: usize = 10;
const FEATURES_A_TREE: usize = 19;
const EXAMPLES_A_TREE: usize = 8000;

/// Seconds a stride.
const SLOWEST_RUN: f32 = 0.84;

/// The ways of moving that identify someone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity {
    Walking,
    Running,
    Stairs,
    Cycling,
}

/// The forest's probability of each [`Activity`]. What is left of one is other movement.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Votes(pub [f32; 4]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Gate(Vec<Tree<[u8; 4]>>);

pub(crate) struct GateFeatures {
    values: [f32; FEATURES],
    period: f32,
}

impl Activity {
    pub const ALL: [Self; 4] = [Self::Walking, Self::Running, Self::Stairs, Self::Cycling];
}

impl Votes {
    pub fn gait(self) -> f32 {
        self.0.iter().sum()
    }

    /// Hands have many rhythms of their own. Legs and trunk have few, and get the benefit of the doubt.
    pub fn is_gait(self, part: BodyPart) -> bool {
        self.gait() >= if part.is_arm() { 0.4 } else { 0.25 }
    }

    pub fn for_any(self, activities: &[Activity]) -> f32 {
        activities.iter().map(|activity| self.0[*activity as usize]).sum()
    }

    pub fn likeliest(self) -> Activity {
        let vote = |activity: &Activity| self.0[*activity as usize];
        let likeliest = Activity::ALL.into_iter().max_by(|a, b| vote(a).total_cmp(&vote(b)));
        likeliest.unwrap_or(Activity::Walking)
    }
}

impl GateFeatures {
    pub fn of(stride: &Harmonics, part: BodyPart) -> Self {
        let (vertical, level, total) = stride.amplitudes();
        let vigour = stride.pace.vigour;
        let share = |amplitudes: &[f32]| amplitudes.iter().map(|a| (a / total).powi(2)).sum::<f32>();
        // Where harmonics and jolts fall in the step tells stairs and pedals from level walking.
        let [first, second, _, fourth, ..] = stride.motion[2];
        let skew = |number: Complex32| number / (number.norm_sqr().sqrt() + 1e-9);
        let [uneven, leaning, jolted] = [
            first * first * second.conj(),
            second * second * fourth.conj(),
            stride.jolts[0][1] * second.conj(),
        ]
        .map(skew);
        let values = [
            uneven.re,
            uneven.im,
            leaning.re,
            leaning.im,
            jolted.re,
            jolted.im,
            stride.jolts[0][0].norm_sqr(),
            stride.jolts[0][1].norm_sqr(),
            f32::from(part.is_arm()),
            f32::from(part.is_trunk()),
            f32::from(stride.has_gravity()),
            stride.pace.period,
            vigour,
            stride.regularity,
            stride.symmetry,
            stride.central_vigour / vigour,
            stride.drift / vigour,
            stride.roughness / vigour,
            total / vigour,
            share(&vertical),
            vertical[1],
            share(&vertical[..1]),
            share(&vertical[1..2]),
            share(&vertical[2..4]),
            share(&level[..1]),
            share(&level[1..2]),
            share(&vertical[4..]) + share(&level[4..]),
        ];
        Self { values, period: stride.pace.period }
    }
}

impl Gate {
    pub fn vote(&self, features: &GateFeatures) -> Votes {
        let mut votes = [0.0; 4];
        for (_, leaf) in self.0.iter().filter_map(|tree| tree.leaf(&features.values)) {
            for (vote, share) in votes.iter_mut().zip(leaf) {
                *vote += f32::from(*share);
            }
        }
        // Nobody runs with strides this long; the forest knows few hard walks at the lower leg.
        if features.period > SLOWEST_RUN {
            votes[Activity::Walking as usize] += std::mem::take(&mut votes[Activity::Running as usize]);
        }
        Votes(votes.map(|vote| vote / (255.0 * self.0.len() as f32)))
    }

    /// Fits the forest. An example without an activity is movement that is not gait.
    pub fn fit(examples: &[(GateFeatures, Option<Activity>)]) -> Result<Self, linfa::Error> {
        let mut random = Pcg64::seed_from_u64(1);
        let mut trees = Vec::new();
        for _ in 0..TREES {
            let columns = index::sample(&mut random, FEATURES, FEATURES_A_TREE).into_vec();
            let rows: Vec<_> =
                (0..EXAMPLES_A_TREE).map(|_| &examples[random.random_range(..examples.len())]).collect();
            let records =
                Array2::from_shape_fn((rows.len(), columns.len()), |(r, c)| rows[r].0.values[columns[c]]);
            let classes: Array1<usize> =
                rows.iter().map(|(_, activity)| activity.map_or(4, |a| a as usize)).collect();
            let fitted = DecisionTree::params()
                .max_depth(Some(DEPTH))
                .min_weight_leaf(10.0)
                .fit(&Dataset::new(records, classes))?;
            let mut tree = Tree(Vec::new());
            flatten(fitted.root_node(), &columns, &mut tree.0);
            fill_leaves(&mut tree, examples);
            trees.push(tree);
        }
        Ok(Self(trees))
    }
}

/// Appends `node` and all below it, and returns its index.
fn flatten(node: &TreeNode<f32, usize>, columns: &[usize], nodes: &mut Vec<Node<[u8; 4]>>) -> u16 {
    let index = nodes.len();
    nodes.push(Node::Leaf([0; 4]));
    if let (false, [Some(below), Some(above)]) = (node.is_leaf(), &node.children()[..]) {
        let (column, threshold, _) = node.split();
        let (below, above) = (flatten(below, columns, nodes), flatten(above, columns, nodes));
        nodes[index] = Node::Split { feature: columns[column] as u16, threshold, below, above };
    }
    index as u16
}

/// linfa's leaves name one class; these hold each activity's share of the examples that reach them.
fn fill_leaves(tree: &mut Tree<[u8; 4]>, examples: &[(GateFeatures, Option<Activity>)]) {
    let mut counts = vec![[0usize; 5]; tree.0.len()];
    for (features, activity) in examples {
        if let Some((index, _)) = tree.leaf(&features.values) {
            counts[index][activity.map_or(4, |activity| activity as usize)] += 1;
        }
    }
    for (node, counts) in tree.0.iter_mut().zip(counts) {
        if let Node::Leaf(shares) = node {
            let total = counts.iter().sum::<usize>().max(1);
            *shares = std::array::from_fn(|class| (255 * counts[class] / total) as u8);
        }
    }
}
