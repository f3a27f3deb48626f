//! `PolicyService`.

use stridegate_proto::{self as api, policy_service_server::PolicyService};
use tonic::Request;

use super::call::{Answer, answer, authorise};
use crate::{
    admin::{Policies, PolicyChange},
    store::policies::PolicyRow,
};

#[tonic::async_trait]
impl PolicyService for Policies {
    async fn list_policies(
        &self,
        request: Request<api::ListPoliciesRequest>,
    ) -> Answer<api::ListPoliciesResponse> {
        let (by, _) = authorise(request)?;
        answer(api::ListPoliciesResponse {
            policies: self.list(&by).await?.into_iter().map(describe).collect(),
        })
    }

    async fn set_policy(&self, request: Request<api::SetPolicyRequest>) -> Answer<api::SetPolicyResponse> {
        let (by, request) = authorise(request)?;
        let api::Policy { name, false_accept_rate, max_age_seconds, least_seconds, positions, hold_seconds } =
            request.policy.unwrap_or_default();
        let change =
            PolicyChange { name, false_accept_rate, max_age_seconds, least_seconds, positions, hold_seconds };
        answer(api::SetPolicyResponse { policy: Some(describe(self.set(&by, change).await?)) })
    }

    async fn delete_policy(
        &self,
        request: Request<api::DeletePolicyRequest>,
    ) -> Answer<api::DeletePolicyResponse> {
        let (by, request) = authorise(request)?;
        self.delete(&by, &request.name).await?;
        answer(api::DeletePolicyResponse {})
    }
}

fn describe(row: PolicyRow) -> api::Policy {
    api::Policy {
        name: row.name,
        false_accept_rate: Some(row.false_accept_rate),
        max_age_seconds: Some(row.max_age_seconds),
        least_seconds: Some(row.least_seconds),
        positions: Some(row.positions as u32),
        hold_seconds: Some(row.hold_seconds),
    }
}
