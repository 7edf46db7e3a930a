//! From `-f` and `--secrets` to a cluster's inputs, and from a fault back to its file.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ichor_api::{BUNDLE_KEY, ResourceExt};
use ichor_engine::manifests::{Key, ManifestError, Manifests};
use ichor_plan::{Fault, Finding, Inputs, ObjectName, Renders};
use talos_config::{Contract, SecretsBundle};

use crate::diagnostic::Diagnostic;
use crate::keys;
use crate::output::{self, counted, some_of};

#[derive(clap::Args)]
pub(crate) struct Files {
    /// Files and folders of objects, or - for standard input. Objects of other kinds are skipped.
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub(crate) paths: Vec<PathBuf>,
    /// The secrets bundle. Secret manifests in the folder `secrets` beside it are read too.
    #[arg(long, value_name = "FILE")]
    pub(crate) secrets: Option<PathBuf>,
    /// The cluster [default: the only one in the files].
    #[arg(long, value_name = "NAME")]
    pub(crate) cluster: Option<String>,
}

/// The objects in some files.
pub(crate) struct Source {
    pub(super) manifests: Manifests,
    pub(super) bundle: Option<SecretsBundle>,
}

impl Files {
    pub(super) fn load(&self, namespace: &str) -> Result<Source> {
        let source = self.load_from(&self.paths, namespace, true)?;
        for file in &source.manifests.bare_talos_files {
            output::note(&format!(
                "warning: the Talos documents in {file} are skipped; put them into a TalosConfigPatch"
            ));
        }
        Ok(source)
    }

    /// The cluster's objects, with whichever of their Secrets the files hold.
    pub(crate) fn inputs(&self, namespace: &str) -> Result<Inputs> {
        let source = self.load(namespace)?;
        Ok(source.manifests.inputs_of(source.cluster(self.cluster.as_deref())?, source.bundle.as_ref()))
    }

    /// The same with stand-ins for the secrets that the files lack. They must reach no machine or file.
    pub(crate) fn inputs_for_review(&self, namespace: &str) -> Result<Inputs> {
        let source = self.load(namespace)?;
        Ok(source.inputs_for_review(source.cluster(self.cluster.as_deref())?, &stand_in_bundle()?))
    }

    /// Other files, with the same keys. Secrets among them take the place of those beside the bundle.
    pub(super) fn load_other(&self, path: &Path, namespace: &str) -> Result<Source> {
        self.load_from(&[path.to_owned()], namespace, false)
    }

    fn load_from(&self, paths: &[PathBuf], namespace: &str, always_add_secrets: bool) -> Result<Source> {
        let bundle = self.secrets.as_deref().map(keys::read_bundle).transpose()?;
        let mut manifests = Manifests::load(paths, namespace).map_err(refusal)?;
        let beside = self.secrets.as_ref().map(|bundle| bundle.with_file_name("secrets"));
        if let Some(folder) = beside.filter(|it| it.is_dir() && (always_add_secrets || manifests.secrets.is_empty())) {
            manifests.add(&folder, namespace).map_err(refusal)?;
        }
        Ok(Source { manifests, bundle })
    }
}

pub(crate) fn refusal(error: ManifestError) -> anyhow::Error {
    match error {
        ManifestError::Content { message, place } => Diagnostic::error(message).at(&place.file, place.position).into(),
        other => other.into(),
    }
}

impl Source {
    pub(super) fn cluster(&self, name: Option<&str>) -> Result<&Key> {
        let key = self.manifests.cluster(name).map_err(refusal)?;
        self.manifests.check_references().map_err(refusal)?;
        Ok(key)
    }

    /// Inputs whose configs are the real ones.
    pub(super) fn inputs(&self, cluster: &Key) -> Result<Inputs> {
        let inputs = self.manifests.inputs_of(cluster, self.bundle.as_ref());
        let secret = &inputs.cluster.spec.secrets_ref.name;
        if !inputs.secrets.contains_key(secret) {
            let made = inputs.cluster.spec.credentials.generate_bundle;
            let hint = if made {
                format!(" (the operator makes it, as the key {} of that Secret)", ichor_api::BUNDLE_KEY)
            } else {
                String::new()
            };
            bail!("the files hold no Secret {secret}; give the cluster's secrets bundle with --secrets{hint}");
        }
        Ok(inputs)
    }

    /// Inputs that are good for checking and comparing, where a checkout has no secrets. They must reach no machine or
    /// file: without `--secrets`, the keys are stand-ins, and patches in absent Secrets are left out with a warning.
    pub(super) fn inputs_for_review(&self, cluster: &Key, stand_in: &SecretsBundle) -> Inputs {
        if self.bundle.is_some() {
            return self.manifests.inputs_of(cluster, self.bundle.as_ref());
        }
        let mut inputs = self.manifests.inputs_of(cluster, None);
        let keys = inputs.secrets.entry(inputs.cluster.spec.secrets_ref.name.clone()).or_default();
        keys.entry(BUNDLE_KEY.into()).or_insert_with(|| stand_in.to_yaml().into());

        for secret in inputs.cluster.spec.images.mirrors.iter().filter_map(|mirror| mirror.credentials_ref.as_ref()) {
            let login = ["username", "password"].map(|key| (key.to_owned(), b"stand-in".to_vec()));
            inputs.secrets.entry(secret.name.clone()).or_insert(login.into());
        }
        inputs.patches.retain(|patch| {
            let secret = patch.spec.patch_from.as_ref().map(|from| &from.secret_key_ref.name);
            let Some(absent) = secret.filter(|name| !inputs.secrets.contains_key(*name)) else { return true };
            let patch = ObjectName::Patch(patch.name_any());
            output::note(&format!("warning: {patch} is left out, since its Secret {absent} is not among the files"));
            false
        });
        inputs
    }

    /// Renders every machine, prints all that is found, and fails if any of it is an error.
    pub(super) fn render(&self, inputs: &Inputs) -> Result<Renders> {
        let renders = ichor_plan::render_all(inputs);
        for Finding { fault, is_warning, machines } in &renders.findings {
            let diagnostic = self.diagnose(&inputs.cluster.namespace().unwrap_or_default(), fault, *is_warning);
            let diagnostic =
                if machines.is_empty() { diagnostic } else { diagnostic.note(format!("hits {}", some_of(machines))) };
            output::note(&format!("{diagnostic}\n"));
        }
        match renders.findings.iter().filter(|finding| !finding.is_warning).count() {
            0 => Ok(renders),
            errors => bail!("cluster {} has {}", inputs.cluster.name_any(), counted(errors, "error")),
        }
    }

    pub(super) fn diagnose(&self, namespace: &str, fault: &Fault, is_warning: bool) -> Diagnostic {
        let message = format!("{}: {}", fault.object, fault.message());
        let mut diagnostic = if is_warning { Diagnostic::warning(message) } else { Diagnostic::error(message) };
        if let Some(place) = self.manifests.place_of(namespace, fault) {
            diagnostic = diagnostic.at(&place.file, place.position);
        }
        let patch = self.manifests.patches.get(&(namespace.to_owned(), fault.object.name().to_owned()));
        match fault.position.filter(|_| patch.is_some_and(|patch| patch.object.spec.patch.is_none())) {
            Some(position) => diagnostic.note(format!("at {position} of the Secret's text")),
            None => diagnostic,
        }
    }
}

/// Keys that protect nothing and are never shown. An old contract's have no RSA key, which takes a second to make.
pub(crate) fn stand_in_bundle() -> Result<SecretsBundle> {
    Ok(SecretsBundle::generate(Contract::new(1, 6), jiff::Timestamp::now())?)
}
