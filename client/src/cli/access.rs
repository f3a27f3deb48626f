//! `token`, `policy` and `rotate-signing-key`.

use std::time::Duration;

use clap::{Subcommand, builder::PossibleValuesParser};
use itertools::Itertools;
use serde_json::json;
use stridegate::{Client, api};

use crate::{
    json,
    output::{self, Output},
    pages,
};

#[derive(Subcommand)]
pub enum Token {
    /// Create a token, and print its secret, which is shown only once
    #[command(after_help = "\
Examples:
  stridegate token create front-door --role gateway --subject alice --subject bob
  stridegate token create sso --role verifier")]
    Create {
        name: String,
        #[arg(long, value_parser = PossibleValuesParser::new(["gateway", "verifier", "operator", "admin"]))]
        role: String,
        /// The subjects in a gateway's or a verifier's scope
        #[arg(long = "subject", value_name = "ID", num_args = 1..)]
        subjects: Vec<String>,
        /// Let a gateway send for anyone
        #[arg(long)]
        all_subjects: bool,
        /// The policies that a verifier may use; default and strict if none is given
        #[arg(long = "policy", value_name = "NAME", num_args = 1..)]
        policies: Vec<String>,
        /// Those for which it may ask for a signed assertion
        #[arg(long = "audience", value_name = "NAME", num_args = 1..)]
        audiences: Vec<String>,
        /// Let it verify recordings of its own, which lets it try movement and see the outcome
        #[arg(long)]
        inline: bool,
        /// Let a verifier vouch for a device after a strong login
        #[arg(long)]
        vouch: bool,
        /// Let it say that a strong login was made with a device, which is then accepted on that word
        #[arg(long)]
        present: bool,
        /// Calls and batches a second
        #[arg(long, value_name = "N")]
        rate_limit: Option<u32>,
        /// How long it works
        #[arg(long, value_name = "LENGTH", default_value = "365d", value_parser = output::duration)]
        expires_in: Duration,
    },
    /// List tokens by name
    List,
    /// Change a live token's subjects and audiences
    Scope {
        name: String,
        /// Subjects to add
        #[arg(long, value_name = "ID", num_args = 1..)]
        add: Vec<String>,
        /// Subjects to remove
        #[arg(long, value_name = "ID", num_args = 1..)]
        remove: Vec<String>,
        /// Audiences of signed assertions to add
        #[arg(long = "add-audience", value_name = "NAME", num_args = 1..)]
        add_audiences: Vec<String>,
        /// Audiences to remove
        #[arg(long = "remove-audience", value_name = "NAME", num_args = 1..)]
        remove_audiences: Vec<String>,
    },
    /// Give a token a new secret, and print it
    Rotate {
        name: String,
        /// How long the old secret works on
        #[arg(long, value_name = "LENGTH", default_value = "1h", value_parser = output::duration)]
        overlap: Duration,
        /// How long the new one works
        #[arg(long, value_name = "LENGTH", default_value = "365d", value_parser = output::duration)]
        expires_in: Duration,
    },
    /// End a token and its open streams, within a second
    Revoke { name: String },
}

#[derive(Subcommand)]
pub enum Policy {
    /// List all policies
    List,
    /// Create a policy, or change the given parts of one
    #[command(
        after_help = "Example:\n  stridegate policy set payments --false-accept-rate 0.002 --max-age 30"
    )]
    Set {
        name: String,
        /// The share of strangers' tries that may be accepted
        #[arg(long, value_name = "SHARE")]
        false_accept_rate: Option<f64>,
        /// Older evidence is inconclusive
        #[arg(long, value_name = "SECONDS")]
        max_age: Option<f64>,
        /// Less evidence is inconclusive
        #[arg(long, value_name = "SECONDS")]
        least_evidence: Option<f64>,
        /// Positions that must agree; 0 means two where two were enrolled together
        #[arg(long, value_name = "N")]
        positions: Option<u32>,
        /// How long a device that stays worn is accepted, such as 12h, up to 24h; 0s for not at all
        #[arg(long, value_name = "LENGTH", value_parser = output::duration)]
        hold: Option<Duration>,
    },
    /// Delete a policy
    Delete { name: String },
}

