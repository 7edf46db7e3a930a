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
