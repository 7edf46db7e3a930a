//! Receivers, Alertmanager and Prometheus, looking on while a scenario runs.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Lab, Process, Receiver, assert_mentions, http_get, shipped};

pub(super) struct Watchers {
    receiver: Receiver,
    alertmanager: Option<(Process, String)>,
}

impl Watchers {
    pub(super) fn start(lab: &Lab) -> Self {
        let (receiver, alertmanager) = (Receiver::start(), lab.alertmanager());
        let url = receiver.url("tuppr");
        lab.kubectl(&format!("set env deployment/ichor NOTIFICATION_URL=generic+{url}")).ok();
        lab.kubectl("rollout status deployment/ichor").ok();

        let receivers =
            [("dead", "webhook"), ("webhook", "webhook"), ("slack", "slack"), ("discord", "discord"), ("ntfy", "ntfy")];
        let urls = receivers.map(|(name, _)| format!("--from-literal {name}={}", receiver.url(name)));
        lab.kubectl(&format!("create secret generic receivers {}", urls.join(" "))).ok();
        let integration = |(name, kind)| json!({"name": name, "type": kind, "urlFrom": {"name": "receivers", "key": name}, "blockedAfter": "3s"});
        let mut integrations = Vec::from(receivers.map(integration));
        let silences = json!([{"matchers": [{"name": "alertname", "value": "CephOSDDown"}]}]);
        for (index, address) in
            alertmanager.iter().map(|(_, it)| it.clone()).chain([format!("{}/dead", receiver.address)]).enumerate()
        {
            integrations.push(json!({"name": format!("alerts-{index}"), "type": "alertmanager", "url": format!("http://{address}"), "silences": silences}));
        }
        lab.edit("taloscluster/demo", &json!({"spec": {"integrations": integrations}}).to_string()).ok();
        lab.apply_backup(json!({"destination": {"url": format!("file://{}", lab.path("volume").display())}}));
        Self { receiver, alertmanager }
    }

    fn await_body(&self, lab: &Lab, path: &str, fragment: &str) -> String {
        lab.wait(&format!("{path} to hear {fragment:?}"), || {
            self.receiver.bodies(path).into_iter().find(|it| it.contains(fragment))
        })
    }

    pub(super) fn hear_of_the_standstill_as_text(&self, lab: &Lab) {
        let json = |path| serde_json::from_str::<Value>(&self.await_body(lab, path, "everyone")).unwrap();
        let (webhook, slack, discord) = (json("webhook"), json("slack"), json("discord"));
        assert_eq!(json!([webhook["event"], webhook["title"]]), json!(["operationBlocked", "demo: reboot is blocked"]));
        for (text, expected) in [
            (&webhook["message"], r#""*a*" <!channel> @everyone"#),
            (&json!(self.await_body(lab, "ntfy", "everyone")), r#""*a*" <!channel> @everyone"#),
            (&slack["blocks"][0]["text"]["text"], r#""*a*" &lt;!channel&gt; @everyone"#),
            (&discord["content"], r#""\*a\*" \<!channel\> \@everyone"#),
        ] {
            assert_mentions(text.as_str().unwrap(), &[expected]);
        }
    }

    pub(super) fn see_an_operation_under_way(&self, lab: &Lab, meanwhile: impl Fn()) {
        let metrics = lab.wait("the reboot to be asked for", || {
            meanwhile();
            Some(lab.metrics()).filter(|it| it.contains("\nichor_operation_start_timestamp_seconds{"))
        });
        let shipped = ["rules.yaml", "dashboard.json"]
            .map(|name| fs::read_to_string(shipped("deploy/monitoring").join(name)).unwrap())
            .concat();
        let words = shipped.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with("ichor_")).map(|name| format!("\n{name}{{")).collect();
        assert!(names.len() > 25);
        assert_mentions(&metrics, &Vec::from_iter(names.iter().map(String::as_str)));
        assert!(
            !metrics.lines().any(|line| line.starts_with("ichor_") && line.contains("w-1")),
            "a label names a machine"
        );

        let Some((_, address)) = &self.alertmanager else {
            return eprintln!("skipped: silences, for want of Alertmanager");
        };
        // That of the upgrade has been cut to its last five minutes, and this one is held for longer.
        lab.wait("a silence to be held", || {
            let silences: Vec<Value> = serde_json::from_str(&http_get(address, "/api/v2/silences")?).ok()?;
            let is_held = |it: &&Value| {
                let ends: jiff::Timestamp = it["endsAt"].as_str().unwrap().parse().unwrap();
                it["createdBy"] == "ichor/ichor-system/demo/alerts-0"
                    && ends.duration_since(jiff::Timestamp::now()).as_mins() > 10
            };
            silences.iter().find(is_held).map(drop)
        });
    }

    pub(super) fn have_heard_of_everything(&self, lab: &Lab) {
        lab.edit_by_hand(0, "hotfix.example.com");
        lab.apply_backup(json!({"destination": {"url": "s3://backups/demo", "credentialsRef": {"name": "absent"}}}));
        for title in ["upgrade started", "upgrade completed", "reset completed", "drift", "backup nightly failed"] {
            self.await_body(lab, "webhook", &format!("demo: {title}"));
        }
        self.await_body(lab, "tuppr", "w-1 goes from Talos v1.14.4 to v1.14.5");
        assert!(!self.receiver.bodies("dead").is_empty());
        let log = lab.pod_files("log");
        let lines = Vec::from_iter(log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        assert!(
            lines.iter().any(|line| line["reason"] == "DriftDetected" && line["span"]["namespace"] == "ichor-system"),
            "{log}"
        );
    }
}
