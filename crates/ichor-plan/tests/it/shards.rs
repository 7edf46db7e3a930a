use ichor_api::ResourceExt;
use ichor_plan::shard::{Claim, Selector, Shard};

use crate::world::World;

fn shard(selector: &str) -> Shard {
    Shard::new("home", selector.parse().unwrap(), [].into())
}

#[test]
fn selectors_mean_what_they_do_to_kubectl() {
    let mut cluster = World::blank("v1.14", &[]).inputs.cluster;
    cluster.labels_mut().extend([("zone".into(), "a".into()), ("example.com/tier".into(), String::new())]);
    for text in
        ["zone=a", "zone == a", "zone!=b", "other!=a", "zone in (a, b),!other", "other notin (a)", "example.com/tier="]
    {
        assert_eq!(shard(text).claim(&cluster), Claim::Take, "{text}");
        assert_eq!(shard(&text.parse::<Selector>().unwrap().to_string()).lease, shard(text).lease);
    }
    for text in ["zone=b", "!zone", "other", "zone notin (a,b)", "zone=a,other=", "zone in (b)"] {
        assert_eq!(shard(text).claim(&cluster), Claim::Foreign, "{text}");
    }
    for text in ["", "zone=a,", "zone in (a", "zone=a b", "=a", "zone>1", "!zone=a"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
    assert_eq!(shard("b, a in (1)").lease, shard("a=1,b").lease);
}

#[test]
fn a_cluster_changes_shards_only_once_the_old_one_has_let_go_or_stopped() {
    let mut cluster = World::blank("v1.14", &[]).inputs.cluster;
    let (old, new) = (shard("!zone"), shard("zone"));
    cluster.status.get_or_insert_default().operator = Some(old.name.clone());
    assert_eq!([old.claim(&cluster), new.claim(&cluster)], [Claim::Held, Claim::Foreign]);
    cluster.labels_mut().insert("zone".into(), "a".into());
    assert_eq!([old.claim(&cluster), new.claim(&cluster)], [Claim::Release, Claim::TakeFrom("home".into(), old.lease)]);
}
