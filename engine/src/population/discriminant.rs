//! Linear discriminant analysis: whitens the spread within people, and keeps the directions of
//! most spread between them.

use itertools::Itertools;
use nalgebra::{DMatrix, DVector};

use crate::stride::{Projection, TRAITS};

/// The share of the within-person covariance that is replaced by an even one. The recordings are of
/// one day, and would otherwise make the model trust whatever does not change within a day.
const SHRINKAGE: f64 = 0.3;

/// Each of `groups` has the raw traits of one person's strides. None if they are too few.
pub(super) fn fit(groups: impl Iterator<Item = Vec<Vec<f32>>>) -> Option<Projection> {
    let (mut means, mut within) = (Vec::new(), None);
    for strides in groups.filter(|strides| strides.len() > 1) {
        let values = strides.iter().flatten().map(|value| f64::from(*value));
        let (mean, covariance) = spread(DMatrix::from_iterator(strides[0].len(), strides.len(), values));
        within = Some(within.map_or(covariance.clone(), |sum| sum + covariance));
        means.push(mean);
    }
    let within: DMatrix<f64> = within? / means.len() as f64;
    let width = within.nrows();
    let (mean, between) = spread(DMatrix::from_columns(&means));
    let even = DMatrix::identity(width, width) * within.trace() / width as f64;
    let whitening = (within * (1.0 - SHRINKAGE) + even * SHRINKAGE).cholesky()?.l().try_inverse()?;
    let eigen = (&whitening * between * whitening.transpose()).symmetric_eigen();
    let widest =
        (0..width).sorted_by(|a, b| eigen.eigenvalues[*b].total_cmp(&eigen.eigenvalues[*a])).take(TRAITS);
    let singles = |numbers: DVector<f64>| numbers.iter().map(|number| *number as f32).collect();
    let directions = widest.map(|index| singles(whitening.tr_mul(&eigen.eigenvectors.column(index))));
    Some(Projection::new(singles(mean), directions))
}

/// The mean and the covariance of a matrix's columns.
fn spread(mut columns: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let mean = columns.column_mean();
    columns.column_iter_mut().for_each(|mut column| column -= &mean);
    let covariance = &columns * columns.transpose() / columns.ncols() as f64;
    (mean, covariance)
}