impl Token {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let mut service = client.tokens();
        match self {
            Self::Create {
                name,
                role,
                subjects,
                all_subjects,
                policies,
                audiences,
                inline,
                vouch,
                present,
                rate_limit,
                expires_in,
            } => {
                let has_scope = all_subjects || !subjects.is_empty();
                anyhow::ensure!(
                    role != "gateway" || has_scope,
                    "a gateway needs a scope: --subject ID, or --all-subjects"
                );
                let (role, rate_limit) =
                    (api::Role::named(&role).unwrap_or_default().into(), rate_limit.unwrap_or(0));
                let token = api::Token {
                    name,
                    role,
                    subjects,
                    all_subjects,
                    policies,
                    audiences,
                    inline,
                    vouch,
                    present,
                    rate_limit,
                    expire_time: None,
                };
                let request =
                    api::CreateTokenRequest { token: Some(token), lifetime: Some(expires_in.try_into()?) };
                let made = service.create_token(request).await?.into_inner();
                show_secret(made.token.unwrap_or_default(), made.secret, out)
            }
            Self::List => {
                let fetch = async |page_size, page_token| {
                    let page = client
                        .tokens()
                        .list_tokens(api::ListTokensRequest { page_size, page_token })
                        .await?
                        .into_inner();
                    Ok((page.tokens, page.next_page_token))
                };
                let (tokens, _) = pages::gather(usize::MAX, String::new(), fetch).await?;
                out.result(json::list("tokens", &tokens), token_table(&tokens))
            }
            Self::Scope { name, add, remove, add_audiences, remove_audiences } => {
                let token = service
                    .update_scope(api::UpdateScopeRequest {
                        name,
                        add,
                        remove,
                        add_audiences,
                        remove_audiences,
                    })
                    .await?
                    .into_inner()
                    .token
                    .unwrap_or_default();
                out.result(json::of(&token), token_table(&[token]))
            }
            Self::Rotate { name, overlap, expires_in } => {
                let request = api::RotateTokenRequest {
                    name,
                    overlap: Some(overlap.try_into()?),
                    lifetime: Some(expires_in.try_into()?),
                };
                let made = service.rotate_token(request).await?.into_inner();
                show_secret(made.token.unwrap_or_default(), made.secret, out)
            }
            Self::Revoke { name } => {
                service.revoke_token(api::RevokeTokenRequest { name: name.clone() }).await?;
                out.result(json!({ "name": name }), format!("Revoked {name}."))
            }
        }
    }
}

impl Policy {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let mut service = client.policies();
        match self {
            Self::List => {
                let policies =
                    service.list_policies(api::ListPoliciesRequest {}).await?.into_inner().policies;
                out.result(json::list("policies", &policies), policy_table(&policies))
            }
            Self::Set { name, false_accept_rate, max_age, least_evidence, positions, hold } => {
                let policy = api::Policy {
                    name,
                    false_accept_rate,
                    max_age_seconds: max_age,
                    least_seconds: least_evidence,
                    positions,
                    hold_seconds: hold.map(|hold| hold.as_secs_f64()),
                };
                let policy = service
                    .set_policy(api::SetPolicyRequest { policy: Some(policy) })
                    .await?
                    .into_inner()
                    .policy
                    .unwrap_or_default();
                out.result(json::of(&policy), policy_table(&[policy]))
            }
            Self::Delete { name } => {
                service.delete_policy(api::DeletePolicyRequest { name: name.clone() }).await?;
                out.result(json!({ "name": name }), format!("Deleted {name}."))
            }
        }
    }
}

pub async fn rotate_signing_key(client: &Client, out: Output) -> anyhow::Result<()> {
    let rotated = client.tokens().rotate_signing_key(api::RotateSigningKeyRequest {}).await?.into_inner();
    out.result(
        json::of(&rotated),
        format!(
            "The key {} is published, and signs from {}.",
            rotated.key_id,
            output::time(rotated.start_time)
        ),
    )
}

/// The secret alone goes to standard output, so that a script can capture it.
fn show_secret(token: api::Token, secret: String, out: Output) -> anyhow::Result<()> {
    if !out.json {
        out.note(format!(
            "The secret of {}, until {}. It is not shown again.",
            token.name,
            output::time(token.expire_time)
        ));
    }
    let mut value = json::of(&token);
    value["token"] = secret.clone().into();
    out.result(value, secret)
}

fn token_table(tokens: &[api::Token]) -> String {
    output::listing(["name", "role", "subjects", "may also", "expires"], tokens, |token| {
        let subjects = match token.subjects.len() {
            _ if token.all_subjects => "all".to_owned(),
            ..=3 => token.subjects.join(", "),
            count => format!("{count} subjects"),
        };
        let permissions = [("inline", token.inline), ("vouch", token.vouch), ("present", token.present)]
            .into_iter()
            .filter(|(_, held)| *held)
            .map(|(name, _)| name.to_owned());
        let policies = token.policies.iter().map(|name| format!("policy {name}"));
        let audiences = token.audiences.iter().map(|name| format!("audience {name}"));
        let also = permissions.chain(policies).chain(audiences).join(", ");
        [token.name.clone(), token.role().name(), subjects, also, output::time(token.expire_time)]
    })
}

fn policy_table(policies: &[api::Policy]) -> String {
    output::listing(
        ["name", "false accept rate", "max age", "least evidence", "positions", "hold"],
        policies,
        |policy| {
            let positions =
                if policy.positions() == 0 { "as enrolled".into() } else { policy.positions().to_string() };
            let [age, least] =
                [policy.max_age_seconds(), policy.least_seconds()].map(|seconds| format!("{seconds} s"));
            let hold = if policy.hold_seconds() == 0.0 {
                "none".into()
            } else {
                format!("{:#}", jiff::SignedDuration::from_secs_f64(policy.hold_seconds()))
            };
            [policy.name.clone(), policy.false_accept_rate().to_string(), age, least, positions, hold]
        },
    )
}
