//! How a machine finds the others of its cluster.

use super::{Documents, either, text};

const PUBLIC_SERVICE: &str = "https://discovery.talos.dev";

pub(crate) struct Discovery {
    /// The service's endpoint, the cluster's id and its secret. Machines that share all three see each other.
    pub(crate) service: Option<[String; 3]>,
    pub(crate) uses_kubernetes: bool,
}

impl Discovery {
    pub(super) fn read(documents: &Documents) -> Self {
        let cluster = &documents.legacy["cluster"];
        let registries = &cluster["discovery"]["registries"];
        let is_on =
            |registry: &str| cluster["discovery"]["enabled"] == true && registries[registry]["disabled"] != true;
        let legacy = is_on("service").then(|| &registries["service"]);
        let service = documents.each("DiscoveryServiceConfig").next().or(legacy).map(|service| {
            let endpoint = service["endpoint"].as_str().filter(|it| !it.is_empty()).unwrap_or(PUBLIC_SERVICE);
            let identity = documents.one("DiscoveryIdentityConfig");
            [
                endpoint.trim_end_matches('/').to_owned(),
                text(either(&identity["clusterID"], &cluster["id"])),
                text(either(&identity["clusterSecret"], &cluster["secret"])),
            ]
        });
        Self { service, uses_kubernetes: is_on("kubernetes") }
    }
}
