//! What a handler returns, and its way into the frame.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use maud::Markup;

use crate::app::App;
use crate::{frame, sign_in};

#[derive(Clone)]
pub(crate) struct Page {
    pub(crate) title: String,
    pub(crate) body: Markup,
    pub(crate) status: StatusCode,
    pub(crate) is_live: bool,
}

impl Page {
    /// One that follows the cluster.
    pub(crate) fn live(title: &str, body: Markup) -> Self {
        Self { title: title.to_owned(), body, status: StatusCode::OK, is_live: true }
    }

    /// One that stays as it was shown. Anything that asks for consent does, so that the consent is to what was read.
    pub(crate) fn still(title: &str, body: Markup) -> Self {
        Self { is_live: false, ..Self::live(title, body) }
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// A form that is shown again because of what was entered, if that is so.
    pub(crate) fn refusing(self, is_refused: bool) -> Self {
        if is_refused { self.with_status(StatusCode::UNPROCESSABLE_ENTITY) } else { self }
    }
}

/// It travels unrendered, since a stream sends it without the frame.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

pub(crate) async fn present(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (method, uri, headers) = (request.method().clone(), request.uri().clone(), request.headers().clone());
    let mut response = next.run(request).await;
    let Some(mut page) = response.extensions_mut().remove::<Page>() else { return response };
    let session = sign_in::session_of(&app, &headers);
    page.is_live &= method.is_safe() && session.is_some();
    let (mut parts, _) = response.into_parts();
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    (parts, Html(frame::around(&page, uri.path(), session.as_deref()).into_string())).into_response()
}
