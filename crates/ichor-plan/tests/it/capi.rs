//! Cluster API's configs, against Secrets that are plain values.

mod data;
mod life;

use std::collections::BTreeMap;
use std::sync::Arc;

use ichor_api::capi::{TalosConfig, TalosConfigStatus};
use ichor_plan::capi::*;
use jiff::Timestamp;
use serde_json::{Value, json};
use talos_config::Config;

use crate::world::BUNDLE;

struct Orchard {
    config: TalosConfig,
    owner: Owner,
    has_namesake: bool,
    cluster: Cluster,
    addresses: Vec<String>,
    secrets: BTreeMap<String, Secret>,
    now: Timestamp,
    /// What the last turn wrote, and warned of.
    written: Vec<String>,
    warnings: Vec<String>,
}

impl Orchard {
    fn new(spec: Value) -> Self {
        let metadata = json!({"name": "config", "uid": "config-uid", "generation": 1});
        let reference = Reference { name: "orchard".into(), uid: "orchard-uid".into(), ..Reference::default() };
        let endpoint = Some(("192.0.2.10".into(), 6443));
        Self {
            config: serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap(),
            owner: Owner {
                name: "m-1".into(),
                version: Some("v1.34.1".into()),
                infrastructure_name: "vm-1".into(),
                ..Owner::default()
            },
            cluster: Cluster { reference, has_infrastructure: true, endpoint, ..Cluster::default() },
            has_namesake: false,
            addresses: vec![],
            secrets: BTreeMap::new(),
            now: Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_hours(1),
            written: vec![],
            warnings: vec![],
        }
    }

    /// The same, after a first turn.
    fn settled(spec: Value) -> Self {
        let mut orchard = Self::new(spec);
        orchard.turn();
        orchard
    }

    fn put(&mut self, name: &str, pairs: &[(&str, &str)]) -> &mut Secret {
        let secret = self.secrets.entry(name.into()).or_default();
        let data = Arc::make_mut(secret.data.get_or_insert_default());
        data.extend(pairs.iter().map(|&(key, value)| (key.into(), value.into())));
        secret.resource_version.push('+');
        secret
    }

    fn write(&mut self, write: &Write, pairs: &[(&str, &str)]) {
        assert_eq!(write.replaces.as_ref(), self.secrets.get(&write.name).map(|it| &it.resource_version));
        let secret = self.put(&write.name, pairs);
        (secret.cluster, secret.controller) = (Some(write.cluster.clone()), Some(write.owner.uid.clone()));
        self.written.push(write.name.clone());
        self.warnings.extend(write.doubts.iter().map(|doubt| format!("ConfigWarning: {doubt}")));
    }

    /// Does what the driver does, and returns whether the status changed.
    fn turn(&mut self) -> bool {
        let mut known = BTreeMap::new();
        (self.written, self.warnings) = (vec![], vec![]);
        for _ in 0..20 {
            let (owner, cluster, control_plane_addresses) =
                (Some(&self.owner), Some(&self.cluster), self.addresses.clone());
            let (config, has_namesake, secrets) = (&self.config, self.has_namesake, known.clone());
            let inputs = Inputs { config, owner, has_namesake, cluster, control_plane_addresses, secrets };
            let (name, has_data) = match plan(&inputs, self.now) {
                Next::Read(Read { name, needs_data }) => (name, needs_data),
                Next::MakeBundle(_, write) => {
                    self.write(&write, &[("bundle", &BUNDLE)]);
                    (write.name, true)
                }
                Next::Write(write) => {
                    self.write(&write, &write.data.iter().map(|(key, value)| (*key, &**value)).collect::<Vec<_>>());
                    (write.name, true)
                }
                Next::RemoveFinalizer => {
                    self.config.metadata.finalizers = None;
                    continue;
                }
                Next::Record(verdict) => {
                    self.warnings.extend(verdict.warnings.iter().map(|(reason, note)| format!("{reason}: {note}")));
                    return self.config.status.replace(verdict.status.clone()) != Some(verdict.status);
                }
            };
            let secret = self.secrets.get(&name).cloned();
            known.insert(name, secret.map(|it| Secret { data: it.data.filter(|_| has_data), ..it }));
        }
        panic!("no end after {:?}", self.written);
    }

    fn text(&self, name: &str, key: &str) -> String {
        let secret = self.secrets.get(name).unwrap_or_else(|| panic!("no {name}: {:?}", self.state()));
        String::from_utf8(secret.data.as_ref().unwrap()[key].clone()).unwrap()
    }

    fn data(&self) -> Config {
        Config::parse(&self.text("m-1-bootstrap-data", "value")).unwrap()
    }

    fn legacy(&self) -> Value {
        self.data().document("Config", None).unwrap()
    }

    fn status(&self) -> TalosConfigStatus {
        self.config.status.clone().unwrap()
    }

    /// The reason and message of the Ready condition.
    fn state(&self) -> (String, String) {
        let ready = self.status().conditions.remove(0);
        (ready.reason.unwrap(), ready.message.unwrap_or_default())
    }
}
