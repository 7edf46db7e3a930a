//! Moving machines' configs between the stages of a rotation. Each turn asks about all of them, so it is remembered.

use std::convert::Infallible;
use std::hash::Hash;

use talos_config::{KeyStage, Rotation};

use crate::fault::with_causes;
use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::memo::Memo;
use crate::observed::LiveConfig;

/// A config at some stage, or why it cannot be put there.
pub(crate) type Rekeyed = Result<LiveConfig, String>;

#[derive(Clone)]
pub(crate) struct Stages {
    pub(crate) rotation: Rotation,
    key: Hasher,
    memo: Memo,
    uses: usize,
}

impl Stages {
    pub(crate) fn new(rotation: Rotation, inputs: &Inputs) -> Self {
        let mut key = Hasher::default();
        (rotation.from(), rotation.to()).hash(&mut key);
        Self { rotation, key, memo: inputs.memo.clone(), uses: inputs.machines.len() * KeyStage::ALL.len() }
    }

    pub(crate) fn at(&self, held: &LiveConfig, stage: KeyStage) -> Rekeyed {
        let key = (self.key.clone().add(&held.hash).add([stage as u8]), self.uses);
        let rekey = || self.rotation.at(&held.config, stage).map(LiveConfig::new).map_err(|error| with_causes(&error));
        let Ok(rekeyed) = self.memo.recall(|it| &it.rekeyings, key, || Ok::<Rekeyed, Infallible>(rekey()));
        rekeyed
    }

    pub(crate) fn is_at(&self, held: &LiveConfig, stage: KeyStage) -> bool {
        self.at(held, stage).is_ok_and(|rekeyed| rekeyed == *held)
    }

    /// Whether it is at this stage or a later one.
    pub(crate) fn has_reached(&self, held: &LiveConfig, stage: KeyStage) -> bool {
        KeyStage::ALL.into_iter().any(|it| it >= stage && self.is_at(held, it))
    }
}

impl std::fmt::Debug for Stages {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Stages").finish_non_exhaustive()
    }
}
