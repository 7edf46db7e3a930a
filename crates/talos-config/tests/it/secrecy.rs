use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use talos_config::{Config, Patch, Platform, Source, diff};

use crate::support::{BUNDLE, V1_12, V1_14, control_plane, document, legacy, patched, patched_from, refusal, worker};

const SECRET: &str = "c0rrect-h0rse-battery";

/// A piece from the middle of each secret of the bundle, in each form that a config holds it in.
fn bundle_fragments() -> Vec<String> {
    let text = BUNDLE.to_yaml();
    let values = text.lines().filter_map(|line| line.trim().split_once(": "));
    let fragments = values.filter(|(key, _)| !matches!(*key, "crt" | "id")).flat_map(|(key, value)| match key {
        "key" => {
            let pem = String::from_utf8(STANDARD.decode(value).unwrap()).unwrap();
            vec![value[80..96].to_owned(), pem.lines().nth(1).unwrap()[30..46].to_owned()]
        }
        _ => vec![value[7..23].to_owned()],
    });
    fragments.collect()
}

/// Every way in which the crate shows a config.
fn shown(config: &Config) -> [String; 4] {
    let changes = (diff(&Config::default(), config), diff(config, &Config::default()));
    let problems = config.validate(Platform::Metal, V1_12);
    [
        config.redacted().to_yaml(),
        config.scrub(&config.to_yaml()),
        format!("{changes:?}"),
        format!("{config:?}{problems:?}"),
    ]
}

#[test]
fn no_secret_of_the_bundle_is_shown() {
    let fragments = bundle_fragments();
    for config in [control_plane(V1_12), control_plane(V1_14)] {
        assert_eq!(fragments.iter().filter(|fragment| config.to_yaml().contains(*fragment)).count(), 9);
        for text in shown(&config) {
            assert_eq!(fragments.iter().find(|fragment| text.contains(*fragment)), None);
        }
        assert_eq!(
            Config::parse(&config.redacted().to_yaml()).unwrap().kubernetes_images(),
            config.kubernetes_images()
        );
    }
    let validity = Timestamp::from_second(0).unwrap()..Timestamp::now();
    let debug = format!("{:?} {:?}", *BUNDLE, BUNDLE.kubernetes_admin(validity).unwrap());
    assert_eq!(debug, "SecretsBundle { .. } ClientCredentials { .. }");
}

#[test]
fn no_secret_that_a_patch_adds_is_shown() {
    for patch in [
        "machine: {files: [{path: /var/a, content: \"user: a\\npassword: @\\n\"}]}".to_owned(),
        "machine: {env: {A: '@'}}".to_owned(),
        "machine: {registries: {config: {a: {auth: {password: '@'}}}}}".to_owned(),
        "machine: {registries: {mirrors: {a: {endpoints: ['https://me:@%example.com']}}}}".to_owned(),
        "machine: {network: {interfaces: [{deviceSelector: {driver: a}, wireguard: {privateKey: '@'}}]}}".to_owned(),
        "machine: {install: {extraKernelArgs: ['siderolink.api=https://example.com?jointoken=@']}}".to_owned(),
        "cluster: {inlineManifests: [{name: a, contents: 'data: @'}], extraManifestHeaders: {A: '@'}}".to_owned(),
        "cluster: {apiServer: {extraArgs: {oidc-client-secret: '@'}}}".to_owned(),
        document("ExtensionServiceConfig", "name: a, environment: [A=@], configFiles: [{content: '@', mountPath: /a}]"),
        document("UserVolumeConfig", "name: a, encryption: {keys: [{static: {passphrase: '@'}}]}"),
        document("KubeStaticPodConfig", "name: a, pod: {spec: {containers: [{args: ['@']}]}}"),
        document("KubeCredentialProviderConfig", "configuration: {providers: [{env: [{name: A, value: '@'}]}]}"),
    ] {
        let patch = patch.replace('@', SECRET).replace('%', "@");
        let config = patched(&worker(V1_12), &patch);
        assert!(config.to_yaml().contains(SECRET));
        assert!(!shown(&config).concat().contains(SECRET), "{patch}");
    }
}

#[test]
fn every_value_from_a_secret_source_is_hidden() {
    let patch = format!("machine: {{certSANs: [{SECRET}], network: {{interfaces: [{{interface: a, mtu: 914273}}]}}}}");
    let config = patched_from(&worker(V1_12), &patch, Source::secret("Secret a"));
    // Also once an RFC 6902 patch has taken the document apart and put it together again.
    for config in [patched(&config, "- {op: add, path: /debug, value: true}"), config] {
        let text = shown(&config).concat();
        assert!(!text.contains(SECRET) && !text.contains("914273"));
    }
    assert!(!format!("{:?}", Patch::parse(&patch, Source::secret("Secret a"))).contains(SECRET));
}

