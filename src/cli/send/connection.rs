//! The WebSocket from `scribed send` to the daemon.

use std::{io, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use futures_util::{SinkExt, StreamExt};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Deserialize;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, error::Elapsed, timeout, timeout_at};
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto::aws_lc_rs};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode, Uri, header::AUTHORIZATION};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, frame::coding::CloseCode};
use tokio_tungstenite::tungstenite::{Error as WebSocketError, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream, client_async_tls_with_config};

/// Timeout for connecting to one address, for the TLS and WebSocket handshakes, and for sending one message.
const IO_TIMEOUT: Duration = Duration::from_secs(5);
/// The daemon sends an acknowledgement every second. The connection has failed when none arrives for this long.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);

pub enum SendError {
    /// Reconnecting may help.
    Transient(String),
    Permanent(String),
}

impl From<io::Error> for SendError {
    fn from(error: io::Error) -> Self {
        Self::Transient(error.to_string())
    }
}

impl From<WebSocketError> for SendError {
    fn from(error: WebSocketError) -> Self {
        Self::Transient(error.to_string())
    }
}

impl From<Elapsed> for SendError {
    fn from(_: Elapsed) -> Self {
        Self::Transient("it has stopped answering".into())
    }
}

/// The daemon's address, and the credentials for it.
pub struct Endpoint {
    uri: Uri,
    authorization: HeaderValue,
    tls_config: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    /// Takes the token from `SCRIBED_TOKEN`. The certificate at `certificate_path` replaces the system's trust roots.
    pub fn new(url: &str, certificate_path: Option<&Path>) -> anyhow::Result<Self> {
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| anyhow!("{url:?} is not an address such as https://captions.example.org:8750"))?;
        let tls_config =
            if uri.scheme_str() == Some("https") { Some(Arc::new(build_tls_config(certificate_path)?)) } else { None };
        let authorization = std::env::var("SCRIBED_TOKEN")
            .ok()
            .and_then(|token| format!("Bearer {}", token.trim()).parse().ok())
            .context("put the daemon's token in SCRIBED_TOKEN")?;
        Ok(Self { uri, authorization, tls_config })
    }

    pub async fn connect(&self, path_and_query: &str) -> Result<Connection, SendError> {
        let stream = self.connect_tcp().await?;
        stream.set_nodelay(true)?;
        let scheme = if self.tls_config.is_some() { "wss" } else { "ws" };
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        let mut request = format!("{scheme}://{authority}{path_and_query}").into_client_request()?;
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        let connector = self.tls_config.clone().map_or(Connector::Plain, Connector::Rustls);
        let handshake = client_async_tls_with_config(request, stream, None, Some(connector));
        let (socket, _) = timeout(IO_TIMEOUT, handshake).await?.map_err(classify_handshake_error)?;
        Ok(Connection { socket, ack_deadline: Instant::now() + ACK_TIMEOUT })
    }

    /// Tries each address of the host with its own timeout, so that an unreachable one does not hide the others.
    async fn connect_tcp(&self) -> io::Result<TcpStream> {
        let host = self.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.uri.port_u16().unwrap_or(if self.tls_config.is_some() { 443 } else { 80 });
        let mut last_error = io::ErrorKind::NotFound.into();
        for address in lookup_host((host, port)).await? {
            match timeout(IO_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => last_error = error,
                Err(_) => last_error = io::Error::new(io::ErrorKind::TimedOut, "connection timed out"),
            }
        }
        Err(last_error)
    }
}

fn build_tls_config(certificate_path: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let Some(path) = certificate_path else { return Ok(builder.with_platform_verifier()?.with_no_client_auth()) };
    let certificate =
        CertificateDer::from_pem_file(path).map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
    let mut roots = RootCertStore::empty();
    roots.add(certificate)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// A TLS error and a 4xx status other than 429 are permanent.
fn classify_handshake_error(error: WebSocketError) -> SendError {
    match error {
        WebSocketError::Http(response)
            if response.status().is_client_error() && response.status() != StatusCode::TOO_MANY_REQUESTS =>
        {
            let body: serde_json::Value =
                serde_json::from_slice(response.body().as_deref().unwrap_or_default()).unwrap_or_default();
            let message = body["error"].as_str().unwrap_or("check the address");
            SendError::Permanent(format!("the daemon answers {}: {message}", response.status()))
        }
        WebSocketError::Io(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
            SendError::Permanent(format!(
                "{error}; for a generated certificate, pass the daemon's certificate.pem as --certificate"
            ))
        }
        error => error.into(),
    }
}

/// The daemon's acknowledgement.
#[derive(Deserialize)]
pub struct Ack {
    /// The number of bytes of the feed that the daemon has, over all connections.
    #[serde(rename = "received")]
    pub received_bytes: u64,
    /// Whether the daemon did not know the feed before this connection.
    #[serde(rename = "new")]
    pub is_new_feed: bool,
}

pub struct Connection {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    ack_deadline: Instant,
}

impl Connection {
    /// Waits for the next acknowledgement, and skips other messages. It is cancel safe.
    pub async fn receive_ack(&mut self) -> Result<Ack, SendError> {
        loop {
            let message = timeout_at(self.ack_deadline, self.socket.next()).await?;
            if let Message::Text(text) = message.unwrap_or(Err(WebSocketError::ConnectionClosed))?
                && let Ok(ack) = serde_json::from_str(&text)
            {
                self.ack_deadline = Instant::now() + ACK_TIMEOUT;
                return Ok(ack);
            }
        }
    }

    pub async fn send_message(&mut self, message: Message) -> Result<(), SendError> {
        Ok(timeout(IO_TIMEOUT, self.socket.send(message)).await??)
    }

    /// Sends a normal close frame, which tells the daemon that the feed has ended.
    pub async fn close(mut self) -> Result<(), SendError> {
        self.send_message(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await
    }
}
