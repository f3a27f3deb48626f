//! The other enrolled people against whom a match is weighed.

use std::sync::Arc;

use super::{Model, Template};
use crate::{Position, population::Population};

/// Subjects in the cohort of one body part, at most. It bounds the work for each stride.
pub const COHORT_SIZE: usize = 32;

/// Tells subjects apart; the engine gives it no other meaning.
pub type Owner = i64;

/// Models that were made for one population model.
#[derive(Clone, Default)]
pub struct Cohort {
    members: Vec<(Owner, Arc<Model>)>,
}

impl Cohort {
    /// For each body part, the first [`COHORT_SIZE`] of `members` that have it will serve.
    pub fn new(members: impl IntoIterator<Item = (Owner, Arc<Model>)>, population: &Population) -> Self {
        let current = members.into_iter().filter(|(_, model)| model.is_made_for(population));
        Self { members: current.collect() }
    }

    pub fn members(&self) -> &[(Owner, Arc<Model>)] {
        &self.members
    }

    /// The member and template indices of everyone but `owner` who was enrolled at the part of
    /// `position`, on the same side if they have it.
    pub(super) fn at(&self, position: Position, owner: Owner) -> impl Iterator<Item = (usize, usize)> + '_ {
        let nearest = move |model: &Model| {
            let worn = model.coverage().map(|coverage| coverage.position).enumerate();
            let same_part = worn.filter(|(_, worn)| worn.part() == position.part());
            same_part.max_by_key(|(_, worn)| *worn == position).map(|(index, _)| index)
        };
        (self.members.iter().enumerate())
            .filter_map(move |(member, (_, model))| Some((member, nearest(model)?)))
            .take(COHORT_SIZE)
            .filter(move |(member, _)| self.members[*member].0 != owner)
    }

    pub(super) fn template(&self, (member, template): (usize, usize)) -> &Template {
        &self.members[member].1.templates[template]
    }
}
