//! A client for web services other than Kubernetes. kube's own serves, and spares a second HTTP stack.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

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

/// No error quotes a value.
pub(crate) fn headers(given: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let header = |(name, value): (&String, &String)| {
        let mut value =
            HeaderValue::from_str(value).map_err(|_| format!("the header {name} is not one line of text"))?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(name).map_err(|_| format!("{name} is not the name of a header"))?, value))
    };
    given.iter().map(header).collect()
}
