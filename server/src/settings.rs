//! Every setting is a flag and an environment variable.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Parser};

/// The settings of `serve`.
#[derive(Clone, Parser)]
pub struct Settings {
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Storage")]
pub struct Storage {
    /// Holds the embedded database and admin.token
    #[arg(
        long,
        env = "STRIDEGATE_DATA_DIR",
        value_name = "DIR",
        default_value_os_t = stridegate::local::data_dir()
    )]
    pub data_dir: PathBuf,

    /// Your own Postgres, in place of the embedded one
    #[arg(long, env = "STRIDEGATE_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,

    /// Holds its password, which then need not be in the URL
    #[arg(long, env = "STRIDEGATE_DATABASE_PASSWORD_FILE", value_name = "FILE", requires = "database_url")]
    pub database_password_file: Option<PathBuf>,

    /// Connections to it, at most
    #[arg(
        long,
        env = "STRIDEGATE_DATABASE_CONNECTIONS",
        value_name = "N",
        default_value_t = 16,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub database_connections: u32,

    /// The key to all stored movement; replicas share it. Back it up, apart from the data
    #[arg(
        long,
        env = "STRIDEGATE_MASTER_KEY_FILE",
        value_name = "FILE",
        default_value_os_t = stridegate::local::config_dir().join("master.key")
    )]
    pub master_key_file: PathBuf,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// Where to serve gRPC
    #[arg(long, env = "STRIDEGATE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub listen: SocketAddr,

    /// Where to serve HTTP and JSON, metrics and health; nowhere if not given
    #[arg(long, env = "STRIDEGATE_HTTP_LISTEN", value_name = "ADDR")]
    pub http_listen: Option<SocketAddr>,

    /// The certificate chain (PEM) for both listeners. Any address but loopback needs it
    #[arg(long, env = "STRIDEGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Its private key (PEM)
    #[arg(long, env = "STRIDEGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Lets in only clients with a certificate from this authority (mutual TLS), besides their token
    #[arg(long, env = "STRIDEGATE_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,

    /// States that a proxy ends TLS, which allows plain text beyond loopback
    #[arg(long, env = "STRIDEGATE_BEHIND_TLS_PROXY")]
    pub behind_tls_proxy: bool,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Behaviour")]
pub struct Tuning {
    /// The `iss` of signed assertions
    #[arg(long, env = "STRIDEGATE_ISSUER", value_name = "NAME", default_value = "stridegate")]
    pub issuer: String,

    /// How long a silent device's evidence, and the sketches that catch replays, are kept
    #[arg(
        long,
        env = "STRIDEGATE_EVIDENCE_DAYS",
        value_name = "N",
        default_value_t = 30,
        value_parser = clap::value_parser!(u16).range(1..)
    )]
    pub evidence_days: u16,

    /// How long the audit log is kept
    #[arg(
        long,
        env = "STRIDEGATE_AUDIT_DAYS",
        value_name = "N",
        default_value_t = 90,
        value_parser = clap::value_parser!(u16).range(1..)
    )]
    pub audit_days: u16,

    /// Memory for models and sketches
    #[arg(
        long,
        env = "STRIDEGATE_CACHE_MB",
        value_name = "N",
        default_value_t = 512,
        value_parser = clap::value_parser!(u64).range(1..1 << 30)
    )]
    pub cache_mb: u64,

    /// A population model from `stridegate population`, in place of the shipped one
    #[arg(long, env = "STRIDEGATE_POPULATION", value_name = "FILE")]
    pub population: Option<PathBuf>,
}

impl Network {
    /// gRPC on a free port of this machine, and nothing else.
    pub(crate) fn loopback() -> Self {
        let listen = (std::net::Ipv4Addr::LOCALHOST, 0).into();
        Self {
            listen,
            http_listen: None,
            tls_cert: None,
            tls_key: None,
            tls_client_ca: None,
            behind_tls_proxy: false,
        }
    }
}
