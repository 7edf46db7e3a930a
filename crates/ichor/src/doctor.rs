//! `ichor doctor`

use anyhow::{Result, ensure};
use ichor_plan::doctor::{Diagnosis, Level, diagnose};
use jiff::Timestamp;

use crate::connection::Connection;
use crate::output::{self, Output, counted};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(Args { target, output }: Args, connection: &Connection) -> Result<()> {
    let inputs = target.inputs(connection).await?;
    let seen = ichor_engine::talos::examine(&inputs, &inputs.bundle()?).await?;
    let found = diagnose(&inputs, target.has_spec(), &seen, Timestamp::now());
    output.print(&found, || text(&found))?;
    let failures = found.iter().filter(|diagnosis| diagnosis.level == Level::Failure).count();
    ensure!(failures == 0, "found {}", counted(failures, "failure"));
    Ok(())
}

pub(crate) fn text(found: &[Diagnosis]) -> String {
    let lines = |Diagnosis { check, level, finding, advice, .. }: &Diagnosis| {
        let level = match level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Failure => "FAILURE",
        };
        let advice = output::optional((!advice.is_empty()).then(|| format!("{:23}to do: {advice}\n", "")));
        format!("{level:9}{check:14}{}\n{advice}", finding.replace('\n', " "))
    };
    found.iter().map(lines).collect()
}
