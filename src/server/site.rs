//! The host names and the URL under which the server is reached, and the `Host` and `Origin` checks.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{StatusCode, Uri, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{AppState, ServerError, ServerSettings, auth::parse_token};

pub struct Site {
    /// The scheme and authority that links start with.
    pub base_url: String,
    pub uses_tls: bool,
    /// The address that the server listens on.
    pub address: SocketAddr,
    /// The normalised host of `base_url`.
    public_host: String,
}

/// Encodes `text` for a URL's path segment or query value.
pub fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).collect()
}

/// Returns the host of `authority` in lower case, without the brackets of an IPv6 address.
fn normalize_host(authority: &Authority) -> String {
    authority.host().trim_matches(['[', ']']).to_lowercase()
}

/// Returns the addresses at which a server that listens on `listen_address` is reached. Loopback comes last.
fn get_reachable_addresses(listen_address: IpAddr) -> Vec<IpAddr> {
    if !listen_address.is_unspecified() {
        return vec![listen_address];
    }
    let addresses = if_addrs::get_if_addrs().unwrap_or_default().into_iter().map(|interface| interface.ip());
    let external_addresses = addresses.filter(|address| address.is_ipv4() && !address.is_loopback());
    external_addresses.chain([Ipv4Addr::LOCALHOST.into()]).collect()
}

fn get_scheme(uses_tls: bool) -> &'static str {
    if uses_tls { "https" } else { "http" }
}

impl Site {
    pub fn new(address: SocketAddr, settings: &ServerSettings) -> Result<Self, ServerError> {
        let uses_tls = settings.certificate.is_some() || (!address.ip().is_loopback() && !settings.behind_proxy);
        let url = match &settings.public_url {
            Some(url) => url.clone(),
            None if settings.behind_proxy => return Err(ServerError::MissingPublicUrl),
            None => {
                let reachable_address = SocketAddr::new(get_reachable_addresses(address.ip())[0], address.port());
                format!("{}://{reachable_address}", get_scheme(uses_tls))
            }
        };
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && uri.query().is_none());
        let Some((scheme @ ("http" | "https"), authority)) =
            uri.as_ref().and_then(|uri| uri.scheme_str().zip(uri.authority()))
        else {
            return Err(ServerError::InvalidPublicUrl(url));
        };
        // Browsers omit a scheme's default port from the origin.
        let default_port = if scheme == "https" { ":443" } else { ":80" };
        let host_and_port = authority.as_str().to_lowercase();
        let base_url = format!("{scheme}://{}", host_and_port.strip_suffix(default_port).unwrap_or(&host_and_port));
        Ok(Self { base_url, uses_tls, address, public_host: normalize_host(authority) })
    }

    /// Returns the subject alternative names that a generated certificate needs.
    pub fn get_certificate_names(&self) -> Vec<String> {
        let addresses = get_reachable_addresses(self.address.ip()).into_iter().map(|address| address.to_string());
        let mut names: Vec<String> = addresses.chain([self.public_host.clone(), "localhost".into()]).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Returns a reader's link to `room`. `extra_query` is empty or starts with `&`.
    pub fn format_reader_url(&self, room: &str, extra_query: &str, token: &str) -> String {
        format!("{}/?room={}{extra_query}#token={token}", self.base_url, percent_encode(room))
    }

    /// DNS rebinding needs a name, so a server that is not bound to loopback allows any IP address as `host`.
    fn is_allowed_host(&self, host: &str) -> bool {
        let is_allowed_address = |address: IpAddr| address.is_loopback() || !self.address.ip().is_loopback();
        host == self.public_host || host == "localhost" || host.parse().is_ok_and(is_allowed_address)
    }

    fn is_allowed_request(&self, request: &Request) -> bool {
        let headers = request.headers();
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(authority) = authority.filter(|authority| self.is_allowed_host(&normalize_host(authority))) else {
            return false;
        };
        // A web app of any origin may stream to the API if it sends a token. Cookies are then ignored.
        if request.uri().path() == "/v1/listen" && parse_token(headers).is_some() {
            return true;
        }
        let request_origin = format!("{}://{authority}", get_scheme(self.uses_tls));
        headers.get(ORIGIN).is_none_or(|origin| *origin == request_origin || *origin == self.base_url)
    }
}

/// Middleware that rejects an unknown `Host` (DNS rebinding) and another site's `Origin` (cross-site requests).
pub async fn check_host_and_origin(State(state): State<Arc<AppState>>, request: Request, next: Next) -> Response {
    if !state.site.is_allowed_request(&request) {
        let message = "the Host or Origin is not this daemon's; to reach it by a name, start it with --public-url";
        return (StatusCode::FORBIDDEN, message).into_response();
    }
    next.run(request).await
}
