//! What must hold of each of Ichor's parsers, whatever it is given. A target panics if it does not.
//!
//! What a run finds is kept as an ordinary test, beside the parser.

mod backup;
mod duration;
mod patch;
mod sops;

use std::fmt::Write as _;
use std::sync::LazyLock;
use std::{fs, io};

use talos_config::SecretsBundle;

static BUNDLE: LazyLock<SecretsBundle> = LazyLock::new(|| {
    SecretsBundle::parse(include_str!("../../ichor/tests/it/backup/secrets.yaml")).expect("the tests' bundle")
});

/// A parser, and where to begin with it.
pub struct Target {
    name: &'static str,
    accepts: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
    /// What mutation would take long to hit upon.
    words: fn() -> Vec<&'static str>,
}

impl Target {
    /// The target of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        [&patch::TARGET, &sops::TARGET, &duration::TARGET, &backup::TARGET].into_iter().find(|it| it.name == name)
    }

    /// Whether the input got through the whole parser.
    pub fn accepts(&self, input: &[u8]) -> bool {
        (self.accepts)(input)
    }

    /// Writes `corpus`, the dictionary `words` and the age `key` to the working folder.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all("corpus")?;
        for (number, seed) in (self.seeds)().iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed)?;
        }
        let mut dictionary = String::new();
        for word in (self.words)() {
            _ = writeln!(dictionary, "\"{}\"", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))));
        }
        fs::write("words", dictionary)?;
        fs::write("key", &*backup::KEY)
    }
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SOPS's take a key in the environment.
    #[test]
    fn every_seed_gets_through_its_parser_and_noise_does_not() {
        for target in [patch::TARGET, duration::TARGET, backup::TARGET] {
            for seed in (target.seeds)() {
                assert!(target.accepts(&seed), "{}: {}", target.name, String::from_utf8_lossy(&seed));
            }
            assert!(!target.accepts(b"}{ noise"), "{}", target.name);
        }
    }
}
