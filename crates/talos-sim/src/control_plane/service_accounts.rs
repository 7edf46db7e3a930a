//! Talos's own `ServiceAccount`, each of which is answered with a talosconfig in a Secret.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::kubelet::Problem;
use crate::model::{Authority, Settings};
use crate::pki::{Credential, Request};

const LIFETIME: Duration = Duration::from_secs(6 * 3_600);
const RENEW_BEFORE: Duration = Duration::from_secs(3_600);

pub(super) async fn answer_all(client: &Client, settings: &Settings) -> Result<(), Problem> {
    let Some(access) = &settings.kubernetes.api_access else { return Ok(()) };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("talos.dev", "v1alpha1", "ServiceAccount"));
    for account in Api::<DynamicObject>::all_with(client.clone(), &resource).list(&ListParams::default()).await? {
        let (name, namespace) = (account.name_any(), account.namespace().unwrap_or_default());
        let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
        let secret = secrets.get_opt(&name).await?;
        let is_foreign = |secret: &Secret| {
            !secret.owner_references().iter().any(|it| Some(&it.uid) == account.metadata.uid.as_ref())
        };
        let roles: Option<Vec<String>> = serde_json::from_value(account.data["spec"]["roles"].clone())?;
        let refused: Vec<&str> =
            roles.iter().flatten().filter(|role| !access.roles.contains(role)).map(String::as_str).collect();
        let failure = match &roles {
            _ if secret.as_ref().is_some_and(is_foreign) => {
                Some(format!("Secret already exists and is not managed by controller: {namespace}/{name}"))
            }
            None => Some("Roles not found".into()),
            _ if !access.namespaces.contains(&namespace) => Some(format!("Namespace is not allowed: {namespace}")),
            _ if !refused.is_empty() => Some(format!("Roles not allowed: [{}]", refused.join(" "))),
            Some(roles)
                if secret.is_some_and(|secret| is_current(&secret, &settings.trust.ca, roles) == Some(true)) =>
            {
                None
            }
            Some(roles) => {
                let secret = json!({
                    "apiVersion": "v1", "kind": "Secret",
                    "metadata": {"name": name, "ownerReferences": [account.controller_owner_ref(&resource)]},
                    "data": {"config": BASE64_STANDARD.encode(talosconfig(&settings.trust.ca, roles)?)},
                });
                secrets.patch(&name, &PatchParams::apply("talos").force(), &Patch::Apply(secret)).await?;
                None
            }
        };
        if account.data["status"]["failureReason"].as_str() != failure.as_deref() {
            let accounts = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource);
            accounts
                .patch(&name, &PatchParams::default(), &Patch::Merge(json!({"status": {"failureReason": failure}})))
                .await?;
        }
    }
    Ok(())
}

fn encoded(pem: &str) -> String {
    BASE64_STANDARD.encode(format!("{}\n", pem.trim_end()))
}

fn talosconfig(ca: &Authority, roles: &[String]) -> Result<String, Problem> {
    let Credential { certificate, key } = Request::talos_client(roles, LIFETIME).signed_by(ca)?;
    let (ca, certificate, key) = (encoded(&ca.certificate), encoded(&certificate), encoded(&key));
    Ok(format!(
        "context: default
contexts:
  default:
    endpoints:
      - talos.default
    ca: {ca}
    crt: {certificate}
    key: {key}
"
    ))
}

/// `None` if the Secret holds no talosconfig.
fn is_current(secret: &Secret, ca: &Authority, roles: &[String]) -> Option<bool> {
    let config: Value = serde_saphyr::from_str(str::from_utf8(&secret.data.as_ref()?.get("config")?.0).ok()?).ok()?;
    let context = &config["contexts"]["default"];
    let block = pem::parse(BASE64_STANDARD.decode(context["crt"].as_str()?).ok()?).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
    let expiry = SystemTime::from(certificate.validity().not_after.to_datetime());
    let held = certificate.subject().iter_organization().filter_map(|role| role.as_str().ok());
    Some(
        context["ca"] == encoded(&ca.certificate)
            && held.eq(roles.iter().take(2))
            && SystemTime::now() + RENEW_BEFORE < expiry,
    )
}
