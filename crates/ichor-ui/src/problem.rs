//! What can go wrong with a request, and the page that says so.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use ichor_engine::gitops::Kept;
use ichor_engine::{Error, describe};
use ichor_plan::Fault;
use ichor_plan::consent::Unapprovable;
use maud::{Markup, html};

use crate::page::Page;
use crate::widgets;
use crate::words::sentence;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    SignIn(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// What was entered, or is in the objects, will not do.
    #[error("{0}")]
    Refused(String),
    /// What was shown is no longer so.
    #[error("{0} has changed since it was shown, so nothing was done")]
    Outdated(String),
    #[error("{0}")]
    Away(String),
    #[error("the change belongs in Git")]
    KeptInGit(Vec<Kept>),
}

impl Problem {
    pub(crate) fn no_such_page() -> Self {
        Self::NotFound("there is no page at this address".into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let message = describe(&error);
        match error {
            Error::KeptInGit(kept) => Self::KeptInGit(kept),
            _ if error.has_code(403) || error.has_code(401) => Self::Forbidden(message),
            _ if error.has_code(404) => Self::NotFound(message),
            _ if error.is_passing() && !error.has_code(409) => Self::Away(message),
            _ => Self::Refused(message),
        }
    }
}

impl From<Unapprovable> for Problem {
    fn from(why: Unapprovable) -> Self {
        Self::Refused(why.to_string())
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let back = html! { a.button href="/" data-back { "Go back" } };
        let (status, title, advice) = match &self {
            Self::KeptInGit(kept) => return for_git(kept, back).into_response(),
            Self::SignIn(_) => {
                (StatusCode::FORBIDDEN, "You could not be signed in", html! { a.button href="/login" { "Try again" } })
            }
            Self::Forbidden(_) => {
                let roles = "Kubernetes RBAC decides. The roles are ichor-viewer, ichor-operator and ichor-admin.";
                (StatusCode::FORBIDDEN, "You are not allowed to do this", html! { p.quiet { (roles) } (back) })
            }
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "Not found", back),
            Self::Refused(_) => (StatusCode::UNPROCESSABLE_ENTITY, "That cannot be done", back),
            Self::Outdated(_) => {
                (StatusCode::CONFLICT, "Look again", html! { a.button href="" { "Show it as it is now" } })
            }
            Self::Away(_) => (StatusCode::SERVICE_UNAVAILABLE, "The Kubernetes API does not answer", back),
        };
        let body = widgets::notice_page(title, html! { p { (sentence(&self.to_string())) } (advice) });
        // Those that may pass by themselves give way to the page when they do.
        let is_live = matches!(self, Self::Away(_) | Self::NotFound(_) | Self::Forbidden(_));
        Page { is_live, ..Page::still(title, body) }.with_status(status).into_response()
    }
}

fn for_git(kept: &[Kept], back: Markup) -> Page {
    let title = "Make this change in Git";
    let body = html! {
        div.narrow {
            (widgets::heading(title, html! { "Nothing was written here, since the next sync would undo it or miss it." }, html! {}))
            @for one in kept { (widgets::to_copy(&one.change.title(), &one.to_brief_yaml())) }
            (back)
        }
    };
    Page::still(title, body).with_status(StatusCode::CONFLICT)
}
