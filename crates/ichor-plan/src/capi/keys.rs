//! The Secrets that belong to a Cluster: its bundle, its Kubernetes CA and its talosconfig.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use talos_config::{ClientCredentials, Contract, SecretsBundle};

use super::{Case, Halt, Next, Read, Secret, Write};
use crate::fault::with_causes;

const TALOSCONFIG: &str = "talosconfig";

const CLIENT_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Leaves time to notice an operator that is not running.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_hours(90 * 24);
/// A node's clock may be behind.
const BACKDATING: SignedDuration = SignedDuration::from_mins(10);

impl Secret {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.data.as_ref()?.get(key)?).ok()
    }
}

impl<'a> Case<'a> {
    pub(super) fn secret(&self, name: &str, needs_data: bool) -> Result<Option<&'a Secret>, Halt> {
        let is_enough = |known: &&Option<Secret>| !needs_data || known.as_ref().is_none_or(|it| it.data.is_some());
        let known = self.inputs.secrets.get(name).filter(is_enough);
        known.map(Option::as_ref).ok_or_else(|| Next::Read(Read { name: name.to_owned(), needs_data }).into())
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.cluster.reference.name)
    }

    fn of_cluster(&self, suffix: &str, data: BTreeMap<&'static str, String>) -> Write {
        let owner = self.cluster.reference.clone();
        Write { name: self.name(suffix), cluster: owner.name.clone(), owner, data, replaces: None, doubts: vec![] }
    }

    fn is_clusters(&self, secret: &Secret) -> bool {
        secret.controller.as_ref() == Some(&self.cluster.reference.uid)
    }

    /// The cluster's keys. They are made for `contract` if that is given, and nothing shows that there have been any.
    pub(super) fn bundle(&self, contract: Option<Contract>) -> Result<SecretsBundle, Halt> {
        // In this order, since the bundle is made first: one that is missing after these were seen has been lost.
        let has_had_keys = self.secret(&self.name("ca"), true)?.is_some()
            || self.secret(&self.name(TALOSCONFIG), false)?.is_some_and(|secret| self.is_clusters(secret))
            || self.cluster.has_control_plane;
        let name = self.name("talos");
        let Some(secret) = self.secret(&name, true)? else {
            return Err(match contract.filter(|_| !has_had_keys && !self.cluster.is_deleted) {
                Some(contract) => Next::MakeBundle(contract, self.of_cluster("talos", BTreeMap::new())).into(),
                None => {
                    Halt::Fault(format!("Secret {name} is missing, and new keys would not fit the cluster; restore it"))
                }
            });
        };
        let bundle = match ["bundle", "certs", "kubeSecrets", "trustdInfo"].map(|key| secret.text(key)) {
            [Some(whole), ..] => SecretsBundle::parse(whole),
            [None, Some(certs), Some(secrets), Some(trustd)] => SecretsBundle::from_parts(certs, secrets, trustd),
            _ => {
                return Err(Halt::Fault(format!(
                    "Secret {name} has neither the key bundle nor the three that came before it"
                )));
            }
        };
        bundle.map_err(|error| Halt::Fault(format!("Secret {name}: {}", with_causes(&error))))
    }

    /// One that exists is left as it is. If it holds another CA, the words that say so are returned.
    pub(super) fn publish_ca(&self, [certificate, key]: [String; 2]) -> Result<Option<String>, Halt> {
        let name = self.name("ca");
        let Some(secret) = self.secret(&name, true)? else {
            return Err(Next::Write(self.of_cluster("ca", [("tls.crt", certificate), ("tls.key", key)].into())).into());
        };
        let fits = secret.text("tls.crt").is_some_and(|held| held.contains(certificate.trim()));
        Ok((!fits)
            .then(|| format!("Secret {name} holds another Kubernetes CA than the keys that the config is made from")))
    }

    /// The control-plane provider makes its kubeconfig from the CA, so one that was deleted comes back.
    pub(super) fn restore_ca(&self) -> Result<(), Halt> {
        let is_lost = !self.cluster.is_deleted && self.secret(&self.name("ca"), true)?.is_none();
        if is_lost && self.secret(&self.name("talos"), true)?.is_some() {
            self.publish_ca(self.bundle(None)?.kubernetes_ca())?;
        }
        Ok(())
    }

    /// The cluster's talosconfig once its Secret is up to date, and when that is next to be renewed.
    pub(super) fn talosconfig(&self) -> Result<(Option<String>, Option<Timestamp>), Halt> {
        let secret = self.secret(&self.name(TALOSCONFIG), true)?;
        let mut endpoints = self.inputs.control_plane_addresses.clone();
        endpoints.sort();

        let mut kept = None;
        let held = secret.and_then(|secret| Some((secret, secret.text(TALOSCONFIG)?)));
        let read = held.and_then(|(_, text)| ClientCredentials::from_talosconfig(text));
        if let Some(((secret, text), (credentials, listed))) = held.zip(read) {
            if !self.is_clusters(secret) {
                return self.foreign_talosconfig(&credentials, &listed);
            } else if self.cluster.is_deleted {
                return Ok((Some(text.to_owned()), None));
            }
            let due =
                credentials.expires().and_then(|it| it.checked_sub(RENEWAL_MARGIN).ok()).filter(|due| *due > self.now);
            if due.is_some() && listed == endpoints {
                return Ok((Some(text.to_owned()), due));
            }
            kept = due.map(|_| credentials);
        } else if held.is_some_and(|(secret, _)| !self.is_clusters(secret)) {
            return Ok((None, None));
        } else if self.cluster.is_deleted {
            return Err(Halt::Fault("the Cluster is being deleted".into()));
        }

        let text = kept.map_or_else(|| self.issue(), Ok)?.talosconfig(&self.cluster.reference.name, &endpoints, &[]);
        let replaces = secret.map(|secret| secret.resource_version.clone());
        Err(Next::Write(Write { replaces, ..self.of_cluster(TALOSCONFIG, [(TALOSCONFIG, text)].into()) }).into())
    }

    /// One that somebody else put there is left alone. It may hold other clusters' keys, and only ours are shown.
    fn foreign_talosconfig(
        &self,
        credentials: &ClientCredentials,
        endpoints: &[String],
    ) -> Result<(Option<String>, Option<Timestamp>), Halt> {
        let expires = credentials.expires();
        if expires.is_some_and(|expires| expires <= self.now) {
            let name = self.name(TALOSCONFIG);
            return Err(Halt::Fault(format!(
                "Secret {name} has expired and is not the Cluster's; delete it to get a new one"
            )));
        }
        let is_for_cluster = self.issue()?.ca == credentials.ca;
        Ok((is_for_cluster.then(|| credentials.talosconfig(&self.cluster.reference.name, endpoints, &[])), expires))
    }

    fn issue(&self) -> Result<ClientCredentials, Halt> {
        let validity = self.now - BACKDATING..self.now + CLIENT_LIFETIME;
        self.bundle(None)?.talos_client(&["os:admin"], validity).map_err(|error| Halt::Fault(with_causes(&error)))
    }
}
