//! `audit`.

use clap::Args;
use stridegate::{Client, api};

use crate::{
    json,
    output::{self, Output},
    pages,
};

/// Search the audit log, newest first
#[derive(Args)]
#[command(
    after_help = "Examples:\n  stridegate audit --subject alice --since 24h\n  stridegate audit --action erase --json"
)]
pub struct Audit {
    /// The subject, token or policy that was acted on
    #[arg(long = "subject", visible_alias = "target", value_name = "NAME")]
    target: Option<String>,
    /// The token that acted
    #[arg(long)]
    actor: Option<String>,
    /// Such as enroll, verify, export, erase or token.revoke
    #[arg(long)]
    action: Option<String>,
    /// A time such as 2027-01-31T12:00Z, or a length such as 24h
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<i64>,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

impl Audit {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let search = api::SearchAuditRequest {
            actor: self.actor.unwrap_or_default(),
            action: self.action.unwrap_or_default(),
            target: self.target.unwrap_or_default(),
            since: self.since.map(api::timestamp),
            ..Default::default()
        };
        let fetch = async |page_size, page_token| {
            let request = api::SearchAuditRequest { page_size, page_token, ..search.clone() };
            let page = client.audit().search_audit(request).await?.into_inner();
            Ok((page.entries, page.next_page_token))
        };
        let (entries, has_more) = pages::gather(self.limit, String::new(), fetch).await?;
        if has_more {
            out.note("There are older entries; raise --limit to see them.");
        }
        let table =
            output::listing(["time", "actor", "action", "target", "detail"], entries.clone(), |entry| {
                [output::time(entry.time), entry.actor, entry.action, entry.target, entry.detail]
            });
        out.result(json::list("entries", &entries), table)
    }
}

fn since(text: &str) -> Result<i64, String> {
    let ago =
        |length: std::time::Duration| jiff::Timestamp::now().as_microsecond() - length.as_micros() as i64;
    let exact =
        text.parse().or_else(|_| format!("{text}T00:00Z").parse()).map(jiff::Timestamp::as_microsecond);
    exact
        .or_else(|_| output::duration(text).map(ago))
        .map_err(|_| "use a time such as 2027-01-31T12:00Z, or a length such as 24h".into())
}