#[test]
fn the_old_value_is_masked_when_a_secret_source_replaces_it() {
    let live = Config::parse_lenient(&format!("machine: {{sysctls: {{a: {SECRET}}}}}")).unwrap();
    let changes = diff(&live, &patched_from(&live, "machine: {sysctls: {a: new}}", Source::secret("Secret a")));
    assert_eq!((changes[0].old.as_deref(), changes[0].new.as_deref()), (Some("******"), Some("******")));
}

#[test]
fn errors_never_quote_a_value() {
    for patch in [
        "machine: {install: {wipe: @}}",
        "machine: {ca: {key: '@!'}}",
        "machine: @",
        "machine: {token: *@}",
        "machine: {token: !@ a}",
        "machine: {token: \"@",
        "machine: {network: {interfaces: [{interface: @, $patch: delete}]}}",
        "{apiVersion: v1alpha1, kind: @}",
        "{apiVersion: @, kind: HostnameConfig}",
        "{apiVersion: v1alpha1, kind: HostnameConfig, auto: @}",
        "- {op: test, path: /machine/token, value: @}",
        "- {op: @, path: /machine}",
        "@",
    ] {
        let message = refusal(&worker(V1_12), &patch.replace('@', SECRET));
        assert!(!message.contains(&SECRET[..6]), "{message}");
    }
}

#[test]
fn scrubbing_finds_secrets_that_are_cut_short_or_encoded_and_leaves_the_rest() {
    let patch =
        format!("machine: {{env: {{PIN: x7q, KEY: {SECRET}}}, files: [{{content: \"a:\\n  pw: hunter2\\n\"}}]}}");
    let config = patched(&worker(V1_12), &patch);
    let token = legacy(&config, "/machine/token").as_str().unwrap().to_owned();
    for (message, expected) in [
        (
            format!("cannot unmarshal !!str `{}...` into int", &token[..7]),
            "cannot unmarshal !!str `******...` into int",
        ),
        (format!("bad value {}", &SECRET[..9]), "bad value ******"),
        (format!("…{} is bad", &SECRET[3..]), "…****** is bad"),
        (format!("data: {}", STANDARD.encode(SECRET)), "data: ******"),
        ("+    PIN: x7q\n+      pw: hunter2".to_owned(), "+    PIN: ******\n+      ******"),
        (r#"content "a:\n  pw: hunter2\n" is bad"#.to_owned(), r#"content "******" is bad"#),
        ("no disks matched /dev/sda on ax7qb".to_owned(), "no disks matched /dev/sda on ax7qb"),
    ] {
        assert_eq!(config.scrub(&message), expected);
    }
}

#[test]
fn a_patch_knows_whether_it_holds_a_secret() {
    for (patch, expected) in [
        ("machine: {sysctls: {a: b}}", false),
        ("machine: {env: {A: b}}", true),
        ("{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: r, username: u}", false),
        ("{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: r, password: p}", true),
        ("cluster: {extraManifests: ['https://u:p@example.com/a']}", true),
        ("[{op: add, path: /machine/certSANs/-, value: a}]", false),
        ("[{op: add, path: /machine/files/-, value: {path: /a}}]", false),
        ("[{op: add, path: /machine/files/0, value: {content: a}}]", true),
    ] {
        assert_eq!(Patch::parse(patch, Source::new("patch")).unwrap().holds_secrets(), expected, "{patch}");
    }
}

#[test]
fn a_secret_that_is_no_patch_is_not_quoted_as_a_key() {
    let refusal = |text: &str| Patch::parse(text, Source::secret("patch")).unwrap_err().to_string();
    assert_eq!(refusal(&format!("{SECRET}: x")), "unknown key (line 1, column 1)");
    assert_eq!(refusal(&format!("{SECRET}: x\n{SECRET}: y")), "key given twice (line 2, column 1)");
    assert!(refusal("machine: {sysctl: {}}").starts_with("machine.sysctl: unknown key"));
}

#[test]
fn a_value_glued_to_its_key_is_not_quoted() {
    let message = refusal(&worker(V1_12), &format!("machine: {{token:{SECRET}}}"));
    assert!(message.starts_with("machine[\"token…\"]: unknown key") && !message.contains(SECRET), "{message}");
}
