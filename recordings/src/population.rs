//! Reads a population model.

use std::{path::Path, sync::Arc};

use stridegate_engine::population::Population;

use crate::{Error, Problem};

/// The one in `file`, or else the one that is shipped.
pub fn read_population(file: Option<&Path>) -> Result<Arc<Population>, Error> {
    let Some(file) = file else { return Ok(Population::shipped()) };
    let read = || Population::from_bytes(&std::fs::read(file)?).ok_or(Problem::NoPopulation);
    read().map(Arc::new).map_err(|problem| problem.in_file(file))
}
