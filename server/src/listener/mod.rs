//! Binds an address and serves a router on it, in plain text only where that is safe.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::Router;
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::task::JoinHandle;

use crate::settings::Network;

/// Time for calls in flight to end when the server stops.
const DRAIN: Duration = Duration::from_secs(10);

const KEEP_ALIVE: Duration = Duration::from_secs(60);
const STREAMS_A_CONNECTION: u32 = 1024;

/// An address that is ours, but not yet served.
pub struct Bound {
    socket: TcpListener,
    tls: Option<RustlsConfig>,
}

pub struct Listener {
    pub url: String,
    handle: Handle<SocketAddr>,
    task: JoinHandle<io::Result<()>>,
}

impl Bound {
    /// Refuses plain text beyond loopback.
    pub fn check(network: &Network) -> anyhow::Result<()> {
        for address in [network.listen].into_iter().chain(network.http_listen) {
            ensure!(
                address.ip().is_loopback() || network.tls_cert.is_some() || network.behind_tls_proxy,
                "{address} is not loopback, so it needs TLS: give --tls-cert and --tls-key, \
                 or --behind-tls-proxy if a proxy ends TLS"
            );
        }
        Ok(())
    }

    pub fn new(address: SocketAddr, network: &Network) -> anyhow::Result<Self> {
        Self::check(network)?;
        let tls = network.tls_cert.as_deref().zip(network.tls_key.as_deref());
        let tls =
            tls.map(|(chain, key)| tls_config(chain, key, network.tls_client_ca.as_deref())).transpose()?;
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; choose another address"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls })
    }

    pub fn serve(self, router: Router) -> anyhow::Result<Listener> {
        let url =
            format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.socket.local_addr()?);
        let handle = Handle::new();
        let mut server = axum_server::from_tcp(self.socket)?.handle(handle.clone());
        let mut http2 = server.http_builder().http2();
        http2
            .timer(hyper_util::rt::TokioTimer::new())
            .keep_alive_interval(KEEP_ALIVE)
            .max_concurrent_streams(STREAMS_A_CONNECTION);
        let service = router.into_make_service();
        let task = match self.tls {
            Some(tls) => tokio::spawn(
                server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service),
            ),
            None => tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service)),
        };
        Ok(Listener { url, handle, task })
    }
}

impl Listener {
    pub async fn stop(self) -> anyhow::Result<()> {
        self.handle.graceful_shutdown(Some(DRAIN));
        Ok(self.task.await??)
    }
}

fn tls_config(chain: &Path, key: &Path, client_ca: Option<&Path>) -> anyhow::Result<RustlsConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        None => builder.with_no_client_auth(),
        Some(file) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(file)?);
            builder.with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?,
            )
        }
    };
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let mut config = builder
        .with_single_cert(certificates(chain)?, private)
        .context("the TLS certificate and key do not fit")?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(RustlsConfig::from_config(Arc::new(config)))
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read PEM certificates from {}", file.display()))
}
