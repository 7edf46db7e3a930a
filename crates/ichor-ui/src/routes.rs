//! Every address. Nothing but a POST changes a cluster.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use crate::app::App;
use crate::pages::{
    approve, backups, cluster, config, decide, fleet, logs, machine, machines, operation, operations, patch, patches,
    steer, suspension, tuppr, upgrade,
};
use crate::problem::Problem;
use crate::{assets, guard, live, page, sign_in};

const CLUSTER: &str = "/clusters/{namespace}/{cluster}";

pub(crate) fn all(app: &Arc<App>) -> Router {
    let pages = Router::new()
        .route("/", get(fleet::show))
        .route("/upgrades/{kind}/{name}", get(tuppr::show))
        .route("/upgrades/{kind}/{name}/pause", post(tuppr::pause))
        .route("/upgrades/{kind}/{name}/resume", post(tuppr::resume))
        .nest(CLUSTER, of_cluster())
        .fallback(async || Problem::no_such_page())
        .layer(from_fn_with_state(app.clone(), live::follow));
    pages
        .route(&format!("{CLUSTER}/machines/{{name}}/logs/lines"), get(logs::lines))
        .layer(from_fn_with_state(app.clone(), sign_in::require))
        .route("/login", get(sign_in::login))
        .route("/login/callback", get(sign_in::callback))
        .route("/logout", post(sign_in::logout))
        .route("/assets/{name}", get(assets::get))
        .layer(from_fn_with_state(app.clone(), page::present))
        .layer(from_fn_with_state(app.clone(), guard::guard))
        // A kubelet asks by the pod's address.
        .route("/healthz", get(async || "ok\n"))
        .with_state(app.clone())
}

fn of_cluster() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(cluster::show))
        .route("/suspension", get(suspension::ask_to_resume).post(suspension::set))
        .route("/release", get(decide::ask_to_release_all).post(decide::release_all))
        .route("/machines", get(machines::list).post(machines::add))
        .route("/machines/{name}", get(machine::show))
        .route("/machines/{name}/config", get(config::show))
        .route("/machines/{name}/logs", get(logs::show))
        .route("/machines/{name}/approve", get(approve::ask).post(approve::approve))
        .route("/machines/{name}/release", get(decide::ask_to_release).post(decide::release))
        .route("/machines/{name}/reject", get(decide::ask_to_reject).post(decide::reject))
        .route("/machines/{name}/delete", get(decide::ask_to_delete).post(decide::delete))
        .route("/machines/{name}/request", post(steer::request))
        .route("/patches", get(patches::list))
        .route("/new-patch", get(patch::blank).post(patch::create))
        .route("/patches/{name}", get(patch::show).post(patch::change))
        .route("/patches/{name}/delete", get(patches::ask_to_delete).post(patches::delete))
        .route("/operations", get(operations::list))
        .route("/operations/{name}", get(operation::show))
        .route("/operations/{name}/approve", get(steer::ask_to_approve).post(steer::approve))
        .route("/operations/{name}/pause", post(steer::pause))
        .route("/operations/{name}/resume", post(steer::resume))
        .route("/operations/{name}/abort", get(steer::ask_to_abort).post(steer::abort))
        .route("/upgrade", get(upgrade::ask).post(upgrade::submit))
        .route("/backups", get(backups::list))
        .route("/backups/{name}/now", post(backups::take))
}
