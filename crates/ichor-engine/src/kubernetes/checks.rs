//! Evaluates health checks in the background, so that the loop never waits for one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ichor_api::strategy::HealthCheck;
use ichor_plan::check::Judge;
use ichor_plan::run::FailedCheck;
use kube::Client;
use kube::api::{GetParams, ListParams};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::kinds::{Served, send};
use crate::error::{Error, describe};

/// What a check waits for after a reboot mostly comes about within this time, so rounds are frequent at first.
const EAGERNESS: Duration = Duration::from_secs(60);
const EAGER_PAUSE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(10);

/// How long a pass counts, from the start of its round.
const FRESHNESS: Duration = Duration::from_secs(10);
/// How long it counts at least from the end of its round, or slow rounds could never be acted on.
const GRACE: Duration = Duration::from_secs(5);

const PAGE: u32 = 250;

/// The lists of checks that are being evaluated.
#[derive(Default)]
pub(super) struct Checks {
    running: BTreeMap<String, Evaluation>,
}

impl Checks {
    /// Evaluates `rounds` and nothing else from now on, and returns the verdicts that still count.
    pub(super) fn poll(
        &mut self,
        client: &Client,
        rounds: &BTreeMap<String, Vec<HealthCheck>>,
        changed: &Arc<Notify>,
    ) -> BTreeMap<String, Result<(), FailedCheck>> {
        self.running.retain(|key, it| rounds.get(key) == Some(&it.checks) && !it.task.is_finished());
        let mut verdicts = BTreeMap::new();
        for (key, checks) in rounds {
            let start = || Evaluation::start(client.clone(), checks.clone(), changed.clone());
            let evaluation = self.running.entry(key.clone()).or_insert_with(start);
            evaluation.client.send_replace(client.clone());
            if let Some(outcome) = evaluation.verdict.borrow().as_ref().and_then(Verdict::current) {
                verdicts.insert(key.clone(), outcome.clone());
            }
        }
        verdicts
    }
}

struct Evaluation {
    checks: Vec<HealthCheck>,
    /// A check can outlast the credentials and the server that it started with.
    client: watch::Sender<Client>,
    verdict: watch::Receiver<Option<Verdict>>,
    task: AbortOnDropHandle<()>,
}

impl Evaluation {
    fn start(client: Client, checks: Vec<HealthCheck>, changed: Arc<Notify>) -> Self {
        let ((client, latest_client), (report, verdict)) = (watch::channel(client), watch::channel(None));
        let task = tokio::spawn(go_round(latest_client, checks.clone(), report, changed));
        Self { checks, client, verdict, task: AbortOnDropHandle::new(task) }
    }
}

struct Verdict {
    outcome: Result<(), FailedCheck>,
    expires: Instant,
}

impl Verdict {
    fn new(outcome: Result<(), FailedCheck>, started: Instant) -> Self {
        Self { outcome, expires: (started + FRESHNESS).max(Instant::now() + GRACE) }
    }

    fn current(&self) -> Option<&Result<(), FailedCheck>> {
        (self.outcome.is_err() || Instant::now() < self.expires).then_some(&self.outcome)
    }
}

async fn go_round(
    client: watch::Receiver<Client>,
    checks: Vec<HealthCheck>,
    report: watch::Sender<Option<Verdict>>,
    changed: Arc<Notify>,
) {
    let first = Instant::now();
    loop {
        let (client, started) = (client.borrow().clone(), Instant::now());
        let outcome = round(&client, &checks).await;
        let previous = report.send_replace(Some(Verdict::new(outcome.clone(), started)));
        if previous.as_ref().and_then(Verdict::current) != Some(&outcome) {
            changed.notify_one();
        }
        tokio::time::sleep(if first.elapsed() < EAGERNESS { EAGER_PAUSE } else { PAUSE }).await;
    }
}

async fn round(client: &Client, checks: &[HealthCheck]) -> Result<(), FailedCheck> {
    for (index, check) in checks.iter().enumerate() {
        evaluate(client, check).await.map_err(|why| FailedCheck { index, why })?;
    }
    Ok(())
}

async fn evaluate(client: &Client, check: &HealthCheck) -> Result<(), String> {
    let (HealthCheck { api_version, kind, .. }, owned) = (check, check.clone());
    let mut judge = off_thread(move || Judge::new(&owned)).await?;
    let served = Served::find(client, api_version, kind).await.map_err(explain)?;
    let served = served.ok_or_else(|| format!("the cluster has no kind {kind} in {api_version}"))?;
    let requests = served.requests(judge.namespace());

    if let Some(name) = judge.name().filter(|_| judge.namespace().is_some() || !served.is_namespaced) {
        return match send(client, format!("reading {kind} {name}"), requests.get(name, &GetParams::default())).await {
            Ok(text) => off_thread(move || judge.examine(&[parse(&text)?])).await,
            Err(error) if error.has_code(404) => judge.conclude(),
            Err(error) => Err(explain(error)),
        };
    }

    let mut page = ListParams::default().limit(PAGE);
    page.label_selector = judge.selector().map(String::from);
    page.field_selector = judge.name().map(|name| format!("metadata.name={name}"));
    loop {
        let text = send(client, format!("listing {kind}"), requests.list(&page)).await.map_err(explain)?;
        (judge, page.continue_token) = off_thread(move || {
            let list = parse(&text)?;
            let items = list.get("items").ok_or("the API server's reply is not a list")?;
            judge.examine(items.as_array().map_or(&[], Vec::as_slice))?;
            Ok((judge, list["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(String::from)))
        })
        .await?;
        if page.continue_token.is_none() {
            return judge.conclude();
        }
    }
}

fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("the API server's reply cannot be read: {error}"))
}

fn explain(error: Error) -> String {
    let is_denied = error.has_code(401) || error.has_code(403);
    format!("{}{}", if is_denied { "access denied: " } else { "" }, describe(&error))
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err("the evaluation broke off".into()))
}
