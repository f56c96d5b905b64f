//! Serves the page's static files, which are embedded in the executable.

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};
use mime_guess::mime;

static STATIC_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

pub async fn get_static_file(uri: Uri) -> Result<impl IntoResponse, StatusCode> {
    let path = if uri.path() == "/" { "index.html" } else { uri.path().trim_start_matches('/') };
    let file = STATIC_FILES.get_file(path).ok_or(StatusCode::NOT_FOUND)?;
    let mime_type = mime_guess::from_path(path).first().ok_or(StatusCode::NOT_FOUND)?;
    let charset = if mime_type.type_() == mime::TEXT { "; charset=utf-8" } else { "" };
    Ok(([(CONTENT_TYPE, format!("{mime_type}{charset}")), (CACHE_CONTROL, "no-cache".into())], file.contents()))
}
