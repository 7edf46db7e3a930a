//! Installing over CABPT.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::Error;
use crate::kubernetes::call;

const COMPONENTS: &str = "cluster.x-k8s.io/provider=bootstrap-talos,app.kubernetes.io/name!=ichor";

/// Lets the bootstrap kinds' definitions among `objects` be applied over CABPT's: takes the conversion webhook off
/// those in the cluster, and adds to ours, unserved, each version that objects may still be stored in.
pub(super) async fn take_over_definitions(client: &Client, objects: &mut [Value]) -> Result<(), Error> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for ours in objects.iter_mut().filter(|object| object["spec"]["group"] == "bootstrap.cluster.x-k8s.io") {
        let name = ours["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let Some(old) = call(format!("reading CustomResourceDefinition {name}"), api.get_opt(&name)).await? else {
            continue;
        };
        if old.spec.conversion.is_some_and(|conversion| conversion.webhook.is_some()) {
            // Applying cannot remove another manager's fields, and cert-manager would put its part back.
            let patch = Patch::Merge(json!({
                "metadata": {"annotations": {"cert-manager.io/inject-ca-from": null}},
                "spec": {"conversion": {"strategy": "None", "webhook": null}},
            }));
            let operation = format!("removing the conversion webhook of {name}");
            call(operation, api.patch(&name, &PatchParams::default(), &patch)).await?;
        }
        let stored = old.status.and_then(|status| status.stored_versions).unwrap_or_default();
        let Some(versions) = ours["spec"]["versions"].as_array_mut() else { continue };
        for version in old.spec.versions {
            if stored.contains(&version.name) && !versions.iter().any(|it| it["name"] == version.name) {
                versions.push(json!(CustomResourceDefinitionVersion { served: false, storage: false, ..version }));
            }
        }
    }
    Ok(())
}

/// What remains of CABPT and is in the way, each as the arguments of `kubectl delete`.
pub async fn cabpt_remains(client: &Client) -> Result<Vec<String>, Error> {
    let params = ListParams::default().labels(COMPONENTS);
    let webhooks = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let webhooks = call("looking for CABPT's webhooks", webhooks.list_metadata(&params)).await?;
    let deployments = Api::<Deployment>::all(client.clone());
    let deployments = call("looking for CABPT's Deployment", deployments.list_metadata(&params)).await?;

    let webhooks = webhooks.iter().map(|it| format!("validatingwebhookconfiguration {}", it.name_any()));
    let deployments = deployments
        .iter()
        .map(|it| format!("deployment {} --namespace {}", it.name_any(), it.namespace().unwrap_or_default()));
    Ok(webhooks.chain(deployments).collect())
}
