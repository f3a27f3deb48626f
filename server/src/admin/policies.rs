//! Lets an admin edit the named policies.

use std::{ops::RangeInclusive, sync::Arc};

use crate::{
    audit::{self, Entry},
    auth::{Access, DEFAULT_POLICY, Grant, may, unknown_policy},
    clock::Clock,
    error::{Error, Result},
    store::{self, Store, policies::PolicyRow},
    text,
};

const MOST_POLICIES: usize = 100;

pub struct Policies {
    pub store: Store,
    pub access: Arc<Access>,
    pub clock: Clock,
}

/// What is not given stays as it is. In a new policy it is as in the default one, but for the hold.
#[derive(Default)]
pub struct PolicyChange {
    pub name: String,
    pub false_accept_rate: Option<f64>,
    pub max_age_seconds: Option<f64>,
    pub least_seconds: Option<f64>,
    pub positions: Option<u32>,
    pub hold_seconds: Option<f64>,
}

impl Policies {
    pub async fn list(&self, _: &Grant<may::Operate>) -> Result<Vec<PolicyRow>> {
        Ok(store::policies::all(&mut *self.store.connection().await?).await?)
    }

    pub async fn set(&self, by: &Grant<may::Administer>, change: PolicyChange) -> Result<PolicyRow> {
        let mut tx = self.store.begin().await?;
        let row = change.applied_to(&store::policies::all(&mut tx).await?)?;
        store::policies::save(&mut tx, &row).await?;
        if row.name == DEFAULT_POLICY {
            store::devices::review_all(&mut tx).await?;
        }
        let detail = format!(
            "false_accept_rate {}, max_age_seconds {}, least_seconds {}, positions {}, hold_seconds {}",
            row.false_accept_rate, row.max_age_seconds, row.least_seconds, row.positions, row.hold_seconds
        );
        audit::record(
            &mut tx,
            Entry::on_name(self.clock.now(), &by.name, "policy.set", &row.name).with(detail),
        )
        .await?;
        self.access.commit_change(tx).await?;
        Ok(row)
    }

    pub async fn delete(&self, by: &Grant<may::Administer>, name: &str) -> Result<()> {
        if text::label("a policy's name", name)? == DEFAULT_POLICY {
            return Err(Error::Invalid("the default policy can be changed, but not deleted".into()));
        }
        let mut tx = self.store.begin().await?;
        if !store::policies::delete(&mut tx, name).await? {
            return Err(unknown_policy(name));
        }
        audit::record(&mut tx, Entry::on_name(self.clock.now(), &by.name, "policy.delete", name)).await?;
        self.access.commit_change(tx).await
    }
}

impl PolicyChange {
    fn applied_to(&self, all: &[PolicyRow]) -> Result<PolicyRow> {
        let name = text::label("a policy's name", &self.name)?;
        let named = |name: &str| all.iter().find(|row| row.name == name);
        if named(name).is_none() && all.len() >= MOST_POLICIES {
            return Err(Error::TooLarge(format!("there are {MOST_POLICIES} policies already; delete one")));
        }
        let base =
            named(name).or(named(DEFAULT_POLICY)).ok_or_else(|| Error::internal("no default policy"))?;
        let rate = self.false_accept_rate.unwrap_or(base.false_accept_rate);
        let age = self.max_age_seconds.unwrap_or(base.max_age_seconds);
        let least = self.least_seconds.unwrap_or(base.least_seconds);
        let positions = self.positions.map_or(base.positions.into(), f64::from);
        let hold = self.hold_seconds.or(named(name).map(|row| row.hold_seconds)).unwrap_or(0.0);
        Ok(PolicyRow {
            name: name.to_owned(),
            false_accept_rate: within("false_accept_rate", rate, 0.0001..=0.5)?,
            max_age_seconds: within("max_age_seconds", age, 1.0..=3600.0)?,
            least_seconds: within("least_seconds", least, 4.0..=12.0)?,
            positions: within("positions", positions, 0.0..=16.0)? as i32,
            hold_seconds: within("hold_seconds", hold, 0.0..=86_400.0)?,
        })
    }
}

fn within(field: &str, value: f64, range: RangeInclusive<f64>) -> Result<f64> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(Error::Invalid(format!("{field} must be from {} to {}", range.start(), range.end())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_policy_starts_from_the_default_one_and_stays_within_bounds() {
        let all = [PolicyRow {
            name: DEFAULT_POLICY.into(),
            false_accept_rate: 0.02,
            max_age_seconds: 60.0,
            least_seconds: 4.0,
            positions: 0,
            hold_seconds: 600.0,
        }];
        let with_age = |age| {
            PolicyChange { name: "new".into(), max_age_seconds: Some(age), ..PolicyChange::default() }
                .applied_to(&all)
        };
        let new = with_age(5.0).unwrap();
        assert_eq!((new.false_accept_rate, new.max_age_seconds, new.hold_seconds), (0.02, 5.0, 0.0));
        assert!([0.0, 3601.0, f64::NAN].into_iter().all(|age| with_age(age).is_err()));
    }
}
