use talos_config::{Contract, Image, Version, supports_kubernetes};

use crate::support::{V1_12, V1_14};

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

#[test]
fn contracts_are_read_from_any_spelling_of_a_release() {
    for text in ["v1.14", "1.14", "v1.14.3", "v1.14.0-rc.1"] {
        assert_eq!(text.parse(), Ok(V1_14));
    }
    for text in ["", "v1", "1.14x", "1.+14", "1.14.", "latest"] {
        assert!(text.parse::<Contract>().is_err(), "{text}");
    }
}

#[test]
fn versions_are_ordered_with_pre_releases_first() {
    let rising = ["v1.9.10", "v1.14.0-alpha.2", "v1.14.0-alpha.10", "v1.14.0-rc.1", "v1.14.0", "v1.14.3"];
    assert!(rising.map(version).is_sorted_by(|a, b| a < b));
    assert_eq!(rising.map(|text| version(&text[1..]).to_string()), rising);
}

#[test]
fn each_talos_release_has_its_range_of_kubernetes() {
    let supported =
        ["1.29.9", "1.30.0", "1.35.4", "1.36.0-rc.0"].map(|text| supports_kubernetes(V1_12, &version(text)));
    assert_eq!(supported, [Some(false), Some(true), Some(true), Some(false)]);
    assert_eq!(supports_kubernetes(Contract::new(1, 99), &version("1.34.0")), None);
}

#[test]
fn an_image_version_ignores_digest_and_variant() {
    for (reference, expected) in [
        ("example.com:5000/kubelet:v1.34.1", Some("1.34.1")),
        ("kubelet:v1.34.1-fat@sha256:0a", Some("1.34.1")),
        ("kubelet:v1.37.0-rc.0-slim", Some("1.37.0-rc.0")),
        ("example.com:5000/kubelet", None),
        ("kubelet:latest", None),
    ] {
        assert_eq!(Image { path: String::new(), reference: reference.into() }.version(), expected.map(version));
    }
}
