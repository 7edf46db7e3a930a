use std::io::{self, Write};

use anyhow::{Result, bail};

use crate::output;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Consent {
    /// Do not ask first.
    #[arg(short, long)]
    pub(crate) yes: bool,
}

impl Consent {
    /// Says what is about to happen, and fails unless the user agrees.
    pub(crate) fn ask(&self, consequence: &str) -> Result<()> {
        output::note(consequence);
        if self.yes {
            return Ok(());
        }
        if !matches!(answer("Go ahead? [y/N]", "--yes skips the question")?.to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }

    /// As [`Self::ask`], for a command that handles Ctrl-C, which then no longer ends a read.
    pub(crate) async fn ask_until_interrupted(self, consequence: String) -> Result<()> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        // The runtime would wait for a thread of its own to end.
        std::thread::spawn(move || reply.send(self.ask(&consequence)));
        tokio::select! {
            answer = answer => answer?,
            Ok(()) = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    }
}

/// Fails unless the user has given the cluster's name, or types it now.
pub(crate) fn confirm_cluster(name: &str, given: Option<&str>) -> Result<()> {
    let ask = || answer("To go ahead, type the cluster's name:", "--confirm CLUSTER answers the question");
    let given = given.map_or_else(ask, |given| Ok(given.to_owned()))?;
    if given != name {
        bail!("the cluster is {name} and not {given:?}, so nothing was changed");
    }
    Ok(())
}

fn answer(question: &str, advice: &str) -> Result<String> {
    write!(io::stderr(), "{question} ")?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        output::note("");
        bail!("nobody answered, so nothing was changed; {advice}");
    }
    Ok(answer.trim().to_owned())
}
