//! Accepts TCP connections up to a limit, and serves HTTP/1 on each, over TLS if it is configured.
//!
//! `axum-server` cannot replace this loop: its HTTP/1-only mode has no WebSocket upgrades, and it can abort a single
//! connection only from a request on it, while eviction must also close connections that have sent none.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::{io, sync::Arc, time::Duration};

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::connections::{ConnectionPermit, ConnectionTable};
use super::{limits::STALL_TIMEOUT, routes::HEALTHY_BODY};

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// The backlog is large because a whole audience reconnects at once after a restart.
const LISTEN_BACKLOG: u32 = 4096;

/// Holds `None` until the model is loaded and the server is started.
type RouterReceiver = watch::Receiver<Option<Router>>;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

pub async fn accept_connections(
    mut listener: TcpListener,
    tls_acceptor: Option<TlsAcceptor>,
    max_connections: usize,
    router: RouterReceiver,
) {
    let connections = ConnectionTable::new(max_connections);
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        let Some((permit, eviction)) = connections.acquire_permit() else { continue };
        // Captions are small messages, which Nagle's algorithm would delay.
        let _ = stream.set_nodelay(true);
        let mut stream = Box::pin(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(STALL_TIMEOUT));
        let tls_acceptor = tls_acceptor.clone();
        let router = router.clone();
        let connection = async move {
            let Some(tls_acceptor) = tls_acceptor else { return serve_connection(stream, peer, permit, router).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(TLS_HANDSHAKE_TIMEOUT, tls_acceptor.accept(stream)).await {
                serve_connection(stream, peer, permit, router).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                () = connection => {}
                Ok(()) = eviction => {}
            }
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    permit: ConnectionPermit,
    router: RouterReceiver,
) {
    let permit = Arc::new(permit);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        request.extensions_mut().insert(permit.clone());
        dispatch_request(request, router.clone())
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    // Otherwise hyper may copy a response, which would release the memory permit of a download that is still unsent.
    builder.writev(true);
    // An error means that the client has disconnected.
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

/// Passes `request` to the router. Until there is one, health checks get a response here and other requests wait.
async fn dispatch_request(request: Request<Incoming>, mut router: RouterReceiver) -> Result<Response, Infallible> {
    if !["/healthz", "/readyz"].contains(&request.uri().path()) {
        let _ = router.wait_for(Option::is_some).await;
    }
    let router = router.borrow().clone();
    match router {
        Some(mut router) => router.call(request).await,
        None if request.uri().path() == "/healthz" => Ok(HEALTHY_BODY.into_response()),
        None => Ok((StatusCode::SERVICE_UNAVAILABLE, "starting\n").into_response()),
    }
}
