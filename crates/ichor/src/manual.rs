//! `ichor completion` and `ichor manual`: the commands and flags, for shells and for `man`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the script that completes commands and flags in a shell.
    Completion {
        /// The shell.
        shell: Shell,
    },
    /// Write a man page for each command.
    Manual {
        /// The folder to write them to.
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ichor", &mut script);
            output::verbatim(&String::from_utf8_lossy(&script))
        }
        Command::Manual { out } => std::fs::create_dir_all(&out)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &out))
            .with_context(|| format!("writing to {}", out.display())),
    }
}
