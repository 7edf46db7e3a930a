//! A plan is made from observations that may be stale, so a step checks them again on its own connection.

use std::sync::Arc;
use std::time::Duration;

use ichor_api::machine::Identity;
use ichor_engine::talos::TalosMachines;
use ichor_engine::{Access, Machines, Target};
use ichor_plan::{Action, Contact, Outcome, Stage, Step};
use jiff::{SignedDuration, Timestamp};
use talos_config::{Config, Contract, GenerateOptions, MachineType, Patch, SecretsBundle, Source, generate};
use talos_sim::{Options, Simulator};
use tempfile::TempDir;
use tokio::sync::Notify;

struct Bench {
    simulator: Simulator,
    dir: TempDir,
    endpoint: String,
    bundle: SecretsBundle,
    machines: TalosMachines,
    changed: Arc<Notify>,
}

impl Bench {
    async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let simulator = Simulator::start(Options::new(dir.path(), 1, "v1.12.6")).await.unwrap();
        let bundle =
            SecretsBundle::generate(Contract::new(1, 6), Timestamp::now() - SignedDuration::from_hours(1)).unwrap();
        let changed = Arc::new(Notify::new());
        let (endpoint, machines) = (simulator.addresses()[0].to_string(), TalosMachines::new(changed.clone()));
        Self { simulator, dir, endpoint, bundle, machines, changed }
    }

    fn access(&self) -> Access {
        Access::Bundle(self.bundle.clone().into())
    }

    fn config(&self, patch: &str) -> Config {
        let endpoint = format!("https://{}:6443", self.endpoint);
        let mut options = GenerateOptions::new(Contract::new(1, 12), "test", &endpoint, "v1.34.1".parse().unwrap());
        (options.install_disk, options.install_image) = (Some("/dev/sda".into()), Some("installer:v1.12.6".into()));
        let mut config = generate(&self.bundle, &options, MachineType::ControlPlane).unwrap();
        config.apply(&Patch::parse(patch, Source::new("test")).unwrap()).unwrap();
        config
    }

    async fn see<T>(&mut self, wanted: impl Fn(Contact) -> Option<T>) -> T {
        self.machines.forget("m");
        loop {
            let targets = [("m".to_owned(), Target { endpoint: self.endpoint.clone(), trusted: true })];
            if let Some(found) = self.machines.observe(&self.access(), targets.into()).remove("m").and_then(&wanted) {
                return found;
            }
            tokio::time::timeout(Duration::from_secs(120), self.changed.notified()).await.unwrap();
        }
    }

    async fn perform(&self, identity: &Identity, action: Action) -> String {
        let step = Step { machine: "m".into(), endpoint: self.endpoint.clone(), identity: identity.clone(), action };
        match self.machines.perform(&self.access(), &step).await {
            Outcome::Accepted { .. } => "accepted".into(),
            Outcome::NeedsReboot => "needs a reboot".into(),
            Outcome::NotYet => "not yet".into(),
            Outcome::NotDone(why) => format!("not done: {why}"),
            Outcome::Invalid(why) => format!("invalid: {why}"),
            Outcome::Unknown(why) => format!("unknown: {why}"),
        }
    }

    fn calls(&self) -> usize {
        std::fs::read_to_string(self.dir.path().join("journal.jsonl")).unwrap().matches("\"call\"").count()
    }
}

#[track_caller]
fn assert_outcome(outcome: &str, kind: &str, why: &str) {
    assert!(outcome.starts_with(kind) && outcome.contains(why), "{outcome}");
}

#[tokio::test]
async fn a_step_is_not_taken_on_another_machine_certificate_or_config_than_was_planned() {
    let mut bench = Bench::start().await;
    let blank = bench.see(|contact| if let Contact::Blank(blank) = contact { Some(blank) } else { None }).await;
    let (identity, stranger) = (&blank.hardware.identity, &Identity { uuid: "another".into(), ..Identity::default() });
    let provision = |certificate: &str| Action::Provision { config: bench.config(""), certificate: certificate.into() };
    let other_certificate = format!("{}=", "A".repeat(43));

    assert_outcome(&bench.perform(stranger, provision(&blank.certificate)).await, "not done", "another machine");
    assert_outcome(&bench.perform(identity, provision(&other_certificate)).await, "not done", "fingerprint");
    assert_eq!(bench.calls(), 0);
    assert_eq!(bench.perform(identity, provision(&blank.certificate)).await, "accepted");

    let installed = |contact| match contact {
        Contact::Configured(live) if live.hardware.system_disk.is_some() && live.stage == Stage::Booting => Some(live),
        _ => None,
    };
    let replaces = bench.see(installed).await.config_state();
    let apply = |patch| Action::Apply { config: bench.config(patch), replaces: replaces.clone(), on_trial: false };
    let live_change = "machine: {sysctls: {a: b}}";

    assert_outcome(&bench.perform(stranger, apply(live_change)).await, "not done", "another machine");
    assert_outcome(&bench.perform(stranger, Action::Bootstrap).await, "not done", "another machine");
    assert_eq!(bench.perform(identity, apply("machine: {env: {A: b}}")).await, "needs a reboot");
    assert_outcome(
        &bench.perform(identity, apply("machine: {nodeTaints: {a: 'b:Never'}}")).await,
        "invalid",
        "nodeTaints",
    );
    assert_eq!(bench.calls(), 1);

    assert_eq!(bench.perform(identity, apply(live_change)).await, "accepted");
    assert_outcome(&bench.perform(identity, apply("machine: {sysctls: {c: d}}")).await, "not done", "was edited");
    assert_eq!(bench.calls(), 2);
    bench.simulator.stop().await;
}
