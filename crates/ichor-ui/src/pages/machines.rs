//! A cluster's machines, to search and sort.

use axum::Form;
use axum::extract::Query;
use axum::response::Response;
use ichor_api::machine::ApprovalState;
use ichor_api::{Reported, ResourceExt, TalosMachine};
use ichor_engine::actions;
use maud::{Markup, html};
use serde::Deserialize;

use super::cluster::zone_key;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{Scope, go_to};
use crate::visit::check_name;
use crate::widgets::state::{self, Tone};
use crate::widgets::{self, code, empty, form, heading};
use crate::words::{counted, natural, spaced};

const COLUMNS: [&str; 7] = ["Name", "State", "Role", "Zone", "Address", "Talos", "Kubernetes"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct View {
    q: String,
    /// A column, with a minus before it for falling order.
    sort: String,
}

struct Row<'a> {
    machine: &'a TalosMachine,
    /// The text under each of the columns.
    cells: [String; 7],
}

impl<'a> Row<'a> {
    fn new(machine: &'a TalosMachine, zone_key: &str) -> Self {
        let status = machine.status.as_ref();
        let cells = [
            machine.name_any(),
            spaced(&machine.readiness().0),
            state::role(machine.spec.role).to_owned(),
            machine.spec.node_labels.get(zone_key).cloned().unwrap_or_default(),
            machine.address().to_owned(),
            status.and_then(|status| status.talos_version.clone()).unwrap_or_default(),
            status.and_then(|status| status.kubernetes_version.clone()).unwrap_or_default(),
        ];
        Self { machine, cells }
    }

    fn has_all(&self, words: &[String]) -> bool {
        let spec = &self.machine.spec;
        let labels = spec.node_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let text = Vec::from_iter(self.cells.iter().cloned().chain(spec.hostname.clone()).chain(labels)).join("\n");
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(word))
    }

    fn drawn(self, scope: &Scope, may_edit: bool) -> (String, [Markup; 7]) {
        let Self { machine, cells: [name, state, role, zone, address, talos, kubernetes] } = self;
        let state = html! {
            (state::badge(Tone::of_machine(machine), &state))
            @if may_edit && machine.spec.approval_state == ApprovalState::Pending {
                " " a.button.small href=(scope.machine_url(&name, "/approve")) aria-label={"Approve " (name)} { "Approve" }
            }
        };
        let link = html! { a href=(scope.machine_url(&name, "")) { (name) } (widgets::git_mark(machine)) };
        let cells = [link, state, html! { (role) }, html! { (zone) }, code(&address), code(&talos), code(&kubernetes)];
        (format!("machine-{name}"), cells)
    }
}

pub(crate) async fn list(scope: Scope, Query(view): Query<View>) -> Result<Page, Problem> {
    let (machines, may_edit) = futures::join!(scope.machines(), scope.may(Right::EDIT_MACHINES));
    let (machines, words) = (machines?, Vec::from_iter(view.q.split_whitespace().map(str::to_lowercase)));
    let mut rows: Vec<_> = machines.iter().map(|machine| Row::new(machine, zone_key(&scope.cluster))).collect();
    rows.retain(|row| words.is_empty() || row.has_all(&words));

    let (is_falling, by) = (view.sort.starts_with('-'), view.sort.trim_start_matches('-'));
    let column = COLUMNS.iter().position(|column| column.eq_ignore_ascii_case(by)).unwrap_or_default();
    let urgency = |row: &Row| (COLUMNS[column] == "State").then(|| Tone::of_machine(row.machine));
    rows.sort_by_cached_key(|row| (urgency(row), natural(&row.cells[column]), natural(&row.cells[0])));
    if is_falling {
        rows.reverse();
    }
    let head = |title: &str| {
        let order = (title == COLUMNS[column]).then_some(if is_falling { "descending" } else { "ascending" });
        let sort = format!("{}{}", if order == Some("ascending") { "-" } else { "" }, title.to_lowercase());
        html! { th scope="col" aria-sort=[order] { a href={"?" (widgets::query(&[("q", &view.q), ("sort", &sort)]))} { (title) } } }
    };

    let total = counted(machines.len(), "machine");
    let lead = html! { span role="status" { @if !words.is_empty() { (rows.len()) " of " } (total) } };
    let body = html! {
        (heading("Machines", lead, form::search("Search machines", &view.q, &[("sort", &view.sort)])))
        div.card.flush.sortable #machines {
            @if machines.is_empty() { (empty("No machine yet", html! { "Boot one from Talos's image, and add it by its address." })) }
            @else if rows.is_empty() { (empty("No machine matches", html! { "Names, states, addresses, versions and labels are searched." })) }
            @else { (widgets::table_under(COLUMNS, head, rows.into_iter().map(|row| row.drawn(&scope, may_edit)))) }
        }
        @if may_edit {
            details.card #add {
                summary { "Add a machine" }
                form.inline method="post" {
                    (form::field("Address", "address", "", "192.0.2.20"))
                    (form::field("Name", "name", "", "made from the address"))
                    button { "Add" }
                }
            }
        }
    };
    Ok(Page::live("Machines", body))
}

#[derive(Deserialize)]
pub(crate) struct New {
    address: String,
    name: String,
}

pub(crate) async fn add(scope: Scope, Form(New { address, name }): Form<New>) -> Result<Response, Problem> {
    let name = Some(name.trim()).filter(|name| !name.is_empty()).map(check_name).transpose()?;
    if address.trim().is_empty() {
        return Err(Problem::Refused("a machine needs an address".into()));
    }
    let name = actions::add_machine(&scope.desk(), name, &scope.name, address.trim()).await?;
    go_to(&scope.machine_url(&name, "/approve"))
}
