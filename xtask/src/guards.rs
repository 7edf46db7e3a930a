//! Shows that the trials can fail: with any one guard taken out of Ichor, some seed must break a rule.
//!
//! A copy of the sources gets a switch at each guard, so that one build serves all of them and the product has none.

mod list;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};

use self::list::{Cut, GUARDS};
use crate::{cargo, process};

const SWITCH: &str = "WITHOUT_GUARD";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take out only the guards whose names hold this text
    #[arg(default_value = "", hide_default_value = true)]
    only: String,
    /// How many seeds each may take
    #[arg(long, default_value_t = 20_000)]
    seeds: u64,
}

pub(crate) fn run(Args { only, seeds }: Args) -> Result<()> {
    let chosen = Vec::from_iter(GUARDS.iter().enumerate().filter(|(_, guard)| guard.name.contains(&only)));
    ensure!(!chosen.is_empty(), "no guard's name holds {only:?}");
    let (trial, mut missed) = (build()?, 0);
    for (number, guard) in chosen {
        let mut command = Command::new(&trial);
        let output = command.env(SWITCH, number.to_string()).args(["--seeds", &seeds.to_string()]).output()?;
        let Some((seed, finding)) = first_failure(&String::from_utf8_lossy(&output.stdout)) else {
            ensure!(output.status.success(), "without {:?}: {}", guard.name, String::from_utf8_lossy(&output.stderr));
            println!("{:<58} NOT MISSED in {seeds} seeds", guard.name);
            missed += 1;
            continue;
        };
        process::read(Command::new(&trial).args(["--seeds", "1", "--from", &seed]))
            .with_context(|| format!("seed {seed} fails with every guard in place"))?;
        println!("{:<58} seed {seed:<6} {finding}", guard.name);
    }
    ensure!(missed == 0, "the trials pass without {missed} of the guards");
    Ok(())
}

fn first_failure(output: &str) -> Option<(String, String)> {
    let (seed, finding) = output.lines().next()?.strip_prefix("seed ")?.split_once(": ")?;
    Some((seed.to_owned(), finding.to_owned()))
}

/// Returns `ichor-trial` with the switches.
fn build() -> Result<PathBuf> {
    let (root, target) = (&cargo::checkout(), cargo::target_dir()?);
    let copy = target.join("guards");
    for file in process::read(Command::new("git").arg("-C").arg(root).arg("ls-files"))?.lines() {
        write_if_changed(&copy.join(file), &adapted(file, fs::read(root.join(file)).context(file.to_owned())?)?)?;
    }
    let mut build = cargo::cargo();
    let built = cargo::build_one(build.current_dir(&copy).env("CARGO_TARGET_DIR", target), "ichor-trial", &[])?;
    // The next plain build takes that name back.
    let kept = copy.join("ichor-trial");
    Ok(fs::copy(built, &kept).map(|_| kept)?)
}

fn adapted(file: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let all = GUARDS.iter().enumerate().flat_map(|(number, guard)| guard.cuts.iter().map(move |cut| (number, cut)));
    let cuts = Vec::from_iter(all.filter(|(_, cut)| cut.file == file));
    if file == "Cargo.toml" {
        // Under another version its crates share the target folder, and so the dependencies, with the real ones.
        let version = concat!("\nversion = \"", env!("CARGO_PKG_VERSION"), "\"");
        return Ok(String::from_utf8(bytes)?.replacen(version, "\nversion = \"0.0.0\"", 1).into());
    } else if cuts.is_empty() {
        return Ok(bytes);
    }
    let mut text = String::from_utf8(bytes)?;
    for (number, Cut { expression, instead, .. }) in cuts {
        ensure!(text.matches(expression).count() == 1, "{file} does not hold this exactly once: {expression}");
        let is_off = format!("std::env::var({SWITCH:?}).is_ok_and(|it| it == \"{number}\")");
        text = text.replace(expression, &format!("(if {is_off} {{ {instead} }} else {{ {expression} }})"));
    }
    Ok(format!("#![allow(unused_parens)]\n{text}").into())
}

/// Cargo goes by a file's time.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, bytes).with_context(|| format!("writing {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_guard_is_still_where_the_list_says() {
        for Cut { file, .. } in GUARDS.iter().flat_map(|guard| guard.cuts) {
            let switched = adapted(file, fs::read(cargo::checkout().join(file)).unwrap()).unwrap();
            assert!(String::from_utf8(switched).unwrap().contains(SWITCH));
        }
    }
}
