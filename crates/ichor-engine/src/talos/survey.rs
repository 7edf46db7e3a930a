//! Finds a running cluster's machines and reads each once. No call that is made here changes a machine.

mod roster;
mod visit;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use ichor_api::machine::{ApprovalState, Role, host_of};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_plan::Contact;
use ichor_plan::adopt::object_name;
use talos_client::Credentials;

use self::roster::{Named, Roster};
use self::visit::{Visit, visit};
use crate::Access;

/// Bounds the open sockets. A silent address takes its whole deadline, so there must be room for many.
const AT_ONCE: usize = 64;

/// What to look for.
pub struct Search<'a> {
    /// The `TalosCluster`'s name.
    pub cluster: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// The machines that have objects. Those that are not approved are never dialled, under any name.
    pub known: &'a [TalosMachine],
    /// The addresses at which to ask for further machines. Without any, only the known ones are read.
    pub seeds: &'a [String],
}

/// What was found.
#[derive(Default)]
pub struct Survey {
    /// What the known and approved machines showed, by name.
    pub contacts: BTreeMap<String, Contact>,
    /// The machines that have no object.
    pub found: Vec<Found>,
    /// Machines that are not approved, of which only the cluster's own Kubernetes API has an object.
    pub unapproved: Vec<TalosMachine>,
    /// What the user should know of the search.
    pub notes: Vec<String>,
}

/// A machine that has no object.
pub struct Found {
    /// The name of its Node, or else its address.
    pub name: String,
    /// Its own address.
    pub endpoint: String,
    /// What the cluster says its role is, if it could not be read.
    pub role: Option<Role>,
    /// What it showed.
    pub contact: Contact,
}

/// Why nothing could be learnt of a cluster.
#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    /// There are no credentials to dial with.
    #[error(transparent)]
    Credentials(#[from] crate::Error),
    /// The certificate's role is too weak.
    #[error("the talosconfig's role may not read the config of {0}; adopting takes the role os:admin")]
    Forbidden(String),
    /// An address to start from belongs to a machine that must not be dialled.
    #[error("{address} is machine {machine}, which is not dialled while its approval state is {state}")]
    Unapproved {
        /// The address.
        address: String,
        /// The machine.
        machine: String,
        /// Its state.
        state: ApprovalState,
    },
    /// No address to start from led into the cluster. It holds a line for each.
    #[error("no machine could be read:\n  {}", .0.join("\n  "))]
    NoWayIn(Vec<String>),
}

/// Reads the known machines, those at the seeds, and every other that the cluster itself names.
pub async fn survey(access: &Access, search: &Search<'_>) -> Result<Survey, SurveyError> {
    let mut surveyor = Surveyor {
        credentials: access.credentials()?,
        claims: stream::iter(search.known).map(Claim::of).buffered(AT_ONCE).collect().await,
        visits: Vec::new(),
        shared: BTreeSet::new(),
        survey: Survey::default(),
    };
    let seeds = surveyor.start(search).await?;
    if !search.seeds.is_empty() {
        surveyor.explore(search, seeds).await;
    }
    Ok(surveyor.survey)
}

/// The names and addresses that belong to a machine which is accounted for.
struct Claim {
    names: Vec<String>,
    hosts: Vec<String>,
    state: ApprovalState,
}

impl Claim {
    async fn of(machine: &TalosMachine) -> Self {
        let node_name = machine.status.as_ref().and_then(|status| status.node_name.clone());
        let names = [Some(machine.name_any()), machine.spec.hostname.clone(), node_name];
        Self {
            names: names.into_iter().flatten().map(|name| object_name(&name)).collect(),
            hosts: visit::spellings(machine.address()).await,
            state: machine.spec.approval_state,
        }
    }

    fn covers(&self, named: &Named) -> bool {
        self.names.contains(&object_name(&named.name)) || named.hosts.iter().any(|host| self.hosts.contains(host))
    }
}

struct Surveyor {
    credentials: Credentials,
    claims: Vec<Claim>,
    /// Each machine that was read, once.
    visits: Vec<Visit>,
    /// The VIPs in the configs that were read.
    shared: BTreeSet<String>,
    survey: Survey,
}

