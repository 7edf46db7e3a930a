//! A page's own URL, asked for as server-sent events, gives the page again whenever it differs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::{Stream, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use crate::app::App;
use crate::page::Page;
use crate::sign_in::Session;

/// For what no watch tells of: the time, rights, and what machines say.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(300);

pub(crate) async fn follow(
    State(app): State<Arc<App>>,
    Extension(session): Extension<Arc<Session>>,
    request: Request,
    next: Next,
) -> Response {
    if !request.method().is_safe() || request.headers().get("accept").is_none_or(|it| it != "text/event-stream") {
        return next.run(request).await;
    }
    let follower = Follower { request: request.into_parts().0, next, changes: app.changes.subscribe(), sent: None };
    events(stream::unfold(follower, Follower::next_event), session)
}

/// Sends named texts for as long as the session lasts. As JSON, no line break in one can end its event.
pub(crate) fn events(
    all: impl Stream<Item = (&'static str, String)> + Send + 'static,
    session: Arc<Session>,
) -> Response {
    let event =
        |(name, text): (&str, String)| Event::default().event(name).data(serde_json::Value::from(text).to_string());
    let all = all.map(event).map(Ok::<_, Infallible>).take_until(session.over());
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], Sse::new(all).keep_alive(KeepAlive::default())).into_response()
}

struct Follower {
    request: Parts,
    next: Next,
    changes: watch::Receiver<()>,
    sent: Option<Sent>,
}

struct Sent {
    event: (&'static str, String),
    rest_until: Instant,
}

impl Follower {
    async fn next_event(mut self) -> Option<((&'static str, String), Self)> {
        loop {
            if let Some(Sent { event: (name, _), rest_until }) = &self.sent {
                if *name == "last" {
                    return None;
                }
                let _ = timeout(LONGEST_PAUSE, self.changes.changed()).await;
                sleep_until(*rest_until).await;
            }
            self.changes.mark_unchanged();
            let began = Instant::now();
            let mut response = self.next.clone().run(Request::from_parts(self.request.clone(), Body::empty())).await;
            let event = match response.extensions_mut().remove::<Page>()? {
                // What is on the screen is worth more than an error.
                page if page.status.is_server_error() => ("away", page.title),
                page => (if page.is_live { "page" } else { "last" }, page.body.into_string()),
            };
            // However much changes, one page keeps the server busy for a third of the time at most.
            let rest_until = Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * 2).min(LONGEST_PAUSE);
            let before = self.sent.replace(Sent { event: event.clone(), rest_until });
            if before.is_none_or(|before| before.event != event) {
                return Some((event, self));
            }
        }
    }
}
