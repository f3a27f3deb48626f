//! Which engine and population model are in force.

use std::fmt;

use super::{Db, Result};

#[derive(Clone, Copy, Debug, PartialEq, sqlx::FromRow)]
pub struct Engine {
    pub version: i32,
    pub population: i64,
}

impl Engine {
    /// Says why a server with `own` cannot serve while this one is in force.
    pub fn check(self, own: Self) -> Result<(), String> {
        if self == own {
            return Ok(());
        }
        Err(format!("it has {own}, but {self} are in force; give all servers the same, or stop the others"))
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "engine {} and population model {:08x}", self.version, self.population)
    }
}

/// The engine in force, which is `first` if there was none, and its pulse.
pub async fn in_force_or(db: &mut Db, first: Engine) -> Result<(Engine, i64)> {
    let insert =
        sqlx::query("INSERT INTO engine (version, population) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    insert.bind(first.version).bind(first.population).execute(&mut *db).await?;
    let (version, population, pulse) =
        sqlx::query_as("SELECT version, population, pulse FROM engine").fetch_one(db).await?;
    Ok((Engine { version, population }, pulse))
}

/// False if `old` is no longer in force, or a `pulse` is given and it has moved.
pub async fn replace(db: &mut Db, old: Engine, new: Engine, pulse: Option<i64>) -> Result<bool> {
    let update = sqlx::query(
        "UPDATE engine SET version = $1, population = $2, pulse = pulse + 1
         WHERE (version, population) = ($3, $4) AND pulse = coalesce($5, pulse)",
    );
    let update =
        update.bind(new.version).bind(new.population).bind(old.version).bind(old.population).bind(pulse);
    Ok(update.execute(db).await?.rows_affected() == 1)
}

/// Moves the pulse if `own` is in force.
pub async fn pulse(db: &mut Db, own: Engine) -> Result<()> {
    let update = sqlx::query("UPDATE engine SET pulse = pulse + 1 WHERE (version, population) = ($1, $2)");
    update.bind(own.version).bind(own.population).execute(db).await.map(drop)
}
