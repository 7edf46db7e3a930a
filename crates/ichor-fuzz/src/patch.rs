//! A patch is refused, or gives a config that reads back as it was written.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use talos_config::{
    Config, Contract, GenerateOptions, MachineType, Patch, Platform, Source, Version, diff, edits, generate,
};

use crate::{BUNDLE, Target};

pub(crate) const TARGET: Target = Target { name: "patch", accepts, seeds: || crate::texts(SEEDS), words };

const SEEDS: &[&str] = &[
    "machine:\n  sysctls:\n    vm.swappiness: 10\n  certSANs: [a.example.com]\n  install: {disk: /dev/sda}\n",
    "machine:\n  network:\n    interfaces:\n      - interface: eth0\n        addresses: [192.0.2.1/24]\n        \
     vlans: [{vlanId: 7, mtu: 1400}]\n        routes:\n          - {network: 0.0.0.0/0, gateway: 192.0.2.254}\n",
    "machine:\n  files:\n    - content: |\n        one\n        two\n      permissions: 0o644\n      path: /var/a\n      op: create\n",
    "machine:\n  kubelet:\n    extraConfig: &shared {a: [1, 2.5, true, null], b: !!str 3}\n  pods:\n    - <<: *shared\n",
    "machine:\n  features:\n    $patch: delete\n",
    "cluster:\n  network:\n    podSubnets: [10.0.0.0/8]\n  adminKubeconfig: {certLifetime: 90m}\n",
    "apiVersion: v1alpha1\nkind: UserVolumeConfig\nname: data\nprovisioning:\n  diskSelector: {match: '!system_disk'}\n  \
     minSize: 1.5GB\n---\napiVersion: v1alpha1\nkind: KmsgLogConfig\nname: remote\nurl: tcp://192.0.2.1:514\n",
    "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth1\naddresses:\n  - address: 2001:db8::1/64\n",
    r#"[{"op": "add", "path": "/machine/certSANs/-", "value": "b"}, {"op": "copy", "from": "/machine/certSANs/0", "path": "/machine/certSANs/1"}]"#,
    "- {op: test, path: /machine/type, value: worker}\n- {op: remove, path: /machine/features}\n",
];

/// The field table, for its names.
const SCHEMA: [&str; 7] = [
    include_str!("../../talos-config/src/schema/cluster.rs"),
    include_str!("../../talos-config/src/schema/interfaces.rs"),
    include_str!("../../talos-config/src/schema/kubernetes.rs"),
    include_str!("../../talos-config/src/schema/machine.rs"),
    include_str!("../../talos-config/src/schema/network.rs"),
    include_str!("../../talos-config/src/schema/runtime.rs"),
    include_str!("../../talos-config/src/schema/storage.rs"),
];

/// With a single document, which is all that RFC 6902 patches apply to.
static BASE: LazyLock<Config> = LazyLock::new(|| {
    let options = GenerateOptions::new(Contract::new(1, 11), "demo", "https://192.0.2.1:6443", Version::new(1, 33, 0));
    generate(&BUNDLE, &options, MachineType::Worker).expect("a config can be generated")
});

fn words() -> Vec<&'static str> {
    let quoted = SCHEMA.iter().flat_map(|source| source.split('"').skip(1).step_by(2));
    let syntax = ["\n---\n", "$patch: delete", "<<: ", "!!binary ", "!!float ", "? ", ": |+\n", ": >-\n", "~", ".inf"];
    let operations = ["move", "replace", "~0", "~1"];
    Vec::from_iter(BTreeSet::from_iter(quoted.filter(|it| (2..40).contains(&it.len())).chain(syntax).chain(operations)))
}

fn accepts(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    // What a machine holds is read leniently, and an object holds its patch as JSON.
    _ = Config::parse_lenient(text).map(|config| config.canonical());
    _ = Patch::documents_in(text).map(|documents| Patch::from_documents(&documents, Source::new("object")));

    let mut config = BASE.clone();
    if Patch::parse(text, Source::new("file")).and_then(|patch| config.apply(&patch)).is_err() {
        return false;
    }
    let written = config.to_yaml();
    let read = Config::parse(&written).expect("what is written can be read");
    assert_eq!(read.canonical(), config.canonical(), "a machine would look drifted");
    config.validate(Platform::Metal, Contract::LATEST);
    diff(&BASE.redacted(), &config.redacted());
    edits(&BASE, &config);
    true
}
