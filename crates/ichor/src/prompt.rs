use std::io::{self, Write};

use anyhow::{Result, bail};

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Consent {
    /// Do not ask first.
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Says what is about to happen, and fails unless the user agrees.
    pub(crate) fn ask(&self, consequence: &str) -> Result<()> {
        output::note(consequence);
        if self.yes {
            return Ok(());
        }
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            output::note("");
            bail!("nobody answered, so nothing was changed; --yes skips the question");
        }
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }
}
