//! Sessions live in memory, and end with the server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use tokio_util::sync::CancellationToken;

use super::person::Person;
use super::{digest, random_token};
use crate::app::{App, lock};
use crate::problem::Problem;
use crate::right::Hints;

pub(super) const LONGEST: SignedDuration = SignedDuration::from_hours(12);

/// Someone who signs in over and over then costs no more memory, and ends only their own sessions.
const MOST_PER_PERSON: usize = 20;

pub(crate) struct Session {
    /// Who is impersonated. The owner of the kubeconfig is not.
    pub(crate) person: Option<String>,
    pub(crate) client: Client,
    pub(crate) hints: Hints,
    until: Timestamp,
    ended: CancellationToken,
}

impl Session {
    pub(super) fn of_owner(app: &App) -> Self {
        Self::new(app, None, app.own_client.clone(), Timestamp::MAX)
    }

    pub(super) fn of_person(app: &App, person: Person, until: Timestamp) -> Result<Self, Problem> {
        let mut config = app.kubernetes.clone();
        config.auth_info.impersonate = Some(person.name.clone());
        config.auth_info.impersonate_groups = Some(person.groups);
        let client = Client::try_from(config).map_err(|error| Problem::SignIn(error.to_string()))?;
        Ok(Self::new(app, Some(person.name), client, until))
    }

    fn new(app: &App, person: Option<String>, client: Client, until: Timestamp) -> Self {
        let until = until.min(Timestamp::now() + LONGEST);
        Self { person, client, hints: Hints::default(), until, ended: app.stopping.child_token() }
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }

    fn is_open(&self, now: Timestamp) -> bool {
        now < self.until && !self.ended.is_cancelled()
    }

    /// Completes when the session is over. Every stream ends with it.
    pub(crate) async fn over(self: Arc<Self>) {
        let left = self.until.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let _ = tokio::time::timeout(left, self.ended.cancelled()).await;
    }
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<[u8; 32], Arc<Session>>>);

impl Sessions {
    /// Returns what the browser is to show from now on.
    pub(super) fn add(&self, session: Session, now: Timestamp) -> String {
        let (id, mut all) = (random_token(), lock(&self.0));
        let own: Vec<_> = all.values().filter(|it| it.person == session.person && it.is_open(now)).collect();
        own.iter().min_by_key(|it| it.until).filter(|_| own.len() >= MOST_PER_PERSON).inspect(|oldest| oldest.end());
        all.retain(|_, it| it.is_open(now));
        all.insert(digest(&id), Arc::new(session));
        id
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Session>> {
        lock(&self.0).get(&digest(id)).filter(|session| session.is_open(Timestamp::now())).cloned()
    }
}
