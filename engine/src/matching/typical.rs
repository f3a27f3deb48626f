//! Typical strides: of one person at one position, or of the population.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Pattern, PatternGroup, cluster};
use crate::lanes::WIDTH;

/// Strides averaged into one typical stride, at least.
pub(super) const STRIDES_A_CLUSTER: usize = 2;

/// Where only some strides have the gyroscope, a smaller share of either kind is not kept apart.
const SMALLEST_SHARE: f32 = 0.1;

/// Those that have the gyroscope come first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Typical(Vec<PatternGroup>);

impl Typical {
    /// Adds up to `room` that stand for `patterns`, in groups of their own, so that they displace none that
    /// are there. Returns for each the index of one of the patterns that it stands for.
    pub fn learn(&mut self, patterns: Vec<Pattern>, room: usize) -> Vec<usize> {
        let gyro_share =
            patterns.iter().filter(|pattern| pattern.has_gyro()).count() as f32 / patterns.len() as f32;
        let (mut with_gyro, mut plain) = (Vec::new(), Vec::new());
        for (index, pattern) in patterns.into_iter().enumerate() {
            if pattern.has_gyro() && gyro_share >= SMALLEST_SHARE {
                with_gyro.push((index, pattern));
            } else if gyro_share <= 1.0 - SMALLEST_SHARE {
                plain.push((index, pattern.without_gyro()));
            }
        }
        let mut examples = Vec::new();
        for kind in [with_gyro, plain].into_iter().filter(|kind| !kind.is_empty()) {
            let (indices, patterns): (Vec<_>, Vec<_>) = kind.into_iter().unzip();
            let clusters = cluster(&patterns, (patterns.len() / STRIDES_A_CLUSTER).min(room));
            examples
                .extend(clusters.iter().map(|cluster| indices[cluster.members[cluster.members.len() / 2]]));
            self.add(&clusters.into_iter().map(|cluster| cluster.centre).collect_vec());
        }
        examples
    }

    pub fn add(&mut self, patterns: &[Pattern]) {
        self.0.extend(patterns.chunks(WIDTH).map(PatternGroup::new));
        self.0.sort_by_key(|group| !group.has_gyro());
    }

    pub fn all(&self) -> &[PatternGroup] {
        &self.0
    }

    pub fn with_gyro(&self) -> &[PatternGroup] {
        &self.0[..self.0.partition_point(PatternGroup::has_gyro)]
    }

    pub fn without_gyro(&self) -> &[PatternGroup] {
        &self.0[self.with_gyro().len()..]
    }
}
