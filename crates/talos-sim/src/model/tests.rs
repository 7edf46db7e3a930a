//! The model, driven in memory.

mod apply;
mod etcd;
mod install;
mod sequence;
mod upgrade;

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};
use talos_config::{Contract, GenerateOptions, MachineType, SecretsBundle, generate};
use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::machine::{ApplyConfiguration, MachineStage, ResetPartitionSpec, ResetRequest};

use super::journal::{Record, Violation};
use super::*;

const V1_12: &str = "v1.12.11";
const V1_13: &str = "v1.13.9";
const V1_14: &str = "v1.14.0";

/// A machine config as a list of documents, the legacy one first.
#[derive(Clone)]
struct Draft(Vec<Value>);

impl Draft {
    fn new(release: &str, control_plane: bool) -> Self {
        static BUNDLE: LazyLock<SecretsBundle> =
            LazyLock::new(|| SecretsBundle::generate(Contract::new(1, 12), jiff::Timestamp::now()).unwrap());
        let contract = Release::parse(release).unwrap().contract();
        let mut options = GenerateOptions::new(contract, "test", "https://127.9.9.10:6443", "v1.34.1".parse().unwrap());
        options.install_disk = Some("/dev/sda".into());
        options.install_image = Some(format!("example.com/installer:{release}"));
        let machine_type = if control_plane { MachineType::ControlPlane } else { MachineType::Worker };
        Self(generate(&BUNDLE, &options, machine_type).unwrap().documents())
    }

    /// Sets a dotted path in the legacy document.
    fn set(self, path: &str, value: Value) -> Self {
        self.set_in("Config", path, value)
    }

    fn set_in(mut self, kind: &str, path: &str, value: Value) -> Self {
        let index = self.0.iter().position(|document| document["kind"] == kind).unwrap_or(0);
        *path.split('.').fold(&mut self.0[index], |parent, key| &mut parent[key]) = value;
        self
    }

    fn with(mut self, kind: &str, mut document: Value) -> Self {
        (document["apiVersion"], document["kind"]) = (json!("v1alpha1"), json!(kind));
        self.0.push(document);
        self
    }

    fn without(mut self, kind: &str) -> Self {
        self.0.retain(|document| document["kind"] != kind);
        self
    }

    fn text(&self) -> String {
        self.0.iter().map(|document| format!("{document}\n")).collect::<Vec<_>>().join("---\n")
    }
}

fn blank(release: &str, count: u8) -> World {
    let addresses: Vec<_> = (0..count).map(|index| Ipv4Addr::new(127, 9, 9, 11 + index)).collect();
    let flavour = Flavour { platform: "metal", signed: false, schematic: None };
    World::new(&addresses, &Image { release: Release::parse(release).unwrap(), flavour }, 7, Duration::from_secs(1_000))
}

/// Installed control planes, not yet bootstrapped.
fn installed(release: &str, count: u8) -> (World, Draft) {
    let (mut world, config) = (blank(release, count), Draft::new(release, true));
    (0..count.into()).for_each(|id| drop(world.send(id, &config, Mode::Auto).unwrap()));
    world.wait(10);
    (world, config)
}

fn cluster(release: &str, count: u8) -> (World, Draft) {
    let (mut world, config) = installed(release, count);
    world.bootstrap(0, crate::model::Founding::Nothing).unwrap();
    world.report_api_server(0);
    world.wait(10);
    (world, config)
}

fn wiping(labels: &[&str], graceful: bool) -> ResetRequest {
    let partitions = labels.iter().map(|&label| ResetPartitionSpec { label: label.into(), wipe: true });
    ResetRequest { graceful, reboot: true, system_partitions_to_wipe: partitions.collect(), ..Default::default() }
}

impl World {
    fn wait(&mut self, seconds: u64) {
        self.advance(self.now + Duration::from_secs(seconds));
    }

    /// Moves in small steps until the condition holds.
    #[track_caller]
    fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let deadline = self.now + Duration::from_secs(30);
        while !holds(self) {
            assert!(self.now < deadline, "the condition never held");
            self.advance(self.now + Duration::from_millis(50));
        }
    }

    fn send(&mut self, id: MachineId, config: &Draft, mode: Mode) -> Result<ApplyConfiguration, Refusal> {
        self.apply(
            id,
            &Apply {
                data: config.text().as_bytes(),
                mode,
                dry_run: false,
                try_timeout: None,
                by_admin: true,
                is_trial: false,
            },
        )
    }

    fn dry_run(&mut self, id: MachineId, config: &Draft, mode: Mode) -> Result<ApplyConfiguration, Refusal> {
        self.apply(
            id,
            &Apply {
                data: config.text().as_bytes(),
                mode,
                dry_run: true,
                try_timeout: None,
                by_admin: true,
                is_trial: false,
            },
        )
    }

    fn stage(&self, id: MachineId) -> Option<MachineStage> {
        self.machines[id].boot.as_ref().map(|boot| boot.stage)
    }

    fn runs(&self, id: MachineId, config: &Draft) -> bool {
        self.machines[id].config().is_some_and(|settings| settings.text == config.text())
    }

    fn count(&self, event: &'static str) -> usize {
        self.journal.iter().filter(|entry| entry.record == Record::Event { event }).count()
    }

    fn violations(&self) -> Vec<Violation> {
        let violation = |entry: &Entry| match entry.record {
            Record::Violation { violation } => Some(violation),
            _ => None,
        };
        self.journal.iter().filter_map(violation).collect()
    }
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Refusal>, code: Code, words: &str) {
    let Err(refusal) = outcome else { panic!("not refused") };
    assert!(refusal.code == code && refusal.message.contains(words), "{refusal:?}");
}
