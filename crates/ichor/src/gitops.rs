//! What becomes of a change that belongs in Git.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ichor_engine::Error;
use ichor_engine::gitops::{self, Kept};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "GitOps")]
pub(crate) struct Args {
    /// Make a change that belongs in Git in this checkout, in place of printing it.
    #[arg(long, global = true, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Write it to the cluster all the same, and leave an event with this reason. The next sync may undo it.
    #[arg(long, global = true, value_name = "REASON", conflicts_with = "repo", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) override_gitops: Option<String>,
}

pub(crate) fn kept(error: &anyhow::Error) -> Option<&[Kept]> {
    if let Error::KeptInGit(changes) = error.downcast_ref()? { Some(changes) } else { None }
}

impl Args {
    pub(crate) fn is_unset(&self) -> bool {
        self.repo.is_none() && self.override_gitops.is_none()
    }

    /// Succeeds only if the checkout has the changes, so that no script takes a printed one for made.
    pub(crate) fn hand_over(&self, changes: &[Kept]) -> Result<ExitCode> {
        let edited = self.repo.as_ref().map(|repo| gitops::edit_checkout(repo, changes));
        let Some(Ok(files)) = edited else {
            output::say(Vec::from_iter(changes.iter().map(Kept::to_yaml)).join("---\n").trim_end())?;
            edited.transpose()?;
            anyhow::bail!(
                "this belongs in Git, so it was not written; commit it, or add --repo DIR or --override-gitops REASON"
            );
        };
        files.iter().try_for_each(|line| output::say(&format!("{line}.")))?;
        if files.iter().any(|line| !line.starts_with("Edited")) {
            output::note("warning: a kustomization that lists its files needs the same change");
        }
        let state =
            if files.is_empty() { "The checkout has this change already" } else { "The cluster is not changed yet" };
        let is_approval =
            |it: &Kept| !it.change.new.is_null() && it.change.fields().iter().all(|(path, _)| path[0] != "spec");
        let next = match changes.iter().all(is_approval) {
            true => "The approval takes effect once it is applied",
            false => "To go on once it is applied, run the command again",
        };
        output::say(&format!("{state}. Commit and push it. {next}."))?;
        Ok(ExitCode::SUCCESS)
    }
}
