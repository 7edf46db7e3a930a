//! A real S3 server, and things to lose.

use std::fs;
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

use super::{Lab, PASSWORD, Process};

pub(super) const KEY_ID: &str = "backups";

/// SeaweedFS with the bucket `backups`, whose keys are in the Secret `store` and in every command's environment.
pub(crate) struct Store {
    pub(crate) http: String,
    /// With a certificate from the CA in `store-ca.crt`.
    pub(crate) https: String,
    server: Process,
}

impl Store {
    pub(crate) fn start(lab: &Lab) -> Self {
        // The machines' subnet is this lab's alone.
        let host = lab.vip().rsplit_once('.').map(|(subnet, _)| format!("{subnet}.5")).unwrap();
        let (ca_key, key) = (rcgen::KeyPair::generate().unwrap(), rcgen::KeyPair::generate().unwrap());
        let mut ca = rcgen::CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        ca.distinguished_name.push(rcgen::DnType::CommonName, "store CA");
        lab.write("store-ca.crt", &ca.self_signed(&ca_key).unwrap().pem());
        let own = rcgen::CertificateParams::new([host.clone()]).unwrap();
        lab.write("store.crt", &own.signed_by(&key, &rcgen::Issuer::new(ca, ca_key)).unwrap().pem());
        lab.write("store.key", &key.serialize_pem());
        let credentials = json!([{"accessKey": KEY_ID, "secretKey": PASSWORD}]);
        let identity =
            json!({"name": "ichor", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]});
        lab.write("store.json", &json!({"identities": [identity]}).to_string());
        fs::create_dir(lab.path("store")).unwrap();

        let flags = format!(
            "server -dir store -ip {host} -ip.bind {host} -master.telemetry=false -master.volumeSizeLimitMB 64 -volume.max 32
             -volume.minFreeSpace 0 -volume.preStopSeconds 0 -filer.localSocket filer.sock -s3 -s3.localSocket s3.sock
             -s3.config store.json -s3.port.iceberg 0 -s3.port.https 8443 -s3.cert.file store.crt -s3.key.file store.key"
        );
        let (mut command, log) = (lab.command("weed", &flags), fs::File::create(lab.path("store.log")).unwrap());
        let server =
            Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().expect("use `cargo xtask test`"));
        let store = Self { http: format!("http://{host}:8333"), https: format!("https://{host}:8443"), server };
        lab.wait("the bucket", || store.put(lab, "", "").then_some(()));
        lab.wait("the store to take data", || store.put(lab, "/demo/notes.txt", "not a backup").then_some(()));
        lab.kubectl(&format!("create secret generic store --from-literal AWS_ACCESS_KEY_ID={KEY_ID} --from-literal AWS_SECRET_ACCESS_KEY={PASSWORD}")).ok();
        store
    }

    fn curl(&self, lab: &Lab, path: &str) -> std::process::Command {
        let signed = format!(
            "--aws-sigv4 aws:amz:us-east-1:s3 --user {KEY_ID}:{PASSWORD} --header x-amz-content-sha256:UNSIGNED-PAYLOAD"
        );
        lab.command("curl", &format!("--silent --fail --max-time 20 {signed} {}/backups{path}", self.http))
    }

    fn put(&self, lab: &Lab, path: &str, body: &str) -> bool {
        let mut curl = self.curl(lab, path);
        curl.args(["--request", "PUT", "--header", "content-type:text/plain", "--data-binary", body]);
        lab.run(curl, "").code == Some(0)
    }

    /// The keys of all objects in the bucket, as curl sees them.
    pub(crate) fn keys(&self, lab: &Lab) -> Vec<String> {
        let listing = lab.run(self.curl(lab, ""), "").ok();
        listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0.to_owned()).collect()
    }

    /// The URL of a proxy that cuts each connection once the client has sent 20 kB.
    pub(crate) fn failing(&self) -> String {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.http.replace("http://", ""));
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(upstream) = TcpStream::connect(&server) else { return };
                let (mut from, mut to) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
                thread::spawn(move || {
                    let _ = io::copy(&mut (&client).take(20_000), &mut &upstream);
                    [client, upstream].iter().for_each(|it| drop(it.shutdown(Shutdown::Both)));
                });
            }
        });
        url
    }
}

impl Drop for Store {
    /// Asked to end, it takes its time.
    fn drop(&mut self) {
        let _ = self.server.0.kill();
    }
}

impl Lab {
    /// Applies the `TalosEtcdBackup` named `nightly`.
    pub(crate) fn apply_backup(&self, mut spec: Value) {
        (spec["clusterRef"], spec["schedule"]) = (json!({"name": "demo"}), json!("0 3 29 2 *"));
        let object = json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosEtcdBackup", "metadata": {"name": "nightly"}, "spec": spec});
        self.apply(&object.to_string()).ok();
    }

    pub(crate) fn last_backup(&self) -> String {
        self.get("talosetcdbackup/nightly")["status"]["lastSuccess"]["url"].as_str().unwrap().to_owned()
    }

    /// Writes a Secret and a ConfigMap of this name.
    pub(crate) fn write_data(&self, name: &str) {
        self.kubectl(&format!("create secret generic {name} --from-literal value={name}-secret")).ok();
        self.kubectl(&format!("create configmap {name} --from-literal value={name}-setting")).ok();
    }

    pub(crate) fn has_data(&self, name: &str) -> bool {
        let read = |object: &str, filter: &str| {
            self.kubectl(&format!(
                "get {object} {name} --ignore-not-found --output go-template={{{{.data.value{filter}}}}}"
            ))
            .ok()
        };
        let found = [read("secret", "|base64decode"), read("configmap", "")];
        assert!(found == ["", ""] || found == [format!("{name}-secret"), format!("{name}-setting")], "{found:?}");
        found != ["", ""]
    }
}
