//! Finds the server and the token.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use stridegate::{Builder, Client, local};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::output::Output;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connect {
    /// The server's address
    #[arg(long, global = true, env = "STRIDEGATE_SERVER", value_name = "URL", default_value = local::URL)]
    server: String,

    /// For a server on this machine, its admin.token if not given
    #[arg(long, global = true, env = "STRIDEGATE_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// The authority (PEM) of the server's certificate, in place of the system's
    #[arg(long, global = true, env = "STRIDEGATE_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Your certificate (PEM), for mutual TLS
    #[arg(long, global = true, env = "STRIDEGATE_CLIENT_CERT", value_name = "FILE", requires = "client_key")]
    client_cert: Option<PathBuf>,

    /// Its private key (PEM)
    #[arg(long, global = true, env = "STRIDEGATE_CLIENT_KEY", value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
}

impl Connect {
    /// Each client has a connection of its own.
    pub fn client(&self) -> anyhow::Result<Client> {
        let builder = self.builder()?;
        let token = match self.token.clone().filter(|token| !token.is_empty()) {
            Some(token) => token,
            None => {
                ensure!(
                    builder.is_loopback(),
                    "set STRIDEGATE_TOKEN; a token that is found on this machine is not sent to another"
                );
                let file = std::env::var_os("STRIDEGATE_DATA_DIR")
                    .map_or_else(local::data_dir, PathBuf::from)
                    .join("admin.token");
                let missing = || {
                    format!(
                        "no token: set STRIDEGATE_TOKEN, or run `stridegate-server serve`, which writes {}",
                        file.display()
                    )
                };
                fs::read_to_string(&file).ok().with_context(missing)?
            }
        };
        Ok(builder.token(&token).build()?)
    }

    pub async fn check_health(&self, out: Output) -> anyhow::Result<()> {
        let health = HealthClient::new(self.builder()?.build()?.connection())
            .check(HealthCheckRequest::default())
            .await?;
        ensure!(
            health.get_ref().status() == ServingStatus::Serving,
            "the server runs, but cannot serve its database; see its log"
        );
        out.result(serde_json::json!({ "serving": true }), "serving")
    }

    fn builder(&self) -> anyhow::Result<Builder> {
        let read = |file: &PathBuf| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        let mut builder = Client::builder(&self.server);
        if let Some(file) = &self.ca_cert {
            builder = builder.authority(&read(file)?);
        }
        if let (Some(certificate), Some(key)) = (&self.client_cert, &self.client_key) {
            builder = builder.identity(&read(certificate)?, &read(key)?);
        }
        Ok(builder)
    }
}
