//! Binds an address and serves a router on it, in plain text only where that is safe.

mod connection;
mod tls;

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use axum::Router;
pub use connection::{Connection, Connections};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::settings::Network;

/// The bytes that a connection may send ahead of what has been read.
pub const WINDOW: usize = 1 << 20;

/// Time for calls in flight to end when the server stops.
const DRAIN: Duration = Duration::from_secs(10);

/// Longer than proxies keep an idle connection, as the wait for a request's headers includes that time.
const HEADER_TIME: Duration = Duration::from_secs(100);

const KEEP_ALIVE: Duration = Duration::from_secs(60);
const STREAMS_A_CONNECTION: u32 = 1024;
const BUFFER_BYTES: usize = 64 << 10;
const ACCEPT_QUEUE: u32 = 4096;

/// An address that is ours, but not yet served.
pub struct Bound {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

pub struct Listener {
    pub url: String,
    service: Arc<Service>,
}

/// What the connections of one listener share.
struct Service {
    router: Router,
    tls: Option<TlsAcceptor>,
    http: Builder<TokioExecutor>,
    tasks: TaskTracker,
    /// Cancelled to take no more calls, and then to end those that are left.
    closing: CancellationToken,
    closed: CancellationToken,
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
        let tls = tls
            .map(|(chain, key)| tls::acceptor(chain, key, network.tls_client_ca.as_deref()))
            .transpose()?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        let listening = socket.bind(address).and_then(|()| socket.listen(ACCEPT_QUEUE));
        let socket =
            listening.with_context(|| format!("cannot listen on {address}; choose another address"))?;
        Ok(Self { socket, tls })
    }

    pub fn serve(self, router: Router, connections: &Arc<Connections>) -> anyhow::Result<Listener> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", self.socket.local_addr()?);
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(BUFFER_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEP_ALIVE)
            .max_concurrent_streams(STREAMS_A_CONNECTION)
            .initial_connection_window_size(WINDOW as u32);
        let service = Arc::new(Service {
            router: router.with_state(()),
            tls: self.tls,
            http,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        let accepting = service.clone().accept(self.socket, connections.clone());
        service.tasks.spawn(service.closing.clone().run_until_cancelled_owned(accepting));
        Ok(Listener { url, service })
    }
}

impl Listener {
    pub async fn stop(self) {
        let Service { tasks, closing, closed, .. } = &*self.service;
        closing.cancel();
        tasks.close();
        drop(tokio::time::timeout(DRAIN, tasks.wait()).await);
        closed.cancel();
        tasks.wait().await;
    }
}

impl Service {
    async fn accept(self: Arc<Self>, socket: TcpListener, connections: Arc<Connections>) {
        loop {
            connections.vacancy().await;
            let (stream, peer) = match socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (service, connection) = (self.clone(), connections.open(peer.ip()));
            self.tasks.spawn(async move {
                tokio::select! {
                    _ = service.serve(stream, &connection) => {}
                    () = connection.must_be_cut() => {}
                    () = service.closed.cancelled() => {}
                }
            });
        }
    }

    /// A connection's faults are its peer's, and are not logged.
    async fn serve(&self, stream: TcpStream, connection: &Arc<Connection>) -> Result<(), axum::BoxError> {
        stream.set_nodelay(true)?;
        let stream = match &self.tls {
            Some(tls) => Either::Left(Box::new(tls.accept(stream).await?)),
            None => Either::Right(stream),
        };
        let shared = connection.clone();
        let router = self.router.clone().map_request(move |mut request: axum::http::Request<_>| {
            request.extensions_mut().insert(shared.clone());
            request
        });
        let mut served =
            pin!(self.http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
        tokio::select! {
            ended = &mut served => return ended,
            _ = self.closing.run_until_cancelled(connection.should_close()) => served.as_mut().graceful_shutdown(),
        }
        served.await
    }
}
