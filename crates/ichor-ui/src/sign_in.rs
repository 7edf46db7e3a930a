//! Who is asking. There is no anonymous mode.

mod cookie;
mod oidc;
mod person;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use maud::html;
use sha2::{Digest, Sha256};

use self::cookie::Cookie;
use self::oidc::Provider;
pub(crate) use self::session::{Session, Sessions};
use crate::SignIn;
use crate::app::{App, lock};
use crate::guard::Site;
use crate::page::Page;
use crate::problem::Problem;
use crate::widgets;

type Parameters = Query<HashMap<String, String>>;

pub(crate) enum Door {
    Link(Link),
    Oidc(Box<Provider>),
}

/// The one link that works. Using it makes the next, for another browser.
pub(crate) struct Link {
    base: String,
    digest: Mutex<[u8; 32]>,
    announce: Box<dyn Fn(&str) + Send + Sync>,
}

impl Door {
    pub(crate) fn new(sign_in: SignIn, site: &Site) -> Result<Self, String> {
        match sign_in {
            SignIn::Oidc(oidc) => Ok(Self::Oidc(Provider::new(*oidc)?.into())),
            SignIn::Link(announce) => {
                let link = Link { base: site.url().to_string(), digest: Mutex::default(), announce };
                *lock(&link.digest) = link.issue();
                Ok(Self::Link(link))
            }
        }
    }
}

impl Link {
    fn issue(&self) -> [u8; 32] {
        let token = random_token();
        (self.announce)(&format!("{}login?token={token}", self.base));
        digest(&token)
    }

    fn redeem(&self, token: &str) -> bool {
        let mut expected = lock(&self.digest);
        let is_it = *expected == digest(token);
        if is_it {
            *expected = self.issue();
        }
        is_it
    }
}

fn random_token() -> String {
    openidconnect::CsrfToken::new_random_len(32).into_secret()
}

/// Tokens are compared by this, so that the time it takes tells nothing about them.
fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

pub(crate) fn session_of(app: &App, headers: &HeaderMap) -> Option<Arc<Session>> {
    app.sessions.find(Cookie::session(&app.site).read(headers)?)
}

/// Lets through only those who have a session.
pub(crate) async fn require(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    if let Some(session) = session_of(&app, request.headers()) {
        request.extensions_mut().insert(session);
        return next.run(request).await;
    }
    let wants_page = request.headers().get("accept").is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    match app.door {
        Door::Oidc(_) if wants_page && request.method().is_safe() => {
            let wanted = request.uri().path_and_query().map_or("/", |it| it.as_str());
            Redirect::to(&format!("/login?{}", widgets::query(&[("next", wanted)]))).into_response()
        }
        _ => signed_out(&app, "You are not signed in").into_response(),
    }
}

fn signed_out(app: &App, title: &str) -> Page {
    let advice = match app.door {
        Door::Link(_) => {
            html! { p { "Open the latest link that " code { "ichor ui" } " has printed. Each works once." } }
        }
        Door::Oidc(_) => html! { a.button.primary href="/login" { "Sign in" } },
    };
    Page::still(title, widgets::notice_page(title, advice)).with_status(StatusCode::UNAUTHORIZED)
}

pub(crate) async fn login(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(given): Parameters,
) -> Result<Response, Problem> {
    match &app.door {
        Door::Link(link) if given.get("token").is_some_and(|token| link.redeem(token)) => {
            Ok(admit(&app, Session::of_owner(&app), "/"))
        }
        Door::Link(_) if session_of(&app, &headers).is_some() => Ok(Redirect::to("/").into_response()),
        Door::Link(_) => Ok(signed_out(&app, "This link has been used, or is not right").into_response()),
        Door::Oidc(provider) => {
            let (url, attempt) = provider.begin(given.get("next").map_or("/", String::as_str)).await?;
            Ok(([(SET_COOKIE, Cookie::attempt(&app.site).set(&attempt))], Redirect::to(&url)).into_response())
        }
    }
}

pub(crate) async fn callback(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(given): Parameters,
) -> Result<Response, Problem> {
    let Door::Oidc(provider) = &app.door else { return Err(Problem::no_such_page()) };
    let attempt = Cookie::attempt(&app.site).read(&headers).unwrap_or_default();
    let admitted = provider.finish(attempt, &given).await;
    let admitted = admitted.inspect_err(|problem| tracing::warn!("a sign-in failed: {problem}"))?;
    tracing::info!("{} has signed in", admitted.person.name);
    Ok(admit(&app, Session::of_person(&app, admitted.person, admitted.until)?, &admitted.next))
}

fn admit(app: &App, session: Session, next: &str) -> Response {
    let id = app.sessions.add(session, Timestamp::now());
    let cookies = [Cookie::session(&app.site).set(&id), Cookie::attempt(&app.site).clear()];
    (AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie))), Redirect::to(next)).into_response()
}

pub(crate) async fn logout(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    session_of(&app, &headers).inspect(|session| session.end());
    let page = signed_out(&app, "You have signed out").with_status(StatusCode::OK);
    ([(SET_COOKIE, Cookie::session(&app.site).clear())], page).into_response()
}
