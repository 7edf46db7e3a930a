//! The client against simulated machines, and against a mock for the faults that they cannot show.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the helpers of tests may fail as tests do")]

mod calls;
mod handshakes;
mod mock;
mod simulated;

/// An error with its causes, as a log would show it.
fn chain(error: &talos_client::Error) -> String {
    let errors = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    errors.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Callers spawn these futures, so they must stay `Send`.
const _: fn(talos_client::Node, talos_client::MaintenanceNode, talos_client::Reset) = |node, blank, reset| {
    fn is_send(_: impl Send) {}
    is_send((talos_client::probe("", None), blank.dry_run(""), blank.install("")));
    is_send((node.identity(), node.disks(), node.system_disk(), node.links(), node.platform(), node.status()));
    is_send((node.active_config(), node.persistent_config(), node.node_name(), node.boot_id(), node.services()));
    is_send((node.dry_run(""), node.apply("", talos_client::ApplyMode::Staged), node.reset(reset)));
    is_send((node.reboot(Default::default()), node.shutdown(), node.rollback(), node.restart_service("")));
    is_send((node.etcd_status(), node.forfeit_etcd_leadership(), node.build(), node.manifests()));
    is_send((node.pull("", talos_client::ImageStore::System), node.upgrade_legacy("", Default::default())));
    is_send((node.run_installer(""), node.last_installer_run()));
    is_send((node.bootstrap(), node.etcd_members(), node.kubeconfig(), node.changes()));
};
