//! A cluster's objects in files, and the folder that stands in for their statuses.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ichor_api::ResourceExt;
use ichor_engine::files;
use ichor_plan::{Inputs, Observed, Outlook};
use jiff::Timestamp;

use super::source::{Files, Source};
use crate::local_loop::LocalLoop;

const FOLDER: &str = ".ichor";

pub(crate) struct Workspace {
    pub(super) inputs: Inputs,
    folder: PathBuf,
}

/// The right to record progress in a workspace.
pub(super) struct Lock {
    _file: File,
    /// The folder's name in the cluster lock. It outlives a run, so that one which was killed locks out no successor.
    holder: String,
}

impl Workspace {
    pub(crate) fn load(files: &Files, state_dir: Option<&Path>, namespace: &str) -> Result<(Self, Source)> {
        let source = files.load(namespace)?;
        let inputs = source.inputs(source.cluster(files.cluster.as_deref())?)?;
        Ok((Self::new(inputs, files.secrets.as_deref(), state_dir), source))
    }

    /// One machine and its cluster's control planes, known by their addresses alone.
    pub(crate) fn around(
        node: &str,
        control_planes: &[String],
        bundle: &Path,
        state_dir: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self::new(super::bare::inputs(bundle, node, control_planes)?, Some(bundle), state_dir))
    }

    /// Objects from a Kubernetes API. What their statuses record is the progress to start from.
    pub(crate) fn of(inputs: Inputs, state_dir: &Path) -> Result<Self> {
        let machines = inputs.machines.iter().filter_map(|it| Some((it.name_any(), it.status.clone()?))).collect();
        let progress = files::Progress { cluster: inputs.cluster.status.clone(), machines, ..Default::default() };
        let workspace = Self::new(inputs, None, Some(state_dir));
        files::write_json(&workspace.path("json"), &progress)?;
        Ok(workspace)
    }

    fn new(mut inputs: Inputs, bundle: Option<&Path>, state_dir: Option<&Path>) -> Self {
        // No annotation in the files, and no `start: automatic`, stands in for the person at this terminal.
        inputs.agreed = Some([].into());
        Self { inputs, folder: state_folder(bundle, state_dir) }
    }

    pub(crate) fn cluster_name(&self) -> String {
        self.inputs.cluster.name_any()
    }

    fn path(&self, ending: &str) -> PathBuf {
        let cluster = &self.inputs.cluster;
        self.folder.join(format!("{}_{}.{ending}", cluster.namespace().unwrap_or_default(), cluster.name_any()))
    }

    /// The objects with their recorded progress, and what every machine shows.
    pub(crate) async fn look(&self) -> Result<(Inputs, Observed)> {
        LocalLoop::new(self.inputs.clone(), &self.path("json"), String::new())?.look().await
    }

    pub(super) async fn preview(&self, source: &Source) -> Result<Outlook> {
        // Errors are shown in their files before anything is dialled.
        source.render(&self.inputs)?;
        let (inputs, observed) = self.look().await?;
        Ok(ichor_plan::preview(&inputs, &observed, Timestamp::now())?)
    }

    /// The operator's loop, on the inputs as they are now.
    pub(super) fn start(&self, lock: &Lock) -> Result<LocalLoop> {
        LocalLoop::new(self.inputs.clone(), &self.path("json"), lock.holder.clone())
    }

    /// Keeps a second run out of the folder.
    pub(super) fn lock(&self) -> Result<Lock> {
        let (file, holder) = (lock_folder(&self.folder, &self.path("lock"))?, self.path("holder"));
        if !holder.exists() {
            files::write(&holder, &format!("direct/{}-{}", Timestamp::now().as_microsecond(), std::process::id()))?;
        }
        Ok(Lock { _file: file, holder: files::read(&holder)?.unwrap_or_default() })
    }
}

/// Where progress is kept: in the folder that was asked for, or else beside the bundle.
pub(crate) fn state_folder(bundle: Option<&Path>, asked: Option<&Path>) -> PathBuf {
    let beside_bundle = bundle.map_or(FOLDER.into(), |bundle| bundle.with_file_name(FOLDER));
    asked.map_or(beside_bundle, Path::to_owned)
}

/// Makes a [`state_folder`] that Git ignores, and locks a file in it.
pub(crate) fn lock_folder(folder: &Path, lock: &Path) -> Result<File> {
    let writing = || format!("writing to {}", folder.display());
    // Another folder that was there already may hold what does belong in Git.
    let (is_own, ignore) = (!folder.exists() || folder.ends_with(FOLDER), folder.join(".gitignore"));
    fs::create_dir_all(folder).with_context(writing)?;
    let file = File::create(lock).with_context(writing)?;
    file.try_lock().with_context(|| format!("another `ichor` is using {}", folder.display()))?;
    if is_own && !ignore.exists() {
        files::write(&ignore, "*\n")?;
    }
    Ok(file)
}
