use crate::ichor;

#[test]
fn wrong_usage_exits_with_2_and_failure_with_1() {
    for arguments in ["", "machine release", "machine release a --all", "status -o xml", "status -n Not_A_Name"] {
        assert_eq!(ichor(arguments).status.code(), Some(2), "{arguments}");
    }
    let missing = ichor("status --kubeconfig no-such-file");
    assert_eq!(missing.status.code(), Some(1));
    assert!(String::from_utf8(missing.stderr).unwrap().contains("no-such-file"));
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("broken-kubeconfig");
    for text in ["users:\n- name: a\n  user: {token: hunter2\n", "users: hunter2\n", "preferences: {colors: hunter2}\n"]
    {
        std::fs::write(&path, text).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ichor"));
        let said =
            String::from_utf8(command.arg("status").env_clear().env("KUBECONFIG", &path).output().unwrap().stderr)
                .unwrap();
        assert!(said.contains("kubeconfig") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_flag_of_an_operation_that_could_have_no_effect_is_wrong_usage() {
    for (arguments, named) in [
        ("upgrade talos latest", "latest"),
        ("upgrade talos v1.14.3 --schematic abc", "64 lower-case"),
        ("upgrade kubernetes v1.36.3 --schematic abc", "--schematic"),
        ("operation approve --skip-gate quorum", "healthChecks"),
        ("machine reboot", "<NAME>"),
        ("machine restart a", "--service"),
        ("machine reboot a --secrets s.yaml", "--filename"),
        ("machine reboot a --abort", "--filename"),
        ("machine reboot a -f objects --no-wait", "--no-wait"),
        ("machine reboot a -f objects --control-plane 192.0.2.1", "--control-plane"),
        ("machine reboot --node 192.0.2.1", "--secrets"),
        ("machine reboot a --node 192.0.2.1 --secrets s.yaml", "--node"),
        ("shutdown", "--confirm"),
        ("apply -f objects --approve h1", "--direct"),
    ] {
        let refused = ichor(arguments);
        let said = String::from_utf8(refused.stderr).unwrap();
        assert!(refused.status.code() == Some(2) && said.contains(named), "{arguments}: {said}");
    }
}
