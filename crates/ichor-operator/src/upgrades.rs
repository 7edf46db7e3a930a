//! The loop for tuppr's kinds, and the watches that wake it.

use std::convert::Infallible;
use std::sync::Arc;

use futures::{StreamExt, stream};
use ichor_api::tuppr::{KubernetesUpgrade, TalosUpgrade};
use ichor_engine::integrations::Courier;
use ichor_engine::tuppr::{self, Pass, Upgrader};
use ichor_plan::integration::{Announcer, Post};
use ichor_plan::tuppr::Fact;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::PartialObjectMeta;
use kube::{Api, Client};
use tokio::sync::Notify;

use crate::metrics::Metrics;
use crate::watches::watch;
use crate::{Options, pace};

pub(crate) async fn run(client: Client, options: &Options, metrics: &Metrics) -> Infallible {
    let waker = Arc::new(Notify::new());
    // Metadata alone, so that an object that cannot be read breaks no watch.
    let mut events = stream::select_all([
        watch(Api::<PartialObjectMeta<TalosUpgrade>>::all(client.clone())).map(drop).boxed(),
        watch(Api::<PartialObjectMeta<KubernetesUpgrade>>::all(client.clone())).map(drop).boxed(),
        watch(Api::<PartialObjectMeta<Node>>::all(client.clone())).map(drop).boxed(),
    ]);
    let (silencer, announcer) = (options.silencer.anew(), &options.announcer);
    let options = tuppr::Options {
        namespace: options.namespace.clone(),
        talosconfig_secret: options.talosconfig_secret.clone(),
        own_pod: options.own_pod(),
    };
    let mut upgrader = Upgrader::new(client, options, silencer, waker.clone(), Timestamp::now);

    let courier = Courier::new("NOTIFICATION_URL", Arc::new(|| ()));

    let mut turns = std::pin::pin!(async {
        loop {
            let pass = upgrader.pass().await.inspect(|pass| metrics.update(pass));
            announcer
                .iter()
                .zip(&pass)
                .flat_map(|(announcer, pass)| starts(announcer, pass))
                .for_each(|post| courier.send(post));
            pace::rest(pass.map(|pass| pass.recheck), &waker).await;
        }
    });
    loop {
        tokio::select! {
            never = &mut turns => return never,
            Some(()) = events.next() => waker.notify_one(),
        }
    }
}

fn starts(announcer: &Announcer, pass: &Pass) -> Vec<Post> {
    let facts = pass.decisions.iter().flat_map(|it| it.facts.iter().map(|fact| (it.object.name(), fact)));
    let post = |(upgrade, fact): (&str, &Fact)| match fact {
        Fact::NodeStarted { node, from, to } => announcer.post(upgrade, node, from, to),
        _ => None,
    };
    facts.filter_map(post).collect()
}
