//! What the machines say was done to them, and what must hold at the end of every scenario.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Lab;

/// Scenarios put this wherever a user would put a password.
pub(crate) const PASSWORD: &str = "correct-horse-battery-staple";

impl Lab {
    pub(crate) fn journal(&self) -> Vec<Value> {
        // A line that is still being written is seen at the next look.
        self.read("sim/journal.jsonl").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// How many journal lines with this value under this key each machine has.
    pub(crate) fn count(&self, key: &str, value: &str) -> Vec<usize> {
        let journal = self.journal();
        let count =
            |address: &String| journal.iter().filter(|line| line["address"] == *address && line[key] == value).count();
        self.nodes.iter().map(count).collect()
    }

    /// How many configs each machine has been sent, its first included.
    pub(crate) fn applies(&self) -> Vec<usize> {
        self.count("call", "ApplyConfiguration")
    }

    /// Ends a scenario: nothing forbidden happened, and no secret reached a log, status, event or terminal.
    pub(crate) fn finish(self) {
        self.finish_despite(&[]);
    }

    /// The same, for a scenario that asks for exactly these violations.
    pub(crate) fn finish_despite(self, expected: &[&str]) {
        let violations: Vec<_> = self.journal().iter().filter_map(|line| line.get("violation").cloned()).collect();
        assert_eq!(violations, expected);

        let objects =
            self.get("talosclusters,talosmachines,talosconfigpatches,talosoperations,talosetcdbackups,talosstorages")["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["status"].to_string())
                .collect();
        let places = [
            ("a status", objects),
            ("an event", self.kubectl("get events --all-namespaces --output json").ok()),
            ("a log", self.pod_files("log") + &self.read("ichor.log")),
            ("a page", self.read("pages.log")),
            ("the terminal", self.transcript.take()),
        ];
        let secrets = self.secrets();
        assert!(secrets.len() > 15, "the bundle was not read");
        for (place, text) in places {
            assert_eq!(secrets.iter().find(|secret| text.contains(*secret)), None, "a secret is in {place}");
        }
    }

    /// Each secret of the bundle as it stands there, and each line of its private keys.
    fn secrets(&self) -> Vec<String> {
        let bundle: Value = serde_saphyr::from_str(&self.read("demo/secrets.yaml")).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let keys: Vec<_> = bundle["certs"].as_object().unwrap().values().map(|pair| text(&pair["key"])).collect();
        let pems: String =
            keys.iter().map(|key| String::from_utf8(BASE64_STANDARD.decode(key).unwrap()).unwrap()).collect();
        let lines = pems.lines().filter(|line| line.len() == 64).map(str::to_owned);

        let tokens = bundle["secrets"]
            .as_object()
            .unwrap()
            .values()
            .chain([&bundle["cluster"]["secret"], &bundle["trustdinfo"]["token"]]);
        tokens
            .map(text)
            .chain(keys)
            .chain(lines)
            .chain([PASSWORD.to_owned(), BASE64_STANDARD.encode(PASSWORD)])
            .collect()
    }
}
