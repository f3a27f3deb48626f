//! `AuditService`.

use stridegate_proto::{self as api, audit_service_server::AuditService, timestamp};
use tonic::Request;

use super::call::{Answer, answer, authorise};
use crate::{
    admin::{AuditLog, AuditQuery},
    audit::Entry,
    paging::PageRequest,
};

#[tonic::async_trait]
impl AuditService for AuditLog {
    async fn search_audit(
        &self,
        request: Request<api::SearchAuditRequest>,
    ) -> Answer<api::SearchAuditResponse> {
        let (by, request) = authorise(request)?;
        let page = PageRequest::new(request.page_size, request.page_token)?;
        let since = request.since.map_or(0, api::micros);
        let query =
            AuditQuery { actor: request.actor, action: request.action, target: request.target, since };
        let page = self.search(&by, query, page).await?;
        let entries = page.items.into_iter().map(|row| describe(row.entry)).collect();
        answer(api::SearchAuditResponse { entries, next_page_token: page.next_token })
    }
}

fn describe(Entry { at, actor, action, target, detail, .. }: Entry) -> api::AuditEntry {
    api::AuditEntry { time: Some(timestamp(at)), actor, action, target, detail }
}
