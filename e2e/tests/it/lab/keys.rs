//! One secrets bundle for each Talos version, which scenarios share: its RSA key takes seconds to make.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;

use super::{Lab, built};

static BUNDLES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

impl Lab {
    /// Puts the bundle where `ichor init` looks for one.
    pub(super) fn write_bundle(&self) {
        let version = &self.talos_version;
        // Not through `ichor`, whose transcript is searched for keys.
        let command = self.command(built("ichor"), &format!("secrets generate --talos-version {version} --out -"));
        let generate = || self.run(command, "").ok();
        let bundle = BUNDLES.lock().unwrap().entry(version.clone()).or_insert_with(generate).clone();
        fs::create_dir_all(self.path("demo")).unwrap();
        self.write("demo/secrets.yaml", &bundle);
        fs::set_permissions(self.path("demo/secrets.yaml"), fs::Permissions::from_mode(0o600)).unwrap();
    }
}
