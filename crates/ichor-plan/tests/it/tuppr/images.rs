//! Which installer a node gets.

use ichor_plan::Build;
use serde_json::json;

use super::Home;
use crate::world::NOTHING;

const GENERIC: &str = "ghcr.io/siderolabs/installer";
const EMPTY: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// `A`, `B` and `E` stand for two schematics and the empty one.
fn spell(text: &str) -> String {
    text.replace('A', &"a".repeat(64)).replace('B', &"b".repeat(64)).replace('E', EMPTY)
}

/// `facts` are words such as `runs=A`, `platform=hcloud`, `secure`, `extended` and `schematic=B`.
fn node(configured: &str, facts: &str) -> Home {
    let mut home = Home::new("v1.13", &["cp"]);
    home.world.edit_by_hand("cp", &format!("machine: {{install: {{image: '{}:v1.13.3'}}}}", spell(configured)));
    for fact in facts.split_whitespace() {
        let hardware = &mut home.world.live("cp").hardware;
        let Build { schematic, extensions, secure_boot } = &mut hardware.build;
        match fact.split_once('=').unwrap_or((fact, "")) {
            ("runs", id) => *schematic = Some(spell(id)),
            ("platform", name) => hardware.platform = Some(name.into()),
            ("secure", _) => *secure_boot = true,
            ("extended", _) => extensions.push("zfs".into()),
            (key, value) => home.annotate_node("cp", key, &spell(value)),
        }
    }
    home
}

#[test]
fn a_node_keeps_its_registry_schematic_platform_and_secure_boot() {
    for (configured, facts, version, expected) in [
        (GENERIC, "", "v1.13.9", GENERIC),
        ("registry.example.com:5000/talos/installer", "", "v1.14.1-lab.3", "registry.example.com:5000/talos/installer"),
        (
            "factory.talos.dev/hcloud-installer/A",
            "runs=A platform=hcloud",
            "v1.14.1",
            "factory.talos.dev/hcloud-installer/A",
        ),
        (GENERIC, "runs=A platform=aws", "v1.13.9", "factory.talos.dev/aws-installer/A"),
        (GENERIC, "runs=A platform=equinixMetal", "v1.13.9", "factory.talos.dev/installer/A"),
        (GENERIC, "runs=A secure", "v1.13.9", "factory.talos.dev/metal-installer-secureboot/A"),
        (GENERIC, "platform=nocloud", "v1.14.1", "factory.talos.dev/nocloud-installer/E"),
        (
            "factory.talos.dev/metal-installer/E",
            "runs=A platform=hcloud",
            "v1.14.1",
            "factory.talos.dev/hcloud-installer/A",
        ),
        (
            "own.example.com:8443/metal-installer-secureboot/A",
            "runs=A secure schematic=B",
            "v1.13.3",
            "own.example.com:8443/metal-installer-secureboot/B",
        ),
        (GENERIC, "schematic=B extended", "v1.13.9", "factory.talos.dev/metal-installer/B"),
        (GENERIC, "runs=A factory-url=own.example.com/installer/", "v1.13.9", "own.example.com/installer/A"),
        (GENERIC, "runs=A factory-url=own.example.com/installer schematic=B", "v1.13.9", "own.example.com/installer/B"),
    ] {
        let mut home = node(configured, facts);
        home.talos("os", version, json!({}));
        home.until("os", "Completed", "");
        let image = format!("{}:{version}", spell(expected));
        assert_eq!(home.did("install"), [format!("cp {image}")], "{configured} {facts}");
        assert_eq!(home.world.config("cp").installer_image().unwrap().reference, image);
    }
}

#[test]
fn a_node_that_would_lose_something_parks_the_run() {
    for (configured, facts, words) in [
        ("factory.talos.dev/metal-installer/B", "runs=A", "it runs the schematic aaaa"),
        (GENERIC, "extended", "would lose its extensions"),
        (GENERIC, "runs=A platform=container", "no factory installer is known"),
        (GENERIC, "factory-url=own.example.com/installer", "it runs no schematic"),
        (GENERIC, "runs=A secure factory-url=factory.talos.dev/metal-installer", "Secure Boot"),
        ("factory.talos.dev/metal-installer/A", "runs=A platform=hcloud", "is for metal"),
    ] {
        let mut home = node(configured, facts);
        home.talos("os", "v1.13.9", json!({}));
        home.until("os", "BuildTargetImage", words);
    }
}

#[test]
fn a_schematic_annotation_that_tuppr_ignored_reboots_nothing_at_the_takeover() {
    let mut home = node("factory.talos.dev/metal-installer/A", "runs=A schematic=B");
    home.talos("os", "v1.13.3", json!({}));
    home.change("os", |object| object["status"] = json!({"phase": "Completed", "observedGeneration": 1}));
    home.run(10);
    assert_eq!((home.state("os").0, home.did("install")), ("Completed".into(), NOTHING.into()));
}
