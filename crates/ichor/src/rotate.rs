//! `ichor rotate`
//!
//! ```text
//! the user's files ─▶ the rotation's Secret ─▶ accept ─▶ issue ─▶ the files are shown to work ─▶ drop ─▶ the bundle's Secret
//! ```

mod folder;

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ichor_api::operation::{OperationSpec, OperationType, Phase};
use ichor_api::{Reported, ResourceExt, TalosCluster, TalosMachine, TalosOperation};
use ichor_engine::actions::{self, Word};
use ichor_engine::talos::first_api_server;
use ichor_engine::{files, manifests, restore, rotation};
use ichor_plan::keys::{self, Course, Renewal};
use ichor_plan::{Inputs, backup};
use jiff::{SignedDuration, Timestamp};
use talos_config::{Rotation, SecretsBundle};
use tokio::time::sleep;

use self::folder::Folder;
use crate::connection::Connection;
use crate::objects::{Files, Workspace};
use crate::operation::Launch;
use crate::operation::follow::{Follower, PACE};
use crate::operation::request::{NotBegun, propose};
use crate::output;
use crate::progress::Progress;
use crate::target::Objects;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Replace the Talos CA and the Kubernetes CA. Every talosconfig and kubeconfig from the old ones stops working.
    Ca(Args),
    /// Replace the key that signs service accounts' tokens, and the one that encrypts Secrets and backups.
    Keys(Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Where the new bundle, talosconfig and kubeconfig go [default: rotated-ca or rotated-keys].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How long pods get to take up the new keys before the old ones stop [default: 2m for CAs, 90m for keys].
    #[arg(long, value_name = "DURATION", value_parser = grace)]
    grace: Option<String>,
    /// With -f, where progress is kept [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR", requires = "paths")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

fn grace(text: &str) -> Result<String, &'static str> {
    let length = text.parse::<SignedDuration>().ok().filter(|it| !it.is_negative() && it.as_hours() < 24 * 30);
    length.map(|it| format!("{}s", it.as_secs())).ok_or("expected a time such as 90s or 2h, below 720h")
}

pub(crate) async fn run(command: &Command, connection: &Connection) -> Result<()> {
    let (args, renewal) = match command {
        Command::Ca(args) => (args, Renewal::Cas),
        Command::Keys(args) => (args, Renewal::Keys),
    };
    let job =
        Job { args, renewal, folder: Folder::new(args.out.clone().unwrap_or(format!("rotated-{renewal}").into())) };
    match args.objects.files() {
        Some(files) => job.run_here(&files, &connection.namespace).await,
        None => job.ask_operator(connection).await,
    }
}

struct Job<'a> {
    args: &'a Args,
    renewal: Renewal,
    folder: Folder,
}

impl Job<'_> {
    /// Decides, and sees to it that the user has the keys that it ends at.
    fn course(&self, inputs: &Inputs) -> Result<Course> {
        let course = keys::course(inputs, self.renewal, self.folder.bundle()?, Timestamp::now())?;
        if matches!(course, Course::Over(_)) {
            self.folder.check_is_of(self.renewal)?;
        }
        self.folder.fill(inputs, self.renewal, course.goal())?;
        Ok(course)
    }

    fn spec(&self, inputs: &Inputs) -> OperationSpec {
        OperationSpec {
            grace: self.args.grace.clone(),
            ..OperationSpec::new(&inputs.cluster.name_any(), OperationType::Rotation)
        }
    }

    async fn ask_operator(&self, connection: &Connection) -> Result<()> {
        ensure!(self.args.objects.secrets.is_none(), "--secrets is for objects that are given with -f");
        let mut follower = Follower::new(connection, &self.args.launch.waiting).await?;
        // An earlier run may have got past the user's own kubeconfig.
        self.folder.lend_client(&mut follower, connection).await?;
        follower.find_client().await;
        let inputs = connection.inputs_through(follower.client(), self.args.objects.cluster.as_deref()).await?;
        let course = self.course(&inputs)?;
        self.folder.lend_client(&mut follower, connection).await?;

        if let Course::Begin(rotation) | Course::Continue(rotation) = &course {
            let operation = self.start(&follower, &inputs, rotation, matches!(course, Course::Begin(_))).await?;
            rotation::extend_operators_trust(&follower.client(), &inputs, rotation).await?;
            let name = operation.name_any();
            tokio::select! {
                ended = follower.follow(&operation) => ended.with_context(|| format!("the rotation is unfinished, and `ichor rotate {}` goes on with it", self.renewal))?,
                never = hand_over(&follower, &name, rotation.to(), &inputs) => match never {},
            }
            if follower.no_wait {
                return output::say(&format!(
                    "The old keys stay until `ichor rotate {}` is run again, without --no-wait.",
                    self.renewal
                ));
            }
        }
        let finish = async |progress: &Progress| finish(&follower, &inputs, &course, progress).await;
        follower.deadline.watch("; run the command again to finish", finish).await?;
        output::say(&self.folder.farewell(self.renewal, &course))
    }

    /// The operation that an earlier run left, or a new one.
    async fn start(
        &self,
        follower: &Follower,
        inputs: &Inputs,
        rotation: &Rotation,
        is_new: bool,
    ) -> Result<TalosOperation> {
        let launch = &self.args.launch;
        match inputs.operations.iter().find(|it| it.spec.r#type == OperationType::Rotation && !it.phase().is_over()) {
            Some(open) if is_new => {
                bail!("{0} is open, and is not for these keys: ichor operation abort {0}", open.name_any())
            }
            Some(open) if open.phase() == Phase::Pending => {
                return follower.approve(follower.planned(&open.name_any()).await?, launch).await;
            }
            Some(open) => {
                return Ok(actions::tell_operation(&follower.desk(), open, Word::Resume, &launch.skip_gate).await?);
            }
            None => follower.require_operator().await?,
        }
        if is_new {
            rotation::save(&follower.client(), inputs, rotation).await?;
        }
        let proposed = propose(self.spec(inputs), launch, follower).await;
        if is_new && proposed.as_ref().is_err_and(|error| error.is::<NotBegun>()) && !has_begun(follower, inputs).await
        {
            rotation::withdraw(&follower.client(), inputs).await?;
        }
        proposed
    }

    async fn run_here(&self, files: &Files, namespace: &str) -> Result<()> {
        ensure!(
            !self.args.launch.waiting.no_wait,
            "with -f there is no operator to leave it to, so --no-wait cannot be given"
        );
        let bundle = files.secrets.as_ref().context("-f needs the secrets bundle: --secrets")?;
        let load = || Ok::<_, anyhow::Error>(Workspace::load(files, self.args.state_dir.as_deref(), namespace)?.0);
        let (inputs, _) = load()?.look().await?;
        let (course, name) = (self.course(&inputs)?, inputs.rotation_secret());
        let manifest = bundle.with_file_name("secrets").join(format!("secret-{name}.yaml"));
        if let Course::Begin(rotation) = &course {
            let secret = manifests::secret(
                &inputs.cluster.namespace().unwrap_or(namespace.into()),
                &name,
                &keys::secret_data(rotation),
            );
            files::ignore(&bundle.with_file_name("secrets"), &[&format!("/secret-{name}.yaml")])?;
            files::write(&manifest, &manifests::to_yaml(&secret))?;
        }
        if !matches!(course, Course::Over(_)) {
            let ended = load()?.carry_out(self.spec(&inputs), &self.args.launch).await;
            if ended.as_ref().is_err_and(|error| error.is::<NotBegun>()) && matches!(course, Course::Begin(_)) {
                std::fs::remove_file(&manifest).with_context(|| format!("removing {}", manifest.display()))?;
            }
            ended?;
        }
        let updated = update_own_objects(&inputs, course.goal()).await;
        updated.context("the machines have the new keys, but an operator among them may not; run the command again")?;
        output::say(&self.folder.farewell(self.renewal, &course))?;
        output::say(&format!(
            "Once that bundle has taken the place of {}, delete {}.",
            bundle.display(),
            manifest.display()
        ))
    }
}

