//! `TalosEtcdBackup`: when etcd is saved, where to, and for how long.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::{LocalRef, is_default};

/// The annotation that, set to a value that it has not had, has a backup taken at once.
pub const REQUEST: &str = "ichor.dev/backup-now";

/// The backups that are wanted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ichor.dev",
    version = "v1alpha1",
    kind = "TalosEtcdBackup",
    doc = "Encrypted backups of a Talos Linux cluster's etcd and of its objects, on a schedule.",
    namespaced,
    category = "ichor",
    status = "BackupStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastSuccess.startedAt"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.clusterRef == oldSelf.clusterRef", "message": "clusterRef cannot change"},
]))]
pub struct BackupSpec {
    /// The cluster.
    pub cluster_ref: LocalRef,
    /// When, as a cron expression of five fields, such as `0 */6 * * *`. The first backup is taken at once.
    #[schemars(length(min = 9, max = 256))]
    pub schedule: String,
    /// The IANA time zone of the schedule, and of the days that retention counts. UTC unless given.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64))]
    pub time_zone: String,
    /// Where the files go.
    pub destination: Destination,
    /// Further age public keys that can decrypt the files. The key that follows from the bundle always can.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 128), pattern(r"^age1[0-9a-z]{58}$")))]
    pub recipients: Vec<String>,
    /// Which files stay. Without it, none is ever deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Retention,
    /// Whether each scheduled backup is followed by an operation that defragments etcd, one member at a time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defragment: bool,
    /// Whether a backup is taken only when a person asks for one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

/// A folder in an object store, or on a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.url.startsWith('file:') || has(self.credentialsRef) != (has(self.ambientCredentials) && self.ambientCredentials)",
    "message": "give exactly one of credentialsRef and ambientCredentials",
}]))]
pub struct Destination {
    /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, or file:///PATH of a volume in the operator's pod.
    #[schemars(length(max = 1024), pattern(r"^(s3|gs|az|file)://"))]
    pub url: String,
    /// The URL of a store other than the cloud's own, such as https://s3.example.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^https?://"))]
    pub endpoint: Option<String>,
    /// S3's region. us-east-1 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(r"^[-0-9A-Za-z_]+$"))]
    pub region: Option<String>,
    /// Whether an S3 bucket is named in the path, as it is unless this is false, and not in the host name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_style: Option<bool>,
    /// The PEM certificates of a private CA, which is then the only one trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
    /// A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; with GOOGLE_SERVICE_ACCOUNT_KEY; or with
    /// AZURE_STORAGE_ACCOUNT_NAME and one of AZURE_STORAGE_ACCOUNT_KEY and AZURE_STORAGE_SAS_TOKEN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_ref: Option<LocalRef>,
    /// Whether to use the operator's own identity: its environment, workload identity or the cloud's metadata service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ambient_credentials: bool,
}

/// Which files stay. One that any rule keeps stays, and so does the newest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retention {
    /// This many of the newest.
    #[serde(skip_serializing_if = "is_default")]
    pub last: u32,
    /// The newest of each of the last hours that have one, for this many hours.
    #[serde(skip_serializing_if = "is_default")]
    pub hourly: u32,
    /// The same for days.
    #[serde(skip_serializing_if = "is_default")]
    pub daily: u32,
    /// The same for weeks, which start on Monday.
    #[serde(skip_serializing_if = "is_default")]
    pub weekly: u32,
    /// The same for months.
    #[serde(skip_serializing_if = "is_default")]
    pub monthly: u32,
}

/// How the backups have gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BackupStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Ready and Stale, and Reconciling or Stalled while they hold.
    pub conditions: Conditions,
    /// The backup that is being taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Attempt>,
    /// The last one that was stored whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_success: Option<Success>,
    /// The last attempt, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// When the next scheduled one is, or was, due.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Time>")]
    pub due_at: Option<Timestamp>,
    /// The value of the annotation ichor.dev/backup-now whose backup last ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_request: Option<String>,
}

/// A backup that is being taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Since when.
    #[schemars(with = "Time")]
    pub started_at: Timestamp,
    /// Whether the schedule called for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduled: bool,
    /// The value that the annotation ichor.dev/backup-now had then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

/// A backup that was stored whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Success {
    /// When it was begun. It holds all that etcd had by then.
    #[schemars(with = "Time")]
    pub started_at: Timestamp,
    /// Where it is.
    pub url: String,
    /// Its size in bytes.
    pub size: u64,
    /// The control plane that it is from.
    pub machine: String,
    /// Whether the schedule called for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduled: bool,
}

/// An attempt that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// When.
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// Why.
    pub message: String,
    /// How many have failed in a row.
    pub count: u32,
}
