//! Authenticates a request as the operator's or a reader's, and checks what the caller may access.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::Extension;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Bearer};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::errors::{ApiError, ApiResult};
use super::{AppState, ServerError, connections::ConnectionPermit, limits::CallerClass};
use crate::service::{Grant, GrantTable};

/// Browsers cap a cookie's lifetime at 400 days.
const READER_COOKIE_MAX_AGE: Duration = Duration::from_hours(400 * 24);

/// An authenticated client. A reader holds the token of a viewer link or of a screen link.
#[derive(Clone)]
pub enum Caller {
    Operator,
    Reader { token: String, grant: Grant },
}

impl Caller {
    pub fn is_operator(&self) -> bool {
        matches!(self, Self::Operator)
    }

    pub fn can_access_room(&self, room_name: &str) -> bool {
        match self {
            Self::Operator => true,
            Self::Reader { grant: Grant::Viewer { room, .. } | Grant::Screen { room }, .. } => room == room_name,
        }
    }

    pub fn check_meeting_access(&self, meeting_id: &str) -> ApiResult<()> {
        match self {
            Self::Operator => Ok(()),
            Self::Reader { grant: Grant::Viewer { meeting, .. }, .. } if meeting == meeting_id => Ok(()),
            Self::Reader { .. } => Err(ApiError::forbidden()),
        }
    }
}

/// Maps tokens and session cookies to callers.
///
/// Browsers send a host's cookies to all of its ports. So the cookie names contain the port, and the operator's
/// cookie holds a hash in place of the token.
pub struct Authenticator {
    pub operator_token: String,
    operator_cookie_name: String,
    operator_cookie_value: String,
    reader_cookie_name: String,
}

impl Authenticator {
    pub fn new(operator_token: String, port: u16) -> Result<Self, ServerError> {
        if !crate::storage::is_bearer_token(&operator_token) {
            return Err(ServerError::InvalidToken);
        }
        Ok(Self {
            operator_cookie_name: format!("scribed-{port}"),
            operator_cookie_value: hex::encode(Sha256::digest(format!("cookie {operator_token}"))),
            reader_cookie_name: format!("scribed-{port}-reader"),
            operator_token,
        })
    }

    /// Creates the session cookie that authenticates later requests as `caller`.
    pub fn create_cookie(&self, caller: &Caller, is_secure: bool) -> Cookie<'static> {
        let builder = match caller {
            Caller::Operator => Cookie::build((self.operator_cookie_name.clone(), self.operator_cookie_value.clone())),
            Caller::Reader { token, .. } => Cookie::build((self.reader_cookie_name.clone(), token.clone()))
                .max_age(READER_COOKIE_MAX_AGE.try_into().expect("400 days are in range")),
        };
        builder.path("/").http_only(true).same_site(SameSite::Strict).secure(is_secure).build()
    }

    /// Returns the caller that `headers` authenticate. If they have a token, valid or not, cookies are ignored.
    fn identify_caller(&self, headers: &HeaderMap, grants: &GrantTable) -> Option<Caller> {
        let find_reader = |token: &str| Some(Caller::Reader { token: token.into(), grant: grants.get(token)? });
        if let Some(token) = parse_token(headers) {
            return if is_secret(&token, &self.operator_token) { Some(Caller::Operator) } else { find_reader(&token) };
        }
        let cookies = CookieJar::from_headers(headers);
        if let Some(cookie) = cookies.get(&self.operator_cookie_name)
            && is_secret(cookie.value(), &self.operator_cookie_value)
        {
            return Some(Caller::Operator);
        }
        find_reader(cookies.get(&self.reader_cookie_name)?.value())
    }
}

/// Compares `candidate` with `secret` in constant time.
fn is_secret(candidate: &str, secret: &str) -> bool {
    candidate.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// Returns the token in `headers`. Besides `Authorization: Bearer KEY`, it accepts the forms of Deepgram's clients:
/// `Authorization: Token KEY`, and from a browser the WebSocket subprotocols `token, KEY` or `bearer, KEY`.
pub fn parse_token(headers: &HeaderMap) -> Option<String> {
    if let Some(bearer) = headers.typed_get::<Authorization<Bearer>>() {
        return Some(bearer.token().into());
    }
    let mut values = headers.get_all(AUTHORIZATION).iter().chain(headers.get_all(SEC_WEBSOCKET_PROTOCOL));
    values.find_map(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once([' ', ','])?;
        let is_supported = scheme.eq_ignore_ascii_case("token") || scheme.eq_ignore_ascii_case("bearer");
        is_supported.then(|| token.trim().into())
    })
}

/// Middleware that applies the rate limit, rejects anonymous requests, and adds the [`Caller`] to the others.
pub async fn authenticate_request(
    State(state): State<Arc<AppState>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(connection): Extension<Arc<ConnectionPermit>>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller = state.authenticator.identify_caller(request.headers(), &state.service.meetings.grants);
    let class = match caller {
        Some(Caller::Operator) => CallerClass::Operator,
        Some(Caller::Reader { .. }) => CallerClass::Reader,
        None => CallerClass::Anonymous,
    };
    if let Err(exceeded) = state.limits.rate_limiter.count_request(peer.ip(), class) {
        let headers = [(RETRY_AFTER, (exceeded.retry_after.as_secs() + 1).to_string())];
        return (StatusCode::TOO_MANY_REQUESTS, headers, "too many requests; slow down").into_response();
    }
    let Some(caller) = caller else {
        let message = "open the link that scribed printed, or send its token as Authorization: Bearer";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], message).into_response();
    };
    if caller.is_operator() {
        connection.exempt_from_eviction();
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

/// Middleware that rejects readers. It must run after [`authenticate_request`].
pub async fn require_operator(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if caller.is_operator() { Ok(next.run(request).await) } else { Err(ApiError::forbidden()) }
}