/// An approval whose reply was lost may have been taken. In doubt, the keys stay.
async fn has_begun(follower: &Follower, inputs: &Inputs) -> bool {
    let is_new = |it: &TalosOperation| !inputs.operations.iter().any(|old| old.uid() == it.uid());
    let all = crate::connection::list(&follower.api::<TalosOperation>()).await;
    all.map_or(true, |all| all.iter().any(|it| it.spec.r#type == OperationType::Rotation && is_new(it)))
}

/// Lets the old keys go, once the operation waits for that and the new ones are seen to work from here.
async fn hand_over(follower: &Follower, name: &str, keys: &SecretsBundle, inputs: &Inputs) -> Infallible {
    let mut last_doubt = None;
    loop {
        sleep(PACE * 2).await;
        let Ok(operation) = ichor_engine::kubernetes::call("asking", follower.api::<TalosOperation>().get(name)).await
        else {
            continue;
        };
        if operation.readiness().0 != "WaitingForHandover" {
            continue;
        }
        match rotation::prove(keys, inputs).await {
            Ok(()) => drop(
                actions::tell_operation(&follower.desk(), &operation, Word::KeysHeld(&keys::fingerprint(keys)), &[])
                    .await,
            ),
            Err(why) if last_doubt.replace(why.clone()).as_ref() != Some(&why) => {
                output::note(&format!(
                    "warning: the old keys stay, since the new ones have not been seen to work: {why}"
                ));
            }
            Err(_) => {}
        }
    }
}

async fn finish(follower: &Follower, inputs: &Inputs, course: &Course, progress: &Progress) -> Result<()> {
    progress.report("putting the new bundle into its Secret");
    let (name, goal) = (inputs.cluster.name_any(), course.goal());
    let is_noted = |cluster: TalosCluster| cluster.status.and_then(|it| it.rotated_to) == Some(keys::fingerprint(goal));
    while !matches!(course, Course::Over(_)) && !follower.get(&name, progress).await?.is_some_and(is_noted) {
        sleep(PACE).await;
    }
    follower.find_client().await;
    if let Some(keeper) = rotation::replace_bundle_unless_kept(&follower.client(), inputs, goal).await? {
        let secret = &inputs.cluster.spec.secrets_ref.name;
        progress.warn(&format!("Secret {secret} {keeper}; put the new bundle into it there"));
    }
    Ok(rotation::end_operators_trust(&follower.client(), inputs, goal).await?)
}

/// An operator that the cluster has, or gets, would be locked out by the bundle in its own Secret.
async fn update_own_objects(inputs: &Inputs, keys: &SecretsBundle) -> Result<()> {
    let members = backup::members(inputs);
    let servers =
        inputs.machines.iter().filter(|it| members.contains_key(&it.name_any())).map(TalosMachine::api_server);
    let (client, _) = first_api_server(keys, servers).await.map_err(anyhow::Error::msg)?;
    let Some(own) = restore::objects_in(&client, keys).await? else { return Ok(()) };
    Ok(rotation::replace_bundle(&client, &own, keys).await?)
}
