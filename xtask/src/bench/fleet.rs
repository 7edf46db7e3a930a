//! A cluster of one control plane and any number of workers, with the operator outside it.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::curl::Curl;
use crate::process::{self, Running};
use crate::stage::Stage;

pub(super) const TALOS: &str = "v1.12.6";
pub(super) const OBJECTS: &str = "/apis/ichor.dev/v1alpha1/namespaces/ichor-system";
const PATIENCE: Duration = Duration::from_mins(20);
/// Each look starts a process, on the cores that are being measured.
const POLL: Duration = Duration::from_millis(500);

pub(super) struct Fleet<'a> {
    pub(super) stage: &'a Stage,
    pub(super) curl: Curl<'a>,
    /// The control plane's, and then those of `w-1` and on.
    pub(super) addresses: Vec<String>,
}

impl<'a> Fleet<'a> {
    /// Returns once every machine is ready, with no operator running.
    pub(super) fn build(stage: &'a Stage) -> Result<Self> {
        let addresses = stage.addresses()?;
        let flags = "--hostname cp-1 --preset single --install-disk /dev/sda --yes";
        stage.read(&format!("ichor init --cluster demo --node {} {flags}", addresses[0]))?;
        let edit = json!({"spec": {"upgradeStrategy": {"soak": "0s"}}});
        stage.read(&format!("kubectl -n ichor-system patch taloscluster demo --type merge --patch {edit}"))?;

        let fleet = Self { stage, curl: Curl::new(stage)?, addresses };
        fleet.curl.send(fleet.addresses.iter().enumerate().skip(1).map(|(number, address)| {
            let spec = json!({
                "clusterRef": {"name": "demo"},
                "endpoint": address,
                "approvalState": "approved",
                "role": "worker",
                "hostname": format!("w-{number}"),
                "install": {"disk": {"devPath": "/dev/sda"}},
            });
            ("POST", format!("{OBJECTS}/talosmachines"), object("TalosMachine", &format!("w-{number}"), &spec))
        }))?;
        let _operator = fleet.start_operator()?;
        fleet.wait_until_ready()?;
        Ok(fleet)
    }

    /// Returns once it has checked every machine. Under its old name, it leads at once.
    pub(super) fn start_operator(&self) -> Result<Running> {
        let log = self.stage.path("operator.log");
        let operator =
            Running(self.stage.command("ichor operator --identity bench").stderr(File::create(&log)?).spawn()?);
        self.wait_for("the operator to check the machines", || {
            Ok(fs::read_to_string(&log)?.contains("has checked all"))
        })?;
        Ok(operator)
    }

    pub(super) fn wait_until_ready(&self) -> Result<()> {
        self.wait_for("every machine to be ready", || {
            let cluster: Value =
                process::read(&mut self.curl.get(&format!("{OBJECTS}/talosclusters/demo")))?.parse()?;
            Ok(cluster["status"]["readyMachines"] == self.addresses.len())
        })
    }

    pub(super) fn wait_for(&self, what: &str, condition: impl Fn() -> Result<bool>) -> Result<()> {
        let began = Instant::now();
        while !condition()? {
            ensure!(!self.stage.is_interrupted() && began.elapsed() < PATIENCE, "gave up waiting for {what}");
            sleep(POLL);
        }
        Ok(())
    }
}

pub(super) fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "ichor.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The kernel can take back the binary's own pages, so a container's limit is met by the private part alone.
pub(super) fn memory(operator: &Running) -> Result<String> {
    let [peak, resident, private] = ["VmHWM", "VmRSS", "RssAnon"].map(|field| operator.memory(field));
    Ok(format!("{:.0} MiB, {:.0} of them private; {:.0} at the peak", resident?, private?, peak?))
}
