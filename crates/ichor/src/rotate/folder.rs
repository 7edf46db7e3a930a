//! The files that the user is handed before any machine hears of the new keys.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ichor_api::ResourceExt;
use ichor_engine::files;
use ichor_engine::talos::validity;
use ichor_plan::keys::{Course, Renewal};
use ichor_plan::{Inputs, backup};
use kube::config::{KubeConfigOptions, Kubeconfig};
use talos_config::SecretsBundle;

use crate::connection::Connection;
use crate::keys::clients::OWNER_LIFETIME;
use crate::keys::read_bundle;
use crate::operation::follow::Follower;
use crate::output;

const BUNDLE: &str = "secrets.yaml";
/// Says which rotation the files are of.
const MARKER: &str = ".rotation";

pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    /// The bundle that an earlier run wrote.
    pub(super) fn bundle(&self) -> Result<Option<SecretsBundle>> {
        Some(self.0.join(BUNDLE))
            .filter(|path| path.symlink_metadata().is_ok())
            .map(|path| read_bundle(&path))
            .transpose()
    }

    /// The cluster's present bundle shows that a rotation is over only if that very rotation put it here.
    pub(super) fn check_is_of(&self, renewal: Renewal) -> Result<()> {
        let is_marked = std::fs::read_to_string(self.0.join(MARKER)).is_ok_and(|text| text == renewal.to_string());
        let folder = self.0.display();
        ensure!(
            is_marked,
            "nothing was rotated, since {folder} holds the cluster's present keys; name another folder with --out"
        );
        Ok(())
    }

    /// Writes what is missing, and overwrites nothing.
    pub(super) fn fill(&self, inputs: &Inputs, renewal: Renewal, keys: &SecretsBundle) -> Result<()> {
        let (held, name, folder) = (self.bundle()?, inputs.cluster.name_any(), self.0.display());
        let endpoints = Vec::from_iter(backup::members(inputs).into_values());
        let talosconfig =
            keys.talos_client(&["os:admin"], validity(OWNER_LIFETIME))?.talosconfig(&name, &endpoints, &[]);
        let kubeconfig =
            keys.kubernetes_admin(validity(OWNER_LIFETIME))?.kubeconfig(&name, &inputs.cluster.spec.endpoint.url());
        let all = [(BUNDLE, keys.to_yaml()), ("talosconfig", talosconfig), ("kubeconfig", kubeconfig)];
        let missing: Vec<_> = all.iter().filter(|(file, _)| !self.0.join(file).exists()).collect();
        let is_ours = held.map_or(missing.len() == all.len(), |held| held == *keys);
        ensure!(is_ours, "{folder} holds other keys, which are never overwritten; name another folder with --out");

        files::ignore(&self.0, &["/secrets.yaml", "/talosconfig", "/kubeconfig"])?;
        files::write(&self.0.join(MARKER), &renewal.to_string())?;
        missing.iter().try_for_each(|(file, text)| files::write_new(&self.0.join(file), text))?;
        if !missing.is_empty() {
            output::note(&format!("Wrote the new bundle, a talosconfig and a kubeconfig to {folder}."));
        }
        Ok(())
    }

    /// Has the follower try the new kubeconfig too, at the address that the user's own has.
    pub(super) async fn lend_client(&self, follower: &mut Follower, connection: &Connection) -> Result<()> {
        let path = self.0.join("kubeconfig");
        let Ok(kubeconfig) = Kubeconfig::read_from(&path) else { return Ok(()) };
        let (mut config, using) = (connection.config().await?, || format!("using {}", path.display()));
        let new = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .with_context(using)?;
        (config.root_cert, config.root_cert_file, config.auth_info) = (new.root_cert, None, new.auth_info);
        config.accept_invalid_certs = false;
        follower.fall_back_on(config.try_into().with_context(using)?);
        Ok(())
    }

    pub(super) fn farewell(&self, renewal: Renewal, course: &Course) -> String {
        let (folder, bundle) = (self.0.display(), self.0.join(BUNDLE));
        let again = if matches!(course, Course::Over(_)) {
            " To rotate once more, name another folder with --out."
        } else {
            ""
        };
        let consequence = match renewal {
            Renewal::Cas => format!("The CAs are rotated. Use the talosconfig and the kubeconfig in {folder}: the old ones are refused."),
            Renewal::Keys => "The keys are rotated. Backups from now on open only with the new bundle, which opens the older ones too.".into(),
        };
        format!("{consequence}{again}\nPut {} wherever you keep the cluster's bundle.", bundle.display())
    }
}
