//! Seeded clusters, whose machines have random stacks of patches at every layer.
//!
//! `ADOPT_CLUSTERS` picks the number of clusters, and `ADOPT_SEED` the seed of the first.

use talos_config::{Patch, Source};

use super::{generated, proved, request};

/// `X` stands for a word and `%` for a digit, from few enough that patches meet. Those that do not apply are passed over.
const PATCHES: &str = r#"
machine: {sysctls: {X: '%', d: ''}}
machine: {sysctls: {X: {$patch: delete}}}
machine: {certSANs: [X.example.com, 192.0.2.%]}
machine: {certSANs: {$patch: delete}}
cluster: {apiServer: {certSANs: [X.example.com], extraArgs: {X: 'off'}}}
cluster: {apiServer: {certSANs: [{$patch: replace}, X.example.com]}}
cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {exemptions: {namespaces: [X]}}}]}}
cluster: {apiServer: {admissionControl: {$patch: delete}}}
cluster: {apiServer: {auditPolicy: {kind: Policy, rules: [{level: X}]}}}
cluster: {network: {cni: {name: none}}}
cluster: {network: {cni: {name: custom, urls: ['https://X.example.com/cni.yaml']}, dnsDomain: X.local}}
cluster: {network: {podSubnets: [10.%.0.0/16]}}
cluster: {network: {podSubnets: [10.96.0.1/16]}}
cluster: {proxy: {disabled: true}, coreDNS: {disabled: true}}
cluster: {proxy: {$patch: delete}}
cluster: {scheduler: {image: 'X.example.com/kube-scheduler:v1.32.%'}}
cluster: {controlPlane: {endpoint: 'https://X.example.com'}, clusterName: X}
cluster: {discovery: {$patch: delete}}
cluster: {allowSchedulingOnMasters: true}
cluster: {allowSchedulingOnControlPlanes: true}
cluster: {inlineManifests: [{name: X, contents: "a: %\n"}], extraManifests: ['https://user:X@example.com/%']}
cluster: {extraManifests: ['https://example.com/%']}
machine: {kubelet: {image: 'X.example.com/kubelet:v1.32.%-fat'}}
machine: {kubelet: {extraConfig: {X: null, ratio: 0.%, on: [%, {X: ''}]}}}
machine: {kubelet: {extraMounts: [{destination: /var/X, source: /var/X, options: [bind]}]}}
machine: {install: {image: 'X.example.com/installer:v1.1%.0', extraKernelArgs: [X=%]}}
machine: {install: {image: {$patch: delete}}}
machine: {install: {diskSelector: {serial: X}, wipe: true}}
machine: {install: {diskSelector: {size: '>= %GB'}, disk: {$patch: delete}}}
machine: {install: {$patch: delete}}
machine: {network: {hostname: X-%}}
machine: {network: {interfaces: [{interface: X, addresses: [192.0.2.%/24], vlans: [{vlanId: %}]}]}}
machine: {network: {interfaces: [{interface: X, $patch: delete}]}}
machine: {nodeLabels: {X: '%', X-token: X}, nodeTaints: {X: NoSchedule}}
machine: {nodeLabels: {$patch: delete}}
machine: {files: [{path: /var/X, op: create, permissions: 0o6%0, content: "X\n"}], env: {X: X}}
machine: {features: {kubePrism: {enabled: false}, hostDNS: {$patch: delete}}}
machine: {features: {$patch: delete}, future: {X: %}}
[{op: add, path: /machine/network, value: {interfaces: [{interface: X, mtu: %}, {interface: X, dhcp: true}]}}]
[{op: add, path: /machine/certSANs/0, value: X.example.com}]
{kind: HostnameConfig, auto: 'off', hostname: X-%}
{kind: HostnameConfig, $patch: delete}
{kind: LinkAliasConfig, name: X, selector: {match: 'link.mtu == %'}}
{kind: LinkAliasConfig, name: X, $patch: delete}
{kind: LinkConfig, name: eth-X, addresses: [{address: 192.0.2.%/24}]}
{kind: Layer2VIPConfig, name: 192.0.2.10, link: X}
{kind: RegistryAuthConfig, name: X.example.com, username: X, password: X-%}
{kind: NetworkRuleConfig, name: X, portSelector: {ports: [%0], protocol: tcp}, ingress: [{subnet: 10.%.0.0/16}]}
{kind: VolumeConfig, name: EPHEMERAL, provisioning: {maxSize: %0GiB}}
{kind: VolumeConfig, name: EPHEMERAL, $patch: delete}
{kind: FutureConfig, name: X, values: [%, 1.10]}
{kind: KubeNodeConfig, labels: {X: '%'}}
{kind: KubeNodeConfig, taints: {$patch: delete}}
{kind: KubeNetworkConfig, podSubnets: [10.%.0.0/16], dnsDomain: X.local}
{kind: KubeFlannelCNIConfig, $patch: delete}
{kind: KubeProxyConfig, $patch: delete}
{kind: KubeAPIServerConfig, certExtraSANs: [X.example.com]}
{kind: KubeAuthorizerConfig, name: node, $patch: delete}
{kind: KubeAuthorizerConfig, name: node, type: Node}
{kind: KubeAuthorizerConfig, name: X, type: RBAC}
{kind: KubeEtcdEncryptionConfig, config: {resources: [{resources: [X], providers: [{identity: {}}]}]}}
{kind: UnattendedInstallConfig, provisioning: {diskSelector: {match: 'disk.size > %u'}}}
{kind: UnattendedInstallConfig, installer: {image: 'X.example.com/installer:v1.14.%'}}
{kind: UnattendedInstallConfig, $patch: delete}
"#;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn stack(&mut self, is_modern: bool) -> Vec<Patch> {
        // A document of v1.14 beside the legacy field that it replaces is a config that no node accepts.
        let fits = |line: &&str| match is_modern {
            true => !line.contains("image") || line.starts_with('{'),
            false => !line.contains("kind: Kube") && !line.contains("Unattended"),
        };
        let choices: Vec<_> = PATCHES.trim().lines().filter(fits).collect();
        let one = |_| {
            let (line, word, digit) =
                (choices[self.below(choices.len())], ["a", "b", "c"][self.below(3)], 1 + self.below(3));
            let text = line
                .replace('X', word)
                .replace('%', &digit.to_string())
                .replace("{kind: ", "{apiVersion: v1alpha1, kind: ");
            Patch::parse_lenient(&text, Source::new("random")).unwrap_or_else(|error| panic!("{text}: {error}"))
        };
        [0, 1, 2, 3, 4].map(one).into_iter().take(self.below(6)).collect()
    }
}

#[test]
fn random_stacks_on_every_contract_adopt_and_render_back() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    for seed in (setting("ADOPT_SEED", 0)..).take(setting("ADOPT_CLUSTERS", 90) as usize) {
        let (mut dice, minor) = (Dice(seed), 9 + seed % 6);
        let [all, control_planes, workers] = [(); 3].map(|()| dice.stack(minor == 14));
        let names = &["cp-1", "w-1", "w-2", "cp-2"][..=dice.below(4)];
        let files = names.iter().map(|&name| {
            let mut config = generated(&format!("v1.{minor}"), name);
            let of_role = if name.starts_with("cp") { &control_planes } else { &workers };
            for patch in all.iter().chain(of_role).chain(&dice.stack(minor == 14)) {
                let mut next = config.clone();
                // A worker has no key for etcd, and no patch may give it one.
                if next.apply(patch).is_ok()
                    && (name.starts_with("cp") || next.document("KubeEtcdEncryptionConfig", None).is_none())
                {
                    config = next;
                }
            }
            (name, config)
        });
        proved(request(&files.collect::<Vec<_>>()), &format!("seed {seed}"));
    }
}
