//! A file that the real sops has encrypted is read or refused, and no refusal quotes what it hides.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use crate::Target;

pub(crate) const TARGET: Target = Target {
    name: "sops",
    accepts,
    seeds,
    words: || {
        vec![
            "key_groups",
            "shamir_threshold",
            "mac_only_encrypted",
            "type:comment",
            "type:bytes",
            "type:time",
            "&a ",
            "*a",
        ]
    },
};

const SECRET: &str = "swordfish";
const YAML: &str =
    "# swordfish\na: swordfish\nb: [1, 2.5, true, ~, '', 2020-01-01]\nc_unencrypted: {d: e}\nf:\n  # g\n  - h\n";

fn seeds() -> Vec<Vec<u8>> {
    let key = crate::backup::recipient();
    let plain = format!("age: {key}");
    let cases = [
        ("yaml", YAML.to_owned(), plain.clone()),
        ("yaml", format!("{YAML}---\n{YAML}"), plain.clone()),
        ("yaml", YAML.to_owned(), format!("{plain}, encrypted_regex: ^a$, mac_only_encrypted: true")),
        ("yaml", YAML.to_owned(), format!("key_groups: [{{age: [{key}]}}, {{age: [{key}]}}]")),
        ("json", r#"{"a": "swordfish", "b": [1, {"c": null}]}"#.to_owned(), plain.clone()),
        ("bin", "- {op: add, path: /a, value: swordfish}".to_owned(), plain),
    ];
    let dir = tempfile::tempdir().expect("a temporary folder");
    let encrypt = |(ending, text, rule): (&str, String, String)| {
        let file = format!("plain.{ending}");
        fs::write(dir.path().join(&file), text).expect("the folder takes a file");
        fs::write(dir.path().join(".sops.yaml"), format!("creation_rules: [{{{rule}}}]")).expect("and another");
        let output = Command::new("sops").current_dir(&dir).args(["encrypt", &file]).output().expect("sops is on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    cases.map(encrypt).into()
}

fn accepts(input: &[u8]) -> bool {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new_in(".").expect("a temporary file"));
    fs::write(FILE.path(), input).expect("the file takes the input");
    let result = ichor_engine::input::read(FILE.path(), 1 << 20);
    if let Err(error) = &result {
        assert!(!ichor_engine::describe(error).contains(SECRET) || String::from_utf8_lossy(input).contains(SECRET));
    }
    result.is_ok_and(|text| text.was_encrypted)
}
