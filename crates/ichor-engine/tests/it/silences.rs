//! Silences, against a real Alertmanager.

use std::net::TcpListener;
use std::time::Duration;
use std::{env, fs, io};

use ichor_api::tuppr::Silence;
use ichor_engine::alertmanager::Silencer;
use ichor_plan::silence::{Hold, Notice};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

const PROGRAM: &str = "prometheus-alertmanager";

struct Alertmanager {
    address: String,
    client: kube::Client,
    _process: Child,
    _dir: TempDir,
}

impl Alertmanager {
    async fn start() -> Option<Self> {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("config.yaml"), "{route: {receiver: none}, receivers: [{name: none}]}").unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new(PROGRAM);
        command.args([
            "--config.file=config.yaml",
            "--storage.path=data",
            "--log.level=error",
            "--cluster.listen-address=",
        ]);
        command.args([format!("--web.listen-address={socket}"), format!("--web.external-url=http://{socket}/prefix")]);
        let process = match command.current_dir(&dir).kill_on_drop(true).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && env::var("CI").as_deref() != Ok("true") => {
                eprintln!("skipped: {PROGRAM} is not installed");
                return None;
            }
            other => other.expect(PROGRAM),
        };
        let address = format!("http://{socket}/prefix");
        let client = kube::Config::new(address.parse().unwrap()).try_into().unwrap();
        let server = Self { address, client, _process: process, _dir: dir };
        let ready = async {
            while server.call("GET", "/-/ready").await.is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), ready).await.unwrap();
        Some(server)
    }

    async fn call(&self, method: &str, path: &str) -> kube::Result<String> {
        self.client.request_text(http::Request::builder().method(method).uri(path).body(vec![]).unwrap()).await
    }

    async fn active(&self) -> Vec<Value> {
        let all: Vec<Value> = serde_json::from_str(&self.call("GET", "/api/v2/silences").await.unwrap()).unwrap();
        all.into_iter().filter(|silence| silence["status"]["state"] != "expired").collect()
    }

    /// The minutes from `start` to each silence's end, in order.
    async fn ends(&self, start: Timestamp) -> Vec<i64> {
        let end = |silence: &Value| silence["endsAt"].as_str().unwrap().parse::<Timestamp>().unwrap();
        let mut ends: Vec<_> = self.active().await.iter().map(|it| end(it).duration_since(start).as_mins()).collect();
        ends.sort();
        ends
    }
}

fn wanted() -> Vec<Silence> {
    let matcher = |name, match_type| json!({"name": name, "matchType": match_type, "value": "Ceph.*"});
    let first = json!({"matchers": [matcher("a", "=~"), matcher("b", "!="), matcher("c", "!~")], "maxDuration": "26m"});
    serde_json::from_value(json!([first, {"matchers": [matcher("a", "=")]}])).unwrap()
}

fn reasons(notices: Vec<Notice>) -> Vec<&'static str> {
    notices.iter().map(|notice| notice.reason).collect()
}

#[tokio::test]
async fn silences_are_made_once_renewed_made_again_and_cut_to_a_tail() {
    let Some(server) = Alertmanager::start().await else { return };
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let minute = |count| start + SignedDuration::from_mins(count);
    let restart = || Silencer::new(Some(&server.address), None).unwrap();
    let (wanted, mut lost, mut hold) = (wanted(), Hold::default(), Hold::default());

    assert_eq!(reasons(restart().keep("tuppr/plan", &wanted, &mut lost, true, start).await), ["SilenceCreated"; 2]);
    let mut silencer = restart();
    silencer.keep("tuppr/plan", &wanted, &mut hold, true, start).await;
    assert_eq!((&hold, server.ends(start).await), (&lost, vec![25, 25]));
    let first = server.active().await.into_iter().find(|silence| silence["id"] == hold.ids[0]).unwrap();
    let flags =
        first["matchers"].as_array().unwrap().iter().map(|it| json!([it["name"], it["isRegex"], it["isEqual"]]));
    assert_eq!(Value::from_iter(flags), json!([["a", true, true], ["b", false, false], ["c", true, false]]));
    assert_eq!(first["createdBy"], "tuppr/plan");

    assert_eq!(silencer.keep("tuppr/plan", &wanted, &mut hold, true, minute(2)).await, []);
    assert_eq!((&hold, server.ends(start).await), (&lost, vec![26, 27]));

    server.call("DELETE", &format!("/api/v2/silence/{}", hold.ids[1])).await.unwrap();
    assert_eq!(reasons(silencer.keep("tuppr/plan", &wanted, &mut hold, true, minute(3)).await), ["SilenceRecreated"]);
    assert_ne!(hold.ids[1], lost.ids[1]);

    silencer.keep("tuppr/other", &wanted[1..], &mut Hold::default(), true, start).await;
    assert_eq!(reasons(silencer.keep("tuppr/plan", &wanted, &mut hold, false, minute(3)).await), ["SilenceExpired"; 2]);
    assert_eq!((hold, server.ends(start).await), (Hold::default(), vec![8, 8, 25]));

    assert_eq!(
        reasons(restart().keep("tuppr/other", &wanted, &mut Hold::default(), false, start).await),
        ["SilenceExpired"]
    );
    assert_eq!(server.ends(start).await, [5, 8, 8]);
}

#[tokio::test]
async fn headers_are_sent_and_never_shown_and_a_silent_server_is_given_up_on() {
    let (listener, dir) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), TempDir::new().unwrap());
    fs::write(dir.path().join("Authorization"), "Bearer hunter2\n").unwrap();
    fs::create_dir(dir.path().join("..data")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let mut silencer = Silencer::new(Some(&address), Some(dir.path().into())).unwrap();
    let (wanted, mut hold, now) = (wanted(), Hold::default(), Timestamp::now());

    let echo = async {
        let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let reply = format!("HTTP/1.1 401 No\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{head}", head.len());
        stream.write_all(reply.as_bytes()).await.unwrap();
        head
    };
    let (head, notices) = tokio::join!(echo, silencer.keep("tuppr/plan", &wanted, &mut hold, true, now));
    assert!(head.contains("authorization: Bearer hunter2\r\n"), "{head}");
    let note = "listing silences: Alertmanager answered 401 Unauthorized".into();
    assert_eq!(notices, [Notice { reason: "SilenceEnsureFailed", is_warning: true, note }]);

    let notices = silencer.keep("tuppr/plan", &wanted, &mut hold, false, now).await;
    assert!(notices[0].note.contains("did not reply in time"), "{notices:?}");
    assert_eq!(reasons(notices), ["SilenceExpireFailed"]);
    assert!(Silencer::new(Some("http://user:hunter2@127.0.0.1"), None).is_err_and(|why| !why.contains("hunter2")));
}
