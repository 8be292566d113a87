//! Who is called, and what the end of a run does.

use Outcome::{Blocked, Failed, Succeeded};

use super::*;
use crate::Producer;

fn queen_number(number: u32) -> Actor {
    Actor::Orchestrator { name: format!("queen-{number}"), model: None }
}

#[test]
fn runs_without_progress_wait_longer_and_then_escalate_until_a_person_answers() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("review");
    for (outcome, delay) in [(Succeeded, 1000), (Failed, 4000)] {
        let run = hive.run("critic", &job);
        hive.end(&run, &[], outcome, "Hm.");
        assert_eq!(hive.end(&run, &[], outcome, "Hm.").operation, None);
        assert_eq!(hive.board.work("critic").next().unwrap().not_before, hive.now + delay);
    }
    let run = hive.run("critic", &job);
    let outage = Command::RunEnded {
        run,
        items: vec![],
        result: None,
        tokens: 0,
        outage: true,
        goal_revision: None,
        shown_at: 0,
    };
    hive.submit(&Actor::Kernel, outage).unwrap();
    assert_eq!(hive.board.work_on(&job).unwrap().tries, 2);
    hive.end(&hive.run("critic", &job), &[], Failed, "The disk is full.");
    assert!(hive.wanted("critic").is_empty() && hive.board.escalated().next().unwrap().1.contains("The disk is full."));
    hive.settle(&job, Answer::Text("Freed some.".into())).unwrap();
    assert_eq!(hive.board.work("critic").next().unwrap().tries, 0);
    assert!(
        crate::brief(&hive.board.show(&hive.run("critic", &job), &job).unwrap()).contains("note by ann: Freed some.")
    );
    hive.end(&hive.run("critic", &job), &[], Blocked, "No access.");
    assert_eq!(hive.board.escalated().count(), 1);
}

#[test]
fn a_verdict_moves_nothing_until_the_turn_ends_and_then_only_one_way() {
    let mut hive = Hive::new(shop(json!({})));
    for (cost, lands) in [(100, "signoff"), (5, "review")] {
        let job = hive.add(json!({ "fields": { "cost": cost } }));
        hive.advance(&job, "review");
        let run = hive.run("critic", &job);
        assert_eq!(hive.judge(&run, &job, Judgement::Accepted).unwrap().state, "review");
        assert_eq!(hive.item(&Actor::Kernel, Command::Conclude { run }).unwrap().state, lands);
    }
}

#[test]
fn adding_children_is_progress_and_the_item_comes_back_when_they_end() {
    let mut hive = Hive::new(gate("maker", json!(["children.terminal"]), json!({})));
    let job = hive.add(json!({}));
    let run = hive.run("maker", &job);
    let child = hive.try_add(&run, json!({})).unwrap().id;
    hive.end(&run, &[], Succeeded, "Split.");
    assert_eq!(hive.wanted("maker"), [&*child]);
    hive.go(&ann(), &child, "done").unwrap();
    assert_eq!(hive.board.work("maker").map(|work| (work.item, work.tries)).collect::<Vec<_>>(), [(job, 0)]);
}

#[test]
fn a_run_that_found_no_room_is_called_again_when_there_is_some() {
    let mut hive = Hive::new(shop(json!({ "policy": { "wip": { "per_state": { "review": 1 } } } })));
    let (first, second) = (hive.job_in("review"), hive.job_in("making"));
    hive.end(&hive.run("maker", &second), &[], Succeeded, "Made.");
    assert!(hive.wanted("maker").is_empty());
    hive.advance(&first, "signoff");
    assert_eq!(hive.board.work("maker").map(|work| (work.item, work.tries)).collect::<Vec<_>>(), [(second, 0)]);
}

#[test]
fn the_owner_waits_for_its_helpers_whose_answers_stay_blind_until_revealed() {
    let helpers = json!([{ "role": "guesser", "min": 2, "max": 2, "blind": true }]);
    let mut hive = Hive::new(gate(
        "maker",
        json!([]),
        json!({ "workflows": { "job": { "states": { "new": { "helpers": helpers } } } } }),
    ));
    let job = hive.add(json!({}));
    assert_eq!(
        (hive.board.work("guesser").next().map(|work| (work.helper, work.wanted)), hive.wanted("maker")),
        (Some((true, 2)), vec![])
    );
    refused(hive.go(&hive.run("guesser", &job), &job, "done"), ErrorKind::Refused, "belongs to maker");
    refused(hive.go(&ann(), &job, "done"), ErrorKind::Refused, "0 of 2 answers");
    ["eight", "five", "ninety"]
        .into_iter()
        .for_each(|guess| drop(hive.end(&hive.run("guesser", &job), &[], Succeeded, guess)));
    let told = |hive: &Hive| crate::brief(&hive.board.show(&ann(), &job).unwrap());
    assert!(!told(&hive).contains("eight") && hive.wanted("guesser").is_empty() && hive.wanted("maker") == [&*job]);
    hive.set(&hive.run("maker", &job), &job, json!({ "reveal": true })).unwrap();
    assert!(told(&hive).contains("guesser: eight") && !told(&hive).contains("ninety"));
}

