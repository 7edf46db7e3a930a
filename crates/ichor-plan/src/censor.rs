//! Taking a cluster's secrets out of what its machines have written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ichor_api::ResourceExt;
use ichor_api::machine::Role;
use regex::Regex;
use talos_config::Config;

use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::render::patches::Patches;
use crate::render::{self, Facts, Renderer};
use crate::text::masked;

/// What no config need have told of: a URL's user and query, and the value of anything that is named like a secret.
static TELLTALES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r#"(://)[^\s/@"']+(@)"#,
        r#"(://[^\s?"']+\?)[^\s"']+()"#,
        r#"(?i)((?:token|password|passphrase|secret|api_?key)(?:=|"\s*:\s*"))[^\s"]+()"#,
        r"(?i)(bearer )\S+()",
    ];
    patterns.into_iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

/// Knows the cluster's keys, and which values its objects took from Secrets.
pub struct Censor {
    /// A control plane's generated config, which has every secret of the bundle.
    keys: Config,
    /// By machine. A config that was read back does not know where its values came from.
    renders: BTreeMap<String, Config>,
    /// Each Secret whole, for the machines whose objects are at fault.
    unrendered: Vec<String>,
}

impl Censor {
    /// Learns the secrets of these inputs.
    pub fn new(inputs: &Inputs) -> Result<Self, Fault> {
        let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
        let renderer = Renderer::new(inputs, &goal, &patches)?;
        let render = |machine| Some(renderer.render(machine, Facts::default()).ok()?.config);
        let renders = inputs.machines.iter().filter_map(|it| Some((it.name_any(), render(it)?))).collect();
        let of_patches = inputs.secrets.iter().filter(|(name, _)| **name != inputs.cluster.spec.secrets_ref.name);
        let texts = of_patches.flat_map(|(_, secret)| secret.values()).map(|bytes| String::from_utf8_lossy(bytes));
        let words = |text: &str| {
            let words = text.split(|letter: char| letter.is_whitespace() || "\"'{}[],".contains(letter));
            words.filter(|word| word.len() >= 4 && !word.ends_with(':')).map(str::to_owned).collect::<Vec<_>>()
        };
        let unrendered = texts.flat_map(|text| words(&text)).collect();
        Ok(Self { keys: render::generate(&goal, Role::ControlPlane, false)?, renders, unrendered })
    }

    /// A text from the machine that runs `live`, with every secret that is known or looks like one masked.
    pub fn clean(&self, machine: &str, live: &Config, text: &str) -> String {
        let render = self.renders.get(machine);
        let text = std::iter::once(live).chain(render).fold(text.to_owned(), |text, config| config.scrub(&text));
        let unrendered = self.unrendered.iter().filter(|_| render.is_none());
        self.clean_own(&masked(&text, unrendered, "******"))
    }

    /// A text that is no machine's, with the cluster's keys and whatever looks like a secret masked.
    pub fn clean_own(&self, text: &str) -> String {
        TELLTALES
            .iter()
            .fold(self.keys.scrub(text), |text, pattern| pattern.replace_all(&text, "$1******$2").into_owned())
    }
}
