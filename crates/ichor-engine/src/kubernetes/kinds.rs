//! Finding out where a kind of object is served.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Client, Resource};

use super::call;
use crate::error::Error;

/// A kind that the server knows.
pub(super) struct Served {
    resource: ApiResource,
    pub(super) is_namespaced: bool,
}

impl Served {
    /// Asks the server, which may know no such kind.
    pub(super) async fn find(client: &Client, api_version: &str, kind: &str) -> Result<Option<Self>, Error> {
        let operation = format!("looking up the kinds of {api_version}");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let list = match group {
            "" => call(operation, client.list_core_api_resources(version)).await,
            _ => call(operation, client.list_api_group_resources(api_version)).await,
        };
        let list = match list {
            Err(error) if error.has_code(404) => return Ok(None),
            other => other?,
        };
        let found = list.resources.iter().find(|it| it.kind == kind && !it.name.contains('/'));
        Ok(found.map(|it| Self {
            resource: ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), &it.name),
            is_namespaced: it.namespaced,
        }))
    }

    /// Builds requests for the kind. One that has no namespaces ignores `namespace`.
    pub(super) fn requests(&self, namespace: Option<&str>) -> kube::core::Request {
        kube::core::Request::new(DynamicObject::url_path(&self.resource, namespace.filter(|_| self.is_namespaced)))
    }
}

/// Sends a request and returns the reply's text. kube's typed calls log a reply that they cannot parse, Secrets too.
pub(super) async fn send(
    client: &Client,
    operation: impl Into<String>,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<String, Error> {
    call(operation, async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await }).await
}
