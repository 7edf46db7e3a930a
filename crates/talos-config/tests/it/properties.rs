use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config as Settings, RngSeed},
};
use serde_json::json;
use talos_config::{Config, Patch, Platform, Source, diff};

use crate::support::{V1_14, document, legacy};

/// Pieces that YAML gives a meaning to, and some that it does not.
const PIECES: &[&str] = &[
    " ",
    "\n",
    "\t",
    "\r",
    "\0",
    ":",
    "-",
    "#",
    "'",
    "\"",
    "\\",
    "?",
    "|",
    ">",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a",
    "*a",
    "!",
    "%",
    "<<",
    "---",
    "...",
    "0",
    "1.5",
    "e3",
    "_",
    "null",
    "on",
    "a",
    "é",
    "😀",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{feff}",
    "machine: ",
    "$patch: delete",
];

const FIELDS: &[&str] = &["time: {bootTimeout", "ca: {key", "env: {a"];

/// Whether the source is a secret one, and a patch.
const SECRET_PLACES: &[(bool, &str)] = &[
    (false, r#"{"machine": {"token": SECRET}}"#),
    (false, r#"{"machine": {"files": [{"content": SECRET}]}}"#),
    (false, r#"{"machine": {"kubelet": {"extraConfig": {"a": [{"password": SECRET}]}}}}"#),
    (false, r#"{"apiVersion": "v1alpha1", "kind": "WireguardConfig", "name": "a", "privateKey": SECRET}"#),
    (true, r#"{"machine": {"certSANs": [SECRET], "nodeLabels": {"a": SECRET}}}"#),
];

fn awkward_text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES), 0..8).prop_map(|pieces| pieces.concat())
}

/// Few enough that two stacks often come to the same config by different ways.
fn patch_stack() -> impl Strategy<Value = Vec<String>> {
    let patches = vec![
        "machine: {network: {}}".to_owned(),
        "machine: {network: {$patch: delete}}".to_owned(),
        "machine: {network: {interfaces: [{interface: a, mtu: 0}]}}".to_owned(),
        "machine: {network: {interfaces: [{interface: b}]}}".to_owned(),
        "cluster: {network: {podSubnets: []}}".to_owned(),
        document("KubeAuthorizerConfig", "name: a"),
        document("KubeAuthorizerConfig", "name: b"),
        document("LinkConfig", "name: a"),
        document("LinkConfig", "name: b, routes: {$patch: delete}"),
    ];
    prop::collection::vec(select(patches), 0..4)
}

fn render(stack: &[String]) -> Config {
    let base = Config::parse("machine: {type: worker}").unwrap();
    stack.iter().fold(base, |config, patch| crate::support::patched(&config, patch))
}

fn settings() -> Settings {
    Settings { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Settings::default() }
}

proptest! {
    #![proptest_config(settings())]

    #[test]
    fn any_text_survives_writing_and_reading(key in awkward_text(), value in awkward_text()) {
        let content = json!({&key: [&value, {&key: &value}]});
        let patch = json!({"machine": {"kubelet": {"extraConfig": content}}});
        let mut config = Config::default();
        config.apply(&Patch::from_documents(&[patch], Source::new("text")).unwrap()).unwrap();
        let again = Config::parse(&config.to_yaml()).unwrap();
        prop_assert_eq!(legacy(&again, "/machine/kubelet/extraConfig"), content);
    }

    #[test]
    fn no_input_causes_a_panic(text in awkward_text(), field in select(FIELDS)) {
        for input in [format!("machine: {{{field}: {}}}}}", json!(text)), text.clone()] {
            let mut config = Config::parse_lenient(&input).unwrap_or_default();
            drop(Patch::parse(&input, Source::secret("text")).and_then(|patch| config.apply(&patch)));
            drop((config.validate(Platform::Metal, V1_14), config.scrub(&text), config.redacted().to_yaml()));
        }
    }

    #[test]
    fn rendering_is_deterministic(stack in patch_stack()) {
        prop_assert_eq!(render(&stack).to_yaml(), render(&stack).to_yaml());
    }

    #[test]
    fn nothing_shown_holds_a_secret(before in awkward_text(), after in awkward_text(), place in select(SECRET_PLACES)) {
        let secret = format!("{before}hunter2{after}");
        let (is_secret_source, patch) = (place.0, place.1.replace("SECRET", &json!(secret).to_string()));
        let source = if is_secret_source { Source::secret("patch") } else { Source::new("patch") };
        let (old, mut new) = (Config::default(), Config::default());
        new.apply(&Patch::from_documents(&[serde_json::from_str(&patch).unwrap()], source).unwrap()).unwrap();
        prop_assert!(new.to_yaml().contains("hunter2"));
        let problems = new.validate(Platform::Metal, V1_14);
        let shown = format!("{} {:?} {problems:?} {new:?}", new.redacted().to_yaml(), diff(&old, &new));
        prop_assert!(!shown.contains("hunter2"), "{}", shown);
    }

    #[test]
    fn canonical_forms_are_equal_exactly_when_the_diff_is_empty(a in patch_stack(), b in patch_stack()) {
        let (a, b) = (render(&a), render(&b));
        prop_assert_eq!(a.canonical() == b.canonical(), diff(&a, &b).is_empty());
        prop_assert_eq!(Config::parse(&a.to_yaml()).unwrap().canonical(), a.canonical());
    }
}
