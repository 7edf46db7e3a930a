//! `ichor machine logs`

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, future, stream};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::talos::Visited;
use ichor_plan::Censor;

use crate::connection::Connection;
use crate::output::{self, some_of};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TalosMachines.
    #[arg(value_name = "NAME", required_unless_present = "node", conflicts_with = "node")]
    names: Vec<String>,
    /// One of Talos's services, such as kubelet, etcd or containerd.
    #[arg(long, value_name = "ID", default_value = "machined")]
    service: String,
    /// Go on printing what is written.
    #[arg(long)]
    follow: bool,
    /// Begin with so many of the last lines [default: all].
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let inputs = args.target.inputs(connection).await?;
    let find = |name: &String| {
        let machine = inputs.machines.iter().find(|machine| machine.name_any() == *name);
        machine.with_context(|| format!("cluster {} has no machine {name}", inputs.cluster.name_any()))
    };
    let mut machines = args.names.iter().map(find).collect::<Result<Vec<_>>>()?;
    machines.extend(inputs.machines.iter().filter(|_| !args.target.has_spec()));

    let (bundle, censor, has_several) = (inputs.bundle()?, Censor::new(&inputs)?, machines.len() > 1);
    // One machine's trouble is no reason to lose the others' logs.
    let print = async |machine: &TalosMachine| {
        let name = machine.name_any();
        let prefix = output::optional(has_several.then(|| format!("{name}: ")));
        let printed = async {
            let visited = Visited::open(&bundle, machine).await?;
            let mut runs = visited.logs(&args.service, args.tail, args.follow).await?;
            while let Some(run) = runs.try_next().await? {
                let run = censor.clean(&name, &visited.config, &run);
                let lines: Vec<_> = run.lines().map(|line| format!("{prefix}{}", line.replace('\t', " "))).collect();
                output::say(&lines.join("\n")).map_err(|error| error.to_string())?;
            }
            Ok::<_, String>(())
        };
        printed.await.err().inspect(|why| output::note(&format!("warning: {name}: {why}"))).map(|_| name)
    };
    let at_once = if args.follow { machines.len() } else { 1 };
    let failed: Vec<_> =
        stream::iter(machines).map(print).buffer_unordered(at_once).filter_map(future::ready).collect().await;
    ensure!(failed.is_empty(), "could not read the log of {}", some_of(&failed));
    Ok(())
}
