//! Moving Services between kube-proxy and the CNI: start the new side, see it run on every Node, then stop the old.

use anyhow::{Context, Result, anyhow, ensure};
use ichor_api::ResourceExt;
use ichor_api::cluster::{CniPreset, KubeProxy};
use ichor_engine::helm::Standing;
use ichor_engine::kube_proxy::{self, Cilium};
use ichor_engine::talos::Visited;
use ichor_plan::charts::{self, CILIUM, REPLACEMENT};
use jiff::SignedDuration;
use talos_config::Component;

use super::{Site, control_planes};
use crate::output;
use crate::prompt::Consent;

/// Each step is skipped if it is done already. Returns whether any was not.
pub(super) async fn complete(site: &Site, patience: SignedDuration, consent: Consent) -> Result<bool> {
    let cni = &site.inputs.cluster.spec.cni;
    let (has_proxy, is_wanted) = (kube_proxy::exists(&site.client).await?, cni.kube_proxy == KubeProxy::Enabled);
    let cilium = kube_proxy::cilium(&site.client).await?.filter(|_| cni.preset == CniPreset::Cilium);
    // Running both is the user's to choose.
    let is_chosen = is_wanted && cni.chart.as_ref().is_some_and(|chart| chart.values.contains_key(REPLACEMENT));
    let to_change = cilium.as_ref().filter(|cilium| cilium.replaces == is_wanted && !is_chosen);
    if has_proxy == is_wanted && to_change.is_none() {
        return Ok(false);
    }
    let Some(control_plane) = agreeing_control_plane(site, is_wanted).await? else { return Ok(false) };

    if is_wanted {
        consent.ask("kube-proxy will be started, and then the CNI told to leave Services to it.")?;
        let manifests = control_plane.manifests().await.map_err(anyhow::Error::msg)?;
        kube_proxy::create(&site.client, manifests).await.map_err(anyhow::Error::msg)?;
        site.until_rolled_out("kube-proxy", patience).await?;
        output::say("kube-proxy runs on every Node.")?;
    } else if cilium.is_some() {
        consent.ask("Cilium will be restarted to do kube-proxy's work, and then kube-proxy deleted.")?;
    } else {
        ensure!(cni.preset != CniPreset::Cilium, "Cilium has no ConfigMap cilium-config, so kube-proxy stays");
        consent.ask("kube-proxy will be deleted. Ichor cannot tell whether your CNI does its work.")?;
    }
    if let Some(cilium) = to_change {
        set_cilium(site, cilium, cni.kube_proxy).await?;
    }
    if cilium.is_some() {
        site.until_rolled_out(CILIUM, patience).await?;
    }
    if has_proxy && !is_wanted {
        kube_proxy::delete(&site.client).await?;
        output::say("Deleted kube-proxy. Its rules stay on each node until that reboots.")?;
    } else if to_change.is_some() {
        output::say(&format!("Cilium runs with {REPLACEMENT}={}.", !is_wanted))?;
    }
    Ok(true)
}

/// One of the control planes, once the config of each has kube-proxy as it is wanted.
async fn agreeing_control_plane(site: &Site, is_wanted: bool) -> Result<Option<Visited>> {
    let (bundle, mut last) = (site.inputs.bundle()?, None);
    for machine in control_planes(&site.inputs) {
        let name = machine.name_any();
        let visited = Visited::open(&bundle, machine).await.map_err(|why| anyhow!("{name}: {why}"))?;
        if visited.config.disables(Component::Proxy) == is_wanted {
            ensure!(is_wanted, "the config of {name} still has kube-proxy; run this again once it has the new one");
            output::note(&format!("warning: kube-proxy is left as it is, since the config of {name} disables it"));
            return Ok(None);
        }
        last = Some(visited);
    }
    Ok(last)
}

async fn set_cilium(site: &Site, cilium: &Cilium, wanted: KubeProxy) -> Result<()> {
    let values = charts::kube_proxy_values(wanted);
    let own = site.releases.iter().find(|(it, standing)| it.name == CILIUM && matches!(standing, Standing::Present(_)));
    let (release, _) = own.filter(|_| !cilium.is_of_flux).with_context(|| {
        format!("Cilium belongs to Flux or Argo CD; give it these values there, and run this again: {values}")
    })?;
    site.helm.set_values(release, values).await.context("changing Cilium's values")?;
    let has_changed = kube_proxy::cilium(&site.client).await?.is_some_and(|now| now.replaces != cilium.replaces);
    ensure!(has_changed, "Cilium's config does not follow {REPLACEMENT}, so nothing more was done");
    Ok(())
}
