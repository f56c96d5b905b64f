//! The HTTP server: the page, the REST API, the WebSockets and the vendors' APIs. `docs/api.md` is the reference.

mod auth;
mod blocking;
mod compat;
mod connections;
mod errors;
mod limits;
mod listener;
mod routes;
mod site;
mod tls;
mod upload;
mod websocket;

use std::net::SocketAddr;
use std::{io, path::PathBuf, sync::Arc};

use axum::Router;
use tokio::sync::watch;

pub use site::percent_encode;

use crate::config::ServerSettings;
use crate::service::Service;
use crate::storage::DataDirectory;
use {auth::Authenticator, limits::Limits, site::Site};

/// A reason why the server cannot start.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(
        "cannot listen on {address}: {cause}; stop what is using it, or pass another port, as in --listen 127.0.0.1:0"
    )]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(
        "SCRIBED_TOKEN must be made of letters, digits and - . _ ~ + / =; change it, or unset it to get a random one"
    )]
    InvalidToken,
    #[error("the public URL {0:?} must be a scheme and a host with no path, as in https://captions.example.org")]
    InvalidPublicUrl(String),
    #[error("behind a proxy, links need its address; pass --public-url")]
    MissingPublicUrl,
    #[error("cannot set up TLS: {0}; server.certificate and server.key take a PEM chain and its key")]
    Tls(String),
    #[error("cannot use certificate.pem and key.pem in {} ({cause}); delete both, and the next start generates new ones", directory.display())]
    GeneratedTls { directory: PathBuf, cause: String },
}

/// The state that all request handlers share.
struct AppState {
    service: Arc<Service>,
    authenticator: Authenticator,
    site: Site,
    limits: Limits,
    /// Tells the WebSockets to close. Each event socket and API stream holds a receiver while it is open.
    shutdown: watch::Sender<()>,
}

/// A bound server. It responds to the health checks, and holds all other requests until [`Server::start`].
pub struct Server {
    site: Site,
    authenticator: Authenticator,
    limits: Limits,
    router: watch::Sender<Option<Router>>,
}

/// A started server. It serves requests until its tokio runtime is dropped.
pub struct RunningServer(Arc<AppState>);

impl Server {
    /// Listens on `address`. A generated certificate is stored in `data_directory`.
    /// Must be called inside a tokio runtime.
    pub fn bind(
        address: SocketAddr,
        operator_token: String,
        settings: &ServerSettings,
        data_directory: Option<&DataDirectory>,
    ) -> Result<Self, ServerError> {
        let to_listen_error = |cause| ServerError::Listen { address, cause };
        let listener = listener::bind(address).map_err(to_listen_error)?;
        let site = Site::new(listener.local_addr().map_err(to_listen_error)?, settings)?;
        let authenticator = Authenticator::new(operator_token, site.address.port())?;
        let tls_acceptor = if site.uses_tls {
            let directory = data_directory.map(|directory| directory.path.as_path());
            Some(tls::create_acceptor(settings, &site.get_certificate_names(), directory)?)
        } else {
            None
        };
        let limits = Limits::new(settings);
        let (router, router_receiver) = watch::channel(None);
        tokio::spawn(listener::accept_connections(listener, tls_acceptor, limits.max_connections, router_receiver));
        Ok(Self { site, authenticator, limits, router })
    }

    /// Returns the URL of the page, with the operator's token in its fragment if `includes_token`.
    pub fn get_page_url(&self, includes_token: bool) -> String {
        let mut url = format!("{}/", self.site.base_url);
        if includes_token {
            url += &format!("#token={}", self.authenticator.operator_token);
        }
        url
    }

    /// Starts to serve all routes, beginning with the requests that are waiting.
    pub fn start(self, service: Arc<Service>) -> RunningServer {
        let Self { site, authenticator, limits, router } = self;
        let state = Arc::new(AppState { service, authenticator, site, limits, shutdown: Default::default() });
        router.send_replace(Some(routes::build_router(&state)));
        RunningServer(state)
    }
}

impl RunningServer {
    /// Asks every WebSocket to send its pending messages and close, and waits until all have.
    pub async fn close_clients(&self) {
        self.0.shutdown.send_replace(());
        self.0.shutdown.closed().await;
    }
}
