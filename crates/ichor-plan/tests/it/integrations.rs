//! Who is told of what. No URL here is dialled.

use ichor_api::condition::ConditionType;
use ichor_api::operation::Phase;
use ichor_plan::integration::{Announcer, Herald, Post, disturbed_since};
use serde_json::{Value, json};

use crate::world::World;

const HOSTILE: &str = "\"*w_1*\" <!channel> @everyone [a](b) &amp; `c`";

fn with_webhook(mut integration: Value) -> World {
    let mut world = World::running("v1.14", &["cp1", "w1", "w2"]);
    world
        .inputs
        .secrets
        .insert("hooks".into(), [("url".into(), b"https://user:p%40ss@hooks.example.com/a?b\n".into())].into());
    (integration["name"], integration["type"], integration["urlFrom"]) =
        ("hook".into(), "webhook".into(), json!({"name": "hooks", "key": "url"}));
    let check = json!({"apiVersion": "v1", "kind": "Node", "expr": "true"});
    world.edit(json!({"integrations": [integration], "upgradeStrategy": {"healthChecks": [check], "timeout": "20s"}}));
    world.events.clear();
    world
}

/// Runs for so many seconds, and returns the titles that were sent.
fn heard(world: &mut World, herald: &mut Herald, seconds: usize) -> Vec<String> {
    let mut titles = Vec::new();
    for _ in 0..seconds {
        for (_, Post { endpoint, body, .. }) in
            herald.hear(&world.inputs, &std::mem::take(&mut world.events), world.now)
        {
            assert_eq!(
                (endpoint.url.as_str(), &*endpoint.headers["Authorization"]),
                ("https://hooks.example.com/a?b", "Basic dXNlcjpwQHNz")
            );
            titles.push(serde_json::from_str::<Value>(&body).unwrap()["title"].as_str().unwrap().to_owned());
        }
        world.run(1);
    }
    titles
}

#[test]
fn each_turn_of_an_operations_fate_is_told_once() {
    let (mut world, herald) = (with_webhook(json!({"blockedAfter": "30s"})), &mut Herald::default());
    world.fleet.fault("unhealthy checks");
    world.request("reboot", json!({"type": "reboot", "machines": ["w1"]}));
    assert_eq!(heard(&mut world, herald, 25).len(), 0, "whoever asked for it may be about to approve it");
    assert_eq!(heard(&mut world, herald, 45), ["demo: reboot is blocked"]);
    world.approve_operation();
    assert_eq!((heard(&mut world, herald, 25).len(), disturbed_since(&world.inputs)), (0, None));
    assert_eq!(heard(&mut world, herald, 45), ["demo: reboot is blocked"]);
    world.fleet.mend("unhealthy checks");
    assert_eq!(heard(&mut world, herald, 4), ["demo: reboot started"]);
    assert!(disturbed_since(&world.inputs).is_some());
    assert_eq!(heard(&mut world, herald, 20), ["demo: reboot completed"]);

    world.fleet.fault("hang w2");
    world.request("again", json!({"type": "reboot", "machines": ["w2"]}));
    world.approve_operation();
    assert_eq!(heard(&mut world, herald, 40).last().unwrap(), "demo: reboot failed");
    assert_eq!((world.operation().phase, disturbed_since(&world.inputs)), (Phase::Failed, None));
}

#[test]
fn a_receiver_hears_only_what_it_asks_for_and_a_missing_secret_stops_nothing() {
    let mut world = with_webhook(json!({"events": ["drift"]}));
    world.request("reboot", json!({"type": "reboot", "machines": ["w1"]}));
    ["w1", "w2"].iter().for_each(|name| world.edit_by_hand(name, "machine: {sysctls: {a.b: c}}"));
    assert_eq!(heard(&mut world, &mut Herald::default(), 5), ["demo: drift"]);

    let mut world = with_webhook(json!({}));
    world.inputs.secrets.remove("hooks");
    world.run(5);
    let conditions = &world.inputs.cluster.status.as_ref().unwrap().conditions;
    assert!(conditions.is_true(ConditionType::Ready) && conditions.is_true(ConditionType::IntegrationInvalid));
}

fn announced(url: &str) -> Post {
    Announcer::new(url, Some("{{.Plan}} & é"), Some("{{ .Node }}")).unwrap().post("os", HOSTILE, "v1", "v2").unwrap()
}

#[test]
fn quotes_markup_and_mentions_arrive_as_text() {
    let body = |url| serde_json::from_str::<Value>(&announced(url).body).unwrap();
    assert_eq!(body("generic://example.com")["message"], HOSTILE);

    let (slack, escaped) =
        (body("slack://T/B/X"), "os &amp; é\n\"*w_1*\" &lt;!channel&gt; @everyone [a](b) &amp;amp; `c`");
    assert_eq!(slack["blocks"][0]["text"], json!({"type": "plain_text", "text": escaped, "emoji": false}));
    assert_eq!(json!([slack["text"], slack["mrkdwn"], slack["link_names"]]), json!([escaped, false, null]));

    let discord = body("discord://1/X");
    assert_eq!(
        discord["content"],
        "os & é\n".to_owned() + r#""\*w\_1\*" \<!channel\> \@everyone \[a\](b) &amp; \`c\`"#
    );
    assert_eq!(discord["allowed_mentions"], json!({"parse": []}));

    let ntfy = announced("ntfy://example.com/topic");
    assert_eq!((&*ntfy.body, ntfy.content_type), (HOSTILE, "text/plain; charset=utf-8"));
    assert_eq!(ntfy.endpoint.url.query(), Some("title=os+%26+%C3%A9"));
}

#[test]
fn tupprs_urls_of_either_style_lead_to_their_services() {
    for (given, url, headers) in [
        ("slack://hook:T1-B2-x@webhook", "https://hooks.slack.com/services/T1/B2/x", ""),
        ("slack://bot@T1/B2/x/channel", "https://hooks.slack.com/services/T1/B2/x", ""),
        ("discord://To-k@12", "https://discord.com/api/webhooks/12/To-k", ""),
        ("discord://bot@12/To-k", "https://discord.com/api/webhooks/12/To-k", ""),
        ("ntfy://Topic", "https://ntfy.sh/Topic?title=os+%26+%C3%A9", ""),
        ("ntfy://:tk_a@example.com:81/t?scheme=http", "http://example.com:81/t?title=os+%26+%C3%A9", "Basic OnRrX2E="),
        ("ntfys://example.com/t?token=tk_a", "https://example.com/t?title=os+%26+%C3%A9", "Bearer tk_a"),
        ("generic://example.com/a?disabletls=yes&b=c&@X-Key=d", "http://example.com/a?b=c", "d"),
        ("jsons://example.com/a?+X-Key=d", "https://example.com/a", "d"),
    ] {
        let endpoint = announced(given).endpoint;
        assert_eq!((endpoint.url.as_str(), &*String::from_iter(endpoint.headers.values().cloned())), (url, headers));
    }
    for unknown in ["telegram://secret@telegram", "slack://xoxb:secret@channel", "secret"] {
        assert!(!Announcer::new(unknown, None, None).err().unwrap().contains("secret"));
    }
    assert!(Announcer::new("ntfy://topic", Some("{{ .Node | upper }}"), None).err().unwrap().contains("takes only"));
}
