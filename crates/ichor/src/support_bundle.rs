//! `ichor support-bundle`. What goes in is chosen piece by piece: Talos marks much that is secret as not sensitive.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, TryStreamExt, stream};
use ichor_api::machine::ApprovalState;
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::files::folder_of;
use ichor_engine::talos::{Visited, examine};
use ichor_plan::doctor::diagnose;
use ichor_plan::{Censor, Contact, Inputs};
use jiff::Timestamp;
use serde_json::{Value, json};
use talos_config::SecretsBundle;

use crate::connection::Connection;
use crate::target::Target;
use crate::{doctor, output};

const AT_ONCE: usize = 8;

/// The fields of a spec that are free text, and may hold anything.
const FREE_TEXT: [&str; 9] =
    ["documents", "patch", "values", "kernelArgs", "manifests", "kmsEndpoint", "env", "args", "command"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the archive goes. An existing file is never overwritten.
    #[arg(long, value_name = "FILE", default_value = "ichor-support.tar.gz")]
    out: PathBuf,
    /// How many of each log's last lines to take.
    #[arg(long, value_name = "LINES", default_value_t = 1_000)]
    tail: u32,
    #[command(flatten)]
    target: Target,
}

/// A path in the archive, and its text.
type Entry = (String, String);

pub(crate) async fn run(Args { out, tail, target }: Args, connection: &Connection) -> Result<()> {
    ensure!(out.symlink_metadata().is_err(), "{} exists; name another file with --out", out.display());
    let inputs = target.inputs(connection).await?;
    let (bundle, censor) = (inputs.bundle()?, Censor::new(&inputs)?);
    let seen = examine(&inputs, &bundle).await?;

    let found = diagnose(&inputs, target.has_spec(), &seen, Timestamp::now());
    let mut entries =
        vec![("doctor.txt".to_owned(), format!("ichor {}\n\n{}", env!("CARGO_PKG_VERSION"), doctor::text(&found)))];
    if target.has_spec() {
        entries.push(("objects.yaml".into(), censor.clean_own(&output::yaml_stream(&objects(&inputs))?)));
    }
    let approved = inputs.machines.iter().filter(|machine| machine.spec.approval_state == ApprovalState::Approved);
    let of_machines = stream::iter(approved).map(async |machine| {
        let name = machine.name_any();
        let mut files = read_machine(machine, &bundle, &censor, tail).await.unwrap_or_else(|why| {
            output::note(&format!("warning: {name}: {why}"));
            vec![("error.txt".into(), why)]
        });
        files.extend(
            seen.machines.get(&name).and_then(facts).map(|facts| ("machine.json".into(), format!("{facts:#}"))),
        );
        files
            .into_iter()
            .map(|(file, text)| (format!("machines/{}/{file}", file_name(&name)), text))
            .collect::<Vec<_>>()
    });
    entries.extend(of_machines.buffered(AT_ONCE).concat().await);

    write(&out, &entries).with_context(|| format!("writing {}", out.display()))?;
    output::say(&format!(
        "Wrote {}. Known secrets are masked; names and addresses are not. Look it over before you share it.",
        out.display()
    ))
}

fn objects(inputs: &Inputs) -> Vec<Value> {
    let all = [json!([inputs.cluster]), json!(inputs.machines), json!(inputs.patches), json!(inputs.operations)];
    let shown = |object: &Value| {
        // kubectl keeps a copy of the whole spec in an annotation.
        let metadata = json!({"name": object["metadata"]["name"], "generation": object["metadata"]["generation"]});
        let spec = without_free_text(&object["spec"]);
        json!({"kind": object["kind"], "metadata": metadata, "spec": spec, "status": object["status"]})
    };
    all.iter().filter_map(Value::as_array).flatten().map(shown).collect()
}

fn without_free_text(value: &Value) -> Value {
    let field = |(key, value): (&String, &Value)| {
        (key.clone(), if FREE_TEXT.contains(&key.as_str()) { json!("left out") } else { without_free_text(value) })
    };
    match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(without_free_text).collect(),
        other => other.clone(),
    }
}

async fn read_machine(
    machine: &TalosMachine,
    bundle: &SecretsBundle,
    censor: &Censor,
    tail: u32,
) -> Result<Vec<Entry>, String> {
    let visited = Visited::open(bundle, machine).await?;
    let clean = |text: &str| censor.clean(&machine.name_any(), &visited.config, text);
    let mut files = vec![("config.yaml".to_owned(), clean(&visited.config.redacted().to_yaml()))];
    let services: std::collections::BTreeSet<_> =
        visited.services().await?.into_iter().chain(["machined".into()]).collect();
    for service in services {
        let log = async { visited.logs(&service, Some(tail), false).await?.try_collect::<String>().await };
        files.push((format!("logs/{}.log", file_name(&service)), clean(&log.await.unwrap_or_else(|why| why))));
    }
    Ok(files)
}

fn facts(contact: &Contact) -> Option<Value> {
    let Contact::Configured(live) = contact else { return None };
    let service = |it: &ichor_plan::Service| json!({"id": it.id, "running": it.running, "healthy": it.healthy});
    let hardware = &live.hardware;
    Some(json!({
        "talosVersion": hardware.talos_version.to_string(),
        "platform": hardware.platform,
        "model": hardware.model,
        "schematic": hardware.build.schematic,
        "extensions": hardware.build.extensions,
        "systemDisk": hardware.system_disk,
        "disks": hardware.disks,
        "links": hardware.links,
        "services": live.services.iter().map(service).collect::<Vec<_>>(),
    }))
}

/// A service's name is the machine's word, and must not lead out of the archive's folder.
fn file_name(text: &str) -> String {
    text.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter), "_")
}

fn write(path: &Path, entries: &[Entry]) -> Result<()> {
    let folder = folder_of(path);
    let mut archive =
        tar::Builder::new(GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Compression::default()));
    for (name, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("ichor-support/{name}"), text.as_bytes())?;
    }
    let mut file = archive.into_inner()?.finish()?;
    file.flush()?;
    file.persist_noclobber(path)?;
    Ok(())
}
