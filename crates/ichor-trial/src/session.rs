//! Connections to simulated machines, which may lose a request or a reply, and end with the boot.

use std::time::Duration;

use ichor_api::machine::Identity;
use ichor_engine::Clock;
use ichor_engine::talos::session::{BlankSession, Dialer, Failure, Request, Session};
use ichor_plan::LiveConfig;
use talos_client::{ApplyMode, ErrorKind, ImageStore, Installed, InstallerRun};
use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::machine::reset_request::WipeMode;
use talos_proto::machine::{ResetPartitionSpec, ResetRequest, UpgradeRequest};
use talos_sim::memory::{Call, Port, Reply, View};

use crate::fixtures;
use crate::oracle::Origin;
use crate::sight::{self, Trust};
use crate::stage::Operator;
use crate::world::{Shared, World};

/// Dials on behalf of one step or call.
#[derive(Clone)]
pub(crate) struct Line {
    world: Shared,
    trust: Trust,
    origin: Origin,
}

impl Line {
    pub(crate) fn new(operator: &Operator, trust: Trust, machine: &str) -> Self {
        let origin = Origin {
            operator: operator.id,
            meant: fixtures::index(machine),
            turn_began: operator.turn_began(),
            connected: Duration::ZERO,
        };
        Self { world: operator.world.clone(), trust, origin }
    }

    async fn open(&self, endpoint: &str, answers: impl Fn(View) -> bool) -> Result<Connection, Failure> {
        self.world.beat().await;
        let world = self.world.lock();
        let found = world.at(endpoint).filter(|&it| answers(world.rack.view(it)));
        let found = found.and_then(|it| Some((it, world.rack.view(it).boot_id()?.to_owned())));
        let (machine, boot) = found.ok_or_else(|| Failure::new(ErrorKind::NotSent, "no answer"))?;
        Ok(Connection {
            world: self.world.clone(),
            machine,
            boot,
            origin: Origin { connected: world.now, ..self.origin },
        })
    }
}

impl Dialer for Line {
    type Session = Connection;
    type Blank = Connection;

    async fn connect(&self, endpoint: &str) -> Result<Connection, Failure> {
        self.open(endpoint, |machine| self.trust.opens(machine.port())).await
    }

    async fn connect_blank(&self, endpoint: &str, certificate: &str) -> Result<Connection, Failure> {
        self.open(endpoint, |machine| machine.port() == Port::Maintenance && machine.boot_id() == Some(certificate))
            .await
    }
}

pub(crate) struct Connection {
    world: Shared,
    machine: usize,
    boot: String,
    origin: Origin,
}

fn lost() -> Failure {
    Failure::new(ErrorKind::Unknown, "the connection was lost")
}

impl Connection {
    fn view<'w>(&self, world: &'w World) -> Result<View<'w>, Failure> {
        let machine = world.rack.view(self.machine);
        (machine.boot_id() == Some(&self.boot) && machine.port() != Port::Closed).then_some(machine).ok_or_else(lost)
    }

    fn read<T>(&self, read: impl FnOnce(View) -> Option<T>) -> Result<T, Failure> {
        read(self.view(&self.world.lock())?).ok_or_else(lost)
    }

    /// A call that is meant to change nothing that matters.
    fn ask(&self, call: Call) -> Result<Reply, Failure> {
        let world = &mut *self.world.lock();
        self.view(world)?;
        world.rack.call(self.machine, call).map_err(|status| talos_client::Error::from(status).into())
    }

    fn check(&self, config: &str) -> Result<Reply, Failure> {
        self.ask(Call::Apply { config, mode: Mode::Auto, dry_run: true, try_timeout: None })
    }

    async fn change(&self, call: Call<'_>) -> Result<Vec<String>, Failure> {
        self.world.lock().waylay(&call);
        self.world.beat().await;
        let result = {
            let world = &mut *self.world.lock();
            self.view(world)?;
            if std::mem::take(&mut world.pending.lost_request) {
                return Err(lost());
            }
            let result = world.watch_call(self.machine, call, self.origin).map_err(Failure::from);
            result.and(if std::mem::take(&mut world.pending.lost_reply) { Err(lost()) } else { Ok(vec![]) })
        };
        self.world.beat().await;
        result
    }
}

