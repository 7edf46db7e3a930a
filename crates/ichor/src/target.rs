//! The cluster that a command looks at from here: by its objects in an API or in files, or by some addresses.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_plan::Inputs;

use crate::connection::Connection;
use crate::objects::{Files, bare};

#[derive(clap::Args)]
pub(crate) struct Objects {
    /// The cluster [default: the only one].
    #[arg(long, value_name = "NAME")]
    pub(crate) cluster: Option<String>,
    /// Read the objects from these files and folders, and not from the Kubernetes API.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The secrets bundle, where the objects do not come from the Kubernetes API.
    #[arg(long, value_name = "FILE")]
    pub(crate) secrets: Option<PathBuf>,
}

impl Objects {
    pub(crate) fn files(&self) -> Option<Files> {
        let Self { cluster, paths, secrets } = self;
        (!paths.is_empty()).then(|| Files { paths: paths.clone(), secrets: secrets.clone(), cluster: cluster.clone() })
    }

    pub(crate) async fn inputs(&self, connection: &Connection) -> Result<Inputs> {
        if let Some(files) = self.files() {
            return files.inputs(&connection.namespace);
        }
        ensure!(self.secrets.is_none(), "--secrets is for objects that are given with -f, or for --node");
        connection.inputs(self.cluster.as_deref()).await
    }

    /// The same for a command that reaches no machine, and so needs no keys among the files.
    pub(crate) async fn inputs_for_review(&self, connection: &Connection) -> Result<Inputs> {
        match self.files() {
            Some(files) => files.inputs_for_review(&connection.namespace),
            None => self.inputs(connection).await,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    objects: Objects,
    /// A machine's address, where there are no objects at hand. May be repeated.
    #[arg(long, value_name = "ADDR", requires = "secrets", conflicts_with_all = ["paths", "cluster"])]
    node: Vec<String>,
}

impl Target {
    /// Whether the objects are real ones, and do not only stand in for addresses.
    pub(crate) fn has_spec(&self) -> bool {
        self.node.is_empty()
    }

    pub(crate) async fn inputs(&self, connection: &Connection) -> Result<Inputs> {
        match self.objects.secrets.as_ref().zip(self.node.first()) {
            Some((bundle, first)) => bare::inputs(bundle, first, &self.node),
            None => self.objects.inputs(connection).await,
        }
    }
}
