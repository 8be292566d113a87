//! Timers and schedules, on a clock that jumps.

use super::*;
use crate::Fact;

fn at(text: &str) -> Millis {
    text.parse::<jiff::Timestamp>().unwrap().as_millisecond() as Millis
}

fn scheduled(mut schedule: Value, start: &str) -> Hive {
    merge(&mut schedule, json!({ "name": "regular", "timezone": "Europe/Berlin", "create": { "type": "job" } }));
    Hive { checked: false, ..Hive::at(gate("lead", json!([]), json!({ "schedules": [schedule] })), at(start)) }
}

/// Each firing's due time, the slots missed, and whether it made an item.
fn firings(hive: &Hive) -> Vec<(Millis, u64, bool)> {
    let facts = hive.log.iter().flat_map(|op| &op.facts);
    facts
        .filter_map(|fact| {
            if let Fact::Fired { due, missed, made, .. } = fact { Some((*due, *missed, made.is_some())) } else { None }
        })
        .collect()
}

/// Restarts just before and just after each of the next firings.
fn follow(hive: &mut Hive, count: usize) -> Vec<Millis> {
    for _ in 0..count {
        hive.now = hive.board.next_due(hive.now, &TimeZone::UTC).unwrap() - 1;
        assert_eq!(hive.tick(0), None);
        hive.board = hive.replayed();
        assert!(hive.tick(1).is_some());
        hive.board = hive.replayed();
        assert_eq!(hive.tick(0), None);
    }
    firings(hive).into_iter().map(|(due, ..)| due).collect()
}

#[test]
fn a_daily_schedule_fires_once_each_local_day_through_both_clock_changes() {
    for (daily, skipped) in [(json!({ "cron": "30 2 * * *" }), "03:00"), (json!({ "every": "P1D" }), "03:30")] {
        let spring = follow(&mut scheduled(daily.clone(), "2027-03-26T02:30+01"), 3);
        assert_eq!(spring, ["2027-03-27T02:30+01", &format!("2027-03-28T{skipped}+02"), "2027-03-29T02:30+02"].map(at));
        let autumn = follow(&mut scheduled(daily, "2027-10-29T02:30+02"), 3);
        assert_eq!(autumn, ["2027-10-30T02:30+02", "2027-10-31T02:30+02", "2027-11-01T02:30+01"].map(at));
    }
}

#[test]
fn an_interval_has_no_hole_at_either_clock_change() {
    for often in [json!({ "cron": "*/15 * * * *" }), json!({ "every": "PT15M" })] {
        for start in ["2027-03-28T01:00+01", "2027-10-31T01:00+02"] {
            let expected: Vec<Millis> = (1..=16).map(|k| at(start) + k * 15 * MINUTE).collect();
            assert_eq!(follow(&mut scheduled(often.clone(), start), 16), expected);
        }
    }
}

#[test]
fn missed_slots_follow_the_policy_are_recorded_and_never_fire_when_the_clock_goes_back() {
    for (when, every) in [("cron", "*/15 * * * *"), ("every", "PT15M")] {
        for (missed, made) in [("once", true), ("skip", false)] {
            let mut hive = scheduled(json!({ when: every, "missed": missed }), "2027-06-01T12:00Z");
            hive.tick(3 * DAY + 5 * MINUTE);
            assert_eq!(firings(&hive), [(at("2027-06-04T12:00Z"), 288 - u64::from(made), made)]);
            hive.now -= 60 * MINUTE;
            assert!((0..6).all(|_| hive.tick(10 * MINUTE).is_none()));
            hive.tick(10 * MINUTE);
            assert_eq!(
                (firings(&hive)[1], hive.board.counts().1),
                ((at("2027-06-04T12:15Z"), 0, true), 1 + usize::from(made))
            );
        }
    }
}

#[test]
fn a_year_of_missed_seconds_is_one_firing() {
    let mut hive = scheduled(json!({ "cron": "* * * * * *" }), "2027-06-01T12:00Z");
    hive.tick(365 * DAY);
    assert_eq!((firings(&hive)[0].0, hive.board.counts().1, hive.tick(0)), (hive.now, 1, None));
}

#[test]
fn a_month_keeps_its_day_and_a_new_version_keeps_the_count() {
    let mut hive = scheduled(json!({ "every": "P1M" }), "2027-01-31T09:00+01");
    hive.now += DAY;
    hive.submit(&ann(), Command::Rules { playbook: hive.board.playbook().clone(), version: "2".into() }).unwrap();
    assert_eq!(follow(&mut hive, 2), ["2027-02-28T09:00+01", "2027-03-31T09:00+02"].map(at));
}

#[test]
fn a_schedule_that_the_project_has_not_enabled_is_inert() {
    let schedules = json!([{ "name": "daily", "every": "P1D", "create": { "type": "job" } }]);
    let mut hive = Hive::new(gate(
        "lead",
        json!([]),
        json!({ "schedules": schedules, "policy": { "enable": { "schedules": [] } } }),
    ));
    assert_eq!((hive.board.next_due(hive.now, &TimeZone::UTC), hive.tick(9 * DAY)), (None, None));
}

#[test]
fn a_timer_fires_once_the_earliest_first_and_waits_for_its_guards() {
    let states = json!({ "new": { "owner": "lead" }, "soon": { "terminal": true }, "late": { "terminal": true } });
    let edges = json!([{ "from": "new", "to": "late", "on": { "after": "P1D" }, "guards": ["description"] },
        { "from": "new", "to": "soon", "on": { "after": "PT1H" }, "guards": ["description"] }]);
    let mut hive = Hive::new(book(states, edges, json!({})));
    let (described, bare) = (hive.add(json!({ "description": "Words." })), hive.add(json!({})));
    assert_eq!(hive.tick(60 * MINUTE - 1), None);
    hive.tick(3 * DAY);
    assert_eq!(([&described, &bare].map(|id| hive.state(id)), hive.tick(DAY)), (["soon".into(), "new".into()], None));
    assert_ne!(hive.set(&ann(), &bare, json!({ "description": "Words." })).unwrap().state, "new");
}
