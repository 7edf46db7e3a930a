//! A config's patches. What Ichor adds is written inside `strategicPatches`, which is all that a
//! `TalosControlPlane` passes on.

use ichor_api::capi::CLUSTER_NAME;
use serde_json::json;
use talos_config::{Patch, Source};

use super::{Case, Halt};

/// As a whole entry, followed by `NAME/KEY`. CABPT refuses such an entry.
const FROM_SECRET: &str = "ichor.dev/from-secret:";

/// As a patch's first line.
const VARIABLES: &str = "# ichor.dev/variables";

pub(super) fn refused(error: &talos_config::Error) -> Halt {
    Halt::Fault(format!("{}: {error}", error.input().name()))
}

impl Case<'_> {
    /// In the order in which they apply.
    pub(super) fn patches(&self) -> Result<Vec<Patch>, Halt> {
        let spec = &self.inputs.config.spec;
        let mut patches = Vec::new();
        if let Some(operations) = spec.config_patches.as_ref().filter(|operations| !operations.is_empty()) {
            // An operation a line, so that a line number is its place in the list.
            let lines: Vec<_> = operations
                .iter()
                .map(|it| format!("- {}", json!({"op": it.op, "path": it.path, "value": it.value})))
                .collect();
            patches
                .push(Patch::parse(&lines.join("\n"), Source::new("spec.configPatches")).map_err(|it| refused(&it))?);
        }
        for (index, entry) in spec.strategic_patches.iter().flatten().enumerate() {
            let name = format!("spec.strategicPatches[{index}]");
            let in_entry = |problem: String| Halt::Fault(format!("{name}: {problem}"));
            let (text, source) = match entry.trim().strip_prefix(FROM_SECRET) {
                Some(reference) => (self.secret_patch(reference.trim(), in_entry)?, Source::secret(&name)),
                None => (entry.as_str(), Source::new(&name)),
            };
            let has_variables = text.lines().next().is_some_and(|line| line.trim() == VARIABLES);
            let text =
                if has_variables { self.fill_in(text, source.is_secret()).map_err(in_entry)? } else { text.to_owned() };
            patches.push(Patch::parse(&text, source).map_err(|error| refused(&error))?);
        }
        Ok(patches)
    }

    /// The label is the Secret's consent: otherwise whoever can write a config could have any Secret sent to a machine.
    fn secret_patch(&self, reference: &str, fault: impl Fn(String) -> Halt) -> Result<&str, Halt> {
        let is_name = |text: &str| {
            !text.trim_matches('.').is_empty()
                && text.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
        };
        let (name, key) = (reference.split_once('/').filter(|(name, key)| is_name(name) && is_name(key)))
            .ok_or_else(|| fault(format!("{FROM_SECRET} must be followed by NAME/KEY and nothing else")))?;
        let (secret, cluster) = (self.secret(name, true)?, &self.cluster.reference.name);
        let secret = secret.filter(|secret| secret.cluster.as_ref() == Some(cluster));
        let secret = secret
            .ok_or_else(|| fault(format!("there is no Secret {name} with the label {CLUSTER_NAME}={cluster}")))?;
        secret.text(key).ok_or_else(|| fault(format!("Secret {name} has no text under the key {key}")))
    }

    fn fill_in(&self, text: &str, is_secret: bool) -> Result<String, String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            let (name, after) = after.split_once("}}").ok_or("a {{ has no }}")?;
            let shown = if is_secret { "a variable" } else { name.trim() };
            let value = self.variable(name.trim()).ok_or_else(|| format!("{shown} has no value here"))?;
            // Nothing else can end a scalar or begin a key, however it is quoted.
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._/:".contains(letter);
            if value.is_empty()
                || !value.chars().all(is_plain)
                || value.ends_with(':')
                || value.starts_with(['-', ':', '.'])
            {
                return Err(format!(
                    "the value of {shown} must be letters and digits, with any of - . _ / : between them"
                ));
            }
            filled.extend([before, value]);
            rest = after;
        }
        Ok(filled + rest)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let owner = self.owner;
        let value = match name {
            "cluster.name" => Some(&self.cluster.reference.name),
            "machine.name" => Some(&owner.name),
            "machine.version" => owner.version.as_ref(),
            "machine.failureDomain" => owner.failure_domain.as_ref(),
            "infrastructure.name" => Some(&owner.infrastructure_name),
            _ => match name.strip_prefix("machine.labels.") {
                Some(label) => owner.labels.get(label),
                None => owner.annotations.get(name.strip_prefix("machine.annotations.")?),
            },
        };
        value.map(String::as_str)
    }
}
