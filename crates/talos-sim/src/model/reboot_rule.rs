//! Which changes Talos up to 1.13 will not apply live, and the diff text that it shows.

use serde_json::Value;

use super::Settings;

const LIVE_AT_TOP: [&str; 2] = ["debug", "cluster"];

#[rustfmt::skip]
const LIVE_UNDER_MACHINE: [&str; 18] = [
    "ca", "acceptedCAs", "certSANs", "time", "install", "network", "sysfs", "sysctls", "logging", "controlPlane",
    "kubelet", "kernel", "registries", "pods", "seccompProfiles", "nodeAnnotations", "nodeLabels", "nodeTaints",
];

const LIVE_UNDER_FEATURES: [&str; 5] =
    ["kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"];

const CONTEXT_LINES: usize = 3;

/// The diff of what needs a reboot, if anything does. Only the legacy document is looked at.
pub(super) fn needs_reboot(active: &Settings, new: &Settings) -> Option<String> {
    let (old, new) = (boot_time_part(active), boot_time_part(new));
    (old != new).then(|| diff(&[old], &[new]))
}

fn boot_time_part(settings: &Settings) -> Value {
    let mut legacy = settings.parsed.document("Config", None).unwrap_or_default();
    let live: [(&str, &[&str]); 3] =
        [("", &LIVE_AT_TOP), ("/machine", &LIVE_UNDER_MACHINE), ("/machine/features", &LIVE_UNDER_FEATURES)];
    for (pointer, keys) in live {
        if let Some(Value::Object(fields)) = legacy.pointer_mut(pointer) {
            fields.retain(|key, value| !value.is_null() && !keys.contains(&key.as_str()));
        }
    }
    legacy
}

/// A unified diff in one hunk; empty if nothing differs. As on Talos, secrets are not hidden.
pub(super) fn diff(old: &[Value], new: &[Value]) -> String {
    if old == new {
        return String::new();
    }
    let text = |documents: &[Value]| {
        documents.iter().filter_map(|document| serde_saphyr::to_string(document).ok()).collect::<Vec<_>>().join("---\n")
    };
    let (old, new) = (text(old), text(new));
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (start, after) = (head.saturating_sub(CONTEXT_LINES), tail.min(CONTEXT_LINES));
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);
    let range = |end: usize| format!("{},{}", start + 1, end + after - start);
    let parts = [
        (' ', &old[start..head]),
        ('-', &old[head..old_end]),
        ('+', &new[head..new_end]),
        (' ', &old[old_end..old_end + after]),
    ];
    let lines: String =
        parts.iter().flat_map(|(sign, lines)| lines.iter().map(move |line| format!("{sign}{line}\n"))).collect();
    format!("--- a\n+++ b\n@@ -{} +{} @@\n{lines}", range(old_end), range(new_end))
}