impl Surveyor {
    /// Reads the known machines, and returns what answered at the seeds that are none of them.
    async fn start(&mut self, search: &Search<'_>) -> Result<Vec<Visit>, SurveyError> {
        let mut seeds = Vec::new();
        for address in search.seeds {
            let hosts = visit::spellings(address).await;
            let has_it = |claim: &&Claim| hosts.iter().any(|host| claim.hosts.contains(host));
            if let Some(claim) = self.claims.iter().filter(has_it).find(|it| it.state != ApprovalState::Approved) {
                let machine = claim.names.first().cloned().unwrap_or_default();
                return Err(SurveyError::Unapproved { address: address.clone(), machine, state: claim.state });
            }
            if !search.known.iter().any(|machine| machine.address() == address) && !seeds.contains(&address) {
                seeds.push(address);
            }
        }
        let approved: Vec<_> =
            search.known.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved).collect();
        let endpoints = approved.iter().map(|machine| machine.address()).chain(seeds.into_iter().map(String::as_str));
        let visits = stream::iter(endpoints).map(|endpoint| visit(endpoint, &self.credentials));
        let mut visits: Vec<_> = visits.buffered(AT_ONCE).collect().await;
        if let Some(visit) = visits.iter().find(|visit| visit.is_forbidden) {
            return Err(SurveyError::Forbidden(visit.endpoint.clone()));
        }
        if !visits.is_empty() && visits.iter().all(|visit| visit.live().is_none()) {
            return Err(SurveyError::NoWayIn(visits.iter().filter_map(Visit::trouble).collect()));
        }
        self.shared.extend(visits.iter().flat_map(Visit::shared_addresses));
        let seeds = visits.split_off(approved.len());
        for (machine, visit) in approved.into_iter().zip(visits) {
            self.survey.contacts.insert(machine.name_any(), visit.contact.clone());
            self.visits.extend(visit.live().is_some().then_some(visit));
        }
        Ok(seeds)
    }

    async fn explore(&mut self, search: &Search<'_>, seeds: Vec<Visit>) {
        // An address that is not the machine's own may be a VIP or a load balancer, so the cluster's word comes first.
        let (own, mut others): (Vec<_>, Vec<_>) = seeds.into_iter().partition(|seed| self.is_at_own_address(seed));
        own.into_iter().for_each(|seed| self.keep(seed));

        let mut tried = BTreeSet::new();
        let mut silent = Vec::new();
        // Only a control plane knows of every machine and of its approval, so a worker's word leads to those first.
        for is_second in [false, true] {
            let informants: Vec<_> = self.visits.iter().chain(&others).filter(|it| it.live().is_some()).collect();
            let roster = Roster::ask(&informants, search).await;
            for machine in roster.unapproved {
                if !search.known.iter().chain(&self.survey.unapproved).any(|it| it.name_any() == machine.name_any()) {
                    self.claims.push(Claim::of(&machine).await);
                    self.survey.unapproved.push(machine);
                }
            }
            let is_last = is_second || roster.asked_a_control_plane;
            let is_new = |named: &Named| {
                (is_last || named.role == Some(Role::ControlPlane))
                    && !self.accounts_for(named)
                    && tried.insert(named.name.clone())
            };
            let named: Vec<_> = roster.machines.into_iter().filter(is_new).collect();
            let visits =
                stream::iter(&named).map(|named| self.reach(named)).buffered(AT_ONCE).collect::<Vec<_>>().await;
            for (named, visit) in named.into_iter().zip(visits) {
                self.shared.extend(visit.shared_addresses());
                if visit.live().is_some() { self.keep(visit) } else { silent.push((named, visit)) }
            }
            if is_last {
                self.survey.notes.extend(roster.gap);
                break;
            }
        }

        others.retain(|seed| !self.shared.contains(host_of(&seed.endpoint)));
        for seed in others {
            let is_named = silent.iter().any(|(named, _)| named.hosts.iter().any(|it| it == host_of(&seed.endpoint)));
            match seed.trouble() {
                None => self.keep(seed),
                Some(trouble) => self.survey.notes.extend((!is_named).then(|| format!("left out {trouble}"))),
            }
        }
        silent.into_iter().for_each(|(named, visit)| self.keep_unread(named, visit));
        // A seed is read before the cluster can say that it is not approved.
        let barred: Vec<_> = self.claims.iter().filter(|claim| claim.state != ApprovalState::Approved).collect();
        self.survey.found.retain(|found| {
            let named = Named { name: found.name.clone(), hosts: vec![host_of(&found.endpoint).into()], role: None };
            !barred.iter().any(|claim| claim.covers(&named))
        });
    }

    fn is_at_own_address(&self, visit: &Visit) -> bool {
        let host = host_of(&visit.endpoint);
        !self.shared.contains(host) && visit.addresses().any(|address| address == host)
    }

    fn accounts_for(&self, named: &Named) -> bool {
        let is_own = |host: String| !self.shared.contains(&host) && named.hosts.contains(&host);
        let is_it = |visit: &Visit| visit.node_name() == Some(&named.name) || visit.addresses().any(is_own);
        self.claims.iter().any(|claim| claim.covers(named)) || self.visits.iter().any(is_it)
    }

    /// Tries a machine's addresses in turn. If none leads to it, returns what the first showed.
    async fn reach(&self, named: &Named) -> Visit {
        let mut first = None;
        for host in named.hosts.iter().filter(|host| !self.shared.contains(*host)) {
            let visit = visit(host, &self.credentials).await;
            match visit.live() {
                // Only a control plane's config tells which address is the VIP, and this may be the first.
                Some(_) if visit.shared_addresses().contains(host) => {}
                Some(_) => return visit,
                None => drop(first.get_or_insert(visit)),
            }
        }
        first.unwrap_or_else(|| Visit::failed("", "the cluster names no address of its own".into()))
    }

    fn keep(&mut self, visit: Visit) {
        let boot_id = |visit: &Visit| visit.live().map(|live| live.boot_id.clone());
        if self.visits.iter().all(|other| boot_id(other) != boot_id(&visit)) {
            let name = visit.node_name().unwrap_or(host_of(&visit.endpoint)).to_owned();
            let (endpoint, contact) = (visit.endpoint.clone(), visit.contact.clone());
            self.survey.found.push(Found { name, endpoint, role: None, contact });
            self.visits.push(visit);
        }
    }

    fn keep_unread(&mut self, named: Named, visit: Visit) {
        if self.accounts_for(&named) {
            return;
        }
        // A Node can outlive its machine, and an approved object would have Talos installed on whatever is there now.
        if visit.endpoint.is_empty() || !matches!(visit.contact, Contact::Unreachable(_)) {
            self.survey.notes.extend(visit.trouble().map(|why| format!("left out Node {}: {why}", named.name)));
            return;
        }
        let Named { name, hosts, role } = named;
        let endpoint = hosts.into_iter().find(|host| !self.shared.contains(host));
        self.survey.found.extend(endpoint.map(|endpoint| Found { name, endpoint, role, contact: visit.contact }));
    }
}
