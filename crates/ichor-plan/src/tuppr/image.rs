//! Which installer a Node gets. It keeps its registry, extensions, platform and Secure Boot, or it gets none.

use ichor_api::tuppr::{NODE_FACTORY_URL, NODE_SCHEMATIC};
use talos_config::{Version, default_installer};

use crate::installer::{EMPTY_SCHEMATIC, END_OF_GENERIC, FACTORY, GENERIC, schematic_of};
use crate::observed::{Configured, Hardware, NodeView};

pub(super) fn annotation<'a>(node: &'a NodeView, key: &str) -> Option<&'a str> {
    node.annotations.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
}

pub(super) fn installer(live: &Configured, node: &NodeView, version: &Version) -> Result<String, String> {
    let (hardware, chosen) = (&live.hardware, annotation(node, NODE_SCHEMATIC));
    let repository = if let Some(url) = annotation(node, NODE_FACTORY_URL) {
        let schematic = chosen.or(hardware.build.schematic.as_deref());
        let schematic =
            schematic.ok_or(format!("it runs no schematic, so {NODE_FACTORY_URL} needs {NODE_SCHEMATIC}"))?;
        format!("{}/{schematic}", url.trim_end_matches('/'))
    } else {
        let configured = live.active.installer().ok_or("its config names none")?;
        match chosen {
            Some(schematic) => with_schematic(hardware, configured.repository(), schematic)?,
            None => keeping_build(hardware, configured.repository(), version)?,
        }
    };
    let image = format!("{repository}:{version}");
    hardware.misfit_with(&image).map_or(Ok(image), Err)
}

fn keeping_build(hardware: &Hardware, repository: &str, version: &Version) -> Result<String, String> {
    let is_unchosen = repository == GENERIC || schematic_of(repository) == Some(EMPTY_SCHEMATIC);
    let remedy = format!("annotate its Node with {NODE_SCHEMATIC}");
    match hardware.build.schematic.as_deref() {
        Some(running) if is_unchosen => with_schematic(hardware, repository, running),
        Some(running) if !repository.ends_with(running) => {
            Err(format!("it runs the schematic {running}, and its config names {repository}; {remedy}"))
        }
        None if !hardware.build.extensions.is_empty()
            && (is_unchosen || repository.ends_with("/siderolabs/installer")) =>
        {
            Err(format!("it would lose its extensions to {repository}; {remedy}"))
        }
        None if is_unchosen && version.contract() >= END_OF_GENERIC => {
            with_schematic(hardware, repository, EMPTY_SCHEMATIC)
        }
        _ => Ok(repository.to_owned()),
    }
}

/// The repository for a schematic: beside the configured one if a factory serves that, and else at the public one.
fn with_schematic(hardware: &Hardware, repository: &str, schematic: &str) -> Result<String, String> {
    // Talos fills in the same default on every platform.
    let is_default = repository == default_installer(END_OF_GENERIC);
    match schematic_of(repository).and_then(|old| repository.strip_suffix(old)) {
        Some(flavour) if !is_default => Ok(format!("{flavour}{schematic}")),
        _ if matches!(hardware.platform.as_deref(), None | Some("container")) => {
            Err(format!("no factory installer is known for its platform; annotate its Node with {NODE_FACTORY_URL}"))
        }
        _ => Ok(hardware.factory_installer(FACTORY, schematic)),
    }
}
