//! Durations, sizes and schedules, wherever an object or a config has them. The input is up to three lines.

use ichor_api::strategy::Window;
use ichor_plan::Opening;
use jiff::Timestamp;
use serde_json::{Value, json};
use talos_config::{Config, Patch, Source};

use crate::Target;

pub(crate) const TARGET: Target = Target {
    name: "duration",
    accepts,
    seeds: || {
        crate::texts(&[
            "1h30m\n0 2 * * 6\nEurope/Berlin",
            "168h\n*/15 0-4,22 29 feb mon",
            "-1.5µs",
            "10Gi",
            "1,500.5 MB",
        ])
    },
    words: || {
        vec!["ms", "ns", "μs", "EiB", "%", "9223372036854775807", "@daily", "sun", "Pacific/Apia", "America/Havana"]
    },
};

fn accepts(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let mut lines = text.lines();
    let [amount, start, zone] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let provisioning = json!({"minSize": amount, "maxSize": amount});
    let verdicts = [
        is_window(amount, start, zone),
        is_stable(json!({"machine": {"time": {"bootTimeout": amount}}})),
        is_stable(json!({"machine": {"disks": [{"partitions": [{"size": amount}]}]}})),
        is_stable(json!({"machine": {"install": {"diskSelector": {"size": amount}}}})),
        is_stable(
            json!({"apiVersion": "v1alpha1", "kind": "VolumeConfig", "name": "EPHEMERAL", "provisioning": provisioning}),
        ),
    ];
    verdicts.contains(&true)
}

/// A window that is closed must be open at the time that it names.
fn is_window(duration: &str, start: &str, zone: &str) -> bool {
    let windows = [Window { start: start.into(), duration: duration.into(), timezone: zone.into() }];
    let now = Timestamp::constant(1_800_000_000, 0);
    let Ok(opening) = ichor_plan::opening(&windows, now) else { return false };
    if let Opening::Closed(Some(opens)) = opening {
        assert!(opens > now);
        assert_eq!(ichor_plan::opening(&windows, opens), Ok(Opening::Open));
    }
    true
}

/// A value that is respelled must stay so when it is read again.
fn is_stable(document: Value) -> bool {
    let mut config = Config::default();
    if Patch::from_documents(&[document], Source::new("object")).and_then(|patch| config.apply(&patch)).is_err() {
        return false;
    }
    let written = config.to_yaml();
    assert_eq!(Config::parse(&written).expect("what is written can be read").to_yaml(), written);
    true
}
