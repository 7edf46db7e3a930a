//! A client for web services other than Kubernetes. kube's own serves, and spares a second HTTP stack.

use http::Uri;

use crate::error::ApiError;

/// It takes neither a proxy nor credentials from the environment, and does not retry.
pub(crate) fn client(base: Uri) -> Result<kube::Client, ApiError> {
    let mut config = kube::Config::new(base);
    config.default_retry = false;
    if config.cluster_url.scheme_str() == Some("http") {
        // Otherwise the system's roots are loaded, and a container may have none.
        config.root_cert = Some(vec![]);
    }
    Ok(config.try_into()?)
}
