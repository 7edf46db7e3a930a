//! Which of a lost cluster's machines each blank one becomes.

use ichor_api::cluster::MachineImages;
use ichor_api::machine::{ApprovalState, Identity};
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosMachine};
use serde::{Deserialize, Serialize};
use talos_config::SecretsBundle;

use crate::inputs::Inputs;
use crate::machine::identity::is_same_machine;

/// A blank machine that a person has named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomer {
    /// The `TalosMachine` that it is to be.
    pub machine: String,
    /// Where it answers.
    pub address: String,
    /// What it is.
    pub identity: Identity,
}

impl Newcomer {
    /// The machine that was named, or else the one that had this hardware, or else the one that had this address.
    pub(super) fn new(
        objects: &Inputs,
        named: Option<&str>,
        address: &str,
        identity: Identity,
    ) -> Result<Self, String> {
        let approved = || objects.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved);
        let has_hardware = |machine: &&TalosMachine| {
            machine.expected_identity().is_some_and(|known| is_same_machine(known, &identity))
        };
        let found = match named {
            Some(name) => approved().find(|it| it.name_any() == name).ok_or(format!("the objects hold no approved machine {name}")),
            None => (approved().find(has_hardware))
                .or_else(|| approved().find(|it| it.address() == address))
                .ok_or(format!("no approved machine had the address or the hardware of {address}; say which it is to be: --node NAME={address}")),
        };
        Ok(Self { machine: found?.name_any(), address: address.to_owned(), identity })
    }
}

/// Inputs on which the loop gives each newcomer its config, and does nothing else.
///
/// The machines get the releases that they ran. The objects may name those of an upgrade that was yet to come.
pub fn recovery_inputs(
    objects: &Inputs,
    bundle: &SecretsBundle,
    talos: Option<String>,
    kubernetes: Option<&str>,
    newcomers: &[Newcomer],
) -> Inputs {
    let mut inputs =
        Inputs { operations: vec![], backups: vec![], agreed: Some([].into()), is_recovering: true, ..objects.clone() };
    (inputs.cluster.status, inputs.cluster.spec.suspend, inputs.cluster.metadata.deletion_timestamp) =
        (None, false, None);
    inputs.secrets.remove(&inputs.rotation_secret());
    let keys = inputs.secrets.entry(inputs.cluster.spec.secrets_ref.name.clone()).or_default();
    keys.insert(BUNDLE_KEY.into(), bundle.to_yaml().into());

    let names_images = objects.cluster.spec.images != Default::default();
    let machine = |newcomer: &Newcomer| {
        let old = objects.machines.iter().find(|machine| machine.name_any() == newcomer.machine)?;
        let (mut spec, status) = (old.spec.clone(), old.status.clone().unwrap_or_default());
        (spec.endpoint, spec.identity) = (newcomer.address.clone(), Some(newcomer.identity.clone()));
        spec.talos_version = status.talos_version.or(talos.clone()).or(spec.talos_version);
        spec.kubernetes_version = kubernetes.map(str::to_owned).or(spec.kubernetes_version);
        // Otherwise the boot medium would decide which extensions it has.
        if !names_images && spec.images == MachineImages::default() {
            spec.install.image = spec.install.image.or(status.installer);
        }
        Some(TalosMachine::new(&newcomer.machine, spec))
    };
    inputs.machines = newcomers.iter().filter_map(machine).collect();
    inputs
}
