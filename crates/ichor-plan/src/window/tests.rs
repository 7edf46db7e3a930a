use super::*;

fn window(start: &str, duration: &str, timezone: &str) -> Window {
    Window { start: start.into(), duration: duration.into(), timezone: timezone.into() }
}

/// "open", or when the windows next open. Times are UTC, to the minute.
fn state(windows: &[Window], now: &str) -> String {
    let closed = Windows::new(windows).unwrap().closed_at(format!("{now}Z").parse().unwrap());
    closed.map_or("open".into(), |closed| closed.opens.unwrap().to_string()[..16].into())
}

#[track_caller]
fn assert_states(windows: &[Window], cases: &[(&str, &str)]) {
    for (now, expected) in cases {
        assert_eq!(state(windows, now), *expected, "at {now}");
    }
}

#[test]
fn without_windows_it_is_always_open() {
    assert!(Windows::default().closed_at(Timestamp::UNIX_EPOCH).is_none());
    assert_eq!(state(&[], "2027-01-01T00:00"), "open");
}

#[test]
fn windows_form_a_union_and_both_days_must_match() {
    let windows = [window("30 2 * * 0", "3h", "Europe/Berlin"), window("0 22 1-7 * 6", "5h30m", "UTC")];
    let cases = [
        ("2027-01-01T22:00", "2027-01-02T22:00"),
        ("2027-01-02T22:00", "open"),
        ("2027-01-03T04:29:59", "open"),
        ("2027-01-03T04:30", "2027-01-10T01:30"),
        ("2027-01-09T22:00", "2027-01-10T01:30"),
    ];
    assert_states(&windows, &cases);
}

#[test]
fn a_window_follows_its_zone() {
    let cases = [
        ("2027-01-08T13:14:59", "2027-01-08T13:15"),
        ("2027-01-08T14:44", "open"),
        ("2027-01-08T14:45", "2027-01-11T13:15"),
        ("2027-07-05T00:00", "2027-07-05T12:15"),
    ];
    assert_states(&[window("15 6 * * 1-5", "90m", "America/Denver")], &cases);
}

#[test]
fn a_skipped_start_fires_when_the_gap_ends_and_lasts_its_full_time() {
    let cases = [
        ("2027-03-28T00:59", "2027-03-28T01:00"),
        ("2027-03-28T03:59", "open"),
        ("2027-03-28T04:00", "2027-04-04T00:30"),
    ];
    assert_states(&[window("30 2 * * 0", "3h", "Europe/Berlin")], &cases);
}

#[test]
fn a_repeated_start_fires_twice() {
    let cases = [("2027-10-31T00:30", "open"), ("2027-10-31T00:40", "2027-10-31T01:30"), ("2027-10-31T01:39", "open")];
    assert_states(&[window("30 2 * * *", "10m", "Europe/Berlin")], &cases);
}

#[test]
fn fields_take_lists_wrapping_ranges_steps_and_names() {
    // A Monday.
    let now = "2027-01-04T12:06";
    for (start, opens) in [
        ("5/15 * * * *", "2027-01-04T12:20"),
        ("*/25 * * * *", "2027-01-04T12:25"),
        ("50-10/9 * * * *", "2027-01-04T12:08"),
        ("0 22-2 * * *", "2027-01-04T22:00"),
        ("0 1,13 * * *", "2027-01-04T13:00"),
        ("0 0 * * 7", "2027-01-10T00:00"),
        ("0 0 * * 6-7", "2027-01-09T00:00"),
        ("0 0 * * SAT-tue", "2027-01-05T00:00"),
        ("0 0 1 Nov-FEB *", "2027-02-01T00:00"),
        ("0 0 30-2 2 *", "2027-02-01T00:00"),
        ("0 0 29 2 sun", "2032-02-29T00:00"),
    ] {
        assert_eq!(state(&[window(start, "1s", "UTC")], now), opens, "{start}");
    }
    assert_eq!(state(&[window("0 0 * * 2", "168h", "")], "2027-01-04T23:59"), "open");
}

#[test]
fn a_bad_window_is_refused_with_its_place_and_flaw() {
    for (start, duration, zone, flaw) in [
        ("0 0 0 * * *", "1h", "UTC", "five fields"),
        ("@daily", "1h", "UTC", "five fields"),
        ("0 0 L * *", "1h", "UTC", "day of the month"),
        ("0 0 * * 1#2", "1h", "UTC", "day of the week"),
        ("60 0 * * *", "1h", "UTC", "minute"),
        ("*/0 0 * * *", "1h", "UTC", "step"),
        ("0 0 31 2,4 *", "1h", "UTC", "never fires"),
        ("0 0 * * *", "0s", "UTC", "more than zero"),
        ("0 0 * * *", "1s168h", "UTC", "at most 168h"),
        ("0 0 * * *", "1h", "Mars/Olympus", "time zone"),
        ("0 0 * * *", "1h", "Etc/Unknown", "time zone"),
    ] {
        let (index, why) =
            Windows::new(&[window("0 0 * * *", "1h", "UTC"), window(start, duration, zone)]).unwrap_err();
        assert!(index == 1 && why.contains(flaw), "{start}: {why}");
    }
}

#[test]
fn durations_take_their_units_in_any_order_and_never_overflow() {
    assert_eq!(duration("30s1h2m1h"), Ok(SignedDuration::from_secs(7350)));
    for text in ["", "5", "h", "1d", "-1h", "+1h", "1.5h", "1hé", "99999999999999999999s", "9223372036854775807h"] {
        assert!(duration(text).is_err(), "{text}");
    }
}
