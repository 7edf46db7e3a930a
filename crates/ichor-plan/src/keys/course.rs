//! What asking for a rotation comes to, given what an earlier request has left.

use std::fmt;

use ichor_api::ResourceExt;
use jiff::Timestamp;
use talos_config::{Rotation, SecretsBundle};

use super::{REASON, check, refusal};
use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::report::ObjectName;

/// What is to be replaced. Its text is the command's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// The Talos CA and the Kubernetes CA.
    Cas,
    /// The service account key and the encryption key.
    Keys,
}

impl Renewal {
    pub(crate) fn of(rotation: &Rotation) -> Self {
        if rotation.changes_cas() { Self::Cas } else { Self::Keys }
    }
}

impl fmt::Display for Renewal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Cas { "ca" } else { "keys" })
    }
}

/// Where to take it up.
#[derive(Debug, PartialEq, Eq)]
pub enum Course {
    /// The cluster has not heard of these keys.
    Begin(Rotation),
    /// Its Secret has them, and machines may.
    Continue(Rotation),
    /// Every machine has this bundle.
    Over(SecretsBundle),
}

impl Course {
    /// The keys that it ends at.
    pub fn goal(&self) -> &SecretsBundle {
        match self {
            Self::Begin(rotation) | Self::Continue(rotation) => rotation.to(),
            Self::Over(bundle) => bundle,
        }
    }
}

/// `handed` is the bundle that an earlier request gave the user. Otherwise new keys are made, at random.
pub fn course(
    inputs: &Inputs,
    renewal: Renewal,
    handed: Option<SecretsBundle>,
    now: Timestamp,
) -> Result<Course, Fault> {
    let (cluster, bundle) = (ObjectName::Cluster(inputs.cluster.name_any()), inputs.bundle()?);
    if let Some(rotation) = bundle.rotation() {
        return match Renewal::of(&rotation) {
            other if other != renewal => {
                Err(Fault::new(&cluster, REASON, format!("another rotation is unfinished: ichor rotate {other}")))
            }
            _ => Ok(Course::Continue(rotation)),
        };
    } else if handed.as_ref() == Some(&bundle) {
        return Ok(Course::Over(bundle));
    } else if bundle != inputs.named_bundle()? {
        let problem = "its bundle is from before the last rotation; put the one that `ichor rotate` wrote in its place";
        return Err(Fault::new(&cluster, REASON, problem));
    }
    let unused =
        handed.filter(|handed| handed.succeeds(&bundle)).and_then(|handed| Rotation::new(&bundle, &handed).ok());
    let fresh = || {
        Rotation::new(
            &bundle,
            &if renewal == Renewal::Cas { bundle.with_new_cas(now) } else { bundle.with_new_keys() }?,
        )
    };
    let rotation = unused
        .filter(|it| Renewal::of(it) == renewal)
        .map_or_else(fresh, Ok)
        .map_err(|error| refusal(&cluster, &error))?;
    check(inputs, &rotation)?;
    Ok(Course::Begin(rotation))
}