#[test]
fn the_queen_is_called_only_for_what_she_can_change() {
    let mut hive = Hive::new(shop(json!({})));
    hive.job_in("sent");
    let (parent, lone) = (hive.job_in("new"), hive.job_in("new"));
    let child = hive.add(json!({ "parent": parent }));
    hive.advance(&child, "making");
    assert_eq!(hive.to_judge(), [&*parent, &lone]);
    hive.end(&queen_number(1), &[&parent, &lone], Succeeded, "Nothing to do yet.");
    assert_eq!((hive.to_judge(), hive.board.note()), (vec![], Some("Nothing to do yet.")));
    assert_eq!(hive.board.escalated().map(|(work, _)| work.item).collect::<Vec<_>>(), [lone]);
    hive.advance(&child, "review");
    assert!(hive.to_judge().is_empty());
    hive.go(&ann(), &child, "dropped not-needed").unwrap();
    assert_eq!(hive.to_judge(), [parent]);
}

#[test]
fn a_goal_is_planned_once_or_given_up_after_three_runs() {
    let mut hive = Hive::new(shop(json!({})));
    hive.submit(&ann(), Command::Goal { text: "Open on Sundays".into() }).unwrap();
    let notices =
        [1, 2, 3].map(|number| hive.end(&queen_number(number), &[], Failed, "No.").operation.unwrap().notices().len());
    assert_eq!((notices, hive.board.goal_to_plan()), ([0, 0, 1], None));
    hive.submit(&ann(), Command::Goal { text: "Open on Mondays".into() }).unwrap();
    assert_eq!((hive.board.goal_to_plan(), hive.board.note()), (Some(2), None));
    hive.end(&queen_number(4), &[], Succeeded, "Planned.");
    assert_eq!(hive.board.goal_to_plan(), None);
    hive.submit(&ann(), Command::Goal { text: "Open at night".into() }).unwrap();
    hive.end(&queen_number(5), &[], Blocked, "A person stopped her.");
    assert_eq!(hive.board.goal_to_plan(), None);
}

#[test]
fn what_happens_while_the_queen_is_at_work_is_put_to_the_next() {
    let mut hive = Hive::new(shop(json!({})));
    let parent = hive.job_in("new");
    let child = hive.add(json!({ "parent": parent }));
    hive.advance(&child, "making");
    let (items, shown_at) = (vec![(parent.clone(), hive.board.entry(&parent).unwrap())], hive.now);
    hive.go(&ann(), &child, "dropped not-needed").unwrap();
    let result = Some(Finish { outcome: Succeeded, summary: "It waits for its child.".into() });
    let ended = Command::RunEnded {
        run: queen_number(1),
        items,
        result,
        tokens: 0,
        outage: false,
        goal_revision: None,
        shown_at,
    };
    hive.submit(&Actor::Kernel, ended).unwrap();
    assert_eq!((hive.to_judge(), hive.board.escalated().count()), (vec![parent], 0));
}

#[test]
fn the_producer_is_the_run_that_did_the_work_whoever_moved_it_on() {
    let mut hive = Hive::new(shop(json!({})));
    let parent = hive.job_in("new");
    let (job, manual) = (hive.add(json!({ "parent": parent })), hive.job_in("making"));
    hive.advance(&job, "making");
    assert_eq!(hive.board.producer(&job, "maker"), Producer::Unknown);
    hive.set(&hive.run("maker", &job), &job, json!({ "fields": { "memo": "Work" } })).unwrap();
    for id in [&job, &manual] {
        hive.set(&ann(), id, json!({ "outcome": "Finished." })).unwrap();
        hive.go(&ann(), id, "review").unwrap();
    }
    let run = Producer::Run(model("maker"));
    assert_eq!([job, parent, manual].map(|id| hive.board.producer(&id, "maker")), [run.clone(), run, Producer::Human]);
}

#[test]
fn verdicts_make_trials_and_a_tools_timeout_does_not() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("review");
    hive.judge(&ann(), &job, Judgement::ChangesRequested).unwrap();
    hive.go(&ann(), &job, "making").unwrap();
    hive.advance(&job, "sending");
    hive.tool(&job, false, Some("timeout"));
    let trials: Vec<_> =
        hive.board.trials().iter().map(|trial| (&*trial.role, &*trial.class, trial.tokens, trial.accepted)).collect();
    assert_eq!((trials, &*hive.state(&job)), (vec![("maker", "job", 70, false), ("maker", "job", 70, true)], "stuck"));
}

#[test]
fn an_exception_has_a_scope_and_expires_and_degraded_work_takes_a_detour() {
    let needs = json!({ "require": { "local": true }, "on_unmet": "degrade", "degraded_state": "stuck" });
    let mut hive = Hive::new(shop(json!({ "roles": { "maker": { "needs": needs } } })));
    let (job, other) = (hive.job_in("making"), hive.job_in("making"));
    hive.submit(&ann(), Command::Relax { item: job.clone(), role: "critic".into() }).unwrap();
    let relaxed = |id: &str, days: u64| hive.board.is_relaxed(id, "critic", hive.now + days * DAY);
    assert_eq!([relaxed(&job, 29), relaxed(&job, 30), relaxed(&other, 0)], [true, false, false]);
    hive.submit(&Actor::Kernel, Command::Degrade { item: job.clone(), entry: 2, role: "maker".into() }).unwrap();
    assert_eq!(hive.end(&hive.run("maker", &job), &[], Succeeded, "Made.").item.unwrap().state, "stuck");
}
