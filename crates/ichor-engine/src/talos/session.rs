//! A connection to one machine, as far as changing it needs. The checks before each call are written once, above this.

use ichor_api::machine::Identity;
use ichor_plan::LiveConfig;
use ichor_plan::run::Call;
use talos_client::{ApplyMode, ErrorKind, ImageStore, Installed, InstallerRun, LegacyUpgrade, RebootMode};

/// Why a call did not succeed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Whether it may have been carried out.
    pub kind: ErrorKind,
    /// In words that hold no secret.
    pub description: String,
    /// The machine's own words, which may.
    pub node_message: Option<String>,
    /// Whether a registry lacks the image.
    pub is_image_missing: bool,
}

impl Failure {
    /// One of which the machine said nothing.
    pub fn new(kind: ErrorKind, description: impl Into<String>) -> Self {
        Self { kind, description: description.into(), node_message: None, is_image_missing: false }
    }

    pub(super) fn into_node_words(self) -> String {
        self.node_message.unwrap_or(self.description)
    }
}

impl From<talos_client::Error> for Failure {
    fn from(error: talos_client::Error) -> Self {
        let (node_message, is_image_missing) = (error.node_message().map(str::to_owned), error.is_image_missing());
        Self { node_message, is_image_missing, ..Self::new(error.kind(), crate::describe(&error)) }
    }
}

/// What can be asked of a configured machine, with nothing to learn from the reply but warnings.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each is the call of that name")]
pub enum Request<'a> {
    Apply(&'a str, ApplyMode),
    Bootstrap,
    Upgrade(&'a str, LegacyUpgrade),
    Reboot(RebootMode),
    Shutdown,
    Rollback,
    ForfeitLeadership,
    LeaveEtcd,
    RemoveEtcdMember(u64),
    Defragment,
    Reset,
    Restart(&'a str),
}

/// A reply that is yet to come.
pub trait Reply<T>: Future<Output = Result<T, Failure>> + Send {}

impl<T, F: Future<Output = Result<T, Failure>> + Send> Reply<T> for F {}

/// Opens connections, with a cluster's credentials.
pub trait Dialer: Send + Sync {
    /// A connection to a configured machine.
    type Session: Session;
    /// One to a blank machine.
    type Blank: BlankSession;

    /// To a machine that has a certificate of the cluster's CA.
    fn connect(&self, endpoint: &str) -> impl Reply<Self::Session>;
    /// To a machine in maintenance mode that has the certificate of this fingerprint.
    fn connect_blank(&self, endpoint: &str, certificate: &str) -> impl Reply<Self::Blank>;
}

/// One connection, which never reconnects, to a machine in maintenance mode.
pub trait BlankSession: Send + Sync {
    /// Who answers.
    fn identity(&self) -> impl Reply<Identity>;
    /// Has it check a config.
    fn dry_run(&self, config: &str) -> impl Reply<()>;
    /// Gives it its first config, and returns its warnings.
    fn install(&self, config: &str) -> impl Reply<Vec<String>>;
}

/// The same to a configured machine.
pub trait Session: Send + Sync {
    /// Who answers.
    fn identity(&self) -> impl Reply<Identity>;
    /// In which boot.
    fn boot_id(&self) -> impl Reply<String>;
    /// Whether it is booting or running, and so neither installing nor going down.
    fn is_steady(&self) -> impl Reply<bool>;
    /// The active and the persistent config.
    fn configs(&self) -> impl Reply<(LiveConfig, Option<LiveConfig>)>;
    /// Has it check a config, and returns whether that needs a reboot.
    fn dry_run(&self, config: &str) -> impl Reply<bool>;
    /// Returns its warnings.
    fn send(&self, request: Request<'_>) -> impl Reply<Vec<String>>;
    /// Returns the name that the image is stored under.
    fn pull(&self, image: &str, store: ImageStore) -> impl Reply<String>;
    /// What its log says of the last installer of this boot.
    fn last_installer(&self) -> impl Reply<Option<InstallerRun>>;
    /// Runs an installer that was pulled, to its end.
    fn run_installer(&self, name: &str) -> impl Reply<Installed>;
    /// Does a call's deed through this control plane's own API server, and returns the warnings.
    fn administer(&self, call: &Call) -> impl Reply<Vec<String>>;
}
