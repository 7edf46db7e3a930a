use ichor_api::tuppr::MatchType;

use super::*;

fn minute(count: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_mins(count)
}

fn silences() -> [Silence; 1] {
    let matcher = Matcher { name: "a".into(), value: "b".into(), match_type: MatchType::Equal };
    [Silence { matchers: vec![matcher], max_duration: "90m".into() }]
}

fn reasons(keeper: &mut Keeper) -> Vec<&'static str> {
    keeper.notices().iter().map(|notice| notice.reason).collect()
}

#[test]
fn a_silence_is_renewed_once_a_minute_and_never_past_its_longest_duration() {
    let (mut keeper, mut hold) = (Keeper::default(), Hold::default());
    let mut ends_at = |now| {
        let writes = keeper.begin(&silences(), &mut hold, true, now).then(|| keeper.decide(&hold, &[], now));
        writes.map(|writes| writes.first().map(|write| write.lease.ends))
    };
    assert_eq!(ends_at(minute(0)), Some(Some(minute(25))));
    assert_eq!(ends_at(minute(0) + SignedDuration::from_secs(59)), None);
    assert_eq!(ends_at(minute(80)), Some(Some(minute(90))));
    assert_eq!([ends_at(minute(90)), ends_at(minute(91))], [Some(None); 2]);
    assert_eq!(reasons(&mut keeper), ["SilenceMaxDurationReached"]);
}

#[test]
fn a_failed_release_is_reported_once_and_retried_until_the_lease_has_run_out() {
    let (mut keeper, mut hold) = (Keeper::default(), Hold { ids: vec!["id".into()], since: Some(minute(0)) });
    for now in (10..=35).map(minute) {
        assert!(keeper.begin(&[], &mut hold, false, now));
        keeper.failed(None, "down", now);
    }
    assert!(!keeper.begin(&[], &mut hold, false, minute(36)));
    assert_eq!((hold, reasons(&mut keeper)), (Hold::default(), vec!["SilenceExpireFailed"]));
}

#[test]
fn a_missing_alertmanager_is_reported_once_and_only_in_flight() {
    let (mut keeper, mut hold) = (Keeper::default(), Hold::default());
    for (now, in_flight, expected) in [(0, false, 0), (1, true, 1), (2, true, 0)] {
        assert!(keeper.begin(&silences(), &mut hold, in_flight, minute(now)));
        keeper.lacks_alertmanager();
        assert_eq!(reasons(&mut keeper), vec!["SilencesNotConfigured"; expected]);
    }
}
