//! What Talos's validation lets pass, and ours does not.

use talos_config::{Config, Contract, Platform, Problem};

use crate::support::{V1_12, V1_14, control_plane, document, patched, worker};

const KEY: &str = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";

/// Patches to a control plane of contract v1.12, each with the end of the path at fault.
pub(crate) const LEGACY_CASES: &[(&str, &str)] = &[
    (
        "cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {exemptions: {namespaces: [kube-system]}}}]}}",
        "exemptions.namespaces[1]",
    ),
    ("machine: {kubelet: {image: 'ghcr.io/siderolabs/kubelet:v1.36.0-fat'}}", "machine.kubelet.image"),
    ("cluster: {scheduler: {image: 'registry.k8s.io/kube-scheduler:v1.29.9'}}", "cluster.scheduler.image"),
    ("machine: {registries: {mirrors: {docker.io: {endpoints: ['mirror.example:5000']}}}}", "endpoints[0]"),
    ("cluster: {network: {podSubnets: [10.0.0.0]}}", "podSubnets[0]"),
    ("cluster: {secretboxEncryptionSecret: c2hvcnQ=}", "cluster.secretboxEncryptionSecret"),
    ("cluster: {apiServer: {extraArgs: {etcd-servers: a}}}", "extraArgs.etcd-servers"),
    ("cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'https://id.example'}}}", "oidc-client-id"),
    ("cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'http://id.example', oidc-client-id: a}}}", "oidc-issuer-url"),
    ("machine: {files: [{op: create, path: /etc/a}]}", "files[0].path"),
    ("machine: {files: [{op: write, path: /var/a}]}", "files[0].op"),
    ("{apiVersion: v1alpha1, kind: NetworkRuleConfig, name: a, portSelector: {ports: [80]}}", "portSelector.protocol"),
];

fn problems(base: &Config, patch: &str, running: Contract) -> Vec<Problem> {
    patched(base, patch).validate(Platform::Metal, running)
}

fn assert_fatal(base: &Config, patch: &str, running: Contract, path_end: &str) {
    let problems = problems(base, patch, running);
    assert!(problems.iter().all(|problem| problem.talos_accepts && !problem.is_warning), "{patch}: {problems:?}");
    let problem = problems.iter().find(|problem| problem.path.ends_with(path_end));
    let names_patch = |problem: &Problem| problem.sources.iter().any(|source| source.name() == "patch");
    assert!(problem.is_some_and(names_patch), "{patch}: {problems:?}");
}

#[test]
fn fatal_legacy_settings_are_errors() {
    LEGACY_CASES.iter().for_each(|(patch, path)| assert_fatal(&control_plane(V1_12), patch, V1_12, path));
    let role = "machine: {nodeLabels: {node-role.kubernetes.io/a: ''}}";
    assert_fatal(&worker(V1_12), role, V1_12, "/a\"]");
    assert_eq!(problems(&control_plane(V1_12), role, V1_12), []);
}

#[test]
fn their_harmless_neighbours_are_not() {
    for patch in [
        "cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {exemptions: {namespaces: [a]}}}]}}",
        "cluster: {proxy: {disabled: true, image: 'registry.k8s.io/kube-proxy:v1.20.0'}}",
        "cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'https://id.example/a', oidc-client-id: a}}}",
        "machine: {registries: {mirrors: {docker.io: {endpoints: ['http://mirror.example:5000/v2']}}}}",
        "machine: {files: [{op: create, path: /etc/cri/conf.d/20-customization.part}, {op: create, path: /var/a}]}",
        "machine: {files: [{op: overwrite, path: /etc/nfsmount.conf}]}",
    ] {
        assert_eq!(problems(&control_plane(V1_12), patch, V1_12), [], "{patch}");
    }
}

#[test]
fn pod_security_is_checked_in_its_document_too() {
    for (configuration, path) in [
        ("exemptions: {namespaces: [a, kube-system]}", "namespaces[2]"),
        ("exemptions: {usernames: [a, a]}", "usernames[1]"),
        ("exemptions: {namespaces: ['team-*']}", "namespaces[1]"),
        ("defaults: {enforce: strict}", "defaults.enforce"),
    ] {
        let patch = format!("name: PodSecurity, configuration: {{{configuration}}}");
        assert_fatal(&control_plane(V1_14), &document("KubeAdmissionControlConfig", &patch), V1_14, path);
    }
}

#[test]
fn a_patch_may_add_an_encryption_key_but_not_take_the_old_one_away() {
    let key = |provider, name| format!("{{{provider}: {{keys: [{{name: {name}, secret: {KEY}}}]}}}}");
    let replacing = |providers: &str| {
        let entry = format!("{{resources: [secrets], providers: [{providers}]}}");
        document("KubeEtcdEncryptionConfig", &format!("config: {{resources: [{{$patch: replace}}, {entry}]}}"))
    };
    let (base, old) = (control_plane(V1_14), key("secretbox", "key2"));
    for providers in [key("secretbox", "key1"), key("aescbc", "key2"), "{identity: {}}".to_owned()] {
        assert_fatal(&base, &replacing(&providers), V1_14, "KubeEtcdEncryptionConfig.config");
        assert_eq!(problems(&base, &replacing(&format!("{providers}, {old}")), V1_14), []);
    }
    assert_fatal(&base, &replacing(&old.replace(KEY, "c2hvcnQ=")), V1_14, "keys[0].secret");

    let rotated = Config::parse(&patched(&base, &replacing(&key("secretbox", "key3"))).to_yaml()).unwrap();
    assert!(matches!(&problems(&rotated, "debug: true", V1_14)[..], [problem] if problem.is_warning));
}

#[test]
fn an_authentication_config_that_stops_the_api_server_is_an_error() {
    let valid = "jwt: [{issuer: {url: 'https://id.example', audiences: [a]}, \
                 claimMappings: {username: {claim: email, prefix: ''}}}], anonymous: {enabled: true, conditions: [{path: /a}]}";
    let patch =
        |configuration: &str| document("KubeAuthenticationConfig", &format!("configuration: {{{configuration}}}"));
    assert_eq!(problems(&control_plane(V1_14), &patch(valid), V1_14), []);
    for (right, wrong, path) in [
        ("https:", "http:", "issuer.url"),
        ("audiences", "audience", "issuer.audience"),
        ("[a]", "a", "issuer.audiences"),
        ("[a]", "[a, b]", "issuer.audienceMatchPolicy"),
        (", prefix: ''", "", "claimMappings.username"),
        ("claim: email", "expression: claims.email", "claimMappings.username"),
        ("username", "groups", "claimMappings.username"),
        ("enabled: true", "enabled: false", "anonymous.conditions"),
    ] {
        assert_fatal(&control_plane(V1_14), &patch(&valid.replace(right, wrong)), V1_14, path);
    }
}
