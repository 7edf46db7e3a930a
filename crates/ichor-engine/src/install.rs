//! What Ichor puts into a cluster, and putting it there.
//!
//! ```text
//! api, access, workloads ─▶ one template ─┬─▶ filled in with Settings ─▶ ichor install, the Kustomize base
//!                                         └─▶ spelled for Helm ───────▶ the chart
//! ```

mod access;
mod api;
mod cabpt;
mod chart;
mod objects;
mod presence;
mod release;
mod settings;
mod talosconfig;
mod template;
pub mod upgrade;
mod workloads;

use serde_json::{Value, json};

pub use self::access::health_check_groups;
pub use self::cabpt::cabpt_remains;
pub use self::chart::chart;
pub(crate) use self::objects::rehearsed;
pub use self::objects::{amend, apply, create_if_absent, stored};
pub use self::presence::Presence;
pub use self::release::{Installed, Release};
pub use self::settings::{Modules, Oidc, Settings, Ui};
pub use self::talosconfig::{TalosconfigError, provide_talosconfig, talosconfig_secret};
use self::template::{set, when};
pub use self::workloads::CLIENT_SECRET;

/// The namespace that Ichor lives in unless told otherwise.
pub const DEFAULT_NAMESPACE: &str = "ichor-system";

/// The name of the operator's Deployment, ServiceAccount and roles.
const NAME: &str = "ichor";

/// All objects of an installation, in the order to apply them.
pub fn manifests(namespace: &str, settings: &Settings) -> Vec<Value> {
    let mut objects = vec![namespace_object(namespace)];
    api::mark_as_kept(&mut objects[0]);
    for part in api::parts().into_iter().filter(|part| template::holds(&part.test, namespace, settings)) {
        objects.extend(part.objects);
    }
    objects.extend(templates().iter().flat_map(|(_, objects)| template::fill(objects, namespace, settings)));
    objects
}

/// What depends on the settings, by the name of its file in the chart.
fn templates() -> [(&'static str, Vec<Value>); 4] {
    let with_image = |test, objects| vec![when(template::all([set("image"), test]), objects)];
    let serves = || template::any(["modules.clusters", "modules.upgrades", "modules.clusterApi"].map(set));
    let talos = template::all([set("modules.upgrades"), set("talosServiceAccount")]);
    [
        ("roles", access::for_people()),
        ("talos", vec![when(talos, [talosconfig::talos_account("${namespace}")])]),
        ("operator", with_image(serves(), [access::for_operator(), workloads::operators()].concat())),
        ("ui", with_image(set("ui.enabled"), [access::for_ui(), workloads::ui()].concat())),
    ]
}

/// `rest` holds the fields after `metadata`.
fn object(api_version: &str, kind: &str, metadata: &Value, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    rest.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

fn metadata(app: &str, name: &str, namespace: Option<&str>) -> Value {
    let mut metadata = json!({"name": name});
    namespace.into_iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
    metadata["labels"] = json!({"app.kubernetes.io/name": app});
    metadata
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
