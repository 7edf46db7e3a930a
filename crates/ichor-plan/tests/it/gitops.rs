//! Whose an object is.

use ichor_api::cluster::GitOpsMode::{Detect, Strict};
use ichor_plan::gitops::{Change, Keeper, owner};
use serde_json::{Value, json};

fn object(mut metadata: Value) -> Value {
    metadata["name"] = "demo".into();
    json!({"kind": "TalosCluster", "metadata": metadata, "spec": {"talosVersion": "v1"}})
}

#[test]
fn only_marks_that_flux_or_argo_cd_act_on_make_an_owner() {
    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "home", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    let (instance, argo) = (json!({"app.kubernetes.io/instance": "app"}), Some(Keeper::ArgoCd("app".into())));
    let tracked = |name| json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("app:ichor.dev/TalosCluster:ns/{name}")}});
    for (metadata, expected) in [
        (json!({"labels": flux}), Some(Keeper::Flux("Kustomization flux/home".into()))),
        (json!({"labels": flux, "annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "Disabled"}}), None),
        (json!({"labels": {"helm.toolkit.fluxcd.io/name": "home"}}), Some(Keeper::Flux("HelmRelease /home".into()))),
        (tracked("demo"), argo.clone()),
        (tracked("other"), None),
        (json!({"labels": instance, "managedFields": [{"manager": "argocd-controller"}]}), argo),
        (json!({"labels": instance, "managedFields": [{"manager": "helm"}]}), None),
    ] {
        assert_eq!(owner(&object(metadata.clone())), expected, "{metadata}");
    }
}

#[test]
fn a_spec_is_left_to_its_owner_and_in_strict_mode_so_are_approvals_and_new_objects() {
    let (owned, free) = (object(json!({"labels": {"argocd.argoproj.io/instance": "app"}})), object(json!({})));
    let edited = |old: &Value, section: &[&str]| {
        let mut new = old.clone();
        *section.iter().fold(&mut new, |place, key| &mut place[key]) = "new".into();
        Change { old: old.clone(), new }
    };
    let (spec, approval) = (["spec", "talosVersion"], ["metadata", "annotations", "ichor.dev/approve"]);
    for (change, kept) in [
        (edited(&owned, &spec), [true, true]),
        (edited(&owned, &approval), [false, true]),
        (edited(&free, &spec), [false, true]),
        (Change { old: Value::Null, new: free.clone() }, [false, true]),
        (Change { old: owned.clone(), new: Value::Null }, [true, true]),
        (Change { old: owned.clone(), new: owned.clone() }, [false, false]),
    ] {
        assert_eq!([Detect, Strict].map(|mode| change.keeper(mode).is_some()), kept, "{change:?}");
    }
}
