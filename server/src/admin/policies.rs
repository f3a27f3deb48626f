//! Lets an admin edit the named policies.

use std::ops::RangeInclusive;

use stridegate_engine::{Micros, SECOND, trust::Policy};
use stridegate_proto as api;

use super::{App, Grant, may, text};
use crate::{
    error::{Error, Result},
    store::{self, policies::PolicyRow},
};

const MOST_POLICIES: usize = 100;

impl App {
    pub async fn list_policies(
        &self,
        _: &Grant<may::Operate>,
        _: api::ListPoliciesRequest,
    ) -> Result<api::ListPoliciesResponse> {
        let rows = store::policies::all(&mut *self.store.connection().await?).await?;
        Ok(api::ListPoliciesResponse { policies: rows.into_iter().map(describe).collect() })
    }

    pub async fn set_policy(
        &self,
        by: &Grant<may::Administer>,
        request: api::SetPolicyRequest,
    ) -> Result<api::SetPolicyResponse> {
        let given = request.policy.unwrap_or_default();
        let name = text::label("a policy's name", &given.name)?;
        let mut tx = self.store.begin().await?;
        let all = store::policies::all(&mut tx).await?;
        let named = |name: &str| all.iter().find(|row| row.name == name);
        if named(name).is_none() && all.len() >= MOST_POLICIES {
            return Err(Error::TooLarge(format!("there are {MOST_POLICIES} policies already; delete one")));
        }
        let base = named(name).or(named("default")).ok_or_else(|| Error::internal("no default policy"))?;
        let row = PolicyRow {
            name: name.to_owned(),
            false_accept_rate: within(
                "false_accept_rate",
                given.false_accept_rate,
                base.false_accept_rate,
                0.0001..=0.5,
            )?,
            max_age_seconds: within(
                "max_age_seconds",
                given.max_age_seconds,
                base.max_age_seconds,
                1.0..=3600.0,
            )?,
            least_seconds: within("least_seconds", given.least_seconds, base.least_seconds, 4.0..=12.0)?,
            positions: within("positions", given.positions.map(f64::from), base.positions.into(), 0.0..=16.0)?
                as i32,
        };
        store::policies::save(&mut tx, &row).await?;
        if name == "default" {
            store::devices::review_all(&mut tx).await?;
        }
        let detail = format!(
            "false_accept_rate {}, max_age_seconds {}, least_seconds {}, positions {}",
            row.false_accept_rate, row.max_age_seconds, row.least_seconds, row.positions
        );
        self.audit(&mut tx, &by.name, "policy.set", name, detail).await?;
        self.commit_access_change(tx).await?;
        Ok(api::SetPolicyResponse { policy: Some(describe(row)) })
    }

    pub async fn delete_policy(
        &self,
        by: &Grant<may::Administer>,
        request: api::DeletePolicyRequest,
    ) -> Result<api::DeletePolicyResponse> {
        let name = text::label("a policy's name", &request.name)?;
        if name == "default" {
            return Err(Error::Invalid("the default policy can be changed, but not deleted".into()));
        }
        let mut tx = self.store.begin().await?;
        if !store::policies::delete(&mut tx, name).await? {
            return Err(unknown(name));
        }
        self.audit(&mut tx, &by.name, "policy.delete", name, String::new()).await?;
        self.commit_access_change(tx).await?;
        Ok(api::DeletePolicyResponse {})
    }
}

pub(super) fn unknown(name: &str) -> Error {
    Error::NotFound(format!("there is no policy {name:?}; see `stridegate policy list`"))
}

pub(super) fn for_engine(row: &PolicyRow) -> Policy {
    Policy {
        false_accept_rate: row.false_accept_rate as f32,
        max_age: (row.max_age_seconds * SECOND as f64) as Micros,
        least_seconds: row.least_seconds as f32,
        positions: (row.positions > 0).then_some(row.positions as usize),
    }
}

fn within(field: &str, given: Option<f64>, present: f64, range: RangeInclusive<f64>) -> Result<f64> {
    let outside = || Error::Invalid(format!("{field} must be from {} to {}", range.start(), range.end()));
    Some(given.unwrap_or(present)).filter(|value| range.contains(value)).ok_or_else(outside)
}

fn describe(row: PolicyRow) -> api::Policy {
    api::Policy {
        name: row.name,
        false_accept_rate: Some(row.false_accept_rate),
        max_age_seconds: Some(row.max_age_seconds),
        least_seconds: Some(row.least_seconds),
        positions: Some(row.positions as u32),
    }
}
