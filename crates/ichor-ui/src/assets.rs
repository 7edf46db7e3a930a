//! The styles and scripts, which are part of the binary.

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::words::fingerprint;

macro_rules! embedded {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../assets/", $name)))),+] };
}

const ASSETS: [(&str, &str); 11] = embedded!(
    "app.js",
    "base.css",
    "editor.js",
    "forms.js",
    "icon.svg",
    "live.js",
    "log.js",
    "morph.js",
    "pages.css",
    "theme.js",
    "widgets.css"
);

pub(crate) async fn get(Path(name): Path<String>, headers: HeaderMap) -> Response {
    let Some((_, text)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let tag = format!("\"{}\"", fingerprint(text));
    let about = [(CONTENT_TYPE, media), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
    if headers.get(IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, about).into_response();
    }
    (about, *text).into_response()
}
