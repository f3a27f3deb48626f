//! Named policies.

use stridegate_engine::{Micros, SECOND, trust::Policy};

use super::{Db, Result};

/// The one policy that today's template does not satisfy.
pub const STRICT_POLICY: &str = "strict";

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct PolicyRow {
    pub name: String,
    pub false_accept_rate: f64,
    pub max_age_seconds: f64,
    pub least_seconds: f64,
    pub positions: i32,
    pub hold_seconds: f64,
}

impl From<&PolicyRow> for Policy {
    fn from(row: &PolicyRow) -> Self {
        Self {
            false_accept_rate: row.false_accept_rate as f32,
            max_age: (row.max_age_seconds * SECOND as f64) as Micros,
            least_seconds: row.least_seconds as f32,
            positions: (row.positions > 0).then_some(row.positions as usize),
            hold: (row.hold_seconds * SECOND as f64) as Micros,
            takes_today: row.name != STRICT_POLICY,
        }
    }
}

pub async fn all(db: &mut Db) -> Result<Vec<PolicyRow>> {
    sqlx::query_as("SELECT * FROM policies ORDER BY name").fetch_all(db).await
}

pub async fn save(db: &mut Db, policy: &PolicyRow) -> Result<()> {
    sqlx::query(
        "INSERT INTO policies VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE SET
             (false_accept_rate, max_age_seconds, least_seconds, positions, hold_seconds) = ($2, $3, $4, $5, $6)",
    )
    .bind(&policy.name)
    .bind(policy.false_accept_rate)
    .bind(policy.max_age_seconds)
    .bind(policy.least_seconds)
    .bind(policy.positions).bind(policy.hold_seconds)
    .execute(db)
    .await
    .map(drop)
}

pub async fn delete(db: &mut Db, name: &str) -> Result<bool> {
    Ok(sqlx::query("DELETE FROM policies WHERE name = $1").bind(name).execute(db).await?.rows_affected() == 1)
}
