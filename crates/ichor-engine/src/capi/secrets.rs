//! Reading and writing Secrets for a config. Each call returns the Secret as it is afterwards, whoever wrote it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use ichor_api::capi::CLUSTER_NAME;
use ichor_plan::capi::{Read, Reference, Secret, Write};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret as Object;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use talos_config::{Contract, SecretsBundle};
use tokio::sync::{Mutex as Gate, OwnedMutexGuard};

use super::Key;
use super::cache::Shared;
use super::views::outline;
use crate::Error;
use crate::kubernetes::call;

type Found = Result<Option<Secret>, Error>;

pub(super) struct Secrets {
    client: Client,
    cache: Shared,
    gates: Mutex<HashMap<Key, Weak<Gate<()>>>>,
}

impl Secrets {
    pub(super) fn new(client: Client, cache: Shared) -> Self {
        Self { client, cache, gates: Mutex::default() }
    }

    pub(super) async fn read(&self, config: &Key, Read { name, needs_data }: &Read) -> Found {
        let cached = self.cached(config, name);
        if !needs_data || cached.as_ref().is_some_and(|secret| secret.data.is_some()) {
            return Ok(cached);
        }
        let _alone = self.enter(config.beside(name)).await;
        self.with_data(config, name).await
    }

    pub(super) async fn make_bundle(&self, config: &Key, contract: Contract, mut write: Write) -> Found {
        let _alone = self.enter(config.beside(&write.name)).await;
        if let Some(made) = self.with_data(config, &write.name).await? {
            return Ok(Some(made));
        }
        let making = tokio::task::spawn_blocking(move || SecretsBundle::generate(contract, Timestamp::now()));
        let bundle = making.await.map_err(Error::credentials)?.map_err(Error::credentials)?;
        write.data.insert("bundle", bundle.to_yaml());
        self.write_alone(config, write).await
    }

    pub(super) async fn write(&self, config: &Key, write: Write) -> Found {
        let _alone = self.enter(config.beside(&write.name)).await;
        // Of the configs that want the same thing of their cluster's Secret, the first has done it.
        match self.cached(config, &write.name) {
            Some(secret) if Some(&secret.resource_version) != write.replaces.as_ref() => {
                self.with_data(config, &write.name).await
            }
            _ => self.write_alone(config, write).await,
        }
    }

    async fn write_alone(&self, config: &Key, write: Write) -> Found {
        let (api, params, name) = (self.api(config), PostParams::default(), write.name.clone());
        let (operation, is_shared) =
            (format!("writing Secret {}", config.beside(&name)), write.owner.kind == "Cluster");
        let written = if write.replaces.is_some() {
            match self.fetch(config, &name).await? {
                Some(old) if old.metadata.resource_version == write.replaces => {
                    call(operation, api.replace(&name, &params, &edited(old, write))).await
                }
                other => return Ok(self.learn(config, &name, other, is_shared)),
            }
        } else {
            let blank = Object { type_: Some("Opaque".into()), ..Object::default() };
            call(operation, api.create(&params, &edited(blank, write))).await
        };
        let object = match written {
            Ok(object) => {
                tracing::info!("wrote Secret {}", config.beside(&name));
                Some(object)
            }
            Err(error) if error.has_code(409) => self.fetch(config, &name).await?,
            Err(error) => return Err(error),
        };
        Ok(self.learn(config, &name, object, is_shared))
    }

    async fn with_data(&self, config: &Key, name: &str) -> Found {
        match self.cached(config, name) {
            Some(secret) if secret.data.is_some() => Ok(Some(secret)),
            _ => Ok(self.learn(config, name, self.fetch(config, name).await?, true)),
        }
    }

    fn cached(&self, config: &Key, name: &str) -> Option<Secret> {
        self.cache.lock().read(|it| &mut it.secrets, config, name).as_deref().cloned()
    }

    async fn fetch(&self, config: &Key, name: &str) -> Result<Option<Object>, Error> {
        call(format!("reading Secret {}", config.beside(name)), self.api(config).get_opt(name)).await
    }

    /// Data that only one config has a use for, such as a whole machine config, is not worth the memory.
    fn learn(&self, config: &Key, name: &str, object: Option<Object>, keeps_data: bool) -> Option<Secret> {
        let secret = object.map(|object| {
            let data = object.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
            Secret { data: Some(Arc::new(data)), ..outline(&object.metadata) }
        });
        let kept = |it: &Secret| Secret { data: it.data.clone().filter(|_| keeps_data), ..it.clone() };
        let found = secret.as_ref().map(|it| (it.resource_version.as_str(), kept(it)));
        self.cache.lock().learn(|it| &mut it.secrets, config, name, found);
        secret
    }

    /// Lets one request at a time be made for a Secret, so that those who wait find its reply in the cache.
    async fn enter(&self, secret: Key) -> OwnedMutexGuard<()> {
        let gate = {
            let mut gates = self.gates.lock().unwrap_or_else(PoisonError::into_inner);
            gates.retain(|_, gate| gate.strong_count() > 0);
            let gate = gates.get(&secret).and_then(Weak::upgrade).unwrap_or_default();
            gates.insert(secret, Arc::downgrade(&gate));
            gate
        };
        gate.lock_owned().await
    }

    fn api(&self, config: &Key) -> Api<Object> {
        Api::namespaced(self.client.clone(), &config.namespace)
    }
}

fn edited(mut object: Object, write: Write) -> Object {
    let Reference { api_version, kind, name, uid } = write.owner;
    let owners = object.owner_references_mut();
    // A pool's Secret passes from one of its configs to the next.
    owners.retain(|owner| kind != "TalosConfig" || owner.controller != Some(true) || owner.uid == uid);
    if !owners.iter().any(|owner| owner.controller == Some(true) || owner.uid == uid) {
        let (controller, block_owner_deletion) = (Some(true), Some(true));
        owners.push(OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion });
    }
    object.metadata.name = Some(write.name);
    object.labels_mut().insert(CLUSTER_NAME.into(), write.cluster);
    let data = write.data.into_iter().map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes())));
    object.data.get_or_insert_default().extend(data);
    object
}