impl BlankSession for Connection {
    async fn identity(&self) -> Result<Identity, Failure> {
        Session::identity(self).await
    }

    async fn dry_run(&self, config: &str) -> Result<(), Failure> {
        self.check(config).map(drop)
    }

    async fn install(&self, config: &str) -> Result<Vec<String>, Failure> {
        self.change(Call::Apply { config, mode: Mode::Auto, dry_run: false, try_timeout: None }).await
    }
}

impl Session for Connection {
    async fn identity(&self) -> Result<Identity, Failure> {
        self.read(|machine| Some(sight::identity(machine)))
    }

    async fn boot_id(&self) -> Result<String, Failure> {
        self.read(|_| Some(self.boot.clone()))
    }

    async fn is_steady(&self) -> Result<bool, Failure> {
        self.read(|machine| Some(sight::is_steady(machine)))
    }

    async fn configs(&self) -> Result<(LiveConfig, Option<LiveConfig>), Failure> {
        self.read(sight::configs)
    }

    async fn dry_run(&self, config: &str) -> Result<bool, Failure> {
        Ok(self.check(config)? == Reply::NeedsReboot)
    }

    async fn send(&self, request: Request<'_>) -> Result<Vec<String>, Failure> {
        let Some(call) = translate(request) else { return Ok(vec![]) };
        match self.change(call).await {
            Err(failure) if matches!(request, Request::Bootstrap) && failure.description.contains("AlreadyExists") => {
                Ok(vec![])
            }
            result => result,
        }
    }

    async fn pull(&self, image: &str, store: ImageStore) -> Result<String, Failure> {
        let reply = self.ask(Call::Pull { image, for_pods: store == ImageStore::Kubernetes })?;
        if let Reply::Pulled(name) = reply { Ok(name) } else { Err(lost()) }
    }

    async fn last_installer(&self) -> Result<Option<InstallerRun>, Failure> {
        self.read(|machine| {
            Some(machine.last_installer().map(|(image, exit_code)| InstallerRun { image: image.into(), exit_code }))
        })
    }

    async fn run_installer(&self, name: &str) -> Result<Installed, Failure> {
        self.change(Call::RunInstaller(name)).await?;
        loop {
            if let Some(exit_code) = self.read(|machine| Some(machine.last_installer()?.1))? {
                return Ok(Installed { exit_code, last_words: String::new() });
            }
            self.world.sleep(Duration::from_secs(1)).await;
        }
    }

    async fn administer(&self, _: &ichor_plan::run::Call) -> Result<Vec<String>, Failure> {
        self.read(|machine| machine.serves_api().then(Vec::new))
    }
}

/// As `talos-client` puts it on the wire. Defragmenting is not modelled.
fn translate(request: Request<'_>) -> Option<Call<'_>> {
    Some(match request {
        Request::Apply(config, mode) => {
            let (mode, try_timeout) = match mode {
                ApplyMode::NoReboot => (Mode::NoReboot, None),
                ApplyMode::Staged => (Mode::Staged, None),
                ApplyMode::Try(timeout) => (Mode::Try, Some(timeout)),
            };
            Call::Apply { config, mode, dry_run: false, try_timeout }
        }
        Request::Upgrade(image, options) => Call::Upgrade(UpgradeRequest {
            image: image.into(),
            stage: options.stage,
            force: options.force,
            ..Default::default()
        }),
        Request::Reset => Call::Reset(ResetRequest {
            reboot: true,
            mode: WipeMode::SystemDisk.into(),
            system_partitions_to_wipe: ["STATE", "EPHEMERAL"]
                .map(|it| ResetPartitionSpec { label: it.into(), wipe: true })
                .into(),
            ..Default::default()
        }),
        Request::Bootstrap => Call::Bootstrap,
        Request::Reboot(_) => Call::Reboot,
        Request::Shutdown => Call::Shutdown,
        Request::Rollback => Call::Rollback,
        Request::ForfeitLeadership => Call::ForfeitLeadership,
        Request::LeaveEtcd => Call::LeaveEtcd,
        Request::RemoveEtcdMember(id) => Call::RemoveEtcdMember(id),
        Request::Restart(service) => Call::Restart(service),
        Request::Defragment => return None,
    })
}
