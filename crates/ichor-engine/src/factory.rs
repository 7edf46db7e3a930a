//! Registering schematics with an Image Factory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use ichor_plan::schematic::Registration;
use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::error::ApiError;

const DEADLINE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// Gives a factory a schematic, which does no harm if it has that already.
pub async fn register(Registration { factory, id, text }: &Registration) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Reply {
        id: String,
    }
    let client = crate::http::client(factory.parse().map_err(|_| "that is not a URL")?).map_err(|it| it.to_string())?;
    let request = Request::post("/schematics").header(CONTENT_TYPE, "application/yaml");
    let request = request.body(text.clone().into_bytes().into()).map_err(|error| error.to_string())?;
    let exchange = async {
        let transport = |error| ApiError::from(error).to_string();
        let reply = client.send(request).await.map_err(transport)?;
        // Its words are left out: they would quote the kernel's arguments.
        if !reply.status().is_success() {
            return Err(format!("it answered {}", reply.status()));
        }
        let bytes = reply.into_body().collect_bytes().await.map_err(transport)?;
        serde_json::from_slice::<Reply>(&bytes).map_err(|_| "its reply is not an Image Factory's".to_owned())
    };
    let reply = timeout(DEADLINE, exchange).await.map_err(|_| "it did not reply in time")??;
    if reply.id == *id { Ok(()) } else { Err(format!("it gave the schematic another id than {id}")) }
}

type Answer = watch::Receiver<Option<Result<(), String>>>;

/// A task for each schematic that is wanted, which tries until it succeeds.
#[derive(Default)]
pub(crate) struct Registrar(BTreeMap<Registration, (Answer, AbortOnDropHandle<()>)>);

impl Registrar {
    pub(crate) fn want(&mut self, wanted: BTreeSet<Registration>, changed: &Arc<Notify>) {
        // A machine needs its schematic again after each reboot of an upgrade, when the factory may be away.
        let is_done = |answer: &Answer| matches!(*answer.borrow(), Some(Ok(())));
        let is_superseded = |old: &Registration| wanted.iter().any(|new| new.id == old.id);
        self.0.retain(|it, (answer, _)| wanted.contains(it) || is_done(answer) && !is_superseded(it));
        for registration in wanted {
            self.0.entry(registration.clone()).or_insert_with(|| start(registration, changed.clone()));
        }
    }

    /// By schematic id.
    pub(crate) fn answers(&self) -> BTreeMap<String, Result<(), String>> {
        self.0.iter().filter_map(|(it, (answer, _))| Some((it.id.clone(), answer.borrow().clone()?))).collect()
    }
}

fn start(registration: Registration, changed: Arc<Notify>) -> (Answer, AbortOnDropHandle<()>) {
    let (sender, answer) = watch::channel(None);
    let task = tokio::spawn(async move {
        loop {
            let result = register(&registration).await;
            sender.send_replace(Some(result.clone()));
            changed.notify_one();
            if result.is_ok() {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    });
    (answer, AbortOnDropHandle::new(task))
}
