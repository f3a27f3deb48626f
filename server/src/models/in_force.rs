//! Settles which engine and population model a database's models are made with.
//!
//! Servers that differed would rebuild each other's models without end. So one pair is in force, and a
//! server that has another is not in service. A server puts its own in force if its engine is
//! newer, or no server of the other pair is running.

use std::time::Duration;

use stridegate_engine::population::Population;

use crate::{
    error::Result,
    store::{self, Store, engine::Engine},
};

/// Running servers show life every second. This is how long a newcomer waits to see that.
const SILENCE: Duration = Duration::from_secs(4);

pub fn own_engine(population: &Population) -> Engine {
    Engine { version: stridegate_engine::VERSION as i32, population: population.id().into() }
}

/// Puts `own` in force if it may, or shows life for it if it is in force already.
pub async fn claim(store: &Store, own: Engine) -> Result<()> {
    let (in_force, pulse) = store::engine::in_force_or(&mut *store.connection().await?, own).await?;
    if in_force == own {
        return Ok(store::engine::pulse(&mut *store.connection().await?, own).await?);
    }
    let must_be_alone = own.version <= in_force.version && store.may_be_shared();
    if must_be_alone {
        tokio::time::sleep(SILENCE).await;
    }
    let unless_moved = must_be_alone.then_some(pulse);
    if store::engine::replace(&mut *store.connection().await?, in_force, own, unless_moved).await? {
        tracing::info!("{own} are in force now; each model is rebuilt when it is next needed");
    }
    Ok(())
}
